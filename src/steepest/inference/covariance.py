"""The covariance of the parameters, and from it the variance of any row's linear predictor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.inference.projection import squared_norms


@dataclass(frozen=True, eq=False, kw_only=True)
class Covariance:
    """With x = [dense − centre, sparse, 1], the predictor's variance is ‖rootᵀx‖² + Σ ownⱼ·sparseⱼ².

    A root keeps the digits that the covariance matrix of nearly dependent columns would cancel.
    """

    centre: ndarray
    root: ndarray
    own: ndarray
    """Empty, or a value for each sparse column: see `narrowed`."""
    probe: ndarray
    """No column, or one: a random mix of the directions with no standard error, in standard units."""
    noise: float = 0.0
    """The dispersion of a new row of weight 1: its variance over the family's at that mean."""
    usual_weight: float = 1.0
    rest: ndarray | None = field(default_factory=lambda: np.empty((0, 0)))
    """A root of what `own` is the diagonal of, with a row for each fitted column where that is not 0.

    It is empty if there is no more to it than the diagonal, and None if it was not kept.
    """

    def variance(self, block: Block) -> ndarray:
        variance = squared_norms(block, self.root, self.centre)
        if self.own.size and block.sparse:
            variance += block.sparse._replace(values=block.sparse.values**2).to_scipy() @ self.own
        if self.probe.size:
            variance[squared_norms(block, self.probe, self.centre) > 1e-12] = np.nan
        return variance

    def recoded(self, extend: Callable[[ndarray], ndarray]) -> Covariance:
        """For blocks with other sparse columns, whose coefficients `extend` derives from the fit's."""
        root, probe = (np.vstack([extend(part[:-1]), part[-1:]]) for part in (self.root, self.probe))
        dense = self.centre.size
        own = extend(np.append(np.zeros(dense), self.own))[dense:] if self.own.size else self.own
        return replace(self, root=root, own=own, probe=probe)

    def split_at(self, dense: int) -> Covariance:
        """For blocks that hold this many of the same columns as dense ones."""
        if dense == self.centre.size:
            return self
        lost, root, probe = self.centre[dense:], self.root.copy(), self.probe.copy()
        for part in (root, probe):
            part[-1] -= lost @ part[dense : dense + lost.size]
        centre = np.pad(self.centre[:dense], (0, max(0, dense - self.centre.size)))
        return replace(self, centre=centre, root=root, probe=probe)

    def narrowed(self, rivals: ndarray, fitted: ndarray) -> Covariance:
        """The same variances from a root as narrow as the other columns are few.

        No row has more than one of the `rivals`, which are sparse columns such as a category's levels. So
        their covariances with each other never count, and what the other columns do not span is `own`.
        Only tests need the `rest`, which classical errors leave diagonal. `fitted` are the columns that do
        not follow from others.
        """
        if self.own.size:
            return self
        others = np.setdiff1d(np.append(fitted, len(self.root) - 1), rivals)
        others = others[self.root[others].any(axis=1)]
        axes, triangle = np.linalg.qr(self.root[others].T)
        root, own = self.root @ axes, np.zeros(len(self.root) - 1)
        root[others] = triangle.T

        def beyond(rows: ndarray) -> ndarray:
            return self.root[rows] - root[rows] @ axes.T

        for part in np.array_split(rivals, rivals.size // 256 + 1):
            own[part] = (beyond(part) ** 2).sum(axis=1)
        rows = np.intersect1d(rivals[own[rivals] > 0], fitted)
        # One product with a random vector shows whether their correlations are those of the identity.
        trial, mix = np.random.default_rng(0).normal(size=rows.size), np.zeros(len(root))
        mix[rows] = trial / np.sqrt(own[rows])
        mix = mix @ self.root - (mix @ root) @ axes.T
        is_diagonal = np.allclose((self.root @ mix)[rows] / np.sqrt(own[rows]), trial, rtol=0, atol=1e-7)
        rest = np.empty((0, 0)) if is_diagonal else beyond(rows)
        return replace(self, root=root, own=own[self.centre.size :], rest=rest)
