"""Predictions for a table, a piece at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, singledispatch
from typing import TypeVar

import numpy as np
import polars as pl

from steepest.core.options import one_of
from steepest.data.blocks import Block
from steepest.design.encoding import Surprises
from steepest.design.matching import align, with_roles
from steepest.families.common.softmax import likeliest
from steepest.model.bounds import Bounds, interval_notes
from steepest.model.record import Record
from steepest.readers.ahead import map_ahead
from steepest.readers.names import distinct_names, find_columns
from steepest.readers.output import Destination
from steepest.readers.roles import Keys, Roles
from steepest.readers.rows import Ledger, Rows, Selection, read_rows
from steepest.readers.sources import Table

T = TypeVar("T")


def new_rows(missing: str) -> Selection:
    one_of("missing", missing, ("fill", "error"))
    return Selection(missing)


def predict(
    model: Record,
    table: Table,
    missing: str,
    keep: Keys,
    consume: Callable[[Iterator[pl.DataFrame]], T],
    interval: float | None = None,
    out: Destination | None = None,
    predictions: "Predictions | None" = None,
) -> tuple[T, list[str]]:
    """Hand frames of the kept columns and the predictions to `consume`. Returns its result, and notes.

    If `consume` only writes them to `out`, a cluster's workers do that instead.
    """
    selection, first_notes = new_rows(missing), align(table, model.design)
    if carry := [] if keep == () else find_columns(keep, table.columns, "--keep"):
        table.require(carry, "--keep needs it in every part.")
    predictions = predictions or predictions_of(model, interval)
    selection = replace(selection, keeps_all=predictions.needs_target)

    def on(roles: Roles, share: Table, take: Callable[[Iterator[pl.DataFrame]], T]) -> tuple[T, tuple]:
        ledger, surprises = Ledger(), Surprises()

        def work(rows: Rows) -> tuple[pl.DataFrame, Surprises]:
            own = predictions.of(rows, met := Surprises(strict=missing == "error"))
            return _frame(own, rows.carried.get_columns() if rows.carried is not None else []), met

        def frames() -> Iterator[pl.DataFrame]:
            nonlocal surprises
            source = read_rows(share, roles, selection, ledger, "Predicting", carry)
            for frame, met in map_ahead(work, source):
                surprises += met
                yield frame
            if not ledger.used:
                yield _frame(predictions.empty(), [pl.Series(name, dtype=pl.String) for name in carry])

        result = take(frames())
        return result, (ledger, surprises)

    def run(roles: Roles, notes: list[str]) -> tuple[T, list[str]]:
        result, (ledger, surprises) = (
            table.shares.predict(partial(on, roles), consume, out)
            if table.shares
            else on(roles, table, consume)
        )
        return result, first_notes + notes + ledger.notes() + surprises.notes() + predictions.notes(surprises)

    return with_roles(
        table,
        model.design,
        predictions.needs_target,
        run,
        weighted=interval is not None and model.family.weights_are_precisions,
    )


class Predictions:
    """The columns that a model gives for some rows."""

    needs_target = False

    def __init__(self, model: Record, interval: float | None) -> None:
        self.model, self.bounds = model, None if interval is None else Bounds(model, interval)

    def of(self, rows: Rows, met: Surprises) -> list[pl.Series]:
        block = self.model.encode(rows, met)
        return self.at(block, self.model.for_new_rows.linear_predictor(block), met)

    def at(self, block: Block, eta: np.ndarray, met: Surprises) -> list[pl.Series]:
        model = self.model
        if model.unspanned:
            met.unspanned += int(
                (np.abs(model.unspanned.linear_predictor(replace(block, offset=None))) > 1e-6).sum()
            )
        return _columns(model, eta, self.bounds.of(block, eta[0], met) if self.bounds else [])

    def empty(self) -> list[pl.Series]:
        names = self.bounds.names if self.bounds else ()
        return _columns(
            self.model,
            np.empty((self.model.family.predictors, 0)),
            [pl.Series(name, dtype=pl.Float64) for name in names],
        )

    def notes(self, met: Surprises) -> list[str]:
        if not self.bounds:
            return []
        return interval_notes(
            self.model, met, f"the fit's mean weight, {self.bounds.covariance.usual_weight:.6g},"
        )


@singledispatch
def predictions_of(model: Record, interval: float | None) -> Predictions:
    """A model by group has its own kind."""
    return Predictions(model, interval)


def _columns(model: Record, eta: np.ndarray, bounds: Sequence[pl.Series]) -> list[pl.Series]:
    """`eta` is predictors × rows, or a vector for one."""
    family, eta = model.family, np.atleast_2d(eta)
    mean = family.link.inverse(eta)
    mean = model.formula.response.back(mean) if model.formula else mean
    own = [*map(pl.Series, model.column_names("prediction"), mean), *bounds]
    if family.has_classes:
        chosen = likeliest(eta if len(eta) > 1 else eta - family.link.of(np.array(0.5)))
        own.append(pl.Series("class", model.classes, strict=False).gather(chosen))
    return own


def _frame(own: list[pl.Series], carried: Sequence[pl.Series]) -> pl.DataFrame:
    if not carried:
        return pl.DataFrame(own) if own[1:] else own[0].to_frame()
    names = distinct_names([column.name for column in (*own, *carried)])
    columns = [column.alias(name) for column, name in zip((*own, *carried), names, strict=True)]
    return pl.DataFrame(columns[len(own) :] + columns[: len(own)])
