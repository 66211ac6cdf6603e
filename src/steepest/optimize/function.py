"""A user's function as the driver sees it: of a flat vector, to be minimised, with a gradient."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.moments import EPS
from steepest.errors import InputError
from steepest.solvers.driver import Point

_STEP = EPS ** (1 / 3)
"""Of a central difference, relative to x: it balances rounding against truncation."""
_LADDER = _STEP * 10.0 ** np.arange(3, -10, -1)
_TRUST = 1e-4
"""One-sided differences end for good once they are this far from central ones, relatively."""
_ONE_SIDED = 16
"""Gradients between central ones."""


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


def _reals(name: str, returned: Any, size: int) -> ndarray:
    try:
        values = np.asarray(returned).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.size != size:
        wanted = "one real number" if size == 1 else f"{size} real numbers, one for each of x"
        raise InputError(f"{name} must return {wanted}; it returned {returned!r}.")
    return values


class _Bends(NamedTuple):
    """f's curvature along each axis, measured again once the gradient has fallen far, or at `expiry`."""

    curvature: ndarray
    steepness: float
    expiry: int
    """In calls of f."""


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
        self.complaint = ""
        """The last such error."""
        self.frugal = False
        """Whether most differences may be one-sided."""
        self._bends: _Bends | None = None

    def shaped(self, x: ndarray) -> Any:
        """A copy in the shape of the start. A number stays a number."""
        return x.copy() if len(self.shape) == 1 else x.reshape(self.shape).copy()[()]

    def _call(self, function: Callable, x: ndarray, size: int) -> Any:
        try:
            return function(self.shaped(x), *self.args)
        except (ArithmeticError, ValueError) as error:
            if not self.forgiving:
                raise
            self.complaint = repr(error)
            return np.full(size, np.nan)

    def value(self, x: ndarray) -> float:
        self.calls += 1
        returned = self._call(self.f, x, 1)
        return self.sign * (
            float(returned) if isinstance(returned, float) else _reals("f", returned, 1).item()
        )

    def gradient(self, x: ndarray, value: float | None = None) -> ndarray:
        """Given f's value, differences may be one-sided, less the bend that the last central ones showed."""
        if self.grad is not None:
            return self.sign * _reals("grad", self._call(self.grad, x, x.size), x.size).ravel()
        scale, bends = scale_of(x), self._bends
        after, before = x + self.steps * scale, x - self.steps * scale
        ahead = self._beside(x, after)
        rough = None
        if value is not None and bends and self.frugal:
            rough = (ahead - value) / (after - x) - 0.5 * (after - x) * bends.curvature
            if self.calls < bends.expiry and 0.01 * bends.steepness < np.abs(rough).max() < math.inf:
                return rough
        gradient = (ahead - self._beside(x, before)) / (after - before)
        if value is not None and self.frugal:
            steepness = np.abs(gradient).max()
            self.frugal = rough is None or bool(np.abs(rough - gradient).max() < _TRUST * steepness)
            curvature = ((ahead - value) / (after - x) - gradient) / (0.5 * (after - x))
            self._bends = _Bends(curvature, steepness, self.calls + _ONE_SIDED * (x.size + 1))
        for at in np.flatnonzero(~np.isfinite(gradient)).tolist():  # The step left the domain.
            gradient[at] = self._difference(x, at, min(1e-2 * abs(x[at]), 1e-8) or 1e-8)[0]
        return gradient

    def at(self, x: ndarray, ceiling: float = math.inf) -> Point:
        """Differences are dear, so they are not taken where the value is above the ceiling."""
        value = self.value(x)
        wanted = math.isfinite(value) and (self.grad is not None or value <= ceiling)
        return Point(x, value, self.gradient(x, value) if wanted else np.full(x.size, np.nan))

    def _beside(self, x: ndarray, places: ndarray) -> ndarray:
        """f with each variable in turn moved to its place."""
        moved, values = x.copy(), []
        for at, (home, place) in enumerate(zip(x.tolist(), places.tolist(), strict=True)):
            moved[at] = place
            values.append(self.value(moved))
            moved[at] = home
        return np.array(values)

    def _difference(self, x: ndarray, at: int, step: float) -> tuple[float, float]:
        """(f(x + h) − f(x − h)) / 2h along one axis, and the first of those values."""
        moved, after, before = x.copy(), x[at] + step, x[at] - step
        moved[at] = after
        ahead = self.value(moved)
        moved[at] = before
        return (ahead - self.value(moved)) / (after - before), ahead

    def careful_gradient(self, x: ndarray, value: float, enough: float = 0.0) -> tuple[ndarray, ndarray]:
        """Differences, and their errors, at the steps that suit this function here. Those steps are kept.

        Long steps suffer from curvature and short ones from rounding; between, neighbouring steps agree.
        If the usual step and the next have an error under `enough`, no other is tried.
        """
        gradient, errors = np.empty((2, x.size))
        for at, scale in enumerate(scale_of(x).tolist()):
            step = _STEP
            slope, ahead = self._difference(x, at, step * scale) if enough else (math.nan, value)
            doubt = (
                math.inf if ahead == value else abs(slope - self._difference(x, at, 0.1 * step * scale)[0])
            )
            doubt += EPS * abs(value) / (step * scale)
            if not doubt < enough:
                step, slope, ahead, doubt = self._best_difference(x, value, at, scale)
            gradient[at], self.steps[at] = slope, step
            # x itself is rounded, which leaves a slope in proportion to the curvature.
            errors[at] = doubt + 4 * EPS * abs(ahead - value) / (step**2 * scale)
        self._bends = None
        return gradient, errors

    def _best_difference(self, x: ndarray, value: float, at: int, scale: float) -> tuple[float, ...]:
        """The step, the slope, the value ahead, and the slope's likely error."""
        slopes, ahead = np.array([self._difference(x, at, step * scale) for step in _LADDER]).T
        doubt = np.abs(np.diff(slopes)) + EPS * abs(value) / (_LADDER[:-1] * scale)
        unfelt = (ahead == value) & (slopes == 0)
        doubt[np.isnan(doubt) | (unfelt[1:] & ~unfelt.all())] = np.inf
        best = int(doubt.argmin())
        return _LADDER[best], slopes[best], ahead[best], doubt[best]

    def creeps(self, x: ndarray, onward: ndarray) -> bool:
        """Whether a move is so short that the error of differences may be what guides it."""
        return self.grad is None and bool((np.abs(onward - x) < 1e-4 * self.steps * scale_of(x)).all())

    def shorten_steps(self) -> None:
        """Steps longer than usual suit only the place where they were chosen."""
        self.steps, self._bends = np.minimum(self.steps, _STEP), None
