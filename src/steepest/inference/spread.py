"""The variance of any row's linear predictor, and the intervals that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.blocks import CACHED_CELLS, Block
from steepest.core.losses import LOSSES
from steepest.inference.distributions import critical_value


class Intervals(NamedTuple):
    """Bounds are NaN for a row whose mean rests on coefficients that have no standard error."""

    prediction: ndarray
    mean_lower: ndarray
    mean_upper: ndarray
    """The confidence interval: for the mean of all rows like this one."""
    lower: ndarray | None
    upper: ndarray | None
    """The prediction interval: for one new row. Two classes have none."""


def project(block: Block, matrix: ndarray, centre: ndarray) -> ndarray:
    """[dense − centre, sparse, 1] · matrix."""
    out = (block.dense - centre) @ matrix[: centre.size]
    if block.sparse:
        out += block.sparse.to_scipy() @ matrix[centre.size : -1]
    out += matrix[-1]
    return out


def slab_height(matrix: ndarray) -> int:
    """Rows whose product with the matrix is small, yet enough for BLAS to work at full speed."""
    return max(256, 2 * CACHED_CELLS // max(1, matrix.shape[1]))


def squared_norms(block: Block, matrix: ndarray, centre: ndarray) -> ndarray:
    """Of each row of the projection."""
    parts = (project(slab, matrix, centre) for slab in block.slabs(slab_height(matrix)))
    return np.concatenate([np.einsum("ij,ij->i", part, part) for part in parts])


@dataclass(frozen=True, eq=False)
class Spread:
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
    """For least squares: the variance of a row of weight 1 about its mean."""
    usual_weight: float = 1.0

    def variance(self, block: Block) -> ndarray:
        variance = squared_norms(block, self.root, self.centre)
        if self.own.size and block.sparse:
            variance += block.sparse._replace(values=block.sparse.values**2).to_scipy() @ self.own
        if self.probe.size:
            variance[squared_norms(block, self.probe, self.centre) > 1e-12] = np.nan
        return variance

    def recoded(self, extend: Callable[[ndarray], ndarray]) -> Spread:
        """For blocks with other sparse columns, whose coefficients `extend` derives from the fit's."""
        root, probe = (np.vstack([extend(part[:-1]), part[-1:]]) for part in (self.root, self.probe))
        return replace(self, root=root, probe=probe)

    def split_at(self, dense: int) -> Spread:
        """For blocks that hold this many of the same columns as dense ones."""
        if dense == self.centre.size:
            return self
        lost, root, probe = self.centre[dense:], self.root.copy(), self.probe.copy()
        for part in (root, probe):
            part[-1] -= lost @ part[dense : dense + lost.size]
        centre = np.pad(self.centre[:dense], (0, max(0, dense - self.centre.size)))
        return replace(self, centre=centre, root=root, probe=probe)

    def narrowed(self, rivals: ndarray) -> Spread:
        """The same variances from a root as narrow as the other columns are few.

        No row has more than one of the `rivals`, which are sparse columns such as a category's levels. So
        their covariances with each other never count, and what the other columns do not span is `own`.
        """
        others = np.delete(np.arange(len(self.root)), rivals)
        axes, triangle = np.linalg.qr(self.root[others].T)
        root, own = np.empty((len(self.root), axes.shape[1])), np.zeros(len(self.root) - 1)
        root[others] = triangle.T
        for part in np.array_split(rivals, rivals.size // 256 + 1):
            root[part] = self.root[part] @ axes
            own[part] = ((self.root[part] - root[part] @ axes.T) ** 2).sum(axis=1)
        return replace(self, root=root, own=own[self.centre.size :])

    def intervals(self, block: Block, eta: ndarray, loss: str, level: float, df: int | None) -> Intervals:
        """For rows with these linear predictors. A row without a weight has the fit's mean weight."""
        variance, reach, mean = self.variance(block), critical_value(level, df), LOSSES[loss].mean
        half = reach * np.sqrt(variance)
        lower = upper = None
        if loss == "squared":
            with np.errstate(divide="ignore"):
                noise = self.noise / (self.usual_weight if block.weights is None else block.weights)
            whole = reach * np.sqrt(variance + noise)
            lower, upper = eta - whole, eta + whole
        elif loss == "poisson":
            lower, upper = _count_bounds(eta, variance, level)
        return Intervals(mean(eta), mean(eta - half), mean(eta + half), lower, upper)


def _count_bounds(eta: ndarray, variance: ndarray, level: float) -> ndarray:
    """A Poisson count is negative binomial if its mean is gamma distributed, here with η's variance."""
    from scipy.stats import nbinom

    size = 1 / np.maximum(variance, 1e-10)
    chance = np.minimum(size / (size + np.exp(np.minimum(eta, 34.0))), 1 - 1e-15)
    bounds = nbinom.ppf(np.array([[1 - level], [1 + level]]) / 2, size, chance)
    # Past 2⁵³ counts are no longer whole, and their own scatter is nothing beside that of the mean.
    far = LOSSES["poisson"].mean(eta + np.outer([-1, 1], np.sqrt(variance)) * critical_value(level, None))
    return np.where(eta < 34.0, bounds, far)
