"""The one seam: a data set applies a function to each of its row blocks and merges the results.

Solvers see nothing else, so they never learn where rows come from. Functions that cross the seam
may be pickled and may run twice, so they must have no effect but their result. An inner function that is
decorated with `np.errstate` cannot be pickled: use the `with` statement.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from steepest.core.threads import crew, one_blas_thread
from steepest.data.arithmetic import part_of
from steepest.data.blocks import Block

T = TypeVar("T")
_SLAB_CELLS = 1 << 20


class Shape(NamedTuple):
    rows: int
    dense: int
    sparse: int = 0
    entries: int = 0
    """Values stored in the sparse columns."""
    targets: int = 1
    categories: tuple[range, ...] = ()
    """Runs of columns that are known to be indicators, of which no row has two."""

    @property
    def columns(self) -> int:
        return self.dense + self.sparse

    @property
    def cells(self) -> int:
        return self.rows * self.dense + self.entries


class Visit(NamedTuple):
    """Some rows of a block, as positions (np.intp) in the order in which to step on them."""

    block: Block
    order: ndarray


Walk = Callable[[Iterator[Visit], int], T]
"""Takes one lane's visits and about how many rows they hold."""


class Dataset(ABC):
    """Rows in blocks. No block is empty, though all its weights may be zero."""

    shape: Shape
    threads: int = 1
    in_memory: bool = False
    """Whether passes are cheap and all blocks can be held at once."""
    remote: bool = False
    """Whether summaries cross a network, so that an extra pass is better than a large one."""

    @abstractmethod
    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        """Summarise every block and merge neighbours, earlier rows on the left, the same way each time."""

    @abstractmethod
    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        """Hand out every row once, in an order drawn from the seed, and return each lane's result.

        Lanes run side by side on their own share of the rows. `in_sequence` asks for a single lane.
        """

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        """As `reduce`, for a sum too large to make for each block. `add` may change a total from `start`."""
        return self.reduce(lambda block: add(start(), block))

    def in_order(self) -> Iterator[Visit]:
        """Hand out every row once, first to last, in this process."""
        return as_they_come(self.reduce(lambda block: [block]))

    def total_weight(self) -> float:
        return self.reduce(lambda block: float(len(block) if block.weights is None else block.weights.sum()))

    def sample(self, rows: int) -> Block | None:
        """About this many rows of non-zero weight from all over, if they can be had without a pass."""
        return None

    def thinned(self, rows: int) -> Dataset | None:
        """A sample of remote rows that stays where they are, if passes over it would be much quicker."""
        return None

    def for_many_passes(self) -> Dataset:
        """The same rows, in the form that is quickest to read again and again."""
        return self

    def compact(self) -> Dataset:
        """The same rows, without those of weight 0 if a copy of the others would be small."""
        return self

    def reweighted(self, factors: Callable[[Block], ndarray]) -> Dataset:
        """The same rows, with their weights multiplied by a factor or a mask."""
        return self.view(lambda block: block.reweighted(factors(block)))

    def view(self, change: Callable[[Block], Block], shape: Shape | None = None) -> Dataset:
        """The same rows, with each block changed as it is read."""
        return View(self, change, shape or self.shape)


@dataclass
class View(Dataset):
    source: Dataset
    change: Callable[[Block], Block]
    shape: Shape

    def __post_init__(self) -> None:
        self.in_memory, self.threads = self.source.in_memory, self.source.threads
        self.remote = self.source.remote

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        change, cells = self.change, self.shape.cells
        return self.source.reduce(lambda block: summarise(part_of(change(block), cells)), merge)

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        change, cells = self.change, self.shape.cells
        return self.source.accumulate(start, lambda total, block: add(total, part_of(change(block), cells)))

    def for_many_passes(self) -> Dataset:
        return replace(self, source=self.source.for_many_passes())

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        change = self.change
        return self.source.sweep(lambda visits, rows: walk(_changed(visits, change), rows), seed, in_sequence)


class Widened(View):
    """A change may make far more cells than there were, so passes take fewer rows at a time."""

    def _slabs(self) -> Callable[[Block], Iterator[Block]]:
        change, shape = self.change, self.shape
        height = max(
            4 * shape.dense, 4 * shape.sparse, _SLAB_CELLS * shape.rows // (shape.cells + shape.rows)
        )
        return lambda block: (part_of(change(slab), shape.cells) for slab in block.slabs(height))

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        slabs = self._slabs()
        return self.source.reduce(lambda block: reduce(merge, map(summarise, slabs(block))), merge)

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        slabs = self._slabs()
        return self.source.accumulate(start, lambda total, block: reduce(add, slabs(block), total))

    def in_order(self) -> Iterator[Visit]:
        return _changed(self.source.in_order(), self.change)


def as_they_come(blocks: Iterable[Block]) -> Iterator[Visit]:
    return (Visit(block, np.arange(len(block))) for block in blocks)


def _changed(visits: Iterator[Visit], change: Callable[[Block], Block]) -> Iterator[Visit]:
    seen = None
    for block, order in visits:
        if block is not seen:
            seen, changed = block, change(block)
        yield Visit(changed, order)


@contextmanager
def own_threads(data: Dataset) -> Iterator[None]:
    """For a run of passes: their threads are kept, and BLAS's are held back. Small data needs neither."""
    if data.shape.cells <= 20_000 and data.shape.columns <= 100:
        yield
        return
    with one_blas_thread(), crew():
        yield


def add_each(left: tuple, right: tuple) -> tuple:
    """Merge tuples of sums."""
    return tuple(a + b for a, b in zip(left, right, strict=True))
