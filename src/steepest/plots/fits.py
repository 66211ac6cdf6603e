"""Estimators and table models, seen alike."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy import ndarray

from steepest.core.history import PATH_SIZE, History
from steepest.data.blocks import Block, one_block
from steepest.errors import DivergenceError, InputError
from steepest.model.fitted import Fitted
from steepest.optimize import Outcome
from steepest.solvers.objective import Objective
from steepest.solvers.result import AlphaPath, CrossValidation, validated

if TYPE_CHECKING:
    from steepest.model.model import Model
    from steepest.readers.rows import Selection
    from steepest.readers.sources import Table

T = TypeVar("T")
RAW = "drawn against"
"""Among a block's extras: a column as the table has it."""
Reader = Callable[[Callable[[Iterator[Block]], Any]], Any]
"""Hands all the rows to a function, and returns its result."""


@dataclass(frozen=True, kw_only=True)
class Fit:
    source: Any
    solver: str
    model: Fitted
    """For the blocks that `reading` gives, in which a category has a last column for unseen levels."""
    names: list[str]
    target: str
    history: History
    path: AlphaPath | None
    value: float | None
    """J, where it is known."""

    @property
    def cv(self) -> CrossValidation | None:
        return validated(self.path)

    @property
    def is_table(self) -> bool:
        return hasattr(self.source, "design")

    @property
    def fitted_columns(self) -> ndarray:
        """Those of the same blocks that have `names`."""
        formula = self.source.formula if self.is_table else None
        return formula.fitted_columns() if formula else np.arange(len(self.names))

    @property
    def parameters(self) -> ndarray:
        """As on its path."""
        return np.append(self.model.coef[0][self.fitted_columns], self.model.intercept[0])

    @property
    def only_source(self) -> str | None:
        """The numeric column of a table that all the features are made from, if there is one."""
        design = self.source.design if self.is_table else None
        plain = design and not (design.offset or design.exposure or design.absorbed)
        return (
            design.numbers[0].column
            if design and plain and len(design.terms) == len(design.numbers) == 1
            else None
        )

    @contextmanager
    def reading(
        self, data: Any, y: Any, options: dict[str, Any], shared: bool = False, raw: str | None = None
    ) -> Iterator[Reader]:
        if self.source is None:
            raise InputError(
                "Only its loss can be drawn. For the path, pass an estimator's DivergenceError itself."
            )
        if self.is_table:
            from steepest.readers.rows import Selection

            if y is not None:
                raise InputError("A table model takes the table alone, with its target among the columns.")
            filled = any(number.flagged for number in self.source.design.numbers)
            with self.source.open_table(data, options, None) as table:
                yield table_reader(self.source, table, Selection("fill" if filled else "drop"), shared, raw)
            return
        weights, offset = options.pop("sample_weight", None), options.pop("offset", None)
        if options:
            raise InputError(f"An estimator's rows take sample_weight and offset, not {', '.join(options)}.")
        block = self.source.as_block(data, y, weights, offset)
        yield lambda consume: consume(block.live().slabs(1 << 16))


def table_reader(
    model: Model, table: Table, selection: Selection, shared: bool = False, raw: str | None = None
) -> Reader:
    """If `shared`, a cluster's workers each consume their own rows, and the results are added."""
    from steepest.design.encoding import Surprises
    from steepest.design.matching import align, with_roles
    from steepest.readers.ahead import map_ahead
    from steepest.readers.roles import Roles
    from steepest.readers.rows import Ledger, read_rows

    def encode(rows: Any) -> Block:
        block = encoder.block(rows, Surprises())
        return replace(block, extras={**block.extras, RAW: rows.number(raw)}) if raw else block

    def read(consume: Callable[[Iterator[Block]], T]) -> T:
        def run(roles: Roles, _: list[str]) -> T:
            def on(share: Table) -> T:
                source = read_rows(share, roles, selection, Ledger(), "Reading for the pictures")
                return consume(map_ahead(encode, source))

            return table.fold(on, operator.add) if shared else on(table)

        return with_roles(table, model.design, True, run)

    encoder = model.encoder
    align(table, model.design)
    return read


def some_rows(
    fit: Fit, data: Any, y: Any, options: dict[str, Any], most: int, raw: str | None = None
) -> Block:
    """All the rows, or from half of `most` to that many, spread evenly."""

    def gather(blocks: Iterator[Block]) -> Block:
        kept, seen, step = None, 0, 1
        for block in blocks:
            block, seen = replace(block, ids=seen), seen + len(block)
            step = max(step, 1 << ((seen - 1) // most).bit_length())
            parts = [block] if kept is None else [kept, block]
            kept = one_block([own.take(np.flatnonzero(own.row_ids() % step == 0)) for own in parts])
        if kept is None or not len(kept):
            raise InputError("There are no rows to draw.")
        return kept

    with fit.reading(data, y, options, raw=raw) as read:
        return read(gather)


def last_step(given: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The estimator that ends a pipeline, and what the steps before it make of X."""
    if len(steps := getattr(given, "steps", ())) > 1:
        return given[-1], given[:-1].transform
    return given[-1] if steps else given, lambda X: X


def _names_of(estimator: Any) -> list[str]:
    count = getattr(estimator, "n_features_in_", 0)
    return list(getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(count)]))


def _unfinished(history: History, name: str, estimator: Any = None, objective: Any = None) -> Fit:
    """A descent that left no fit stands where it began."""
    start = np.zeros((1, 1)) if history.path is None else history.path[:1]
    model = Fitted(objective=objective or Objective(), coef=start[:, :-1], intercept=start[:, -1])
    known: dict[str, Any] = {"source": estimator, "names": _names_of(estimator), "history": history}
    return Fit(**known, solver=name, model=model, target="", path=None, value=None)


def as_fit(given: Any) -> Fit:
    if isinstance(given, History):
        return _unfinished(given, "descent")
    if isinstance(given, DivergenceError):
        return _unfinished(given.history, "diverged", given.estimator, given.objective)
    if hasattr(given, "design"):
        error = given.scores.get("rmse") if given.family.is_quadratic and not given.alpha else None
        return Fit(
            source=given,
            solver=given.solver,
            model=given.for_new_rows,
            names=given.encoder.names,
            target=given.response,
            history=given.history or History(),
            path=given.path,
            value=error and error**2 / 2,
        )
    if not hasattr(given, "solution"):
        hint = " Pass its last step, with the transformed X." if hasattr(given, "steps") else ""
        raise InputError(
            f"This picture needs a steepest estimator or model; got {type(given).__name__}.{hint}"
        )
    if (solution := given.solution()) is None:
        raise InputError(f"This {type(given).__name__} is not fitted yet: call fit first.")
    result, objective = solution
    if len(result.coef) > objective.family.predictors:
        raise InputError(
            f"A picture shows one target, and this fit has {len(result.coef)}. Fit one at a time."
        )
    return Fit(
        source=given,
        solver=result.solver,
        model=Fitted(
            objective=objective.settled(result.alpha, result.parameter),
            coef=result.coef,
            intercept=result.intercept,
        ),
        names=_names_of(given),
        target="",
        history=given.history_,
        path=result.path,
        value=None if result.objective is None else float(result.objective[0]),
    )


def labelled(fits: Any) -> list[tuple[str, Fit | Outcome]]:
    """One fit, a list of them, or a dict from label to fit."""
    given = list(
        fits.values() if isinstance(fits, Mapping) else fits if isinstance(fits, list | tuple) else [fits]
    )
    if not given:
        raise InputError("There is no fit to draw.")
    seen = [fit if isinstance(fit, Outcome) else as_fit(fit) for fit in given]
    if len({type(fit) for fit in seen}) > 1:
        raise InputError("Results of minimize and linear models cannot share a picture.")
    names = [fit.method if isinstance(fit, Outcome) else fit.solver for fit in seen]
    for at, own in enumerate(given):
        if (update := getattr(own, "update", "auto")) != "auto" and hasattr(own, "solution"):
            names[at] += f", {update}"
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return list(zip(map(str, fits) if isinstance(fits, Mapping) else names, seen, strict=True))


def no_descent(name: str, fit: Fit) -> InputError:
    if len(fit.history):
        return InputError(f"The fit {name!r} has no path, which is kept for up to {PATH_SIZE} parameters.")
    if fit.solver in ("exact", "coordinate"):
        return InputError(f"The fit {name!r} was solved directly, with no steps. Fit with solver='gd'.")
    return InputError(f"The fit {name!r} has no history, which a model file does not keep. Fit it again.")
