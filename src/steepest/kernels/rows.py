"""Operations on one row, dense part and sparse part, from which the passes are built.

`centre` is subtracted from the dense part only, and is zero past it. Vectors are padded.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline
from steepest.kernels.layout import Model, Rows
from steepest.kernels.losses import Terms, pointwise
from steepest.kernels.machine import WIDTH, fma, load, load_up_to, prefetch, splat, store, total


@inline
def weight_of(rows: Rows, i: int) -> float:
    return rows.weights[i] if rows.weights.size else 1.0


@inline
def entries(rows: Rows, i: int) -> range:
    """Where row i's sparse entries are stored. Unsigned, which spares the test for negative indices."""
    if rows.starts.size:
        return range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1]))
    return range(np.uint64(0), np.uint64(0))


@inline
def column_of(rows: Rows, k: int) -> Any:
    return np.uint64(rows.width) + np.uint64(rows.columns[k])


@inline
def centred(rows: Rows, i: int, j: int, centre: ndarray) -> Any:
    """The eight dense cells of row i from column j on, less their centres."""
    return load_up_to(rows.cells, i * rows.row_step + j, rows.width - j) - load(centre, j)


@inline
def dot(rows: Rows, i: int, centre: ndarray, vector: ndarray) -> float:
    lanes = splat(0.0)
    for j in range(0, rows.width, WIDTH):
        lanes = fma(centred(rows, i, j, centre), load(vector, j), lanes)
    result = total(lanes)
    for k in entries(rows, i):
        result += rows.values[k] * vector[column_of(rows, k)]
    return result


@inline
def add_row(rows: Rows, i: int, centre: ndarray, factor: float, vector: ndarray, upcoming: int) -> None:
    """vector += factor · row i, while fetching the dense part of the `upcoming` row."""
    lanes = splat(factor)
    for j in range(0, rows.width, WIDTH):
        prefetch(rows.cells, upcoming * rows.row_step + j)
        store(vector, j, fma(centred(rows, i, j, centre), lanes, load(vector, j)))
    for k in entries(rows, i):
        vector[column_of(rows, k)] += factor * rows.values[k]


@inline
def loss_at(rows: Rows, i: int, model: Model, eta: float) -> Terms:
    """The loss's terms at row i, given its predictor without the offset."""
    offset = rows.offset[i] if rows.offset.size else 0.0
    return pointwise(model.loss, rows.y[i] - model.level, eta + offset, model.threshold)


@inline
def rows_ahead(rows: Rows) -> int:
    """How far to look ahead so that memory answers in time."""
    return 2 + 256 // (rows.width + 16) if rows.width else 4


@inline
def look_ahead(rows: Rows, order: ndarray, position: int, ahead: int) -> int:
    """Start fetching what a later row of a shuffled order needs, and return that row."""
    i = order[min(position + ahead, order.size - 1)]
    prefetch(rows.y, i)
    if rows.weights.size:
        prefetch(rows.weights, i)
    if rows.starts.size:
        prefetch(rows.starts, order[min(position + 2 * ahead, order.size - 1)])
        for k in range(np.intp(rows.starts[i]), np.intp(rows.starts[i + 1]) + WIDTH - 1, WIDTH):
            prefetch(rows.values, k)
            prefetch(rows.columns, k)
    if rows.width:
        prefetch(rows.cells, i * rows.row_step + rows.width - 1)
    return i
