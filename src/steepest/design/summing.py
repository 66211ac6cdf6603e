"""The sums of products of a stream of blocks."""

from functools import partial

from steepest.core.threads import count_threads
from steepest.data.arrays import Arrays
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.data.dataset import own_threads
from steepest.data.sums import Sums
from steepest.design.kept import one_block

_WORTH_NUMBA = 5e7
"""Products of sparse values that take SciPy about as long as Numba takes to load."""


class RunningSums:
    """Adding two sums costs as much as their matrix is large, so rows wait until they outweigh that."""

    def __init__(self, hurry: bool | None, start: Sums | None = None) -> None:
        """`hurry` is that of `Sums.of`."""
        self.hurry, self._sums, self._products = hurry, start, 0.0
        self._waiting: list[Block] = []

    def add(self, block: Block) -> None:
        self._waiting.append(block)
        height, width = sum(map(len, self._waiting)), block.dense.shape[1]
        if height > max(width, min(4 * width, 4096), 2 * CACHED_CELLS // (width + 8)):
            self.total()

    def total(self) -> Sums | None:
        if self._waiting:
            block, self._waiting = one_block(self._waiting), []
            sums = self._sums_of(block)
            self._sums = sums if self._sums is None else self._sums + sums
        return self._sums

    def _sums_of(self, block: Block) -> Sums:
        # BLAS nearly keeps up with the kernel on dense columns, but SciPy does not on many levels.
        self._products += (block.sparse.entries if block.sparse else 0) ** 2 / len(block)
        summarise = partial(Sums.of, hurry=self._products > _WORTH_NUMBA or self.hurry)
        if block.dense.shape[1] >= 200:
            # BLAS's threads share one matrix, as ours do only on the tiles of a very wide one.
            return summarise(block, threads=count_threads(None))
        with own_threads(data := Arrays(block)):
            return data.reduce(summarise)
