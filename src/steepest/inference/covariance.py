"""The variance of any row's linear predictor, and the intervals that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.losses import LOSSES
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.inference.distributions import critical_value
from steepest.inference.projection import squared_norms

_SLAB = 1 << 14


class Intervals(NamedTuple):
    """Bounds are NaN for a row whose mean rests on coefficients that have no standard error."""

    prediction: ndarray
    mean_lower: ndarray
    mean_upper: ndarray
    """The confidence interval: for the mean of all rows like this one."""
    lower: ndarray | None
    upper: ndarray | None
    """The prediction interval: for one new row. Two classes have none."""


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
    """For least squares: the variance of a row of weight 1 about its mean. For counts: variance / mean."""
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

    def intervals(
        self, block: Block, eta: ndarray, loss: str, level: float, df: int | None, n_jobs: int | None = 1
    ) -> Intervals:
        """For rows with these linear predictors. A row without a weight has the fit's mean weight."""
        reach, mean = critical_value(level, df), LOSSES[loss].mean
        bounds = np.empty((2 if loss == "logistic" else 4, len(block)))

        def fill(rows: Block) -> int:
            for slab in rows.slabs(_SLAB):
                place = slice(slab.ids, slab.ids + len(slab))
                out, middle, variance = bounds[:, place], eta[place], self.variance(slab)
                half = reach * np.sqrt(variance)
                out[0], out[1] = mean(middle - half), mean(middle + half)
                if loss == "squared":
                    variance += self.noise / (self.usual_weight if slab.weights is None else slab.weights)
                    half = reach * np.sqrt(variance)
                    out[2], out[3] = middle - half, middle + half
                elif loss == "poisson":
                    out[2:] = _count_bounds(middle, variance, self.noise, level)
            return len(rows)

        if len(block) > _SLAB or block.cells > _SLAB * 16:
            Arrays(replace(block, ids=0), n_jobs).reduce(fill)
        else:
            fill(replace(block, ids=0))
        return Intervals(mean(eta), *bounds, *[None] * (4 - len(bounds)))


def _count_bounds(eta: ndarray, variance: ndarray, dispersion: float, level: float) -> ndarray:
    """Negative binomial ones, with the variance dispersion·μ + variance·μ², where `variance` is η's."""
    from scipy.stats import nbinom

    mean = np.exp(np.clip(eta, -200.0, 34.0))
    size = 1 / np.maximum(variance + (dispersion - 1) / mean, 1e-10)
    chance = np.minimum(size / (size + mean), 1 - 1e-15)
    bounds = nbinom.ppf(np.array([[1 - level], [1 + level]]) / 2, size, chance)
    # Past 2⁵³ counts are no longer whole, and their own scatter is nothing beside that of the mean.
    far = LOSSES["poisson"].mean(eta + np.outer([-1, 1], np.sqrt(variance)) * critical_value(level, None))
    return np.where(eta < 34.0, bounds, far)
