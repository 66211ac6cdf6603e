"""Each loss's formula: its value, slope and curvature at one row's linear predictor η."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel

Terms = tuple[float, float, float]
_LOGS = np.log(np.arange(256).clip(1))
"""Of small counts. The entry for 0 is only ever multiplied by 0."""


@inline
def squared(y: float, eta: float, threshold: float) -> Terms:
    """r²/2, where r = η − y."""
    return 0.5 * (eta - y) * (eta - y), eta - y, 1.0


@inline
def huber(y: float, eta: float, threshold: float) -> Terms:
    """r²/2 up to the threshold δ, and δ·(|r| − δ/2) beyond it."""
    r = eta - y
    slope = max(-threshold, min(threshold, r))
    return slope * (r - 0.5 * slope), slope, 1.0 if slope == r else 0.0


@inline
def logistic(y: float, eta: float, threshold: float) -> Terms:
    """log(1 + e^η) − y·η for y of 0 or 1, written in e^−|η| so that nothing overflows or cancels."""
    small = math.exp(-abs(eta))
    whole, side = 1.0 + small, math.copysign(1.0, eta)
    likely, wrong = 1.0 / whole, 0.5 + side * (0.5 - y)
    # log1p, as a plain logarithm and the rounding of its argument: it has no branches to mispredict.
    soft = math.log(whole) + (small - (whole - 1.0)) * likely
    return soft + wrong * abs(eta), side * (wrong - small * likely), small * likely * likely


@inline
def poisson(y: float, eta: float, threshold: float) -> Terms:
    """Half the deviance: μ − y + y·log(y/μ), where μ = e^η."""
    mean = math.exp(eta)
    if abs(mean - y) < 1e-3 * y:  # Near a perfect fit the terms cancel, so take the series in μ/y − 1.
        u = (mean - y) / y
        return y * u * u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u / 5))), mean - y, mean
    log_y = _LOGS[int(y)] if 0 <= y < _LOGS.size and y == int(y) else math.log(y)
    return mean - y + y * (log_y - eta), mean - y, mean


FORMULAS = (squared, huber, logistic, poisson)


def _choose_from(first: int) -> Callable[[int, float, float, float], Terms]:
    """A chain of branches over the formulas. A kernel given a function would miss the disk cache."""
    formula = FORMULAS[first]
    if first == len(FORMULAS) - 1:
        return inline(lambda code, y, eta, threshold: formula(y, eta, threshold))
    rest = _choose_from(first + 1)

    def choose(code: int, y: float, eta: float, threshold: float) -> Terms:
        return formula(y, eta, threshold) if code == first else rest(code, y, eta, threshold)

    # Numba links functions by name.
    choose.__qualname__ += f"_{first}"
    return inline(choose)


pointwise = _choose_from(0)


@kernel
def tabulate(code: int, y: ndarray, eta: ndarray, threshold: float, out: ndarray) -> None:
    """Fill the three rows of `out` with each row's value, slope and curvature."""
    for i in range(y.size):
        out[0, i], out[1, i], out[2, i] = pointwise(code, y[i], eta[i], threshold)
