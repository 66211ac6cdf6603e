"""From an open table to the features that solvers see: its own columns, or those that a formula makes."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from steepest import families
from steepest.data.arithmetic import is_worth_compiling
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.sums import Sums
from steepest.design.encoding import Design
from steepest.design.preparation import Purpose, Training, prepare
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.fitting import planner
from steepest.model.named_penalties import with_named
from steepest.model.requests import check_categories, read_formula
from steepest.readers.limits import MAX_SUMMED
from steepest.readers.roles import Choices
from steepest.readers.rows import Ledger, read_rows
from steepest.readers.sources import Table
from steepest.solvers.objective import Objective

if TYPE_CHECKING:
    from steepest.formulas.encoder import Formula
    from steepest.formulas.parsing import Parsed


@dataclass(frozen=True)
class Features:
    training: Training
    """Of the table's own columns."""
    formula: Formula | None
    data: Dataset
    moments: Moments | None
    objective: Objective
    """With the loss that the target called for, and the indicators. A formula may take away its intercept."""
    parsed: Parsed | None = None

    @property
    def encoder(self) -> Design | Formula:
        return self.formula or self.training.design


def read_features(
    table: Table,
    choices: Choices,
    objective: Objective,
    purpose: Purpose,
    formula: str | None,
    cleanup: ExitStack,
) -> Features:
    """Temporary files last until `cleanup` exits."""
    found = _read(table, choices, objective, purpose, formula, cleanup)
    return replace(found, objective=with_named(found.objective, choices, found.encoder))


def _read(
    table: Table,
    choices: Choices,
    objective: Objective,
    purpose: Purpose,
    formula: str | None,
    cleanup: ExitStack,
) -> Features:
    if choices.trials is not None:
        if objective.loss not in (families.AUTO, families.FOR_CLASSES, families.FOR_TRIALS):
            raise InputError(
                f"--trials needs --loss {families.FOR_CLASSES}, and the loss is {objective.loss}."
            )
        objective = replace(objective, loss=families.FOR_TRIALS)
        purpose = replace(purpose, family=objective.family, from_moments=False)
    if choices.exposure is not None and not objective.family.takes_exposure:
        needs = families.option("takes_exposure")
        raise InputError(
            f"--exposure needs the log link, as with {needs}. Otherwise --offset adds a known term."
        )
    if objective.threshold is not None and not hasattr(objective.family, "threshold"):
        raise InputError(f"--threshold needs {families.option('threshold')}.")
    if choices.absorb:  # Any effect includes an intercept.
        objective, purpose = replace(objective, intercept=True), replace(purpose, intercept=True)
    if objective.follows_target:
        purpose = replace(purpose, choose=partial(_default_family, objective))
    if formula is None:
        training = prepare(table, choices, purpose, cleanup)
        if not training.effects:
            _check_some(training.design.names, training)
        return Features(
            training,
            None,
            training.data,
            training.moments,
            _settled(objective, choices, training, training.data),
        )
    return _by_formula(table, choices, objective, purpose, formula, cleanup)


def _default_family(objective: Objective, has_labels: bool) -> Family:
    return replace(objective, loss=families.FOR_CLASSES if has_labels else families.DEFAULT).family


def _settled(objective: Objective, choices: Choices, training: Training, data: Dataset) -> Objective:
    if (count := len(training.design.target.classes)) > 2:
        _check_for_classes(training.design, choices)
        objective = replace(objective, classes=count)
    runs = tuple((own.start, own.stop) for own in data.shape.categories)
    return replace(
        objective, loss=training.family.name if objective.follows_target else objective.loss, indicators=runs
    )


def _check_for_classes(design: Design, choices: Choices) -> None:
    if choices.absorb:
        raise InputError(
            "With over two classes, effects cannot be absorbed. Make those columns categories instead."
        )
    if design.offset:
        raise InputError(
            "An offset is the same for every class, so with over two it says nothing. Leave it out."
        )


def _check_some(names: list[str], training: Training) -> None:
    if not names:
        raise InputError(" ".join(["No features are left to fit.", *training.notes]))


def _by_formula(
    table: Table, choices: Choices, objective: Objective, purpose: Purpose, text: str, cleanup: ExitStack
) -> Features:
    from steepest.formulas import learning

    parsed, choices, objective = read_formula(text, table.columns, choices, objective)
    if parsed.endogenous and (objective.alpha or not purpose.from_moments):
        raise InputError(
            "Instruments are for least squares with no penalty, solved exactly. Leave out --loss, "
            "--alpha and --solver, or the part of the formula that names instruments."
        )
    raw = replace(purpose, intercept=True, from_moments=False, keeps_offset=True)
    training = prepare(table, choices, raw, cleanup)
    if parsed.endogenous and not training.family.is_quadratic:
        advice = (
            "For a target of two classes, add --loss squared."
            if len(training.design.target.classes) == 2
            else "Fit one class against the rest, as in I(y == 'a') ~ x | p ~ z, with --loss squared."
        )
        raise InputError(f"Instruments are for least squares. {advice}")
    check_categories(parsed, training.design)
    again = partial(read_rows, table, training.roles, training.selection, Ledger(), "Finding the row")
    formula = learning.learn(
        parsed, training.design, training.data, objective.intercept, again, training.ledger.copies
    )
    if parsed.terms or parsed.has_dot or not (objective.intercept or parsed.absorbed):
        _check_some(formula.names, training)
    data, moments = learning.expanded(formula, training.data, training.family), None
    if (
        purpose.from_moments
        and training.family.is_quadratic
        and not (training.effects or planner.large_categories(data.shape))
        and 0 < data.shape.columns <= MAX_SUMMED
    ):
        compiled = is_worth_compiling(data.shape.cells, once=True)
        moments = data.reduce(lambda block: Sums.of(replace(block, compiled=compiled))).moments()
    return Features(training, formula, data, moments, _settled(objective, choices, training, data), parsed)
