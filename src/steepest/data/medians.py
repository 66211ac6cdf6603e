"""Weighted medians of a data set, exact and in bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset

_HELD, _BINS = 1 << 21, 1 << 14
_REMOTE = 1 << 11, 1 << 10
"""Both of those, where summaries cross a network."""
_END = 1 << 63
"""Past the bits of any float that is not negative."""


def signed_quantile(
    data: Dataset, values_of: Callable[[Block], ndarray], weight: float, share: float = 0.5
) -> float:
    """The value, of either sign, that has this share of the rows' total weight under it."""

    def side(sign: int, share: float) -> float:
        return median(data, lambda block: np.abs(np.maximum(sign * values_of(block), 0)), 2 * share * weight)

    return side(1, share) or -side(-1, 1 - share)


class _Tally(NamedTuple):
    """The weight below a range, and the values in it or, if `binned`, where its filled bins begin."""

    below: float
    bits: ndarray
    weights: ndarray
    binned: bool = False


class _Range(NamedTuple):
    """Of the bits of floats. Those that are not negative sort as their bits do."""

    low: int
    high: int
    held: int
    bins: int

    @property
    def step(self) -> int:
        """Of all floats, only a few bins are ever filled."""
        size = self.high - self.low
        return -(-size // (_BINS if size == _END else self.bins))

    def tally(self, values_of: Callable[[Block], ndarray], block: Block) -> _Tally:
        bits, weights = values_of(block).view(np.int64), block.row_weights()
        if self.high - self.low == _END and weights.all():
            return self._bounded(_Tally(0.0, bits, weights))
        under = bits < self.low
        inside = np.flatnonzero(~under & (bits <= self.high - 1))
        inside = inside[weights[inside] > 0]
        return self._bounded(_Tally(float(weights @ under), bits[inside], weights[inside]))

    def merge(self, left: _Tally, right: _Tally) -> _Tally:
        bits, weights = np.append(left.bits, right.bits), np.append(left.weights, right.weights)
        return self._bounded(_Tally(left.below + right.below, bits, weights, left.binned or right.binned))

    def _bounded(self, tally: _Tally) -> _Tally:
        if not tally.binned and tally.bits.size <= self.held:
            return tally
        weights = np.bincount((tally.bits - self.low) // self.step, tally.weights)
        filled = np.flatnonzero(weights)
        return _Tally(tally.below, self.low + filled * self.step, weights[filled], True)


def median(
    data: Dataset,
    values_of: Callable[[Block], ndarray],
    weight: float,
    near: tuple[float, float] | None = None,
) -> float:
    """The median of values that are not negative, given the rows' total weight.

    Histograms narrow the range until its values can be held. `near` is a range to try first.
    """
    span = _Range(0, _END, *(_REMOTE if data.remote else (_HELD, _BINS)))
    if guessed := near is not None and data.shape.rows > span.bins:
        low, high = np.array(near, np.float64).view(np.int64).tolist()
        span = span._replace(low=low, high=high + 1)
    while True:
        tally = data.reduce(partial(span.tally, values_of), span.merge)
        rank, slack = weight / 2 - tally.below, 1e-12 * weight
        if guessed and not slack < rank < tally.weights.sum() - slack:
            span = span._replace(low=0, high=_END)
        elif not tally.binned:
            return _at_rank(tally.bits.view(np.float64), tally.weights, rank, slack)
        else:
            places = np.searchsorted(tally.weights.cumsum(), [rank - slack, rank + slack])
            low, other = tally.bits[np.minimum(places, tally.bits.size - 1)].tolist()
            if low != other:
                return _between(data, values_of, other)
            if span.step == 1:
                return float(np.int64(low).view(np.float64))
            span = span._replace(low=low, high=min(low + span.step, span.high))
        guessed = False


def _between(data: Dataset, values_of: Callable[[Block], ndarray], edge: int) -> float:
    """The mean of the nearest values on either side of these bits."""

    def nearest(block: Block) -> ndarray:
        values = values_of(block)[block.row_weights() > 0]
        under = values.view(np.int64) < edge
        return np.array([values[under].max(initial=0), -values[~under].min(initial=np.inf)])

    return float(np.abs(data.reduce(nearest, lambda a, b: np.maximum(a, b))).mean())


def _at_rank(values: ndarray, weights: ndarray, rank: float, slack: float) -> float:
    """The value at which the weights add up to the rank; between two, their mean."""
    ranks = np.array([rank - slack, rank + slack])
    if weights.min() == weights.max():
        places = np.clip(ranks // weights[0], 0, values.size - 1).astype(int)
        return float(np.partition(values, places)[places].mean())
    order = values.argsort()
    places = np.searchsorted(weights[order].cumsum(), ranks)
    return float(values[order[np.minimum(places, order.size - 1)]].mean())
