"""The line search, and the memory of past steps that turns a preconditioner into a faster method."""

import math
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

    With exact line searches on a quadratic this is the method of conjugate gradients. The two loops are
    matrix products, by the inverse of the triangle of step · later change (Byrd, Nocedal and Schnabel, 1994).
    """

    def __init__(self, size: int) -> None:
        self.size, self.count = size, 0
        self._steps = self._changes = np.empty((0, 0))
        self._inverse, self._curvatures = np.zeros((size, size)), np.zeros(size)

    def clear(self) -> None:
        self.count = 0

    def record(self, step: ndarray, change: ndarray) -> None:
        """Once the memory is full, this pair takes the oldest one's row."""
        if not 0 < (curvature := float(step.dot(change))) < math.inf:
            return
        if not self._steps.size:
            self._steps, self._changes = np.empty((2, self.size, step.size))
        at, held = self.count % self.size, min(self.count + 1, self.size)
        self._steps[at], self._changes[at], self._curvatures[at] = step, change, curvature
        inverse = self._inverse[:held, :held]
        inverse[at] = inverse[:, at] = 0
        inverse[:, at] = inverse @ self._steps[:held].dot(change) / -curvature
        inverse[at, at] = 1 / curvature
        self.count += 1

    def stretch(self, precondition: Callable[[ndarray], ndarray]) -> float:
        """The factor that fits a preconditioner of unknown scale to the last step (Shanno and Phua, 1978)."""
        if not self.count:
            return 1.0
        last = (self.count - 1) % self.size
        change = self._changes[last]
        return float(self._curvatures[last]) / max(float(change.dot(precondition(change))), 1e-300)

    def solve(
        self, pull: ndarray, precondition: Callable[[ndarray], ndarray], free: ndarray | None = None
    ) -> ndarray:
        """About Hessian⁻¹ · pull, on the `free` coordinates."""
        if not (held := min(self.count, self.size)):
            return np.array(precondition(pull.copy()))
        if free is not None:
            return self._on(free).solve(pull, precondition)
        steps, changes, inverse = self._steps[:held], self._changes[:held], self._inverse[:held, :held]
        shares = inverse @ steps.dot(pull)
        direction = precondition(pull - shares.dot(changes))
        return direction + ((self._curvatures[:held] * shares - changes.dot(direction)) @ inverse).dot(steps)

    def _on(self, free: ndarray) -> "Memory":
        """The pairs that keep a fair part of their curvature on these coordinates."""
        face = Memory(self.size)
        for at in np.arange(max(0, self.count - self.size), self.count) % self.size:
            step, change = self._steps[at] * free, self._changes[at] * free
            if step.dot(change) > 0.1 * self._curvatures[at]:
                face.record(step, change)
        return face
