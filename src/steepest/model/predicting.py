"""Predictions for a table, a piece at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from steepest.core.losses import LOSSES
from steepest.core.options import one_of
from steepest.data.blocks import Block, Sparse
from steepest.design.encoding import Surprises
from steepest.design.matching import align, with_roles
from steepest.model.bounds import Bounds
from steepest.model.record import Record
from steepest.readers.ahead import map_ahead
from steepest.readers.names import distinct_names, find_columns
from steepest.readers.output import Destination
from steepest.readers.roles import Keys, Roles
from steepest.readers.rows import Ledger, Rows, Selection, read_rows
from steepest.readers.sources import Table

T = TypeVar("T")
_WORTH_SCIPY = 200_000
"""Entries in a block. Fewer are summed before SciPy would have loaded."""


def linear_predictor(block: Block, coef: np.ndarray, intercept: float) -> np.ndarray:
    """Summed in a fixed order, unlike BLAS, so that a row's bits do not depend on neighbours or threads."""
    # Given two or more rows in column-major order, einsum adds one whole column after another.
    dense, split = block.dense if len(block) > 1 else block.dense.repeat(2, axis=0), block.dense.shape[1]
    dense = dense if dense.strides[0] == dense.itemsize else np.asfortranarray(dense)
    eta = np.einsum("ij,j->i", dense, coef[:split])[: len(block)]
    eta += intercept
    if block.sparse:
        values, columns, starts, width = block.sparse.trimmed()
        eta += _row_sums(Sparse(values * coef[split:].take(columns), columns, starts, width))
    return eta if block.offset is None else eta + block.offset


def _row_sums(sparse: Sparse) -> np.ndarray:
    """Both ways add a row's entries in turn."""
    if sparse.entries > _WORTH_SCIPY:
        return sparse.to_scipy() @ np.ones(sparse.width)
    lengths = np.diff(sparse.starts)
    return np.bincount(np.repeat(np.arange(lengths.size), lengths), sparse.values, lengths.size)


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
) -> tuple[T, list[str]]:
    """Hand frames of the kept columns and the predictions to `consume`. Returns its result, and notes.

    If `consume` only writes them to `out`, a cluster's workers do that instead.
    """
    selection, first_notes = new_rows(missing), align(table, model.design)
    if carry := [] if keep == () else find_columns(keep, table.columns, "--keep"):
        table.require(carry, "--keep needs it in every part.")

    def on(roles: Roles, share: Table, take: Callable[[Iterator[pl.DataFrame]], T]) -> tuple[T, tuple]:
        ledger, surprises = Ledger(), Surprises()
        bounds = None if interval is None else Bounds(model, interval)

        def encode(rows: Rows) -> tuple[Rows, Block, np.ndarray, Surprises]:
            block = model.encoder.block(rows, met := Surprises(strict=missing == "error"))
            return rows, block, linear_predictor(block, model.coef_with_averages, model.intercept), met

        def frames() -> Iterator[pl.DataFrame]:
            nonlocal surprises
            source = read_rows(share, roles, selection, ledger, "Predicting", carry)
            for rows, block, eta, met in map_ahead(encode, source):
                surprises += met
                carried = rows.carried.get_columns() if rows.carried is not None else []
                yield _frame(model, eta, bounds.of(block, eta) if bounds else [], carried)
            if not ledger.used:
                empty = [pl.Series(name, dtype=pl.Float64) for name in (bounds.names if bounds else ())]
                yield _frame(model, np.empty(0), empty, [pl.Series(name, dtype=pl.String) for name in carry])

        result = take(frames())
        return result, (ledger, surprises, *((bounds.unbounded, bounds.unweighted) if bounds else ()))

    def run(roles: Roles, notes: list[str]) -> tuple[T, list[str]]:
        result, (ledger, surprises, *counts) = (
            table.shares.predict(partial(on, roles), consume, out)
            if table.shares
            else on(roles, table, consume)
        )
        more = [] if interval is None else Bounds(model, interval).notes(*counts)
        return result, first_notes + notes + ledger.notes() + surprises.notes() + more

    return with_roles(
        table, model.design, False, run, weighted=interval is not None and model.loss == "squared"
    )


def _frame(
    model: Record, eta: np.ndarray, bounds: Sequence[pl.Series], carried: Sequence[pl.Series]
) -> pl.DataFrame:
    mean = LOSSES[model.loss].mean(eta)
    own = [pl.Series("prediction", model.formula.response.back(mean) if model.formula else mean), *bounds]
    if model.loss == "logistic":
        own.append(pl.Series("class", model.classes, strict=False).gather((eta > 0).astype(np.int64)))
    if not carried:
        return pl.DataFrame(own) if own[1:] else own[0].to_frame()
    names = distinct_names([column.name for column in (*own, *carried)])
    columns = [column.alias(name) for column, name in zip((*own, *carried), names, strict=True)]
    return pl.DataFrame(columns[len(own) :] + columns[: len(own)])
