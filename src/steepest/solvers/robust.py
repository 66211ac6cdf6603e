"""Huber's threshold, from the residuals' median absolute value."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.core.blocks import Block
from steepest.core.dataset import Dataset, add_each
from steepest.solvers.problem import Problem

_EFFICIENT = 1.345 / 0.6744897501960817
"""Huber's 1.345, for 95% efficiency on normal errors, over the normal distribution's MAD."""
_HELD = 1 << 21
_BINS = 1 << 14


def threshold_at(problem: Problem, x: ndarray) -> float:
    centre, level = problem.centre, problem.level + x[-1]

    def sizes(block: Block) -> ndarray:
        offset = 0.0 if block.offset is None else block.offset
        return np.abs(block.y[:, 0] - level - offset - block.dot(x[:-1], centre))

    return _EFFICIENT * median(problem.data, sizes, problem.weight)


def median(data: Dataset, values_of: Callable[[Block], ndarray], weight: float) -> float:
    """The weighted median of values that are not negative, in bounded memory.

    Such floats sort as their bits do, so histograms of the bits narrow the range until it can be held.
    """
    low, span, rank, count = 0, 1 << 63, weight / 2, data.shape.rows

    def inside(block: Block) -> tuple[ndarray, ndarray]:
        bits, weights = values_of(block).view(np.int64), block.row_weights()
        keep = (bits >= low) & (bits <= low + span - 1) & (weights > 0)
        return (bits, weights) if keep.all() else (bits[keep], weights[keep])

    def histogram(block: Block) -> tuple[ndarray, ndarray]:
        bits, weights = inside(block)
        bins = (bits - low) // max(1, span // _BINS)
        return np.bincount(bins, weights, _BINS), np.bincount(bins, None, _BINS)

    while count > _HELD:
        weights, counts = data.reduce(histogram, add_each)
        chosen = min(int(np.searchsorted(weights.cumsum(), rank)), int(np.flatnonzero(counts)[-1]))
        span, rank, count = max(1, span // _BINS), rank - weights[:chosen].sum(), counts[chosen]
        low += chosen * span
        if span == 1:
            return float(np.int64(low).view(np.float64))
    bits, weights = map(np.concatenate, zip(*data.reduce(lambda block: [inside(block)]), strict=True))
    values = bits.view(np.float64)
    if span == 1 << 63 and weights.min() == weights.max():
        return float(np.median(values))
    order = values.argsort()
    places = np.searchsorted(weights[order].cumsum(), [rank * (1 - 1e-12), rank * (1 + 1e-12)])
    return float(values[order[np.minimum(places, order.size - 1)]].mean())
