"""What steepest raises and warns."""

from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and what to change."""


class DivergenceError(ArithmeticError):
    """Descent ran away from the optimum, so there is no fit to return.

    `history` is that of the run, up to the pass that showed it, and `plots.loss` and `plots.path` draw it.
    """

    estimator: Any = None
    objective: Any = None
    """For those pictures: a copy of the estimator that raised it, and what that was minimising."""

    def __init__(self, message: str, safe_rate: float | None = None, history: Any = None) -> None:
        super().__init__(message)
        self.safe_rate, self.history = safe_rate, history


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance, or the problem has no optimum."""
