"""A data set whose shards are data sets on workers."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from distributed import Future

from steepest.cluster import IN_SEQUENCE
from steepest.cluster.workers import Workers
from steepest.core.arrays import Arrays
from steepest.core.blocks import Block
from steepest.core.dataset import Dataset, Shape, Walk
from steepest.errors import InputError

T = TypeVar("T")


class Shards(Dataset):
    """No shard is empty, and each numbers its rows as in the whole. A pass is one round of tasks."""

    remote = True

    def __init__(self, workers: Workers, start: Callable[[], Sequence[Future]], shape: Shape) -> None:
        self.workers, self._start, self.shape = workers, start, shape

    @cached_property
    def shards(self) -> Sequence[Future]:
        return self._start()

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        calls = [(shard,) for shard in self.shards]
        return self.workers.fold(lambda shard: shard.reduce(summarise, merge), calls, merge, "pass")

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        if in_sequence:
            raise InputError(IN_SEQUENCE)
        seeds = np.random.default_rng(seed).integers(1 << 62, size=len(self.shards)).tolist()
        calls = list(zip(self.shards, seeds, strict=True))
        return self.workers.fold(lambda shard, own: shard.sweep(walk, own), calls, operator.add, "sweep")


class Held(Arrays):
    """A shard in a worker's memory. Dask goes by its size to keep it in place, or to move it to disk."""

    def __init__(self, whole: Block) -> None:
        super().__init__(whole, n_jobs=1)

    def __sizeof__(self) -> int:
        block = self.whole
        arrays = block.dense, block.y, block.weights, block.offset, block.ids, block.clusters
        return sum(getattr(array, "nbytes", 0) for array in (*arrays, *(block.sparse or ())))
