"""The line search, and the memory of past steps that turns a preconditioner into a faster method."""

import math
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy import ndarray

from steepest.solvers.driver import Point

P = TypeVar("P", bound=Point)


def search(
    trial: Callable[[float], tuple[P, float]],
    value: float,
    slope: float,
    longest: float = math.inf,
    unspent: float = 0.7,
) -> tuple[P, float] | None:
    """A step length that meets Wolfe's conditions, starting from 1, with its point.

    `trial(t)` returns the point at length t and the slope there; `value` and `slope` are those at 0.
    It goes on while more than the share `unspent` of that slope is left.
    Where values differ by rounding alone, slopes decide (Hager and Zhang, 2005). None if no step helps.
    """
    low, low_slope, high, high_slope, t, best = 0.0, slope, math.inf, math.nan, 1.0, None
    for _ in range(60):
        point, now = trial(t)
        lower = point.value <= value + 1e-4 * t * slope and point.value < value
        level = point.value <= value + 1e-11 * abs(value) and now <= -0.5 * slope
        if math.isfinite(now) and (lower or level):
            if best is None or point.value <= best[0].value or not lower:
                best = point, t
            if unspent * slope <= now <= -0.7 * slope or (now < 0 and t >= longest):
                return point, t
        if math.isfinite(now) and (lower or level) and now < 0:
            low, low_slope = t, now
        else:
            high, high_slope = t, now
        if high == math.inf:
            # The slope's secant falls short where curvature fades, as it does along a logistic curve.
            t = min(t * (4 if now < 0.7 * slope else 1 + 1.5 * now / (slope - now)), longest)
        elif high - low <= 1e-3 * high:
            break
        else:
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.25
            t = low + (high - low) * min(0.8, max(0.1, share))
    return best


class Memory:
    """Recent steps and the changes in gradient that they made: L-BFGS (Nocedal, 1980).

    With exact line searches on a quadratic this is the method of conjugate gradients.
    """

    def __init__(self, size: int) -> None:
        self.pairs: deque[tuple[ndarray, ndarray, float]] = deque(maxlen=size)

    def record(self, step: ndarray, change: ndarray) -> None:
        if (curvature := float(step @ change)) > 0:
            self.pairs.append((step, change, curvature))

    def stretch(self, precondition: Callable[[ndarray], ndarray]) -> float:
        """The factor that fits a preconditioner of unknown scale to the last step (Shanno and Phua, 1978)."""
        if not self.pairs:
            return 1.0
        _, change, curvature = self.pairs[-1]
        return curvature / max(float(change @ precondition(change)), 1e-300)

    def solve(
        self, pull: ndarray, precondition: Callable[[ndarray], ndarray], free: ndarray | None = None
    ) -> ndarray:
        """About Hessian⁻¹ · pull, on the `free` coordinates."""
        pairs = list(self.pairs)
        if free is not None:
            masked = ((step * free, change * free, curvature) for step, change, curvature in pairs)
            pairs = [(s, y, sy) for s, y, whole in masked if (sy := float(s @ y)) > 0.1 * whole]
        pull, shares = pull.copy(), []
        for step, change, curvature in reversed(pairs):
            shares.append(step @ pull / curvature)
            pull -= shares[-1] * change
        direction = np.array(precondition(pull))
        for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
            direction += (share - change @ direction / curvature) * step
        return direction
