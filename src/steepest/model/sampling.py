"""A picture of any number of rows from a fixed number of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.errors import InputError

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio."""


def row_keys(ids: ndarray) -> ndarray:
    """See `Pool`."""
    return ids.astype(np.uint64) * _GOLDEN


class Sample(NamedTuple):
    columns: ndarray
    """Columns × rows. Any first few rows are a fair sample too."""
    weights: ndarray
    """The weight of all the rows that each stands for."""
    extreme: ndarray
    """Whether a row is here for its score, and not by chance."""
    rows: int
    """In the whole data set."""


@dataclass(frozen=True, eq=False)
class Pool:
    """Keeps `size` rows from all over, those with the least keys, and the `tail` of each end by score.

    A row's key is the fraction of its number times the golden ratio. So the sample is spread evenly, falls in
    step with no period of the data, and does not depend on how the rows are cut. Pools can be added.
    """

    size: int
    tail: int
    cut: float = 1.0
    """The key that a later row must beat, unless its score is under `low` or over `high`."""
    low: float = np.inf
    high: float = -np.inf
    rows: int = 0
    kept: tuple[ndarray, ...] = ()
    """Each has a row of keys, of scores and of weights, and then the columns."""

    @classmethod
    def of(cls, size: int, tail: int, rows: int = 0) -> Pool:
        """If the number of all the `rows` is known, few need be kept on trial."""
        return cls(size, tail, min(1.0, (size + 8 * size**0.5) / max(rows, 1)))

    def with_rows(
        self, columns: Sequence[ndarray], weights: ndarray | None, scores: ndarray, ids: ndarray
    ) -> Pool:
        low, high = self.low, self.high
        if len(some := scores[::32]) > 2 * self.tail:  # The ends of a few rows are inside the ends of all.
            some = np.partition(some, [self.tail - 1, -self.tail])
            low, high = min(low, some[self.tail - 1]), max(high, some[-self.tail])
        keys = row_keys(ids)
        lucky = keys <= np.uint64(min(int(self.cut * 2.0**64), 2**64 - 1))
        others = np.flatnonzero(((scores <= low) | (scores >= high)) & ~lucky)
        others = others[_ends(scores[others], self.tail)] if others.size > 2 * self.tail else others
        wanted = np.append(np.flatnonzero(lucky), others)
        own = np.ones(wanted.size) if weights is None else weights[wanted]
        fresh = np.stack(
            [keys[wanted] * 2.0**-64, scores[wanted], own, *(column[wanted] for column in columns)]
        )
        return self + replace(self, low=low, high=high, rows=scores.size, kept=(fresh,))

    def __add__(self, other: Pool) -> Pool:
        bounds = min(self.cut, other.cut), min(self.low, other.low), max(self.high, other.high)
        both = Pool(self.size, self.tail, *bounds, self.rows + other.rows, self.kept + other.kept)
        return both._trimmed() if sum(part.shape[1] for part in both.kept) > 2 * self.size else both

    def _trimmed(self) -> Pool:
        """With only the rows that can still be wanted."""
        kept = np.hstack(self.kept)
        if kept.shape[1] <= self.size:
            return replace(self, kept=(kept,))
        lucky, ends = kept[0].argpartition(self.size - 1)[: self.size], _ends(kept[1], self.tail)
        wanted = np.zeros(kept.shape[1], bool)
        wanted[lucky] = wanted[ends] = True
        cut, (low, high) = min(self.cut, kept[0, lucky[-1]]), kept[1, ends[self.tail - 1 : self.tail + 1]]
        return replace(self, cut=cut, low=low, high=high, kept=(kept.compress(wanted, axis=1),))

    def sample(self) -> Sample:
        if not self.rows:
            raise InputError("There are no rows to draw.")
        (kept,) = self._trimmed().kept
        kept, extreme = kept.take(kept[0].argsort(), axis=1), np.zeros(kept.shape[1], bool)
        if self.rows > self.size:
            extreme[_ends(kept[1], self.tail)] = True
        stands_for = np.where(extreme, 1, (self.rows - extreme.sum()) / (~extreme).sum())
        return Sample(kept[3:], kept[2] * stands_for, extreme, self.rows)


def _ends(scores: ndarray, tail: int) -> ndarray:
    """The lowest few, ending with the highest of them; then the highest few, beginning with their lowest."""
    order = scores.argpartition(tail - 1)
    rest = order[tail:]
    return np.append(order[:tail], rest[scores[rest].argpartition(-tail)[-tail:]])
