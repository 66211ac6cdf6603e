"""Sums of products of columns, for tall blocks.

Rows are shifted and copied, a slab at a time, into a buffer that stays in cache. Tiles of 6 × 8
sums are then kept in registers while the slab streams past, and the next slab is fetched meanwhile.
"""

import math

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.memory import Rows
from steepest.kernels.row_operations import entries
from steepest.kernels.simd import (
    WIDTH,
    fma,
    load,
    load_up_to,
    next_vector,
    peek,
    poke,
    prefetch,
    splat,
    store,
)

TILE = 6


@inline
def _add_tile(slab: ndarray, height: int, a: int, b: int, out: ndarray, fetch: tuple) -> None:
    """out[a : a + 6, b : b + 8] += slab[:, a : a + 6]ᵀ · slab[:, b : b + 8], fetching a cell per row."""
    cells, first, stride = fetch
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
    step = slab.shape[1]
    for r in range(height):
        prefetch(cells, first + r * stride)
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
def _pack(rows: Rows, live: ndarray, roots: ndarray, origin: ndarray, targets: int, slab: ndarray) -> None:
    """slab = roots · [[dense, y] − origin, 1], for the live rows."""
    step = slab.shape[1]
    whole = rows.width if rows.column_step == 1 else 0
    for j in range(0, whole, WIDTH):
        centre = load(origin, j)
        for r in range(live.size):
            cells = load_up_to(rows.cells, live[r] * rows.row_step + j, rows.width - j)
            store(slab, r * step + j, (cells - centre) * splat(roots[r]))
    for j in range(whole, rows.width):
        at, middle = j * rows.column_step, origin[j]
        for r in range(live.size):
            poke(slab, r * step + j, (peek(rows.cells, live[r] * rows.row_step + at) - middle) * roots[r])
    for t in range(targets):
        j = rows.width + t
        middle = origin[j]
        for r in range(live.size):
            poke(slab, r * step + j, (peek(rows.y, live[r] * targets + t) - middle) * roots[r])
            poke(slab, r * step + rows.width + targets, roots[r])


@inline
def _add_sparse(
    rows: Rows, live: ndarray, roots: ndarray, slab: ndarray, cross: ndarray, pairs: ndarray
) -> None:
    step = slab.shape[1]
    for r in range(live.size):
        for k in entries(rows, live[r]):
            column, value, j = np.intp(rows.columns[k]), roots[r] * rows.values[k], 0
            while j < step:
                at = column * step + j
                store(cross, at, fma(load(slab, r * step + j), splat(value), load(cross, at)))
                j = next_vector(j)
            if pairs.size:
                value *= roots[r]
                pairs[column, column] += 0.5 * value * rows.values[k]
                for other in range(np.uint64(rows.starts[live[r]]), k):
                    pairs[np.uint64(column), rows.columns[other]] += value * rows.values[other]


@inline
def _find_live(rows: Rows, i: int, live: ndarray, roots: ndarray) -> tuple[int, int]:
    """List rows of non-zero weight from row i on. Return how many, and where to go on from."""
    if not rows.weights.size:
        height = min(live.size, rows.height - i)
        for r in range(height):
            live[r] = i + r
        return height, i + height
    height = 0
    while i < rows.height and height < live.size:
        live[height], roots[height] = i, math.sqrt(rows.weights[i])
        height += rows.weights[i] != 0.0
        i += 1
    return height, i


@kernel
def accumulate(
    rows: Rows,
    origin: ndarray,
    live: ndarray,
    roots: ndarray,
    slab: ndarray,
    inner: ndarray,
    cross: ndarray,
    pairs: ndarray,
) -> None:
    """With z = [[dense, y] − origin, 1] and s the sparse part, sum over the rows:

    w·z·zᵀ into the lower triangle of `inner`, w·s·zᵀ into `cross`, and, unless it is empty, half of
    w·s·sᵀ into `pairs`, so that adding its transpose completes it. `live`, `roots` (all ones) and
    `slab` are room to work in.
    """
    targets = rows.y.size // rows.height
    size = rows.width + targets + 1
    tiles = 0
    for b in range(0, size, WIDTH):
        tiles += len(range(b - b % TILE, size, TILE))
    # Each tile fetches a share of the next slab: a stretch of it if it is in one piece, or else a column.
    stride, share, shares = rows.row_step, rows.column_step, rows.width
    if rows.row_step == rows.width:
        stride = -(-rows.width // tiles)
        share, shares = stride * live.size, -(-rows.width // max(stride, 1))
    i = 0
    while i < rows.height:
        height, i = _find_live(rows, i, live, roots)
        _pack(rows, live[:height], roots, origin, targets, slab)
        if rows.starts.size:
            _add_sparse(rows, live[:height], roots, slab, cross, pairs)
        first, fetched = i * rows.row_step, 0
        for b in range(0, size, WIDTH):
            for a in range(b - b % TILE, size, TILE):
                _add_tile(slab, height, a, b, inner, (rows.cells, first + fetched * share, stride))
                fetched = min(fetched + 1, shares - 1)
