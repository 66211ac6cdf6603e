"""Read a table's pieces on threads, in order, a few at a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from steepest.errors import InputError
from steepest.readers.ahead import map_ahead
from steepest.readers.formats.part import Part, Piece, RowError, Slab, Want
from steepest.readers.sources import Table

T = TypeVar("T")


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


class Placed(NamedTuple, Generic[T]):
    value: T
    place: Place


class _Done(NamedTuple):
    """A piece's result, and its rows counted as in `Slab`."""

    part: Part
    reached: float
    value: Any
    length: int = 0
    height: int = 0
    kept: np.ndarray | None = None
    totals: int = 0


def scan(table: Table, want: Want, work: Callable[[Slab], T], label: str) -> Iterator[Placed[T]]:
    """Apply `work` to the wanted columns of each piece. A part that lacks some gives the others."""

    def read(job: tuple[Part, float, Piece]) -> _Done:
        (part, reached, piece), counts = job, list[Any]()
        try:
            slab = piece.read()
            counts += slab.length, len(slab), slab.kept, slab.totals
            return _Done(part, reached, work(slab.with_numbers(want.numbers)), *counts)
        except RowError as error:
            return _Done(part, reached, error, *counts)

    current, row, first_id = None, 0, table.first_id
    with closing(_pieces(table, want)) as pieces, closing(map_ahead(read, pieces)) as results:
        if table.cleanup:
            table.cleanup.callback(pieces.close)
            table.cleanup.callback(results.close)
        for part, reached, value, length, height, kept, totals in results:
            if part is not current:
                current, row = part, part.first_row
            place = Place(part.name, row, kept, first_id, length - height - totals, totals)
            if isinstance(value, RowError):
                raise place.fault(value)
            if table.progress:
                table.progress(label, reached)
            yield Placed(value, place)
            row, first_id = row + length, first_id + height


def _pieces(table: Table, want: Want) -> Generator[tuple[Part, float, Piece], None, None]:
    """Each with its part, and the share of the table that is done with it."""
    total, done = max(1, sum(part.size for part in table.parts)), 0
    for part in table.parts:
        present, own = set(part.columns), want
        if not present.issuperset(want.columns):
            own = replace(want, columns=[column for column in want.columns if column in present])
        for piece in part.pieces(own):
            yield part, (done + piece.reached * part.size) / total, piece
        done += part.size
