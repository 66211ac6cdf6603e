"""Passes that read each row once, in order."""

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import kernel
from steepest.kernels.layout import Model, Rows
from steepest.kernels.machine import fma, load, next_vector, prefetch, splat, store
from steepest.kernels.rows import (
    add_row,
    centred,
    column_of,
    curvature_at,
    dot,
    entries,
    loss_at,
    rows_ahead,
    squared_norm,
    weight_of,
)
from steepest.kernels.shuffling import scramble


@kernel
def survey(rows: Rows, origin: ndarray, first: ndarray, second: ndarray) -> None:
    """Add each column's Σ w·(x − origin) to `first` and its Σ w·(x − origin)² to `second`."""
    ahead = rows_ahead(rows)
    for i in range(rows.height):
        weight, j = weight_of(rows, i), 0
        if weight == 0.0:
            continue
        while j < rows.width:
            prefetch(rows.cells, (i + ahead) * rows.row_step + j)
            x = centred(rows, i, j, origin)
            weighted = x * splat(weight)
            store(first, j, load(first, j) + weighted)
            store(second, j, fma(weighted, x, load(second, j)))
            j = next_vector(j)
        for k in entries(rows, i):
            value = weight * rows.values[k]
            first[column_of(rows, k)] += value
            second[column_of(rows, k)] += value * rows.values[k]


@kernel
def evaluate(rows: Rows, model: Model, gradient: ndarray) -> tuple[float, float, float, float]:
    """Add Σ w·slope·row to `gradient`. Return Σ w·loss, Σ w·slope, Σ w·curvature and the largest loss."""
    losses = slopes = curvatures = worst = 0.0
    ahead = rows_ahead(rows)
    for i in range(rows.height):
        weight = weight_of(rows, i)
        if weight != 0.0:
            loss, slope, curvature = loss_at(
                rows, i, model, dot(rows, i, model.centre, model.coef) + model.bias
            )
            add_row(rows, i, model.centre, weight * slope, gradient, i + ahead)
            losses += weight * loss
            slopes += weight * slope
            curvatures += weight * curvature
            worst = max(worst, loss)
    return losses, slopes, curvatures, worst


@kernel
def weigh(
    rows: Rows,
    model: Model,
    draw: tuple[float, float, float, int],
    units: ndarray,
    ids: ndarray,
    out: ndarray,
) -> None:
    """out = weight · curvature, for a sample of the rows if the density is finite, and 0 for the others.

    A row is drawn with chance density · weight · (curvature + typical) · (1 + ‖z‖²) and divided by
    that chance. z is the row in standard units: `units` holds 1/variance and, for the sparse columns,
    mean/variance; `base` is 1 + Σ mean²/variance.
    """
    density, typical, base, seed = draw
    key, ahead = scramble(np.uint64(seed)), rows_ahead(rows)
    for i in range(rows.height):
        out[i] = weight = weight_of(rows, i)
        if weight == 0.0:
            continue
        curvature = curvature_at(rows, i, model)
        out[i] = weight * max(curvature, 1e-16 * typical)
        if density < np.inf:
            norm, overlap = squared_norm(rows, i, model.centre, units[0], units[1], i + ahead)
            chance = min(1.0, density * weight * (curvature + typical) * (base + norm - 2.0 * overlap))
            drawn = (scramble(key + np.uint64(ids[i])) >> np.uint64(11)) * 2.0**-53 < chance
            out[i] = out[i] / chance if drawn else 0.0


@kernel
def trace_step(
    rows: Rows, model: Model, step: ndarray, bias: float, lowest: float, highest: float
) -> tuple[float, float, float, float]:
    """How a step moves the rows' predictors.

    Return the largest move towards a target at a bound of the loss, the largest other move, and
    Σ w·curvature·move² over the rows that move far and over all rows.
    """
    forward = backward = far = everywhere = 0.0
    for i in range(rows.height):
        weight = weight_of(rows, i)
        if weight != 0.0:
            move = dot(rows, i, model.centre, step) + bias
            if rows.y[i] == (highest if move > 0.0 else lowest):
                forward = max(forward, abs(move))
            else:
                backward = max(backward, abs(move))
            gain = weight * curvature_at(rows, i, model) * move * move
            far += gain if abs(move) > 0.1 else 0.0
            everywhere += gain
    return forward, backward, far, everywhere
