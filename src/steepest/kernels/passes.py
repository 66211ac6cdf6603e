"""Passes that read each row once, in order."""

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import kernel
from steepest.kernels.memory import Model, Rows
from steepest.kernels.row_operations import (
    SQUARED,
    bend_at,
    centred,
    column_of,
    entries,
    loss_at,
    squared_norm,
    weight_of,
)
from steepest.kernels.shuffling import scramble
from steepest.kernels.simd import fma, load, next_vector, prefetch, scratch, splat, store, total
from steepest.kernels.stretches import add_norms, add_rows, by_column, dots, down, stretch_of


@kernel
def survey(rows: Rows, origin: ndarray, first: ndarray, second: ndarray) -> None:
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
                weighted = x * splat(weight)
                store(first, j, load(first, j) + weighted)
                store(second, j, fma(weighted, x, load(second, j)))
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
                weighted = x * load(room, r)
                sums, squares, r = sums + weighted, fma(weighted, x, squares), next_vector(r)
            first[j] += total(sums)
            second[j] += total(squares)


@kernel
def evaluate(rows: Rows, model: Model, gradient: ndarray) -> tuple[float, float, float, float]:
    """Add Σ w·slope·row to `gradient`. Return Σ w·loss, Σ w·slope, Σ w·curvature and the largest loss."""
    losses = slopes = curvatures = worst = 0.0
    stretch, room = stretch_of(rows), scratch()
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        dots(rows, begin, count, model.centre, model.coef, room)
        for r in range(count):
            weight, eta, room[r] = weight_of(rows, begin + r), room[r] + model.bias, 0.0
            if weight != 0.0:
                loss, slope, curvature = loss_at(rows, begin + r, model, eta)
                room[r] = weight * slope
                losses += weight * loss
                slopes += weight * slope
                curvatures += weight * curvature
                worst = max(worst, loss)
        add_rows(rows, begin, count, model.centre, room, gradient)
    return losses, slopes, curvatures, worst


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
    rows: Rows,
    model: Model,
    draw: tuple[float, float, float, int],
    units: tuple[ndarray, ndarray],
    ids: ndarray,
    out: ndarray,
) -> None:
    """out = weight · curvature, for a sample of the rows if the density is finite, and 0 for the others.

    A row is drawn with chance density · weight · (curvature + typical) · (1 + ‖z‖²) and divided by
    that chance. z is the row in standard units: `units` holds 1/variance and, for the sparse columns,
    mean/variance; `base` is 1 + Σ mean²/variance.
    """
    (density, typical, base, seed), etas, norms = draw, scratch(), scratch()
    key, stretch = scramble(np.uint64(seed)), stretch_of(rows)
    dense = rows.width if by_column(rows) else 0
    for begin in range(0, rows.height, stretch):
        count = min(stretch, rows.height - begin)
        if model.loss != SQUARED:
            dots(rows, begin, count, model.centre, model.coef, etas)
        if density < np.inf:
            for r in range(count):
                i = begin + r
                norm, overlap = squared_norm(rows, i, model.centre, units[0], units[1], i + count, dense)
                norms[r] = base + norm - 2.0 * overlap
            if dense:
                add_norms(rows, begin, count, model.centre, units[0], norms)
        for r in range(count):
            i = begin + r
            out[i] = weight = weight_of(rows, i)
            if weight != 0.0:
                curvature = bend_at(rows, i, model, etas[r] + model.bias)
                chance = (
                    min(1.0, density * weight * (curvature + typical) * norms[r]) if density < np.inf else 1.0
                )
                if (scramble(key + np.uint64(ids[i])) >> np.uint64(11)) * 2.0**-53 < chance:
                    out[i] = weight * max(curvature, 1e-16 * typical) / chance
                else:
                    out[i] = 0.0
