"""Exact quantiles of a data set in bounded memory, by a radix selection that finds them all together."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset

_BINS = 1 << 14
"""A histogram of 256 kB, with which two passes do for a hundred million smooth values."""
_SIGN = np.uint64(1 << 63)
Values = Callable[[Block], tuple[ndarray, ndarray]]
"""Gives a block's finite values, and how many times each counts."""


class _Histogram(NamedTuple):
    """Counts of keys that agree but for their last `shift` bits, in ascending order."""

    keys: ndarray
    counts: ndarray
    shift: int


def quantiles(data: Dataset, values_of: Values, shares: ndarray) -> ndarray:
    """By linear interpolation between order statistics, as in R and NumPy. NaN if no value counts."""
    found = data.reduce(partial(_tally, values_of, None, 0), _merge)
    if not found.keys.size:
        return np.full(len(shares), np.nan)
    places = shares * max(found.counts.sum() - 1, 0)
    ranks = np.concatenate([np.floor(places), np.ceil(places)])
    while True:
        ends = found.counts.cumsum()
        at = np.minimum(ends.searchsorted(ranks, "right"), ends.size - 1)
        if not found.shift:
            low, high = _floats(found.keys[at]).reshape(2, -1)
            return low + places % 1 * (high - low)
        # The next pass sees only the bins that hold a rank, so ranks are counted among those.
        kept, own = np.unique(at, return_inverse=True)
        ranks += found.counts[kept].cumsum()[own] - ends[at]
        found = data.reduce(partial(_tally, values_of, found.keys[kept], found.shift), _merge)


def _tally(values_of: Values, bins: ndarray | None, shift: int, block: Block) -> _Histogram:
    values, counts = values_of(block)
    keys, kept = _keys(values), counts > 0
    if bins is not None:
        leading = keys >> shift
        kept &= bins.take(bins.searchsorted(leading), mode="clip") == leading
    return _histogram(keys[kept], counts[kept], 0)


def _merge(left: _Histogram, right: _Histogram) -> _Histogram:
    shift = max(left.shift, right.shift)
    keys = np.concatenate([own.keys >> (shift - own.shift) for own in (left, right)])
    return _histogram(keys, np.append(left.counts, right.counts), shift)


def _histogram(keys: ndarray, counts: ndarray, shift: int) -> _Histogram:
    """With as few more bits dropped as leaves `_BINS` bins."""
    order = keys.argsort()
    keys, more = keys[order], 0
    if keys.size > _BINS:
        more = int(np.partition(keys[1:] ^ keys[:-1], -_BINS)[-_BINS]).bit_length()
    keys >>= more
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: keys.size])
    return _Histogram(keys[starts], np.add.reduceat(counts[order], starts), shift + more)


def _keys(values: ndarray) -> ndarray:
    """Whole numbers that sort as the floats do."""
    bits = (np.asarray(values, np.float64) + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _floats(keys: ndarray) -> ndarray:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
