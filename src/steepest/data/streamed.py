"""A data set too large for memory. Its source is read once more at most; passes read a binary spill."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np

from steepest.core.threads import count_threads, in_lanes
from steepest.data.arithmetic import part_of
from steepest.data.arrays import accumulate_lanes
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, Visit, Walk, as_they_come
from steepest.data.spill import Span, Spill

T = TypeVar("T")

BLOCK_BYTES = 1 << 22
WINDOW_BYTES = 1 << 23
_SEGMENTS = 128
"""In a window, one from each such part of the file, so that a sorted file is mixed."""
_MOST_LANES = 8
_MOST_TOTALS = 2
"""Lanes that each hold a large total.

Memory, which is why rows are streamed, must not grow with the cores.
"""


class Streamed(Dataset):
    def __init__(
        self,
        shape: Shape,
        source: Spill | Callable[[], Iterable[Block]],
        progress: Callable[[str, float], None] | None = None,
    ) -> None:
        self.shape, self._source, self._progress = shape, source, progress
        self.threads = min(count_threads(None), _MOST_LANES)
        self.passes = 0

    @property
    def is_spilled(self) -> bool:
        return isinstance(self._source, Spill)

    def _spill(self) -> Spill:
        if not isinstance(self._source, Spill):
            blocks, self._source = self._source(), Spill()
            for block in blocks:
                self._source.append(block)
        return self._source

    def sample(self, rows: int) -> Block:
        spill = self._spill()
        run = -(-min(rows, spill.rows) // (4 * _SEGMENTS))
        step = max(run, spill.rows * run // rows)
        spans = [(begin, min(begin + run, spill.rows)) for begin in range(0, spill.rows, step)]
        return part_of(spill.read(spans), self.shape.cells)

    def close(self) -> None:
        if isinstance(self._source, Spill):
            self._source.close()

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        spill = self._spill()
        # A summary is as long as the columns, or their square, so a block must be much larger.
        size = max(BLOCK_BYTES, 128 * self.shape.sparse, min(32 * self.shape.dense**2, 16 * BLOCK_BYTES))
        lanes = self._lanes([[span] for span in spill.spans(size)], self.threads)
        return reduce(merge, in_lanes(lambda _, blocks: reduce(merge, map(summarise, blocks)), lanes))

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        reads = [[span] for span in self._spill().spans(BLOCK_BYTES)]
        return accumulate_lanes(self._lanes(reads, min(self.threads, _MOST_TOTALS)), start, add)

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        spill, random = self._spill(), np.random.default_rng(seed)
        segments = spill.spans(WINDOW_BYTES // _SEGMENTS)
        count = -(-len(segments) // _SEGMENTS)
        strata = random.permuted(np.arange(_SEGMENTS * count).reshape(_SEGMENTS, count), axis=1)
        windows = [[segments[at] for at in window if at < len(segments)] for window in strata.T.tolist()]
        lanes = self._lanes(windows, 1 if in_sequence else self.threads)
        rows = [
            sum(end - begin for window in own for begin, end in window)
            for own in _shares(windows, len(lanes))
        ]
        randoms = random.spawn(len(lanes))

        def work(lane: int, blocks: Iterator[Block]) -> T:
            return walk((Visit(block, randoms[lane].permutation(len(block))) for block in blocks), rows[lane])

        return in_lanes(work, lanes)

    def in_order(self) -> Iterator[Visit]:
        return as_they_come(self._lanes([[span] for span in self._spill().spans(BLOCK_BYTES)], 1)[0])

    def _lanes(self, reads: list[list[Span]], threads: int) -> list[Iterator[Block]]:
        spill = self._spill()
        self.passes += 1

        def blocks(lane: int, own: list[list[Span]]) -> Iterator[Block]:
            for done, spans in enumerate(own, 1):
                yield part_of(spill.read(spans), self.shape.cells)
                if self._progress and lane == 0:
                    self._progress(f"Pass {self.passes}", done / len(own))

        return [blocks(lane, own) for lane, own in enumerate(_shares(reads, min(threads, len(reads))))]


def _shares(items: list[T], count: int) -> list[list[T]]:
    return [items[len(items) * at // count : len(items) * (at + 1) // count] for at in range(count)]
