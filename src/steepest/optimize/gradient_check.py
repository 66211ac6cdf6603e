"""Whether a hand-written gradient is right."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.errors import InputError
from steepest.optimize.function import Function, as_point, scale_of


@dataclass(frozen=True, eq=False, repr=False)
class GradientCheck:
    """True if the gradient is right. The arrays are flat, and are those at `x`."""

    x: ndarray
    given: ndarray
    numeric: ndarray
    wrong: tuple[int, ...]
    """The positions at which they differ."""

    @property
    def ok(self) -> bool:
        return not self.wrong

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            return "The gradient is right: it agrees with finite differences."
        lines = [f"The gradient is wrong at x = {np.array2string(self.x, precision=6, threshold=20)}:"]
        for at in self.wrong[:10]:
            given, numeric = self.given[at], self.numeric[at]
            ratio = f" (a factor of {given / numeric:.4g})" if given and numeric else ""
            lines.append(f"  grad[{at}] is {given:.8g}, but f changes at the rate {numeric:.8g}{ratio}")
        return "\n".join(lines + [f"  and {len(self.wrong) - 10} more"] * (len(self.wrong) > 10))


@np.errstate(all="ignore")
def check_gradient(
    f: Callable, grad: Callable, x: Any, *, args: tuple = (), tol: float = 1e-5
) -> GradientCheck:
    """Compare grad with finite differences of f, part by part, to the relative tolerance `tol`.

    It looks at x and at a point nearby, because many mistakes vanish at round numbers such as 0.
    """
    options.number("tol", tol)
    if grad is None:
        raise InputError("grad must be the function to check; got None.")
    point = as_point("x", x)
    function, point = Function(f, grad, point.shape, args), point.ravel()
    here = _compare(function, point, tol)
    if here is None:
        raise InputError(f"f is NaN or infinite at or beside x = {x!r}. Check the gradient at another point.")
    if not here.ok:
        return here
    nudge = np.random.default_rng(0).uniform(0.02, 0.1, point.size) * scale_of(point)
    nearby = _compare(function, point + nudge, tol)
    return here if nearby is None or nearby.ok else nearby


def _compare(function: Function, x: ndarray, tol: float) -> GradientCheck | None:
    point = function.at(x)
    function.forgiving = True
    numeric, errors = function.careful_gradient(x, point.value)
    if not np.isfinite(point.value + numeric).all():
        return None
    agrees = np.abs(point.gradient - numeric) <= tol * np.abs(numeric) + 10 * errors
    return GradientCheck(x, point.gradient, numeric, tuple(np.flatnonzero(~agrees).tolist()))
