"""Weighted medians of a data set, exact and in bounded memory."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.core.blocks import Block
from steepest.core.dataset import Dataset, add_each

_HELD = 1 << 21
_BINS = 1 << 14


def median_target(data: Dataset) -> float:
    def side(sign: int) -> float:
        return median(data, lambda block: np.abs(np.maximum(sign * block.y[:, 0], 0)), weight)

    weight = data.total_weight()
    return side(1) or -side(-1)


def median(data: Dataset, values_of: Callable[[Block], ndarray], weight: float) -> float:
    """The median of values that are not negative, given the rows' total weight.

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

    while count > (_BINS if data.remote else _HELD):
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
