"""Sums of products of columns, for tall blocks.

Rows are shifted and copied, a slab at a time, into a buffer that stays in cache. Tiles of 6 × 8
sums are then kept in registers while the slab streams past, and the next slab is fetched meanwhile.
"""

import math

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.layout import Rows
from steepest.kernels.machine import WIDTH, fma, load, peek, prefetch, splat, store
from steepest.kernels.rows import centred, entries, weight_of

TILE = 6


@inline
def _add_tile(slab: ndarray, height: int, a: int, b: int, out: ndarray) -> None:
    """out[a : a + 6, b : b + 8] += slab[:, a : a + 6]ᵀ · slab[:, b : b + 8]."""
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
    step = slab.shape[1]
    for r in range(height):
        x, at = load(slab, r * step + b), r * step + a
        s0 = fma(splat(peek(slab, at)), x, s0)
        s1 = fma(splat(peek(slab, at + 1)), x, s1)
        s2 = fma(splat(peek(slab, at + 2)), x, s2)
        s3 = fma(splat(peek(slab, at + 3)), x, s3)
        s4 = fma(splat(peek(slab, at + 4)), x, s4)
        s5 = fma(splat(peek(slab, at + 5)), x, s5)
    at = a * step + b
    store(out, at, load(out, at) + s0)
    store(out, at + step, load(out, at + step) + s1)
    store(out, at + 2 * step, load(out, at + 2 * step) + s2)
    store(out, at + 3 * step, load(out, at + 3 * step) + s3)
    store(out, at + 4 * step, load(out, at + 4 * step) + s4)
    store(out, at + 5 * step, load(out, at + 5 * step) + s5)


@inline
def _pack(rows: Rows, i: int, centre: ndarray, level: ndarray, root: float, slab: ndarray, r: int) -> None:
    """slab[r] = √w · [dense − centre, y − level, 1]."""
    at = r * slab.shape[1]
    if rows.column_step == 1:
        for j in range(0, rows.width, WIDTH):
            store(slab, at + j, centred(rows, i, j, centre) * splat(root))
    else:
        for j in range(rows.width):
            slab[r, j] = (peek(rows.cells, i * rows.row_step + j * rows.column_step) - centre[j]) * root
    for t in range(level.size):
        slab[r, np.uint64(rows.width + t)] = (peek(rows.y, i * level.size + t) - level[t]) * root
    slab[r, np.uint64(rows.width + level.size)] = root


@inline
def _add_sparse(
    rows: Rows, i: int, root: float, slab: ndarray, r: int, cross: ndarray, pairs: ndarray
) -> None:
    step = slab.shape[1]
    for k in entries(rows, i):
        column, value = np.intp(rows.columns[k]), root * rows.values[k]
        for j in range(0, step, WIDTH):
            at = column * step + j
            store(cross, at, fma(load(slab, r * step + j), splat(value), load(cross, at)))
        if pairs.size:
            value *= root
            pairs[column, column] += 0.5 * value * rows.values[k]
            for other in range(np.uint64(rows.starts[i]), k):
                pairs[np.uint64(column), rows.columns[other]] += value * rows.values[other]


@kernel
def accumulate(
    rows: Rows, centre: ndarray, level: ndarray, slab: ndarray, inner: ndarray, cross: ndarray, pairs: ndarray
) -> None:
    """With z = [dense − centre, y − level, 1] and s the sparse part, sum over the rows:

    w·z·zᵀ into the lower triangle of `inner`, w·s·zᵀ into `cross`, and, unless it is empty, half of
    w·s·sᵀ into `pairs`, so that adding its transpose completes it.
    """
    size = rows.width + level.size + 1
    tiles = max(1, size * size // (2 * TILE * WIDTH))
    # The next slab, as runs of neighbouring cells: its rows, or its pieces of columns.
    by_row = rows.column_step == 1
    runs, run_length = (slab.shape[0], rows.width) if by_row else (rows.width, slab.shape[0])
    run_step = rows.row_step if by_row else rows.column_step
    share = 0 if rows.width < 2 * WIDTH else runs // tiles + 1
    i = 0
    while i < rows.height:
        height = 0
        while i < rows.height and height < slab.shape[0]:
            weight = weight_of(rows, i)
            if weight != 0.0:
                root = 1.0 if weight == 1.0 else math.sqrt(weight)
                if share == 0:
                    prefetch(rows.cells, (i + 64) * rows.row_step)
                    prefetch(rows.cells, (i + 64) * rows.row_step + WIDTH * rows.column_step)
                _pack(rows, i, centre, level, root, slab, height)
                _add_sparse(rows, i, root, slab, height, cross, pairs)
                height += 1
            i += 1
        run = 0
        for b in range(0, size, WIDTH):
            for a in range(b - b % TILE, size, TILE):
                for _ in range(min(share, runs - run)):
                    for j in range(0, run_length, WIDTH):
                        prefetch(rows.cells, i * rows.row_step + run * run_step + j)
                    run += 1
                _add_tile(slab, height, a, b, inner)
