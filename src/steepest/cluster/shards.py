"""A data set whose shards are data sets on workers."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import TaskRef

from steepest.cluster import IN_SEQUENCE
from steepest.cluster.workers import Workers
from steepest.data.arithmetic import arithmetic, part_of
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, Visit, Walk
from steepest.errors import InputError

T = TypeVar("T")
_WORTH_THINNING = 1 << 22
"""Cells for each thread. With fewer, a round takes about as long whatever it reads."""


class Shards(Dataset):
    """No shard is empty, and each numbers its rows as in the whole. A pass is one round of tasks."""

    def __init__(self, workers: Workers, start: Callable[[], Sequence[TaskRef]], shape: Shape) -> None:
        self.workers, self._start, self.shape = workers, start, shape
        self.remote = workers.remote

    @cached_property
    def shards(self) -> Sequence[TaskRef]:
        return self._start()

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        calls = [(shard,) for shard in self.shards]
        cells = self.shape.cells

        def of_shard(shard: Dataset) -> T:
            return shard.reduce(lambda block: summarise(part_of(block, cells)), merge)

        return self.workers.fold(of_shard, calls, merge, "pass")

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        cells = self.shape.cells

        def of_shard(shard: Dataset) -> T:
            return shard.accumulate(start, lambda total, block: add(total, part_of(block, cells)))

        return self.workers.fold(of_shard, [(shard,) for shard in self.shards], operator.add, "pass")

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        if in_sequence:
            raise InputError(IN_SEQUENCE)
        seeds = np.random.default_rng(seed).integers(1 << 62, size=len(self.shards)).tolist()
        calls = list(zip(self.shards, seeds, strict=True))
        return self.workers.fold(lambda shard, own: shard.sweep(walk, own), calls, operator.add, "sweep")

    def in_order(self) -> Iterator[Visit]:
        raise InputError(IN_SEQUENCE)

    def thinned(self, rows: int) -> Dataset | None:
        if self.shape.cells < _WORTH_THINNING * (self.workers.threads if self.remote else 1):
            return None
        share, calls = rows / self.shape.rows, [(shard,) for shard in self.shards]

        def thin(shard: Any) -> Held:
            sample = shard.sample(1 + int(share * shard.shape.rows))
            return Held(arithmetic(shard.whole.slice(0, 1) if sample is None else sample).row_major())

        shape = self.shape._replace(rows=rows, entries=int(share * self.shape.entries))
        return Shards(self.workers, partial(self.workers.map, thin, calls, "thin"), shape)


class Held(Arrays):
    """A shard in a worker's memory. Dask goes by its size to keep it in place, or to move it to disk."""

    def __init__(self, whole: Block) -> None:
        # An array that came over the network may start at any byte, and would be copied in every pass.
        if not all(own.flags.aligned for own in whole.arrays().values()):
            whole = Block.of(
                {name: np.require(own, None, "A") for name, own in whole.arrays().items()}, whole.sparse
            )
        super().__init__(whole, n_jobs=1)

    def __reduce__(self) -> tuple:
        return Held, (self.whole,)

    def __sizeof__(self) -> int:
        return sum(
            getattr(own, "nbytes", 0) for own in (*self.whole.arrays().values(), *(self.whole.sparse or ()))
        )
