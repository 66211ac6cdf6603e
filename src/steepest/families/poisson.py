"""Counts and rates, by the logarithm of their mean."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.pointwise import Terms
from steepest.families.common.amounts import Amounts
from steepest.families.common.links import IDENTITY, LOG
from steepest.families.common.scores import LOG_OF, Scores
from steepest.families.common.statistics import Assessment, Solution

_OVERDISPERSED = 1.5


@dataclass(frozen=True, kw_only=True)
class Poisson(Amounts):
    name, title = "poisson", "Poisson"
    domain, links = "0 or more", (LOG, IDENTITY)
    weights_are_precisions = False

    @property
    def no_optimum(self) -> str:
        return "Some group of rows that the columns can single out has only zero counts" * (self.link == LOG)

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0 if self.no_optimum else -math.inf, math.inf

    def log_terms(self, y: Any, log_mean: Any) -> Terms:
        """μ − y + y·log(y/μ). Near a perfect fit that cancels, and its series does not."""
        mean, t = np.exp(log_mean), log_mean - np.log(np.where(y > 0, y, 1.0))
        series = y * t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120))))
        slope = mean - y
        return Terms(np.where(np.abs(slope) < 1e-3 * y, series, slope - y * t), slope, mean)

    def allows(self, y: ndarray) -> ndarray:
        return y >= 0

    def variance(self, mean: ndarray) -> ndarray:
        return mean

    def log_information(self, log_mean: Any) -> Any:
        return np.exp(log_mean)

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        from scipy.special import gammaln, xlogy

        y, weights = distinct_counts(y, weights)
        return float(weights @ (xlogy(y, y) - y - gammaln(y + 1)))

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        from scipy.special import gammainc, gammaincc

        return np.where(y > 0, gammaincc(np.maximum(y, 1e-300), mean), 0), gammainc(y + 1, mean)

    def null_terms(self, y: ndarray, offset: Any) -> dict[str, ndarray]:
        return {"entropy": y * (np.log(y + (y == 0)) - offset), LOG_OF + "exposure": np.asarray(offset)}

    def null_loss(self, summary: Scores) -> float:
        return summary.mean_of("entropy") - summary.mean * (
            np.log(summary.mean) - summary.mean_of(LOG_OF + "exposure")
        )

    def assess(self, fit: Solution) -> Assessment:
        """Counts that clearly scatter more than Poisson's do widen a new row's bounds, and earn a note."""
        found, moments, df = super().assess(fit), fit.moments, fit.moments.rows - fit.rank
        if df <= 0:
            return found
        fractions = fit.total(lambda block, _: int(np.count_nonzero(block.y != np.rint(block.y))), False)
        # The weight of a whole count is a number of copies. That of a rate is its exposure.
        ratio = float(self.pearson(fit) / df * (1 if fractions else moments.rows / moments.weight))
        if fit.by_pearson or not 1 + 3 * math.sqrt(2 / df) < ratio < math.inf:
            return found
        doubt = (
            f"The counts scatter {ratio:.3g} times as much as Poisson counts would, so classical errors are "
            "too small. Errors of the kind pearson or hc1 allow for it."
        )
        return replace(found, dispersion=ratio, doubts=(doubt,) * (ratio >= _OVERDISPERSED))

    def log_bounds(
        self, log_mean: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        """Negative binomial ones, with the variance dispersion·μ + variance·μ²."""
        from scipy.stats import nbinom

        mean = np.exp(np.clip(log_mean, -200.0, 34.0))
        size = 1 / np.maximum(variance + (dispersion - 1) / mean, 1e-10)
        chance = np.minimum(size / (size + mean), 1 - 1e-15)
        bounds = nbinom.ppf(np.array([[1 - level], [1 + level]]) / 2, size, chance)
        # Past 2⁵³ counts are no longer whole, and their own scatter is nothing beside that of the mean.
        of_mean = LOG.inverse(log_mean + np.outer([-reach, reach], np.sqrt(variance)))
        return np.where(log_mean < 34.0, bounds, of_mean)


def distinct_counts(y: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
    """The same targets and weights, merged if they are small whole numbers, to need few logarithms."""
    if not (y.max(initial=0) < y.size and (y == np.rint(y)).all()):
        return y, weights
    weights = np.bincount(y.astype(np.intp), weights)
    return np.arange(weights.size, dtype=np.float64), weights
