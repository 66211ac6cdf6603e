"""How the objective is minimised."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from steepest.core import options
from steepest.core.history import Progress
from steepest.core.schedules import Rate
from steepest.core.update_rules import Update, rule_of
from steepest.errors import InputError

DESCENTS = ("gd", "sgd", "minibatch")
Solver = Literal[
    "auto",
    "exact",
    "gd",
    "sgd",
    "minibatch",
    "newton",
    "lbfgs",
    "cg",
    "coordinate",
    "working-set",
    "dual-newton",
]
SOLVERS = get_args(Solver)
Auto = Literal["auto"]
TOLERANCE = 1e-6
MAX_ITER = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    solver: str = "auto"
    learning_rate: Rate | str = "auto"
    batch_size: int | str = "auto"
    update: Update | str = "auto"
    shuffle: bool = True
    every_update: bool = False
    """Whether the path has a point for each update, and not only for each pass."""
    max_iter: int = MAX_ITER
    tol: float | None = TOLERANCE
    seed: int = 0
    z_scores: bool = False
    """Whether a given learning rate runs on z-scores."""
    may_penalise: bool = False
    """Whether the user left alpha unset, so that a fit with no optimum may choose one."""
    dispensable: Any = None
    """The columns in the order in which dependent ones are left out, where a route must choose."""
    folds: Any = 5
    """How many; or a scikit-learn splitter; or pairs of the positions to train on and to hold out."""
    validation: float | None = None
    """The share of rows that early stopping watches. None switches it off."""
    patience: int = 5
    half_life: float | None = None
    """For `partial_fit`: the rows after which a row's weight has halved."""
    callback: Callable[[Progress], object] | None = None
    """Called after each pass. A true result stops the fit."""

    def __post_init__(self) -> None:
        options.one_of("solver", self.solver, SOLVERS)
        if self.rate is not None:
            if not callable(self.learning_rate):
                options.number("learning_rate", self.rate, strict=True, or_else="'auto', a schedule or ")
            if self.solver not in DESCENTS:
                raise InputError(
                    f"The solver {self.solver!r} takes no learning rate: choose 'gd', 'sgd' or 'minibatch'."
                )
        options.flag("shuffle", self.shuffle)
        options.flag("every_update", self.every_update)
        if self.rule and self.solver not in DESCENTS:
            raise InputError(
                f"The solver {self.solver!r} takes no update rule: choose 'gd', 'sgd' or 'minibatch'."
            )
        if self.every_update and self.solver in DESCENTS[1:] and self.rate is None and not self.rule:
            raise InputError(
                f"Untuned, {self.solver!r} averages a pass's updates into one step, so every_update has "
                "none to keep. Give a learning_rate, or an update such as 'plain'."
            )
        if self.batch_size != "auto":
            self._whole("batch_size", "batch_size", or_else="'auto' or ")
        self._whole("max_iter", "max_iter")
        if isinstance(self.folds, str) or not (
            hasattr(self.folds, "split") or isinstance(self.folds, Iterable)
        ):
            self._whole("folds", "folds", 2, or_else="a splitter or ")
        self._whole("patience", "n_iter_no_change")
        self._whole("seed", "The seed", 0)
        if self.tol is not None:
            options.number("tol", self.tol, or_else="None or ")
        if self.half_life is not None:
            options.number("half_life", self.half_life, strict=True, or_else="None or ")
        if self.validation is not None:
            options.number("validation_fraction", self.validation, 0, 1, strict=True)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be None or a function; got {self.callback!r}.")

    def _whole(self, field: str, name: str, low: int = 1, or_else: str = "") -> None:
        object.__setattr__(self, field, options.count(name, getattr(self, field), low, or_else=or_else))

    @property
    def rule(self) -> Update | None:
        """The update rule that the user gave, if any."""
        return None if isinstance(self.update, str) and self.update == "auto" else rule_of(self.update)

    @property
    def in_sequence(self) -> bool:
        """Whether stochastic steps must be taken one after another, and so in one process."""
        return self.solver in DESCENTS[1:] and (self.rate is not None or bool(self.rule) or not self.shuffle)

    @property
    def rate(self) -> Rate | None:
        """The learning rate that the user gave, if any."""
        automatic = isinstance(self.learning_rate, str) and self.learning_rate == "auto"
        return None if automatic else self.learning_rate  # type: ignore[return-value]
