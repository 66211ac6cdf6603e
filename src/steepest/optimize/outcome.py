"""What `minimize` and `maximize` return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.history import History

MESSAGES = {
    "converged": "Converged: the gradient vanishes.",
    "limit": "Reached the step limit, max_iter, before the gradient vanished.",
    "stopped": "The callback stopped it before the gradient vanished.",
    "nan": "f or its gradient is NaN or infinite {place}.",
    "unbounded": "f is unbounded: it {falls} without end, so it has no {minimum} this way.",
    "asymptote": "f levels off but still {falls} as x runs away, so it has no {minimum} this way.",
    "saddle": "The gradient is near 0, but this is a saddle or a shelf, not a {minimum}. Start elsewhere.",
    "stalled": "No step improves f, yet the gradient is not 0. f may have a kink or noise here.",
    "diverged": "The steps diverged: the learning rate is too large. Lower it, or leave it out.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The fields that SciPy also has mean what they do there."""

    x: Any
    """In the shape of the start."""
    fun: float
    jac: Any
    status: str
    """A key of `MESSAGES`."""
    message: str
    method: str
    nit: int
    nfev: int
    history: History
    """Of f, with one entry per step."""
    maximized: bool = False
    optima: tuple[Outcome, ...] = ()
    """Each distinct optimum that was found, the best first."""
    runs: tuple[Outcome, ...] = ()
    """One for each start, in order."""

    @property
    def success(self) -> bool:
        return self.status == "converged"

    @property
    def path(self) -> ndarray | None:
        """The start and the point after each step, one to a row. Kept for up to 100 variables."""
        return self.history.path

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("message", "success", "fun")}
        shown["x"] = np.array2string(np.asarray(self.x), precision=6, threshold=20, prefix=" " * 9)
        shown |= {"method": self.method, "nit": self.nit, "nfev": self.nfev}
        if len(self.runs) > 1:
            shown["optima"] = f"{len(self.optima)} distinct, from {len(self.runs)} starts"
        return "\n".join(f"{name:>7}: {value}" for name, value in shown.items())
