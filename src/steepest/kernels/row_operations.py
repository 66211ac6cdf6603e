"""Operations on one row, dense part and sparse part, from which the passes are built.

`centre` is subtracted from the dense part only, and is zero past it. Vectors are padded. The dense part
is taken from column j on: 0, or the width to leave it out.
"""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline
from steepest.kernels.memory import Model, Rows
from steepest.kernels.simd import (
    WIDTH,
    apply_formula,
    fma,
    load,
    load_up_to,
    next_vector,
    prefetch,
    splat,
    store,
    total,
)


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
    at, left = i * rows.row_step + j, rows.width - j
    cells = load_up_to(rows.cells, at, WIDTH) if left >= WIDTH else load_up_to(rows.cells, at, left)
    return cells - load(centre, j)


@inline
def dot(rows: Rows, i: int, centre: ndarray, vector: ndarray, upcoming: int, j: int) -> float:
    """Row i · vector, while fetching the first half of the `upcoming` row's dense part."""
    lanes = splat(0.0)
    while j < rows.width:
        prefetch(rows.cells, upcoming * rows.row_step + (j >> 1))
        lanes = fma(centred(rows, i, j, centre), load(vector, j), lanes)
        j = next_vector(j)
    result = total(lanes)
    for k in entries(rows, i):
        result += rows.values[k] * vector[column_of(rows, k)]
    return result


@inline
def add_row(
    rows: Rows, i: int, centre: ndarray, factor: float, vector: ndarray, upcoming: int, j: int
) -> None:
    """vector += factor · row i, while fetching the second half of the `upcoming` row's."""
    lanes = splat(factor)
    while j < rows.width:
        prefetch(rows.cells, upcoming * rows.row_step + (rows.width + j >> 1))
        store(vector, j, fma(centred(rows, i, j, centre), lanes, load(vector, j)))
        j = next_vector(j)
    for k in entries(rows, i):
        vector[column_of(rows, k)] += factor * rows.values[k]


@inline
def loss_at(rows: Rows, i: int, model: Model, eta: float) -> tuple[float, float, float]:
    """The loss's terms at row i, given its predictor without the offset."""
    offset = rows.offset[i] if rows.offset.size else 0.0
    y, eta = rows.y[i] - model.level, eta + offset
    if not model.formula:
        return 0.5 * (eta - y) ** 2, eta - y, 1.0
    return apply_formula(model.formula, y, eta, model.parameter, model.damping)


@inline
def to_chances(eta: ndarray, own: int) -> float:
    """Turn a row's predictors, one for each class, into their softmax. Return the loss if `own` is right."""
    top, mine, whole = eta[0], eta[own], 0.0
    for c in range(eta.size):
        top = max(top, eta[c])
    for c in range(eta.size):
        eta[c] = math.exp(eta[c] - top)
        whole += eta[c]
    for c in range(eta.size):
        eta[c] /= whole
    return math.log(whole) + (top - mine)


@inline
def rows_ahead(rows: Rows) -> int:
    """How far to look ahead so that memory answers in time."""
    return 1 + 400 // (rows.width + 16) if rows.width else 4


@inline
def look_ahead(rows: Rows, order: ndarray, position: int, ahead: int) -> int:
    """Start fetching what a later row of a shuffled order needs, and return that row."""
    i = order[min(position + ahead, order.size - 1)]
    prefetch(rows.y, i)
    if rows.weights.size:
        prefetch(rows.weights, i)
    if rows.starts.size:
        prefetch(rows.starts, order[min(position + 2 * ahead, order.size - 1)])
        k, end = np.intp(rows.starts[i]), np.intp(rows.starts[i + 1])
        while k < end + WIDTH - 1:
            prefetch(rows.values, k)
            prefetch(rows.columns, k)
            k = next_vector(k)
    if rows.width:
        prefetch(rows.cells, i * rows.row_step + rows.width - 1)
    return i


@inline
def squared_norm(
    rows: Rows, i: int, centre: ndarray, scale: ndarray, other: ndarray, upcoming: int, j: int
) -> tuple[float, float]:
    """Σ scale·x² over row i, and the dot product of its sparse part with `other`."""
    lanes = splat(0.0)
    while j < rows.width:
        prefetch(rows.cells, upcoming * rows.row_step + j)
        x = centred(rows, i, j, centre)
        lanes = fma(x * load(scale, j), x, lanes)
        j = next_vector(j)
    norm, overlap = total(lanes), 0.0
    for k in entries(rows, i):
        norm += scale[column_of(rows, k)] * rows.values[k] * rows.values[k]
        overlap += other[column_of(rows, k)] * rows.values[k]
    return norm, overlap


@inline
def inner(a: ndarray, b: ndarray, size: int) -> float:
    """The dot product of the first `size` elements."""
    lanes, j = splat(0.0), 0
    while j < size:
        lanes = fma(load_up_to(a, j, size - j), load(b, j), lanes)
        j = next_vector(j)
    return total(lanes)


@inline
def add_multiple(factor: float, a: ndarray, out: ndarray, size: int) -> None:
    """out += factor · a, in the first `size` elements."""
    lanes, j = splat(factor), 0
    while j < size:
        store(out, j, fma(load_up_to(a, j, size - j), lanes, load(out, j)))
        j = next_vector(j)
