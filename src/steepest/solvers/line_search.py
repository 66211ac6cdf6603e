"""The line search."""

import math
from collections.abc import Callable
from typing import TypeVar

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
