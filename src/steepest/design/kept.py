"""The rows of the first pass, kept for later passes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, one_block
from steepest.data.dataset import Dataset, Shape
from steepest.data.spill import Spill
from steepest.data.streamed import BLOCK_BYTES, Streamed
from steepest.design.finish import Finish
from steepest.readers.sources import Table

MEMORY_BYTES = 1 << 26
"""Rows that take less than this stay in memory."""
_MOST_SHARES = 16
"""Up to so many times that, they stay if they were in memory anyway or their Gram matrix would be larger."""


class Kept:
    """The provisional blocks of the first pass: in memory while they are few, then spilled or let go."""

    def __init__(self, table: Table) -> None:
        self.table, self.known_rows = table, table.known_rows
        self.blocks: list[Block] = []
        self.spill = Spill()
        self.size = self.entries = 0
        self.lost, self.held = False, True

    def add(self, block: Block, spill: bool) -> None:
        self.size += 8 * (block.cells + 2 * len(block))
        self.entries += block.sparse.entries if block.sparse else 0
        self.blocks.append(block)
        room = np.inf if spill and self.table.in_memory else 8 * block.dense.shape[1] ** 2
        least = max(self.size, 8 * self.known_rows * block.dense.shape[1])
        self.held &= least <= max(MEMORY_BYTES, min(room, _MOST_SHARES * MEMORY_BYTES))
        if not self.held:
            self.lost |= not spill
            for own in [] if self.lost else self.blocks:
                self.spill.append(own)
            self.blocks.clear()

    def dataset(
        self,
        shape: Shape,
        finish: Finish | None,
        again: Callable[[], Iterator[Block]],
        cleanup: ExitStack,
    ) -> Dataset:
        if self.held:
            blocks, self.blocks = self.blocks, []
            return Arrays(
                one_block(list(map(finish.block, blocks) if finish else again())), categories=shape.categories
            )

        def finished() -> Iterator[Block]:
            assert finish is not None
            yield from (finish.block(self.spill.read([span])) for span in self.spill.spans(BLOCK_BYTES))
            self.spill.close()

        if self.lost or finish is None:
            self.spill.close()
            data = Streamed(shape, again, self.table.progress)
        else:
            data = Streamed(shape, finished if self.spill.width else self.spill, self.table.progress)
        cleanup.callback(data.close)
        flip = finish and finish.ranks is not None and data.is_spilled
        return data.view(finish.block) if finish and flip else data
