"""Errors that allow for correlation over time (Newey and West, 1987; Driscoll and Kraay, 1998).

Scores are summed by period, which changes nothing in a single series. With Bartlett's weights,
Σ (1 − |t − t′| / (L + 1))·sₜ·sₜ′ᵀ is the sum of squares of all moving sums of L + 1 periods, over L + 1.
So it is positive, and for dense columns its cost does not grow with the lags.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from steepest.inference.clusters import Totals

_PIECE_CELLS = 1 << 22


def usual_lags(periods: int) -> int:
    """The rule of Newey and West (1994)."""
    return min(int(4 * (periods / 100) ** (2 / 9)), periods - 1)


def moving_sums(periods: Totals, lags: int) -> Iterator[Totals]:
    """Over each window that holds any of these periods, which are in order, a piece at a time."""
    count, sparse = periods.keys.size, periods.sparse
    per_window = periods.dense.shape[1] + 1
    if sparse is not None:
        per_window += (lags + 1) * (1 + sparse.nnz // count)
    dense, constant = _running(periods.dense), _running(periods.constant)
    height = max(1, _PIECE_CELLS // per_window)
    for begin in range(0, count + lags, height):
        last = np.arange(begin, min(begin + height, count + lags))
        low, high = np.maximum(last - lags, 0), np.minimum(last + 1, count)
        levels = None if sparse is None else _windows(low, high, count) @ sparse
        yield Totals(last, dense[high] - dense[low], levels, constant[high] - constant[low])


def _running(values: ndarray) -> ndarray:
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


def _windows(low: ndarray, high: ndarray, width: int) -> object:
    """A sparse matrix whose rows have ones from `low` up to `high`."""
    from scipy.sparse import csr_array

    starts = np.append(0, np.cumsum(high - low))
    columns = np.arange(starts[-1]) + np.repeat(low - starts[:-1], high - low)
    return csr_array((np.ones(columns.size), columns, starts), shape=(low.size, width))
