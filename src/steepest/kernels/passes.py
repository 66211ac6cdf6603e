"""Passes that read each row once, in order."""

from typing import Any

from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.memory import Model, Rows
from steepest.kernels.row_operations import centred, column_of, entries, squared_norm, weight_of
from steepest.kernels.simd import (
    WIDTH,
    apply_formula,
    fma,
    larger,
    load,
    load_up_to,
    next_vector,
    prefetch,
    scratch,
    splat,
    store,
    total,
    where_live,
)
from steepest.kernels.stretches import add_norms, add_rows, by_column, dots, down, stretch_of


@kernel
def column_sums(rows: Rows, origin: ndarray, first: ndarray, second: ndarray) -> None:
    """Add each column's Σ w·(x − origin) to `first` and its Σ w·(x − origin)² to `second`."""
    stretch, dense, room = stretch_of(rows), rows.width if by_column(rows) else 0, scratch()
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        for i in range(begin, begin + count):
            weight = room[i - begin] = weight_of(rows, i)
            j = dense
            while j < rows.width:
                prefetch(rows.cells, (i + stretch) * rows.row_step + j)
                x = centred(rows, i, j, origin)
                scaled = x * splat(weight)
                store(first, j, load(first, j) + scaled)
                store(second, j, fma(scaled, x, load(second, j)))
                j = next_vector(j)
            for k in entries(rows, i):
                value = weight * rows.values[k]
                first[column_of(rows, k)] += value
                second[column_of(rows, k)] += value * rows.values[k]
        store(room, count, splat(0.0))
        for j in range(dense):
            sums, squares, r = splat(0.0), splat(0.0), 0
            while r < count:
                x = down(rows, begin, count, j, r, origin)
                scaled = x * load(room, r)
                sums, squares, r = sums + scaled, fma(scaled, x, squares), next_vector(r)
            first[j] += total(sums)
            second[j] += total(squares)


@inline
def _terms(rows: Rows, model: Model, at: int, count: int, products: Any) -> tuple[Any, Any, Any]:
    """The loss's terms for a vector of rows from `at` on, given their products with the coefficients."""
    eta = products + splat(model.bias)
    if rows.offset.size:
        eta = eta + load_up_to(rows.offset, at, count)
    y = load_up_to(rows.y, at, count) - splat(model.level)
    if not model.formula:
        return splat(0.5) * (eta - y) * (eta - y), eta - y, splat(1.0)
    return apply_formula(model.formula, y, eta, model.parameter, model.damping)


@kernel
def evaluate(rows: Rows, model: Model, gradient: ndarray) -> tuple[float, float, float, float]:
    """Add Σ w·slope·row to `gradient`. Return Σ w·loss, Σ w·slope, Σ w·curvature and the largest loss."""
    losses = slopes = curvatures = worst = splat(0.0)
    stretch, room, ones = stretch_of(rows), scratch(), scratch()
    store(ones, 0, splat(1.0))
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        dots(rows, begin, count, model.centre, model.coef, room)
        for r in range(0, count, WIDTH):
            at, left = begin + r, count - r
            weight = load_up_to(rows.weights, at, left) if rows.weights.size else load_up_to(ones, 0, left)
            loss, slope, curvature = _terms(rows, model, at, left, load_up_to(room, r, left))
            slope = weight * where_live(weight, slope)
            store(room, r, slope)
            loss, slopes = where_live(weight, loss), slopes + slope
            losses, worst = fma(weight, loss, losses), larger(loss, worst)
            curvatures = fma(weight, where_live(weight, curvature), curvatures)
        add_rows(rows, begin, count, model.centre, room, gradient)
    store(room, 0, worst)
    largest = 0.0
    for r in range(WIDTH):
        largest = max(largest, room[r])
    return total(losses), total(slopes), total(curvatures), largest


@kernel
def predict(rows: Rows, centre: ndarray, vector: ndarray, out: ndarray) -> None:
    """out = rows · vector, with the dense columns centred."""
    stretch, room = stretch_of(rows), scratch()
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        dots(rows, begin, count, centre, vector, room)
        for r in range(count):
            out[begin + r] = room[r]


@kernel
def combine(rows: Rows, centre: ndarray, factors: ndarray, out: ndarray) -> None:
    """out += rowsᵀ · factors, with the dense columns centred."""
    stretch, room = stretch_of(rows), scratch()
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        for r in range(count):
            room[r] = factors[begin + r]
        add_rows(rows, begin, count, centre, room, out)


@kernel
def weigh(
    rows: Rows, model: Model, units: tuple[ndarray, ndarray, ndarray], out: ndarray, norms: ndarray
) -> None:
    """out = each row's second derivative and, unless it is empty, norms = its Σ scale·(x − centre)².

    `units` are the centre, the scale and their product. The sparse columns' Σ scale·centre² is left out.
    """
    (centre, scale, scaled), room = units, scratch()
    stretch, dense = stretch_of(rows), rows.width if by_column(rows) else 0
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        if model.formula:
            dots(rows, begin, count, model.centre, model.coef, room)
        for r in range(0, count, WIDTH):
            store(room, r, _terms(rows, model, begin + r, count - r, load_up_to(room, r, count - r))[2])
        for r in range(count):
            out[begin + r] = room[r]
        if norms.size:
            for r in range(count):
                norm, overlap = squared_norm(rows, begin + r, centre, scale, scaled, begin + r + count, dense)
                room[r] = norm - 2.0 * overlap
            if dense:
                add_norms(rows, begin, count, centre, scale, room)
            for r in range(count):
                norms[begin + r] = room[r]
