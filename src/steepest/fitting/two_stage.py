"""Two-stage least squares, as rows on which ordinary least squares gives its estimates and its errors.

Let v be what the instruments and the exogenous columns leave of the endogenous ones, and b the estimate.
Regress y − v·b on the columns with x − v in place of x. Since v is orthogonal to those, the coefficients are
those of the second stage, and the residuals are the structural ones, y − x·b, which errors need.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset, Shape
from steepest.data.moments import EPS, Moments
from steepest.data.sums import moments_of
from steepest.errors import InputError
from steepest.linalg.factor import factor_of, factorize, projector
from steepest.readers.names import counted, listing

_NOTHING = 1e-9
"""A column of which less than this share is left, or explained, has only rounding there."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Columns:
    """Each column's part, by position."""

    names: Sequence[str]
    endogenous: ndarray
    instruments: ndarray

    @property
    def regressors(self) -> ndarray:
        return np.delete(np.arange(len(self.names)), self.instruments)

    @property
    def exogenous(self) -> ndarray:
        return np.setdiff1d(self.regressors, self.endogenous)

    def listed(self, columns: ndarray) -> str:
        return listing(self.names[at] for at in columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rests:
    """Combinations of the columns and the target, such as what the exogenous columns leave of some."""

    matrix: ndarray
    """A row for each column, and one for the target."""
    centre: ndarray

    def of(self, block: Block) -> ndarray:
        own = arithmetic(block).times(np.ascontiguousarray(self.matrix[:-1]), self.centre[:-1])
        return own + (block.y - self.centre[-1]) * self.matrix[-1] if self.matrix[-1].any() else own

    def mixed(self, matrix: ndarray) -> Rests:
        return replace(self, matrix=self.matrix @ matrix)

    def rows(self, data: Dataset) -> Dataset:
        """With the last combination as the target, and the others as columns."""

        def change(block: Block) -> Block:
            values = self.of(block)
            return replace(block, dense=values[:, :-1], y=values[:, -1:].copy(), sparse=None)

        return data.view(change, Shape(data.shape.rows, self.matrix.shape[1] - 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class FirstStage:
    columns: Columns
    data: Dataset
    """Of all the columns."""
    moments: Moments
    exogenous_rank: int
    """With the intercept."""
    instruments: Rests
    """What the exogenous columns leave of them, mixed so that their mean products are the identity."""
    residuals: Rests
    """What those and the exogenous columns leave of the endogenous columns, then of the target."""
    slopes: ndarray
    """Of the same on the `instruments`."""
    scatter: ndarray
    """The mean products of the `residuals`."""
    notes: tuple[str, ...]

    @property
    def coef(self) -> ndarray:
        """Of the endogenous columns."""
        explained = self.slopes[:, :-1]
        lengths = np.linalg.norm(explained, axis=0)
        return np.linalg.lstsq(explained / lengths, self.slopes[:, -1])[0] / lengths

    def r2(self, centred: bool) -> float | None:
        """Of the target itself, by the structural residuals. It may be negative."""
        mix, total = np.append(-self.coef, 1.0), self.moments.squares(centred)[-1]
        left = max(mix @ self.scatter @ mix, 0.0) + np.sum((self.slopes @ mix) ** 2)
        return float(1 - left / total) if total else None

    def second_stage(self) -> Dataset:
        """The rows of the module's docstring, without the instruments."""
        keep, shape, coef = self.columns.regressors, self.data.shape, self.coef
        places, dense = np.searchsorted(keep, self.columns.endogenous), int((keep < shape.dense).sum())
        residuals, split = self.residuals.mixed(np.eye(coef.size + 1, coef.size)), (places < dense).sum()

        def change(block: Block) -> Block:
            v, own = residuals.of(block), block.with_columns(keep)
            own.dense[:, places[:split]] -= v[:, :split]
            sparse = _less(own.sparse, places[split:] - dense, v[:, split:])
            return replace(own, sparse=sparse, y=block.y - (v @ coef)[:, None])

        spans = (range(*np.searchsorted(keep, [own.start, own.stop])) for own in shape.categories)
        categories = tuple(own for own in spans if own and not set(places.tolist()).intersection(own))
        entries = (shape.entries + shape.rows * int(coef.size - split)) * (keep.size > dense)
        return self.data.view(
            change, Shape(shape.rows, dense, keep.size - dense, entries, categories=categories)
        )


def _less(sparse: Sparse | None, columns: ndarray, values: ndarray) -> Sparse | None:
    """With these values taken from these columns."""
    from scipy.sparse import csr_array

    if sparse is None or not columns.size:
        return sparse
    starts = np.arange(len(values) + 1, dtype=np.int32) * columns.size
    parts = values.ravel(), np.tile(columns.astype(np.int32), len(values)), starts
    return Sparse.of(sparse.to_scipy() - csr_array(parts, shape=(len(values), sparse.width)))


def first_stage(data: Dataset, moments: Moments, columns: Columns, intercept: bool) -> FirstStage:
    """Takes one pass. Raises `InputError` if the instruments do not identify the coefficients."""
    given, count = columns.instruments.size, columns.endogenous.size
    chosen = np.r_[columns.instruments, columns.endogenous, moments.columns]
    rests, rank = _partialled(data, moments, columns.exogenous, chosen, intercept)
    # Measured on the rows, since the first moments have rounded away what little may be left.
    left = moments_of(rests.rows(data))
    rounding = 30 * EPS * np.sqrt(moments.squares(False)) @ np.abs(rests.matrix)
    floor = np.maximum(_NOTHING * np.sqrt(moments.squares(intercept)[chosen]), rounding)
    products = left.products(intercept)
    gone = products.diagonal() <= floor**2
    if gone[given:-1].any():
        raise InputError(
            f"Nothing is left of {columns.listed(columns.endogenous[gone[given:-1]])} to instrument: it is "
            "constant, or follows from the other terms."
        )
    useful = np.flatnonzero(~gone[:given])
    own = rests.mixed(np.eye(chosen.size)[:, [*useful, -1]]).rows(data)
    project, gram = (
        projector(own, left.centre(intercept)[useful], left.weight),
        products[np.ix_(useful, useful)],
    )
    # They are rounded as coarsely as columns with these means.
    factor = factorize(gram, np.zeros(useful.size), gram.diagonal(), project, floor[useful] / EPS, 1e4)
    whitener = np.zeros((chosen.size, factor.kept.size))
    whitener[useful] = factor.whitener()
    notes = _idle(columns, np.flatnonzero(gone[:given]), [useful[list(own)] for own in factor.dependent])
    if factor.kept.size < count:
        raise InputError(
            f"The instrumented terms make {counted(count, 'column')} ({columns.listed(columns.endogenous)}), "
            f"which need as many independent instruments, and have {factor.kept.size}."
            + "".join(f" {note}" for note in notes)
        )
    slopes = whitener.T @ products[:, given:]
    shares = slopes[:, :-1] / np.sqrt(products.diagonal()[given:-1])
    if np.linalg.svd(shares, compute_uv=False)[-1] < _NOTHING:
        raise InputError(
            f"The instruments do not move {columns.listed(columns.endogenous)}{' apart' * (count > 1)}, "
            "beyond what the other terms do, so there is no estimate."
        )
    mix = np.eye(chosen.size)[:, given:] - whitener @ slopes
    return FirstStage(
        columns=columns,
        data=data,
        moments=moments,
        exogenous_rank=rank + intercept,
        instruments=rests.mixed(whitener),
        residuals=rests.mixed(mix),
        slopes=slopes,
        scatter=mix.T @ products @ mix,
        notes=tuple(notes),
    )


def _partialled(
    data: Dataset, moments: Moments, exogenous: ndarray, chosen: ndarray, intercept: bool
) -> tuple[Rests, int]:
    """What the exogenous columns leave of the chosen ones, and the rank of the former."""
    dense = int((exogenous < data.shape.dense).sum())
    shape = data.shape._replace(dense=dense, sparse=exogenous.size - dense, categories=())
    own = data.view(lambda block: block.with_columns(exogenous), shape)
    factor = factor_of(own, moments.select(exogenous), intercept, limit=1e4)
    matrix, centre = np.zeros((moments.columns + 1, chosen.size)), moments.centre(intercept)
    matrix[chosen, np.arange(chosen.size)] = 1
    matrix[exogenous] = -factor.solve(moments.products(intercept)[np.ix_(exogenous, chosen)])
    rests = Rests(matrix=matrix, centre=centre)
    if factor.inverse_norm * moments.blur > 1e4:  # One step of iterative refinement.

        def summarise(block: Block) -> ndarray:
            weighted = rests.of(block) * (block.row_weights() / moments.weight)[:, None]
            return arithmetic(block).transposed_times(weighted, centre[:-1])

        step = np.zeros(matrix.shape)
        step[exogenous] = factor.solve(data.reduce(summarise)[exogenous])
        return replace(rests, matrix=matrix - step), factor.kept.size
    return rests, factor.kept.size


def _idle(columns: Columns, gone: ndarray, dependent: list[ndarray]) -> list[str]:
    notes = [
        f"As instruments, {columns.listed(columns.instruments[group])} depend on each other, so they count "
        "as fewer."
        for group in dependent
    ]
    if gone.size:
        notes.append(
            f"As an instrument, {columns.listed(columns.instruments[gone])} adds nothing: it is constant, or "
            "follows from the other terms."
        )
    return notes
