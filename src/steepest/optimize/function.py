"""A user's function as the driver sees it: of a flat vector, to be minimised, with a gradient."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.moments import EPS
from steepest.errors import InputError
from steepest.solvers.driver import Point

_STEP = EPS ** (1 / 3)
"""Of a central difference, relative to x: it balances rounding against truncation."""
_LADDER = _STEP * 10.0 ** np.arange(3, -10, -1)


def scale_of(x: ndarray) -> ndarray:
    return np.maximum(np.abs(x), 1.0)


def as_point(name: str, given: Any) -> ndarray:
    try:
        point = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers; got {given!r}.") from None
    if not point.size or not np.isfinite(point).all():
        raise InputError(f"{name} must hold finite numbers; got {given!r}.")
    return point


class Function:
    def __init__(
        self, f: Callable, grad: Callable | None, shape: tuple[int, ...], args: tuple = (), sign: float = 1.0
    ) -> None:
        if not callable(f):
            raise InputError(f"f must be a function; got {f!r}.")
        if grad is not None and not callable(grad):
            raise InputError(f"grad must be None or a function; got {grad!r}.")
        self.f, self.grad, self.shape, self.sign = f, grad, shape, sign
        self.args = args if isinstance(args, tuple) else (args,)
        self.steps = np.full(math.prod(shape), _STEP)
        self.calls = 0
        self.forgiving = False
        """Whether an error such as that of math.log(-1) means only that a step has left the domain."""

    def shaped(self, x: ndarray) -> Any:
        """A copy in the shape of the start. A number stays a number."""
        return x.reshape(self.shape).copy()[()]

    def _call(self, function: Callable, name: str, x: ndarray, size: int) -> ndarray:
        try:
            returned = function(self.shaped(x), *self.args)
        except (ArithmeticError, ValueError):
            if not self.forgiving:
                raise
            return np.full(size, np.nan)
        try:
            values = np.asarray(returned).astype(np.float64, casting="same_kind", copy=False)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.size != size:
            wanted = "one real number" if size == 1 else f"{size} real numbers, one for each of x"
            raise InputError(f"{name} must return {wanted}; it returned {returned!r}.")
        return values

    def value(self, x: ndarray) -> float:
        self.calls += 1
        return self.sign * self._call(self.f, "f", x, 1).item()

    def gradient(self, x: ndarray) -> ndarray:
        if self.grad is not None:
            return self.sign * self._call(self.grad, "grad", x, x.size).ravel()
        steps = self.steps * scale_of(x)
        gradient = np.array([self._difference(x, at, step)[0] for at, step in enumerate(steps)])
        for at in np.flatnonzero(~np.isfinite(gradient)).tolist():  # The step left the domain.
            gradient[at] = self._difference(x, at, _STEP * (min(abs(x[at]), 1e-3) or 1e-3))[0]
        return gradient

    def at(self, x: ndarray, ceiling: float = math.inf) -> Point:
        """Differences are dear, so they are not taken where the value is above the ceiling."""
        value = self.value(x)
        wanted = math.isfinite(value) and (self.grad is not None or value <= ceiling)
        return Point(x, value, self.gradient(x) if wanted else np.full(x.size, np.nan))

    def _difference(self, x: ndarray, at: int, step: float) -> tuple[float, float]:
        """(f(x + h) − f(x − h)) / 2h along one axis, and the first of those values."""
        moved, after, before = x.copy(), x[at] + step, x[at] - step
        moved[at] = after
        ahead = self.value(moved)
        moved[at] = before
        return (ahead - self.value(moved)) / (after - before), ahead

    def careful_gradient(self, x: ndarray, value: float) -> tuple[ndarray, ndarray]:
        """Differences, and their errors, at the steps that suit this function here. Those steps are kept.

        Long steps suffer from curvature and short ones from rounding; between, neighbouring steps agree.
        """
        gradient, errors = np.empty((2, x.size))
        for at, scale in enumerate(scale_of(x)):
            slopes, ahead = np.array([self._difference(x, at, step * scale) for step in _LADDER]).T
            doubt = np.abs(np.diff(slopes)) + EPS * abs(value) / (_LADDER[:-1] * scale)
            unfelt = (ahead == value) & (slopes == 0)
            doubt[np.isnan(doubt) | (unfelt[1:] & ~unfelt.all())] = np.inf
            best = int(doubt.argmin())
            gradient[at], self.steps[at] = slopes[best], _LADDER[best]
            # x itself is rounded, which leaves a slope in proportion to the curvature.
            errors[at] = doubt[best] + 4 * EPS * abs(ahead[best] - value) / (_LADDER[best] ** 2 * scale)
        return gradient, errors

    def shorten_steps(self) -> None:
        """Steps longer than usual suit only the place where they were chosen."""
        self.steps = np.minimum(self.steps, _STEP)
