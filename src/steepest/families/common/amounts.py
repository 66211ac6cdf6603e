"""Amounts with a positive mean μ, under any link.

A loss is written once, in log μ, and the chain rule does the rest.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.pointwise import Terms
from steepest.families.common.exponential import LogLinear
from steepest.families.common.links import IDENTITY, INVERSE, LOG

_POWERS = {IDENTITY: 1.0, INVERSE: -1.0}
"""η = μ^λ."""
_LEAST_INFORMATION = 0.1
"""Where a loss is concave or straight, this share of the expected curvature stands in for its own."""


@dataclass(frozen=True, kw_only=True)
class Amounts(LogLinear):
    @abstractmethod
    def log_terms(self, y: Any, log_mean: Any) -> Terms:
        """The loss, and its derivatives in log μ."""

    @abstractmethod
    def log_information(self, log_mean: Any) -> Any:
        """μ²/V(μ), which is the expected curvature in log μ."""

    @abstractmethod
    def log_bounds(
        self, log_mean: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        """As `new_row_bounds`, given log μ and its variance."""

    @property
    def is_convex(self) -> bool:
        return self.link == LOG

    @property
    def span(self) -> tuple[float, float]:
        return (-math.inf if self.link == LOG else 0.0), math.inf

    def unit(self, mean: float, spread: float) -> float:
        return 1.0 if self.link == LOG or not mean > 0 else mean ** _POWERS[self.link]

    def _log_mean(self, eta: Any) -> tuple[Any, Any]:
        """With its slope in η. Both are NaN where there is no such mean."""
        if self.link == LOG:
            return eta, 1.0
        power, eta = _POWERS[self.link], np.where(eta > 0, eta, np.nan)
        return power * np.log(eta), power / eta

    def terms(self, y: Any, eta: Any) -> Terms:
        log_mean, rate = self._log_mean(eta)
        value, slope, curvature = self.log_terms(y, log_mean)
        if self.link != LOG:
            value, curvature = np.where(eta > 0, value, np.inf), curvature - _POWERS[self.link] * slope
        if not self.is_convex:
            curvature = np.maximum(curvature, _LEAST_INFORMATION * self.log_information(log_mean))
        if self.link == LOG:
            return Terms(value, slope, curvature)
        return Terms(value, slope * rate, curvature * rate * rate)

    def information(self, y: ndarray, eta: ndarray) -> ndarray:
        log_mean, rate = self._log_mean(eta)
        return self.log_information(log_mean) * rate * rate

    @np.errstate(all="ignore")
    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        log_mean, rate = self._log_mean(eta)
        return self.log_bounds(log_mean, variance * rate * rate, dispersion, level, reach)

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        """Only under the log link is the best fit with offsets alone known, so only there do they count."""
        return super().score_terms(y, eta, offset if self.link == LOG else None, brief)
