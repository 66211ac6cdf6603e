"""How a descent went, pass by pass."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy import ndarray

PATH_SIZE = 100
"""The path is kept for up to this many parameters."""


class Progress(NamedTuple):
    """What a callback is told after each pass."""

    n_iter: int
    loss: float
    gradient_norm: float
    parameters: ndarray
    """For a linear model: the coefficients, then the intercept, in the user's units."""


def _nothing() -> ndarray:
    return np.empty(0)


@dataclass(frozen=True, kw_only=True)
class History:
    """One entry per pass. `path` has one more, as it begins with the starting point."""

    loss: ndarray = field(default_factory=_nothing)
    """The objective J after the pass."""
    gradient_norm: ndarray = field(default_factory=_nothing)
    step: ndarray = field(default_factory=_nothing)
    """The learning rate at the end of the pass or, at automatic rates, the line search's factor."""
    seconds: ndarray = field(default_factory=_nothing)
    """Time since the descent began."""
    path: ndarray | None = None
    """The parameters, as in `Progress`. Kept for small models only."""
    passes: ndarray | None = None
    """With `every_update`, the path has a point for each update, and this is the passes made by then."""
    validation_loss: ndarray | None = None

    def __len__(self) -> int:
        return self.loss.size
