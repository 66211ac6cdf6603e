"""Amounts whose variance is a power of their mean. Between the powers 1 and 2 they may be exactly 0."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import special

from steepest.core import options
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.pointwise import Terms
from steepest.errors import InputError
from steepest.families.common.amounts import Amounts
from steepest.families.common.links import IDENTITY, INVERSE, LOG, Link
from steepest.families.common.scores import LOG_OF, Scores
from steepest.families.gamma import Gamma
from steepest.families.poisson import Poisson
from steepest.families.squared import Squared

_LIMITS: dict[float, Amounts] = {1: Poisson(), 2: Gamma()}
"""The powers at which the general formula divides by 0."""


@dataclass(frozen=True, kw_only=True)
class Tweedie(Amounts):
    name, title = "tweedie", "Tweedie"
    weights_are_precisions = True

    power: float = 1.5

    def __post_init__(self) -> None:
        options.number("power", self.power)
        if 0 < self.power < 1:
            raise InputError(f"power must be 0, or 1 or more, as no distribution has {self.power!r}.")
        super().__post_init__()

    @property
    def links(self) -> tuple[Link, ...]:
        if self.power == 0:
            return IDENTITY, LOG, INVERSE
        return (LOG, IDENTITY) if self.power < 2 else (LOG, IDENTITY, INVERSE)

    @property
    def _is_least_squares(self) -> bool:
        return self.power == 0 and self.link == IDENTITY

    @property
    def domain(self) -> str:
        return "a finite number" if self.power == 0 else "0 or more" if self.power < 2 else "above 0"

    def allows(self, y: ndarray) -> ndarray:
        return np.isfinite(y) if self.power == 0 else y >= 0 if self.power < 2 else y > 0

    @property
    def no_optimum(self) -> str:
        possible = self.link == LOG and self.power < 2
        return "Some group of rows that the columns can single out has only zeros" * possible

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0 if self.no_optimum else -math.inf, math.inf

    @property
    def span(self) -> tuple[float, float]:
        return (-math.inf, math.inf) if self._is_least_squares else super().span

    @property
    def is_convex(self) -> bool:
        return self.link == LOG and 1 <= self.power <= 2

    def unit(self, mean: float, spread: float) -> float:
        return (spread or abs(mean) or 1.0) if self._is_least_squares else super().unit(mean, spread)

    def null_predictor(self, data: Dataset, moments: Moments) -> float:
        if self.power == 0 and not (self._is_least_squares or moments.mean[-1] > 0):
            raise InputError(
                f"The {self.link.name} link gives means above 0, but the target's is {moments.mean[-1]:g}. "
                "Use the identity link."
            )
        return super().null_predictor(data, moments)

    def about(self) -> list[str]:
        return [f"Power: {self.power:g}", f"Link: {self.link.name}"]

    def terms(self, y: Any, eta: Any) -> Terms:
        if self._is_least_squares:
            return Squared().terms(y, eta)._replace(curvature=1 + 0 * eta)
        return super().terms(y, eta)

    def log_terms(self, y: Any, log_mean: Any) -> Terms:
        """μᵃ/a − y·μᵇ/b + yᵃ/(a·b), where a = 2 − p and b = 1 − p. Near a perfect fit, its series."""
        if self.power in _LIMITS:
            return _LIMITS[self.power].log_terms(y, log_mean)
        if self.power == 0:
            mean = np.exp(log_mean)
            return Terms(0.5 * (mean - y) * (mean - y), (mean - y) * mean, (2 * mean - y) * mean)
        a, b, log_y = 2 - self.power, 1 - self.power, np.log(np.where(y > 0, y, 1.0))
        own, t = np.where(y > 0, np.exp(a * log_y), 0.0), log_mean - log_y
        rising, falling = np.exp(a * log_mean), np.where(y > 0, np.exp(log_y + b * log_mean), 0.0)
        c2, c3, c4, c5 = ((a ** (k - 1) - b ** (k - 1)) / math.factorial(k) for k in range(2, 6))
        series = own * t * t * (c2 + t * (c3 + t * (c4 + t * c5)))
        whole = (rising - own) * (1 / a) - (falling - own) * (1 / b)
        value = np.where((y > 0) & (np.abs(t) < 1e-3), series, whole)
        return Terms(value, rising - falling, a * rising - b * falling)

    def log_information(self, log_mean: Any) -> Any:
        return np.exp((2 - self.power) * log_mean)

    def information(self, y: ndarray, eta: ndarray) -> ndarray:
        return np.ones(y.size) if self._is_least_squares else super().information(y, eta)

    def variance(self, mean: ndarray) -> ndarray:
        return mean**self.power

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        """Only the normal, Gamma and inverse Gaussian densities have a closed form."""
        if self.power == 2:
            return _LIMITS[2].saturated(y, weights, dispersion)
        if self.power not in (0, 3):
            return math.nan
        return -0.5 * float(np.log(2 * np.pi * self.variance(y) * dispersion / weights).sum())

    def null_terms(self, y: ndarray, offset: Any) -> dict[str, ndarray]:
        if self.power in _LIMITS:
            return _LIMITS[self.power].null_terms(y, offset)
        a, b = 2 - self.power, 1 - self.power
        if self.power == 0:  # Its targets may be negative.
            return {"own": y * y, LOG_OF + "rising": 2 * offset + 0 * y, "falling": y * np.exp(offset)}
        return {
            "own": y**a,
            LOG_OF + "rising": a * offset + 0 * y,
            LOG_OF + "falling": np.log(np.maximum(y, 1e-300)) + b * offset,
        }

    def null_loss(self, summary: Scores) -> float:
        if self.power in _LIMITS:
            return _LIMITS[self.power].null_loss(summary)
        if self._is_least_squares:
            return summary.variance / 2
        a, b, rising = 2 - self.power, 1 - self.power, summary.mean_of(LOG_OF + "rising")
        falling = summary.mean_of(LOG_OF + "falling") if self.power else np.log(summary.mean_of("falling"))
        return (summary.mean_of("own") - np.exp(rising + a * (falling - rising))) / (a * b)

    def _mixture(self, mean: ndarray, dispersion: Any) -> tuple[Any, ndarray, ndarray]:
        """The chance of a target above 0, then the shape and scale of a Gamma with its mean and variance.

        That is exact at the power 2 and, under it, both where claims are rare and where they are many.
        """
        spread = np.maximum(dispersion * mean ** (self.power - 2), 1e-24)
        some = -np.expm1(-1 / (spread * (2 - self.power))) if self.power < 2 else 1.0
        shape = 1 / np.maximum((1 + spread) * some - 1, 1e-12)
        return some, shape, mean / (some * shape)

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        if self.power == 0:
            z = (y - mean) / math.sqrt(dispersion)
            return special.ndtr(z), special.ndtr(-z)
        some, shape, scale = self._mixture(mean, dispersion)
        below = np.where(y > 0, 1 - some + some * special.gammainc(shape, y / scale), 0)
        return below, some * special.gammaincc(shape, y / scale)

    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        if self._is_least_squares:
            return Squared().new_row_bounds(eta, variance, dispersion, level, reach)
        return super().new_row_bounds(eta, variance, dispersion, level, reach)

    def log_bounds(
        self, log_mean: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        mean = LOG.inverse(log_mean)
        if self.power == 0:
            return Squared().new_row_bounds(mean, variance * mean * mean, dispersion, level, reach)
        if self.power == 2:
            return _LIMITS[2].log_bounds(log_mean, variance, dispersion, level, reach)
        some, shape, scale = self._mixture(mean, dispersion + variance * self.log_information(log_mean))
        above = np.array([[1 + level], [1 - level]]) / 2
        return scale * special.gammainccinv(shape, np.minimum(above / some, 1))
