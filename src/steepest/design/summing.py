"""The sums of products of a stream of blocks."""

from dataclasses import replace

from steepest.core.threads import count_threads
from steepest.data.arithmetic import is_worth_compiling
from steepest.data.arrays import Arrays
from steepest.data.blocks import CACHED_CELLS, Block, one_block
from steepest.data.dataset import own_threads
from steepest.data.sums import Sums


class RunningSums:
    """Adding two sums costs as much as their matrix is large, so rows wait until they outweigh that."""

    def __init__(self, in_memory: bool, start: Sums | None = None) -> None:
        self.in_memory, self._sums, self._cells, self._products = in_memory, start, 0, 0.0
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
        # Reading a file hides the time of BLAS on dense columns, but not that of SciPy on many levels.
        self._products += (block.sparse.entries if block.sparse else 0) ** 2 / len(block)
        self._cells += block.cells * self.in_memory
        compiled = is_worth_compiling(self._cells) or is_worth_compiling(2 * self._products, once=True)

        def summarise(rows: Block, threads: int = 1) -> Sums:
            return Sums.of(replace(rows, compiled=compiled), threads=threads)

        if block.dense.shape[1] >= 200:
            # BLAS's threads share one matrix, as ours do only on the tiles of a very wide one.
            return summarise(block, count_threads(None))
        with own_threads(data := Arrays(block)):
            return data.reduce(summarise)
