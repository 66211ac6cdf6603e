"""Successes and failures, under any link. With a chance p, the loss is −y·log p − (1 − y)·log(1 − p)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.pointwise import Terms, erfcx
from steepest.families.common.exponential import Exponential
from steepest.families.common.links import CLOGLOG, LOG, LOGIT, PROBIT

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _logit(y: Any, eta: Any) -> Terms:
    """log(1 + e^η) − y·η, written in e^−|η| so that nothing overflows or cancels."""
    size, side = np.abs(eta), np.copysign(1.0, eta)
    small, wrong = np.exp(-size), 0.5 + side * (0.5 - y)
    likely = 1 / (1 + small)
    unlikely = small * likely
    return Terms(np.log1p(small) + wrong * size, side * (wrong - unlikely), unlikely * likely)


def _probit(y: Any, eta: Any) -> Terms:
    """By Mills' ratio, the normal tail over its density, which neither underflows nor cancels."""
    size, side = np.abs(eta), np.copysign(1.0, eta)
    scaled, bell = 0.5 * erfcx(size * math.sqrt(0.5)), np.exp(-0.5 * size * size)
    far, near = 1 / (_ROOT_TWO_PI * scaled), bell / (_ROOT_TWO_PI * (1 - scaled * bell))
    unlikely = Terms(0.5 * size * size - np.log(scaled), far, np.where(size < 1e4, far * (far - size), 1.0))
    likely = Terms(-np.log1p(-scaled * bell), -near, near * (near + size))
    value, slope, curvature = _mixed(0.5 + side * (0.5 - y), unlikely, likely)
    return Terms(value, side * slope, curvature)


def _cloglog(y: Any, eta: Any) -> Terms:
    """p = 1 − e^−u, where u = e^η."""
    u = np.exp(np.minimum(eta, 700.0))
    failing, ratio = np.exp(-u), _one_less_exp_over(u)
    hazard = failing / ratio
    value = np.where(u > 1, -np.log1p(-np.minimum(failing, 0.5)), -np.log(ratio) - eta)
    bend = np.where(u < 1e-3, u * (1 / 2 + np.minimum(u, 1.0) / 12), u + hazard - 1)
    return _mixed(y, Terms(value, -hazard, hazard * bend), Terms(u, u, u))


def _log(y: Any, eta: Any) -> Terms:
    """p = e^η, so η must be under 0."""
    u = np.where(eta < 0, -eta, np.nan)
    chance, failing = np.exp(eta), u * _one_less_exp_over(u)
    value = np.where(u > 1, -np.log1p(-np.minimum(chance, 0.5)), -np.log(failing))
    odds = chance / failing
    value, slope, curvature = _mixed(y, Terms(u, -1.0, 0.0), Terms(value, odds, odds / failing))
    # A success's loss is straight, so it is given a tenth of its expected curvature.
    return Terms(np.where(eta < 0, value, np.inf), slope, np.maximum(curvature, 0.1 * odds))


def _one_less_exp_over(u: Any) -> Any:
    """(1 − e^−u) / u."""
    small = np.minimum(u, 0.02)
    series: Any = 1.0
    for k in range(8, 1, -1):
        series = 1 - small * series * (1 / k)
    return np.where(u < 0.02, series, (1 - np.exp(-u)) / np.maximum(u, 0.02))


def _mixed(share: Any, first: Terms, second: Terms) -> Terms:
    return Terms(*(share * a + (1 - share) * b for a, b in zip(first, second, strict=True)))


_FORMULAS = {LOGIT: _logit, PROBIT: _probit, CLOGLOG: _cloglog, LOG: _log}
_MOST_CURVED = {LOGIT: 0.25, PROBIT: 1.0}
_UNITS = {PROBIT: 0.2, CLOGLOG: 0.1}
"""These links' tails are steeper than an exponential, so a shorter move changes the curvature as much."""


@dataclass(frozen=True, kw_only=True)
class Chances(Exponential):
    links = tuple(_FORMULAS)
    weights_are_precisions = bounds_new_rows = False
    no_optimum = "The classes are perfectly separable, in all rows or in some group of them"

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, math.inf if self.link == LOG else 1.0

    @property
    def span(self) -> tuple[float, float]:
        return -math.inf, 0.0 if self.link == LOG else math.inf

    @property
    def max_curvature(self) -> float:
        return _MOST_CURVED.get(self.link, math.inf)

    @property
    def takes_exposure(self) -> bool:
        """Under the complementary log-log link, p is the chance of any event at a rate, in that time."""
        return self.link in (LOG, CLOGLOG)

    def unit(self, mean: float, spread: float) -> float:
        return _UNITS.get(self.link, 1.0)

    def terms(self, y: Any, eta: Any) -> Terms:
        return _FORMULAS[self.link](y, eta)

    def variance(self, mean: ndarray) -> ndarray:
        return mean * (1 - mean)

    def information(self, y: ndarray, eta: ndarray) -> ndarray:
        """p′²/(p·(1 − p)), which is the product of the two outcomes' slopes."""
        formula = _FORMULAS[self.link]
        if self.link == LOGIT:
            return (small := np.exp(-np.abs(eta))) / (1 + small) ** 2
        return -formula(1.0, eta).slope * formula(0.0, eta).slope

    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> None:
        return None
