"""Rows and the levels of their categories. Values come in rows of whole vectors, and codes in C order."""

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import kernel
from steepest.kernels.simd import WIDTH, fma, load, load_up_to, prefetch, splat, store

_AHEAD = 12
"""Rows by which a level of the largest category is fetched before it is needed."""


@kernel
def lay_out(dense: ndarray, y: ndarray, origin: ndarray, out: ndarray) -> None:
    """[dense, y] and padding, less the origin. Dense is in C order."""
    (rows, width), size = out.shape, dense.shape[1]
    for i in range(rows):
        for first in range(0, width, WIDTH):
            store(
                out,
                i * width + first,
                load_up_to(dense, i * size + first, size - first) - load(origin, first),
            )
        out[i, size] = y[i] - origin[size]


@kernel
def add_rows(values: ndarray, weights: ndarray, codes: ndarray, sums: ndarray, squares: ndarray) -> None:
    """Add weight · values to the sums of each row's levels, and weight · values² to the squares."""
    (rows, width), count = values.shape, codes.shape[1]
    for first in range(0, width, WIDTH):
        square = load(squares, first)
        for i in range(rows):
            prefetch(sums, codes[min(i + _AHEAD, rows - 1), 0] * width + first)
            own = load(values, i * width + first)
            weighted = own * splat(weights[i])
            square = fma(own, weighted, square)
            for j in range(count):
                at = codes[i, j] * width + first
                store(sums, at, load(sums, at) + weighted)
        store(squares, first, square)


@kernel
def subtract_effects(values: ndarray, codes: ndarray, effects: ndarray) -> None:
    (rows, width), count = values.shape, codes.shape[1]
    for first in range(0, width, WIDTH):
        for i in range(rows):
            prefetch(effects, codes[min(i + _AHEAD, rows - 1), 0] * width + first)
            own = load(values, i * width + first)
            for j in range(count):
                own = own - load(effects, codes[i, j] * width + first)
            store(values, i * width + first, own)


@kernel
def count_rows(codes: ndarray, own: int, first: int, counts: ndarray) -> None:
    """Of each level of the category `own`, whose codes begin at `first`."""
    for i in range(len(codes)):
        counts[np.uint64(codes[i, own] - first)] += 1


@kernel
def deal_pairs(
    codes: ndarray, weights: ndarray, own: int, first: int, ends: ndarray, columns: ndarray, values: ndarray
) -> None:
    """List, for each level of the category `own`, its rows' levels of the later ones. `ends` move on."""
    count = codes.shape[1]
    for i in range(len(codes)):
        soon = ends[np.uint64(codes[min(i + _AHEAD, len(codes) - 1), own] - first)]
        prefetch(columns, soon)
        prefetch(values, soon)
        level = np.uint64(codes[i, own] - first)
        at = ends[level]
        for j in range(own + 1, count):
            columns[np.uint64(at)], values[np.uint64(at)] = codes[i, j], weights[i]
            at += 1
        ends[level] = at


@kernel
def merge_repeats(starts: ndarray, columns: ndarray, values: ndarray, first: int, places: ndarray) -> None:
    """Add up each row's entries of one column, drop zeros, and number the columns from `first`, in place.

    `places` begins as −1 for each column.
    """
    kept = begin = 0
    for i in range(starts.size - 1):
        start, end = kept, starts[i + 1]
        for at in range(begin, end):
            column, value = np.uint64(columns[np.uint64(at)] - first), values[np.uint64(at)]
            if places[column] >= start:
                values[np.uint64(places[column])] += value
            elif value != 0:
                places[column], columns[np.uint64(kept)], values[np.uint64(kept)] = kept, column, value
                kept += 1
        begin, starts[i + 1] = end, kept


@kernel
def through_first(
    starts: ndarray, columns: ndarray, values: ndarray, inverse: ndarray, given: ndarray, out: ndarray
) -> None:
    """out += Cᵀ·diag(inverse)·C·given, for a sparse C and a matrix one vector wide."""
    for i in range(inverse.size):
        mean = splat(0.0)
        for at in range(starts[i], starts[i + 1]):
            mean = fma(splat(values[np.uint64(at)]), load(given, columns[np.uint64(at)] * WIDTH), mean)
        mean = mean * splat(inverse[i])
        for at in range(starts[i], starts[i + 1]):
            place = columns[np.uint64(at)] * WIDTH
            store(out, place, fma(splat(values[np.uint64(at)]), mean, load(out, place)))


@kernel
def through_first_once(
    starts: ndarray, columns: ndarray, values: ndarray, inverse: ndarray, given: ndarray, out: ndarray
) -> None:
    """The same for a single column."""
    for i in range(inverse.size):
        mean, begin, end = 0.0, np.uint64(starts[i]), np.uint64(starts[i + 1])
        for at in range(begin, end):
            mean += values[at] * given[np.uint64(columns[at]), 0]
        mean *= inverse[i]
        for at in range(begin, end):
            out[np.uint64(columns[at]), 0] += values[at] * mean


@kernel
def unite(starts: ndarray, columns: ndarray, first: int, sets: ndarray, parents: ndarray) -> None:
    """Join the columns from `first` on that share a row. Columns, and rows, get their set's least column."""
    for i in range(starts.size - 1):
        root = -1
        for at in range(starts[i], starts[i + 1]):
            other = columns[np.uint64(at)] - first
            if 0 <= other < parents.size:
                while parents[other] != other:
                    parents[other] = parents[parents[other]]
                    other = parents[other]
                if root >= 0 and root != other:
                    parents[max(root, other)] = min(root, other)
                root = other if root < 0 else min(root, other)
        sets[i] = root
    for node in range(parents.size):
        parents[node] = parents[parents[node]]
    for i in range(sets.size):
        sets[i] = parents[sets[i]] if sets[i] >= 0 else -1
