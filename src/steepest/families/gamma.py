"""Positive amounts whose spread grows with their size, such as the cost of a claim."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import special

from steepest.data.pointwise import Terms
from steepest.families.common.amounts import Amounts
from steepest.families.common.links import IDENTITY, INVERSE, LOG
from steepest.families.common.scores import LOG_OF, Scores


@dataclass(frozen=True, kw_only=True)
class Gamma(Amounts):
    name, title = "gamma", "Gamma"
    domain, links = "above 0", (LOG, IDENTITY, INVERSE)
    weights_are_precisions = True

    def log_terms(self, y: Any, log_mean: Any) -> Terms:
        """y/μ − 1 − log(y/μ). Near a perfect fit that cancels, and its series does not."""
        t = np.log(y) - log_mean
        ratio, series = np.exp(t), t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120))))
        return Terms(np.where(np.abs(t) < 1e-3, series, ratio - 1 - t), 1 - ratio, ratio)

    def allows(self, y: ndarray) -> ndarray:
        return y > 0

    def variance(self, mean: ndarray) -> ndarray:
        return mean * mean

    def log_information(self, log_mean: Any) -> Any:
        return 1 + 0 * log_mean

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        shape = weights / dispersion
        return float((shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y)).sum())

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        shape, place = 1 / dispersion, y / (mean * dispersion)
        return special.gammainc(shape, place), special.gammaincc(shape, place)

    def null_terms(self, y: ndarray, offset: Any) -> dict[str, ndarray]:
        return dict.fromkeys((LOG_OF + "rate", "log_rate"), np.log(y) - offset)

    def null_loss(self, summary: Scores) -> float:
        return summary.mean_of(LOG_OF + "rate") - summary.mean_of("log_rate")

    def log_bounds(
        self, log_mean: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        """A new target over the fitted mean is a ratio of two Gamma variables, which is an F."""
        sizes = 2 / np.clip([np.broadcast_to(dispersion, log_mean.shape), variance], 1e-12, 1e3)
        return LOG.inverse(log_mean) * special.fdtri(*sizes, np.array([[1 - level], [1 + level]]) / 2)
