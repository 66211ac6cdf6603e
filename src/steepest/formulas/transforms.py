"""All that a formula can compute. Those that learn from the data do so through `means` alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy import ndarray

from steepest.errors import InputError

MOST_DEGREES = 20


class Means(Protocol):
    rows: float

    def __call__(self, step: str, values: Callable[[], Sequence[ndarray]]) -> Sequence[float]:
        """The training means of these values. They are only computed while the fit is learning them."""


def center(means: Means, x: ndarray) -> ndarray:
    return x - means("mean", lambda: [x])[0]


def scale(means: Means, x: ndarray, ddof: int = 1) -> ndarray:
    x = center(means, x)
    (variance,) = means("variance", lambda: [x * x])
    return x / np.sqrt(variance * means.rows / max(means.rows - ddof, 1)) if variance else x


def poly(means: Means, x: ndarray, degree: int, raw: bool) -> list[ndarray]:
    """Powers or, as in R, orthonormal polynomials, by their three-term recurrence."""
    if raw:
        return [x**power for power in range(1, degree + 1)]
    x = scale(means, x, ddof=0)
    before, now, columns = np.zeros(x.shape), np.ones(x.shape), []
    middle = norm = 0.0
    for power in range(1, degree + 1):
        before, now = now, (x - middle) * now - norm * before
        square, moment = means(f"degree {power}", partial(_weighed, x, now))
        if not square > 1e-18:
            raise InputError(f"poly of degree {degree} needs more than {degree} distinct values.")
        middle, norm = moment / square, np.sqrt(square)
        now = now / norm
        columns.append(now / np.sqrt(means.rows))
    return columns


def _weighed(x: ndarray, polynomial: ndarray) -> list[ndarray]:
    return [polynomial * polynomial, x * polynomial * polynomial]


_OF_ONE = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square"),
    *("abs", "sign", "floor", "ceil", "sin", "cos", "tan", "tanh", "arcsinh"),
)
PLAIN: dict[str, tuple[Callable[..., Any], int]] = {
    "I": (np.positive, 1),
    **{name: (getattr(np, name), 1) for name in _OF_ONE},
    **{name: (getattr(np, name), 2) for name in ("minimum", "maximum", "power")},
    "clip": (np.clip, 3),
}
"""Each function, and how many arguments it takes."""
LEARNING: dict[str, Callable[[Means, ndarray], ndarray]] = {
    "center": center,
    "scale": scale,
    "standardize": partial(scale, ddof=0),
}
