"""Read a table's pieces on threads, in order, a few at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from steepest.core.threads import count_threads
from steepest.errors import InputError
from steepest.tables.readers.part import Part, Piece, RowError, Slab, Want
from steepest.tables.sources import Table

T = TypeVar("T")
# Polars spreads each piece over all cores as well, and every piece in flight takes memory.
_MOST_THREADS = 4


class Unsettled(InputError):
    """A cell that the rows examined so far do not explain, though the whole table might."""


class UnsettledRow(RowError):
    """The same, before its place in the file is known."""


@dataclass(frozen=True)
class Place:
    """Where some rows stand: in their part, and in the whole table (from 0, without empty rows)."""

    part: str
    first_row: int
    kept: np.ndarray | None
    first_id: int
    empty: int = 0
    totals: int = 0

    def fault(self, error: RowError) -> InputError:
        row = self.first_row + (error.row if self.kept is None else int(self.kept[error.row]))
        column = "" if error.column is None else f", column {error.column!r}"
        kind = Unsettled if isinstance(error, UnsettledRow) else InputError
        return kind(f"{self.part}, row {row}{column}: {error.message}")


@dataclass(frozen=True)
class Placed(Generic[T]):
    value: T
    place: Place


def scan(table: Table, want: Want, work: Callable[[pl.DataFrame], T], label: str) -> Iterator[Placed[T]]:
    """Apply `work` to the wanted columns of each piece. A part that lacks some gives the others."""

    def read(piece: Piece) -> tuple[Slab, int, T | RowError]:
        slab = piece.read()
        emptied = replace(slab, frame=pl.DataFrame())
        height = slab.length if slab.kept is None else len(slab.kept)
        try:
            return emptied, height, work(slab.frame if slab.frame.width else pl.DataFrame(height=height))
        except RowError as error:
            return emptied, height, error

    def submitted() -> Iterator[tuple[Part, float, Future]]:
        total, done = max(1, sum(part.size for part in table.parts)), 0
        for part in table.parts:
            present = set(part.columns)
            own = replace(want, columns=[column for column in want.columns if column in present])
            for piece in part.pieces(own):
                yield part, (done + piece.reached * part.size) / total, pool.submit(read, piece)
            done += part.size

    threads = min(count_threads(None), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    current, row, first_id = None, 0, table.first_id
    try:
        for part, reached, future in _ahead(submitted(), threads):
            if part is not current:
                current, row = part, part.first_row
            try:
                slab, height, value = future.result()
            except RowError as error:
                raise Place(part.name, row, None, first_id).fault(error) from None
            place = Place(
                part.name, row, slab.kept, first_id, slab.length - height - slab.totals, slab.totals
            )
            if isinstance(value, RowError):
                raise place.fault(value)
            if table.progress:
                table.progress(label, reached)
            yield Placed(value, place)
            row, first_id = row + slab.length, first_id + height
    finally:
        pool.shutdown(cancel_futures=True)


def _ahead(items: Iterator[T], count: int) -> Iterator[T]:
    """The first item at once, since a sample may want no more; then `count` ahead of the one in use."""
    waiting: deque[T] = deque()
    for number, item in enumerate(items):
        waiting.append(item)
        if number == 0 or len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
