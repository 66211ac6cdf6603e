"""What steepest raises and warns."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and what to change."""


class DivergenceError(ArithmeticError):
    """Descent ran away from the optimum, so there is no fit to return."""

    def __init__(self, message: str, safe_rate: float | None = None) -> None:
        super().__init__(message)
        self.safe_rate = safe_rate


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance, or the problem has no optimum."""
