"""Passes for a predictor per class. The classes lie along the vectors' lanes, so a cell of X is read once.

A matrix here is flat, with a row of `step` numbers for each column of X, or for each row of a stretch.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.memory import Rows
from steepest.kernels.row_operations import centred, column_of, entries, weight_of
from steepest.kernels.simd import (
    WIDTH,
    exp,
    fma,
    larger,
    largest,
    load,
    load_up_to,
    log1p,
    next_vector,
    peek,
    prefetch,
    scratch,
    splat,
    store,
    total,
)

STRETCH = 32
"""Rows that go through each stage together, so that none waits for the one before."""
_CACHED = 1 << 17


class Classes(NamedTuple):
    classes: int
    step: int
    """`classes`, rounded up to whole vectors."""
    coef: ndarray
    bias: ndarray
    """−∞ in the lanes past `classes`, whose chances are then 0."""
    centre: ndarray
    cells: ndarray
    """Room for a stretch of centred dense cells, with rows as long as `centre`."""
    eta: ndarray
    """Room for a stretch's predictors, which become its slopes."""


@inline
def _add_products(
    a: ndarray, at: int, across: int, along: int, b: ndarray, count: int, step: int, out: ndarray, to: int
) -> None:
    """For eight rows r of `out` from `to` on: out[r] += Σⱼ a[at + r·across + j·along]·b[j]."""
    for c in range(0, step, WIDTH):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
        for j in range(count):
            lanes, k = load(b, j * step + c), at + j * along
            s0, s1 = fma(splat(peek(a, k)), lanes, s0), fma(splat(peek(a, k + across)), lanes, s1)
            s2 = fma(splat(peek(a, k + 2 * across)), lanes, s2)
            s3 = fma(splat(peek(a, k + 3 * across)), lanes, s3)
            s4 = fma(splat(peek(a, k + 4 * across)), lanes, s4)
            s5 = fma(splat(peek(a, k + 5 * across)), lanes, s5)
            s6 = fma(splat(peek(a, k + 6 * across)), lanes, s6)
            s7 = fma(splat(peek(a, k + 7 * across)), lanes, s7)
        k = to * step + c
        for sums in (s0, s1, s2, s3, s4, s5, s6, s7):
            store(out, k, load(out, k) + sums)
            k += step


@inline
def _fetch(rows: Rows, i: int, matrix: ndarray, step: int) -> None:
    """Start fetching the matrix's rows for row i's sparse columns, if they are too many to stay in cache."""
    if matrix.size > _CACHED and i < rows.height:
        for k in entries(rows, i):
            for c in range(0, step, WIDTH):
                prefetch(matrix, np.intp(column_of(rows, k)) * step + c)


@inline
def _predict(rows: Rows, model: Classes, begin: int, count: int) -> None:
    """Fill `cells` and `eta`. A row that is absent may hold any number, so it counts as the centre."""
    step, length, cells, eta = model.step, model.centre.size, model.cells, model.eta
    for r in range(count):
        i, j = begin + r, 0
        live = weight_of(rows, i) != 0.0
        _fetch(rows, i + 1, model.coef, step)
        while j < rows.width:
            if live and rows.column_step == 1:
                prefetch(rows.cells, (i + STRETCH) * rows.row_step + j)
                store(cells, r * length + j, centred(rows, i, j, model.centre))
            else:
                store(cells, r * length + j, splat(0.0))
            j = next_vector(j)
        for j in range(rows.width if live and rows.column_step != 1 else 0):
            cells[r * length + j] = (
                peek(rows.cells, i * rows.row_step + j * rows.column_step) - model.centre[j]
            )
        for c in range(0, step, WIDTH):
            lanes = load(model.bias, c)
            if live:
                for k in entries(rows, i):
                    at = np.intp(column_of(rows, k)) * step + c
                    lanes = fma(splat(rows.values[k]), load(model.coef, at), lanes)
            if rows.offset.size:
                lanes = lanes + load_up_to(rows.offset, i * model.classes + c, model.classes - c)
            store(eta, r * step + c, lanes)
    for r in range(0, count if rows.width else 0, WIDTH):
        _add_products(cells, r * length, length, 1, model.coef, rows.width, step, eta, r)


@inline
def _to_slopes(
    rows: Rows, model: Classes, begin: int, count: int, damping: float, losses: ndarray, bends: ndarray
) -> None:
    """Turn `eta` into weighted slopes, and give each row's loss and mean curvature: `Softmax.terms`."""
    step, eta, below, mine, rest = model.step, model.eta, scratch(), scratch(), scratch()
    for r in range(count):
        lanes, own = load(eta, r * step), r * step + int(rows.y[begin + r])
        for c in range(WIDTH, step, WIDTH):
            lanes = larger(load(eta, r * step + c), lanes)
        top = splat(largest(lanes))
        for c in range(r * step, (r + 1) * step, WIDTH):
            store(eta, c, load(eta, c) - top)
        below[r], eta[own] = eta[own], -np.inf
    for c in range(0, count * step, WIDTH):
        store(eta, c, exp(load(eta, c)))
    for r in range(0, count, WIDTH):
        store(mine, r, exp(load(below, r)))
    for r in range(count):
        sums = squares = splat(0.0)
        for c in range(r * step, (r + 1) * step, WIDTH):
            sums, squares = sums + load(eta, c), fma(load(eta, c), load(eta, c), squares)
        others = total(sums)
        share, rest[r] = 1.0 / (others + mine[r]), others + (mine[r] - 1.0)
        pairs = 2.0 * max(mine[r], damping / (1.0 - below[r])) * others + max(others**2 - total(squares), 0.0)
        bends[r], share = pairs * share * share / model.classes, share * weight_of(rows, begin + r)
        for c in range(r * step, (r + 1) * step, WIDTH):
            store(eta, c, load(eta, c) * splat(share))
        eta[r * step + int(rows.y[begin + r])] = -others * share
    for r in range(0, count, WIDTH):
        store(losses, r, log1p(load(rest, r)) - load(below, r))


@inline
def _add_rows(rows: Rows, model: Classes, begin: int, count: int, gradient: ndarray, slopes: ndarray) -> None:
    step, eta = model.step, model.eta
    for j in range(0, rows.width, WIDTH):
        _add_products(model.cells, j, 1, model.centre.size, eta, count, step, gradient, j)
    for r in range(count):
        _fetch(rows, begin + r + 1, gradient, step)
        if weight_of(rows, begin + r) == 0.0:
            continue
        for c in range(0, step, WIDTH):
            lanes = load(eta, r * step + c)
            store(slopes, c, load(slopes, c) + lanes)
            for k in entries(rows, begin + r):
                at = np.intp(column_of(rows, k)) * step + c
                store(gradient, at, fma(splat(rows.values[k]), lanes, load(gradient, at)))


@kernel
def evaluate(
    rows: Rows, model: Classes, damping: float, gradient: ndarray, slopes: ndarray, curvatures: ndarray
) -> tuple[float, float, float]:
    """Return Σ w·loss, Σ w·curvature and the largest loss.

    Fill `curvatures` or, if that is empty, add Σ w·row·slopeᵀ to `gradient` and Σ w·slope to `slopes`.
    """
    losses, bends, value, curvature, worst = scratch(), scratch(), 0.0, 0.0, 0.0
    for begin in range(0, rows.height, STRETCH):
        count = min(STRETCH, rows.height - begin)
        _predict(rows, model, begin, count)
        _to_slopes(rows, model, begin, count, damping, losses, bends)
        own = 0.0
        for r in range(count):
            weight = weight_of(rows, begin + r)
            if weight != 0.0:
                own, curvature, worst = (
                    own + weight * losses[r],
                    curvature + weight * bends[r],
                    max(worst, losses[r]),
                )
            if curvatures.size:
                curvatures[begin + r] = bends[r]
        value += own
        if not curvatures.size:
            _add_rows(rows, model, begin, count, gradient, slopes)
    return value, curvature, worst


@kernel
def predict(rows: Rows, model: Classes, out: ndarray) -> None:
    """out = the predictors, as classes × rows."""
    for begin in range(0, rows.height, STRETCH):
        count = min(STRETCH, rows.height - begin)
        _predict(rows, model, begin, count)
        for c in range(model.classes):
            for r in range(count):
                out[c, begin + r] = model.eta[r * model.step + c]


@kernel
def transpose(matrix: ndarray, out: ndarray) -> None:
    """out = matrixᵀ, in tiles. NumPy goes through a long, narrow matrix once for each class."""
    height, width = matrix.shape
    for top in range(0, height, 64):
        for left in range(0, width, 64):
            for j in range(left, min(left + 64, width)):
                for i in range(top, min(top + 64, height)):
                    out[j, i] = matrix[i, j]
