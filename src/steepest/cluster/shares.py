"""One task's share of a table, as a worker reads it."""

import operator
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import finalize

from steepest.cluster.dask_frames import partition
from steepest.cluster.files import Stretch
from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, Walk
from steepest.data.spill import Spill
from steepest.data.streamed import Streamed
from steepest.errors import InputError
from steepest.readers.formats.part import Want
from steepest.readers.names import listing
from steepest.readers.reading import Reading
from steepest.readers.sources import Table

T = TypeVar("T")


@dataclass(frozen=True)
class Share:
    """Stretches of files or, with the columns and first row given here, a partition of a frame."""

    reading: Reading
    stretches: list[Stretch]
    height: int | None
    columns: list[str] | None = None
    first_row: int = 1
    first_id: int = 0

    def run(self, work: Callable[[Table], T], rows: Any = None) -> T:
        for stretch in self.stretches:
            stretch.check_visible()
        parts = self.stretches if self.columns is None else [partition(self.columns, self.first_row, rows)]
        table = Table(parts, self.reading, first_id=self.first_id)
        try:
            return work(table)
        except InputError:
            if not (self.stretches and self.stretches[0].locate(Want([]))):
                raise
        return work(table)  # It fails again, now with the right row number.


def run_share(work: Callable[[Table], T], share: bytes, rows: Any) -> T:
    """The share travels pickled, so that the scheduler need not open it."""
    return pickle.loads(share).run(work, rows)


class Spilled(Dataset):
    """A shard in a worker's temporary files. If Dask moves it, only the way to read it again travels."""

    def __init__(self, shape: Shape, share: bytes, blocks_of: Callable[[Table], Iterator[Block]]) -> None:
        self.shape, self.share, self.blocks_of = shape, share, blocks_of

    def __reduce__(self) -> tuple:
        return Spilled, (self.shape, self.share, self.blocks_of)

    def __sizeof__(self) -> int:
        """Dask runs a task where most of its input is. If this seemed light, it would be moved and reread."""
        return 1 << 25

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return self._rows.reduce(summarise, merge)

    def accumulate(self, start: Callable[[], T], add: Callable[[T, Block], T]) -> T:
        return self._rows.accumulate(start, add)

    def sweep(self, walk: Walk[T], seed: int, in_sequence: bool = False) -> list[T]:
        return self._rows.sweep(walk, seed, in_sequence)

    def sample(self, rows: int) -> Block:
        return self._rows.sample(rows)

    @lazy
    def _rows(self) -> Streamed:
        rows = Streamed(self.shape, run_share(self._read, self.share, None))
        rows.threads = 1
        finalize(self, rows.close)
        return rows

    def _read(self, table: Table) -> Spill:
        with ExitStack() as on_failure:
            spill = on_failure.enter_context(closing(Spill()))
            for block in self.blocks_of(table):
                spill.append(block)
            if spill.rows != self.shape.rows:
                raise InputError(f"{listing(part.name for part in table.parts)} changed during the fit.")
            on_failure.pop_all()
        return spill
