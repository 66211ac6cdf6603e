"""Scores of a table, a piece at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce, singledispatch
from typing import TYPE_CHECKING

import numpy as np

from steepest.data.blocks import Block
from steepest.data.dataset import add_each
from steepest.design.encoding import Surprises
from steepest.design.matching import align, with_roles
from steepest.design.outcomes import check_domain, less_offset
from steepest.errors import InputError
from steepest.families.common.scores import Scores
from steepest.model.predicting import new_rows
from steepest.model.record import Record, Values, finite
from steepest.readers.ahead import map_ahead
from steepest.readers.roles import Roles
from steepest.readers.rows import Ledger, Rows, Selection, read_rows
from steepest.readers.sources import Table

if TYPE_CHECKING:
    from steepest.formulas.response import Response


@dataclass(frozen=True)
class Evaluation:
    scores: Values
    rows_used: int
    rows_dropped: int
    notes: list[str]


def score_table(
    model: Record, table: Table, roles: Roles, selection: Selection, back: bool = False
) -> tuple[Values | None, Ledger, Surprises]:
    """On the fitted scale or, if `back`, in the units of a transformed target. None if there are no rows."""
    label = "Scoring held-out rows" if selection.held_out else "Scoring"
    strict = selection.missing == "error" and not selection.held_out

    def on(share: Table) -> tuple[Scores, Surprises, Ledger]:
        rows = read_rows(share, roles, selection, ledger := Ledger(), label)
        nothing = Scores.of(model.family, np.empty(0), np.empty(0)), Surprises()
        scores, surprises = reduce(
            add_each, map_ahead(partial(scores_of, model, back, strict), rows), nothing
        )
        return scores, surprises, ledger

    scores, surprises, ledger = table.fold(on, add_each)
    return values_of(scores) if scores.rows else None, ledger, surprises


@singledispatch
def scores_of(model: Record, back: bool, strict: bool, rows: Rows) -> tuple[Scores, Surprises]:
    """Of some typed rows. A model by group has its own way."""
    block = model.encode(rows, met := Surprises(strict))
    response = model.formula.response if back and model.formula else None
    return scores_at(model, rows, block, model.for_new_rows.linear_predictor, response), met


def scores_at(
    model: Record,
    rows: Rows,
    block: Block,
    predictor: Callable[[Block], np.ndarray],
    response: Response | None,
) -> Scores:
    """Given a `response`, in the target's own units."""
    if response:
        eta = response.back(predictor(block))
        block = replace(block, y=model.design.target.of(rows)[:, None], offset=None)
    else:
        eta = predictor(block := less_offset(block, model.family))
    y = block.y[:, 0]
    rows.refuse(~np.isfinite(y), model.target, lambda _: f"{model.response} is not a finite number.")
    check_domain(rows, model.target, y, model.family)
    return model.fitted.scores(block, eta)[0]


def values_of(scores: Scores) -> Values:
    return {name: finite(value) for name, value in scores.values().items()}


def evaluate(model: Record, table: Table, missing: str) -> Evaluation:
    selection, first_notes = new_rows(missing), align(table, model.design)
    back = model.formula is not None and model.formula.response.goes_back
    first_notes = [
        *first_notes,
        *[f"These scores are of {model.target!r} itself, not of {model.response}."] * back,
    ]

    def run(roles: Roles, notes: list[str]) -> Evaluation:
        scores, ledger, surprises = score_table(model, table, roles, selection, back)
        if scores is None:
            lacking = f"There is no row with a value of {model.target!r} to score."
            raise InputError(" ".join([lacking, *surprises.notes()]))
        notes = first_notes + notes + ledger.notes() + surprises.notes()
        return Evaluation(
            scores,
            ledger.used - surprises.unmatched,
            ledger.incomplete + ledger.weightless + surprises.unmatched,
            notes,
        )

    return with_roles(table, model.design, True, run)
