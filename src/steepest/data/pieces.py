"""A view of rows in memory, worked out once and kept as its blocks."""

import operator
from collections.abc import Callable
from typing import TypeVar

from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.arrays import Arrays, accumulate_lanes, fold_lanes
from steepest.data.blocks import Block, one_block
from steepest.data.dataset import Dataset, Walk

T = TypeVar("T")
_HELD_CELLS = 1 << 27
"""A larger view is worked out in each pass, since its copy would take over a gigabyte."""


def held(data: Dataset) -> Dataset:
    """The same rows, kept if they are in memory anyway and not too many."""
    return Pieces(data) if data.in_memory and data.shape.cells <= _HELD_CELLS else data


class Pieces(Dataset):
    in_memory = True

    def __init__(self, view: Dataset) -> None:
        self.shape, self.threads, self._blocks = view.shape, view.threads, view.reduce(lambda block: [block])
        count, lanes = len(self._blocks), min(self.threads, len(self._blocks))
        self._lanes = [self._blocks[count * at // lanes : count * (at + 1) // lanes] for at in range(lanes)]

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return fold_lanes(self._lanes, summarise, merge)

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        return accumulate_lanes(self._lanes, start, add)

    def reweighted(self, factors: Callable[[Block], ndarray]) -> Dataset:
        return Pieces(super().reweighted(factors))

    @lazy
    def _joined(self) -> Arrays:
        return Arrays(one_block(self._blocks), self.threads, self.shape.categories)

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        return self._joined.sweep(walk, seed, in_sequence)
