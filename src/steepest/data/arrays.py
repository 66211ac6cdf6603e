"""A data set held in memory, read on threads."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from steepest import kernels
from steepest.core.lazy import lazy
from steepest.core.threads import count_threads, in_lanes
from steepest.data.arithmetic import arithmetic, part_of
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, Visit, Walk

T = TypeVar("T")

_BLOCK_CELLS = 1 << 22
"""Enough to hide the cost of a call, and little enough to answer Ctrl-C promptly."""
_BLOCK_ROWS = 1 << 17
_THREAD_CELLS = 400_000
"""Less than this is done before a thread would have started."""
_RUN = 16
"""Neighbouring rows that are fetched together in a shuffled pass."""
_WINDOW = 2048
"""Rows, in runs from all over the data, that are shuffled among themselves."""


class Arrays(Dataset):
    in_memory = True

    def __init__(self, whole: Block, n_jobs: int | None = None, categories: tuple[range, ...] = ()) -> None:
        sparse = (whole.sparse.width, whole.sparse.entries) if whole.sparse else (0, 0)
        self.shape = Shape(len(whole), whole.dense.shape[1], *sparse, whole.y.shape[1], categories)
        self.whole = part_of(whole, self.shape.cells)
        self._cells = self.shape.cells + whole.y.size
        work = self._cells * (1 + self.shape.dense // 64)
        self.threads = max(1, min(count_threads(n_jobs), work // _THREAD_CELLS, len(whole)))
        self._readers = max(1, min(self.threads, self._cells // _THREAD_CELLS))
        """Threads for a pass that does little with each cell."""

    @lazy
    def _lanes(self) -> list[list[Block]]:
        return self._cut(self._readers)

    def _cut(self, threads: int) -> list[list[Block]]:
        """Each thread's blocks."""
        rows = len(self.whole)
        # A summary is as long as the columns, so a block must hold many more cells than that.
        cells = max(_BLOCK_CELLS, 16 * self.shape.sparse, self.shape.dense * _wide_block(self.shape.dense))
        count = max(self._cells // cells, rows // max(_BLOCK_ROWS, 4 * self.shape.sparse))
        per_lane = min(count // threads + 1, rows // threads)
        if per_lane * threads <= 1:
            return [[self.whole]]
        count = per_lane * threads
        blocks = [self.whole.slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]
        return [blocks[begin : begin + per_lane] for begin in range(0, count, per_lane)]

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return fold_lanes(self._lanes, summarise, merge)

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        return accumulate_lanes(self._lanes, start, add)

    def reduce_products(self, summarise: Callable[[Block], T]) -> T:
        """As `reduce`, for a pass that multiplies every column by every other."""
        return fold_lanes(
            self._lanes if self.threads == self._readers else self._cut(self.threads), summarise, operator.add
        )

    def reweighted(self, factors: Callable[[Block], np.ndarray]) -> Dataset:
        return Arrays(self.whole.reweighted(factors(self.whole)), self.threads, self.shape.categories)

    def compact(self) -> Dataset:
        weights = self.whole.weights
        if weights is None or self._cells * np.count_nonzero(weights) > _BLOCK_CELLS * weights.size:
            return self
        return Arrays(self.whole.live(), self.threads, self.shape.categories)

    def sample(self, rows: int) -> Block | None:
        live = (
            np.arange(len(self.whole)) if self.whole.weights is None else np.flatnonzero(self.whole.weights)
        )
        return self.whole.take(live[:: live.size // rows + 1]) if live.size else None

    def for_many_passes(self) -> Dataset:
        whole = self.whole
        ready = whole.is_row_major and (whole.compiled or whole.dense.dtype == np.float64)
        if ready or whole.dense.size > _BLOCK_CELLS:
            return self
        return Arrays(arithmetic(whole).row_major(), self.threads, self.shape.categories)

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        rows, lanes = len(self.whole), 1 if in_sequence else self._readers
        run = _RUN if rows > 8 * _WINDOW or (not self.whole.is_row_major and rows > _WINDOW) else 1
        count = -(-rows // run)
        firsts = _shuffled(np.zeros(1, np.intp), count, count, seed) * run
        if lanes == 1:
            return [walk(self._visits(firsts, run, seed + 1), rows)]
        shares = [firsts[count * lane // lanes : count * (lane + 1) // lanes] for lane in range(lanes)]
        visits = [self._visits(share, run, seed + 1 + lane * count) for lane, share in enumerate(shares)]
        return in_lanes(lambda lane, own: walk(own, min(rows, shares[lane].size * run)), visits)

    def _visits(self, firsts: np.ndarray, run: int, seed: int) -> Iterator[Visit]:
        whole, in_place = self.whole, self.whole.is_row_major
        cells = _BLOCK_CELLS if in_place else _BLOCK_CELLS // 16
        count = max(16, min(_BLOCK_ROWS, cells * len(whole) // self._cells) // run)
        for begin in range(0, firsts.size, count):
            piece = firsts[begin : begin + count]
            if in_place:
                yield Visit(whole, _shuffled(piece, run, len(whole), seed + begin))
            else:
                rows = (piece[:, None] + np.arange(run)).ravel()
                block = arithmetic(whole).row_major(rows[rows < len(whole)])
                yield Visit(block, _shuffled(np.arange(0, len(block), run), run, len(block), seed + begin))


def fold_lanes(lanes: list[list[Block]], summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
    if len(lanes) == len(lanes[0]) == 1:
        return summarise(lanes[0][0])
    return reduce(merge, in_lanes(lambda _, blocks: reduce(merge, map(summarise, blocks)), lanes))


def accumulate_lanes(
    lanes: Sequence[Iterable[Block]], start: Callable[[], T], add: Callable[[T, Block], T]
) -> T:
    return reduce(operator.add, in_lanes(lambda _, blocks: reduce(add, blocks, start()), lanes))


def map_rows(whole: Block, work: Callable[[Block], np.ndarray], n_jobs: int | None) -> np.ndarray:
    """Each row's result, on threads where the rows are many."""
    if whole.cells < 2 * _THREAD_CELLS:
        return work(whole)
    first = work(whole.slice(0, 1))
    out = np.empty((len(whole), *first.shape[1:]), first.dtype)

    def fill(block: Block) -> int:
        out[block.ids :][: len(block)] = work(block)
        return len(block)

    Arrays(whole, n_jobs).reduce(fill)
    return out


def _wide_block(columns: int) -> int:
    """Rows enough to outweigh merging their Gram matrix, and few enough to take about half a second."""
    return max(2048, min(16 * columns, 2 * 10**10 // (1 + columns**2)))


def _shuffled(firsts: np.ndarray, run: int, rows: int, seed: int) -> np.ndarray:
    """The rows of the runs that start at `firsts`, mixed a window at a time."""
    if run == 1:
        return firsts
    order = np.empty(firsts.size * run, np.intp)
    return order[: kernels.shuffling.shuffle_runs(firsts, run, rows, _WINDOW, seed, order)]
