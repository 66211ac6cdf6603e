"""Learning rates that change. A schedule is any function of t, the count of updates made so far."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.errors import InputError

Rate = float | Callable[[int], float]


@dataclass(frozen=True)
class InverseTime:
    """t0 / (t + t1)."""

    t0: float = 5.0
    t1: float = 50.0

    def __post_init__(self) -> None:
        options.number("t0", self.t0, strict=True)
        options.number("t1", self.t1, strict=True)

    def __call__(self, t: Any) -> Any:
        return self.t0 / (t + self.t1)


@dataclass(frozen=True)
class InverseScaling:
    """eta0 / (t + 1)^power, which is scikit-learn's "invscaling"."""

    eta0: float = 0.01
    power: float = 0.25

    def __post_init__(self) -> None:
        options.number("eta0", self.eta0, strict=True)
        options.number("power", self.power)

    def __call__(self, t: Any) -> Any:
        return self.eta0 / (t + 1.0) ** self.power


def rates(rate: Rate, first: int, count: int) -> ndarray:
    """The rates of `count` updates, starting with update number `first`."""
    if not callable(rate):
        return np.full(count, float(rate))
    if isinstance(rate, InverseTime | InverseScaling):
        return rate(np.arange(first, first + count, dtype=np.float64))
    values = np.fromiter(map(rate, range(first, first + count)), np.float64, count)
    for at in np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[:1]:
        raise InputError(
            f"The schedule gave the rate {values[at]} at t = {first + at}; rates must be 0 or more."
        )
    return values
