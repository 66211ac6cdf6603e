"""What a fit returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.moments import Moments


class Progress(NamedTuple):
    """What a callback is told after each pass."""

    n_iter: int
    loss: float
    gradient_norm: float
    parameters: ndarray
    """For a linear model: the coefficients, then the intercept, in the user's units."""


def _nothing() -> ndarray:
    return np.empty(0)


@dataclass(frozen=True)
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
    validation_loss: ndarray | None = None

    def __len__(self) -> int:
        return self.loss.size


@dataclass(frozen=True)
class CrossValidation:
    """The path over alpha, from the largest down, and its K-fold error."""

    alphas: ndarray
    fold_losses: ndarray
    """Alphas × folds: the mean loss on the rows held out, without the penalty."""
    loss: ndarray
    """The same over all held-out rows. The chosen alpha has the least."""
    coefs: ndarray
    """Alphas × columns, fitted to all rows."""
    intercepts: ndarray


@dataclass(frozen=True)
class Result:
    coef: ndarray
    """Targets × columns."""
    intercept: ndarray
    solver: str
    """What really ran."""
    converged: bool = True
    reason: str = ""
    """Why that solver was chosen."""
    n_iter: int = 1
    history: tuple[History, ...] = ()
    """One per target. Direct solvers have none."""
    objective: ndarray | None = None
    """J for each target."""
    constant: tuple[int, ...] = ()
    """Columns that carry no information. Their coefficients are 0."""
    dependent: tuple[tuple[int, ...], ...] = ()
    """Groups of columns, in each of which some are combinations of the others."""
    shortfall: str = ""
    """Why the fit did not converge, unless the user asked for the stop."""
    notes: tuple[str, ...] = ()
    alpha: float = 0.0
    threshold: Any = None
    """Huber's: a number, or an array for several targets."""
    cv: CrossValidation | None = None
    moments: Moments | None = None
    """Of the data, where the solver needed them. Descents know only the variances."""
    curvature: Moments | None = None
    """The same with each row weighted by the loss's curvature, perhaps from a sample."""
    factor: Any = None
    """The exact solver's `Factor` of an unpenalised fit, from which standard errors follow."""
    updates: int = 0
    """How many updates a given learning rate has made, which is its schedule's t."""
