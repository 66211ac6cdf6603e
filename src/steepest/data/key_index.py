"""The places of many 64-bit keys among distinct ones, without sorting them."""

import numpy as np
from numpy import ndarray

from steepest.kernels.shuffling import scramble

_ROOM = 8
"""Keys that span at most so many times their number are looked up in a plain table."""


def _span(keys: ndarray) -> tuple[np.uint64, int] | None:
    least, most = int(keys.view(np.int64).min()), int(keys.view(np.int64).max())
    return (np.uint64(least % 2**64), most - least + 1) if most - least < _ROOM * keys.size + 4096 else None


def one_of_each(keys: ndarray) -> ndarray:
    """The position of one occurrence of each distinct key."""
    if (span := _span(keys)) is None:
        import polars as pl

        return pl.Series(keys).arg_unique().to_numpy()
    table = np.full(span[1], -1, np.int32)
    table[(keys - span[0]).view(np.int64)] = np.arange(keys.size, dtype=np.int32)
    return table[table >= 0]


def each_once(keys: ndarray) -> ndarray:
    """The distinct keys."""
    if (span := _span(keys)) is None:
        return keys[one_of_each(keys)]
    seen = np.zeros(span[1], bool)
    seen[(keys - span[0]).view(np.int64)] = True
    return np.flatnonzero(seen).view(np.uint64) + span[0]


class KeyIndex:
    """A plain table, or a hash table with linear probing, filled and searched a whole array at a time."""

    def __init__(self, keys: ndarray) -> None:
        self.keys, self.span = keys, _span(keys)
        self.bits = (3 * keys.size).bit_length()
        self.table = np.full(self.span[1] + 1 if self.span else 1 << self.bits, -1, np.int32)
        waiting, slots = np.arange(keys.size, dtype=np.int32), self._slots(keys)
        while waiting.size:
            free = self.table[slots] < 0
            self.table[slots[free]] = waiting[free]
            lost = self.table[slots] != waiting
            waiting, slots = waiting[lost], (slots[lost] + 1) % self.table.size

    def _slots(self, keys: ndarray) -> ndarray:
        if self.span:
            return np.minimum(keys - self.span[0], np.uint64(self.span[1])).view(np.int64)
        return (scramble(keys) >> np.uint64(64 - self.bits)).view(np.int64)

    def find(self, keys: ndarray) -> ndarray:
        """−1 for one that is not there."""
        found = self.table.take(slots := self._slots(keys))
        if not self.span:
            waiting = np.flatnonzero((self.keys.take(found) != keys) & (found >= 0))
            while waiting.size:
                slots[waiting] = own = (slots[waiting] + 1) % self.table.size
                found[waiting] = places = self.table.take(own)
                waiting = waiting[(self.keys.take(places) != keys[waiting]) & (places >= 0)]
        return found
