"""Sums of products for each group of rows. Values come in rows of whole vectors."""

from numpy import ndarray

from steepest.kernels.compiler import kernel
from steepest.kernels.simd import WIDTH, fma, load, prefetch, splat, store

_AHEAD = 8
"""Rows by which a group's sums are fetched before they are needed."""
_FETCHED = 256
"""The processor fetches longer sums by itself, as it goes through them."""


@kernel
def add_products(values: ndarray, weights: ndarray, codes: ndarray, counts: ndarray, sums: ndarray) -> None:
    """With d = values − origin, add weight·dⱼ·d to row j of the group's sums, whose last row is the origin.

    Only the lower triangle is complete.
    A group's first row becomes its origin, but for the constant, which is in the last column that is summed.
    """
    (rows, width), height = values.shape, sums.shape[1] - 1
    size = (height + 1) * width
    for i in range(rows):
        group, soon = codes[i], codes[min(i + _AHEAD, rows - 1)]
        if soon != group and size <= _FETCHED:
            for at in range(0, size, 8):
                prefetch(sums, soon * size + at)
        if weights[i] == 0:
            continue
        if counts[group] == 0:
            for j in range(height - 1):
                sums[group, height, j] = values[i, j]
        counts[group] += 1
        for first in range(0, width, WIDTH):
            at = group * size + first
            own = (load(values, i * width + first) - load(sums, at + height * width)) * splat(weights[i])
            for j in range(first, height):
                gap = splat(values[i, j] - sums[group, height, j])
                store(sums, at + j * width, fma(gap, own, load(sums, at + j * width)))
