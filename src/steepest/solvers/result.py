"""What a fit returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from steepest.core.history import History
from steepest.core.schedules import Rate
from steepest.data.moments import Moments
from steepest.linalg.dependence import LeftOut
from steepest.solvers.driver import Stop
from steepest.solvers.objective import Objective
from steepest.solvers.rule_state import RuleState
from steepest.solvers.separated import Separation


@dataclass(frozen=True, kw_only=True)
class AlphaPath:
    """Fits to all the rows, from the largest alpha down."""

    alphas: ndarray
    coefs: ndarray
    """Alphas × columns; for several classes, alphas × classes × columns."""
    intercepts: ndarray
    units: ndarray | None = None
    """What makes the coefficients comparable: each number's standard deviation, and 1 for an indicator."""

    @property
    def chosen(self) -> int:
        """The place of the alpha at which the model is fitted."""
        return self.alphas.size - 1


@dataclass(frozen=True, kw_only=True)
class CrossValidation(AlphaPath):
    """With the K-fold error."""

    fold_losses: ndarray
    """Alphas × folds: the mean loss on the rows held out, without the penalty."""
    loss: ndarray
    """The same over all held-out rows. The chosen alpha has the least."""

    @property
    def chosen(self) -> int:
        return int(self.loss.argmin())


def validated(path: AlphaPath | None) -> CrossValidation | None:
    return path if isinstance(path, CrossValidation) else None


@dataclass(frozen=True, kw_only=True)
class Result:
    coef: ndarray
    """Predictors × columns. There is a predictor for each target, unless the family has several."""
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
    left_out: LeftOut | None = None
    """Those of the constant and dependent columns that have no estimate. Their coefficients are 0."""
    separation: Separation | None = None
    """The rows that left the objective without an optimum."""
    culprits: tuple[int, ...] = ()
    """The columns that single them out, where one past the last is the intercept."""
    others: Result | None = None
    """The fit without those rows, if this one has its coefficients but for the culprits'."""
    chosen: Objective | None = None
    """With the penalty that was taken for want of an optimum."""
    present: ndarray | None = None
    """Which classes had any weight, if some had none. `separation` and `others` know of those alone."""
    stop: Stop | None = None
    """Why a descent ended."""
    shortfall: str = ""
    """Why the fit did not converge, unless the user asked for the stop."""
    notes: tuple[str, ...] = ()
    alpha: float = 0.0
    parameter: Any = None
    """The family's nuisance parameter: a number, or an array for several targets."""
    paths: tuple[AlphaPath, ...] = ()
    """One per target. Where each chose its own alpha, `alpha` is the largest."""
    moments: Moments | None = None
    """Of the data, where the solver needed them. Descents know only the variances."""
    curvature: Moments | None = None
    """The same with each row weighted by the loss's curvature, perhaps from a sample."""
    eliminated: Any = None
    """Where the levels of large categories were eliminated, what is left of that: an `Eliminated`."""
    factor: Any = None
    """The exact solver's `Factor` of an unpenalised fit, from which standard errors follow."""
    rule_states: tuple[RuleState, ...] = ()
    """For each target, what an update rule remembers."""
    learning_rate: Rate | None = None
    """The one that was given, or that an update rule began with."""

    @property
    def path(self) -> AlphaPath | None:
        return self.paths[0] if self.paths else None

    @property
    def cv(self) -> CrossValidation | None:
        return validated(self.path)
