"""What every reader offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.tables.limits import MAX_COLUMNS
from steepest.tables.names import distinct_names, listing, tidy
from steepest.tables.readers.margins import footer_rows, repeated_headers

# A piece holds about this many cells, whatever the table's width.
PIECE_CELLS = 2_000_000


@dataclass(frozen=True)
class Want:
    """The columns to read, and those among them that text may give straight as floats."""

    columns: Sequence[str]
    floats: frozenset[str] = frozenset()
    gaps: bool = False
    """Whether a row of empty cells between others counts, so that results line up with the rows."""

    def of(self, frame: pl.DataFrame) -> pl.DataFrame:
        if frame.columns == self.columns:
            return frame
        return pl.DataFrame([frame.get_column(column) for column in self.columns])


@dataclass(frozen=True)
class Slab:
    """The cells of one piece. It had `length` rows, of which those at `kept` (None for all) hold data."""

    frame: pl.DataFrame
    length: int
    kept: np.ndarray | None = None
    totals: int = 0
    """How many of the others were totals, footnotes or the header again."""


class RowError(Exception):
    """A fault in row `row` of a piece. Whoever knows where the piece starts makes it an InputError."""

    def __init__(self, row: int, message: str, column: str | None = None) -> None:
        super().__init__(row, message, column)
        self.row, self.message, self.column = row, message, column


@dataclass(frozen=True)
class Piece:
    """Rows that any thread may read. With them, the share `reached` of their part is done."""

    read: Callable[[], Slab]
    reached: float


class Part(ABC):
    """One file or frame. A part that is a file can be pickled, and read wherever the file is."""

    path: Path  # only if its rows are read from a file
    first_row = 1  # as the user's editor or spreadsheet counts
    size = 1  # relative to other parts, for progress
    semicolons = False  # which make a decimal comma likely

    def __init__(self, name: str, header: Sequence[object], named: bool = True) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Wider data can be given as svmlight text, or to the estimators as an array."
            )
        self.name, self.named = name, named
        self.columns = distinct_names(header)
        given = dict(zip(self.columns, map(tidy, header), strict=True))
        self.unnamed = {column for column, title in given.items() if named and not title}
        self.notes: list[str] = []
        if renamed := [column for column, title in given.items() if title and title != column]:
            self.notes.append(f"{name} repeats column names; the later ones are called {listing(renamed)}.")

    @abstractmethod
    def pieces(self, want: Want) -> Iterator[Piece]:
        """The rows in order."""


def rows_with_data(
    frame: pl.DataFrame,
    last: bool,
    gaps: Callable[[], np.ndarray | bool] | None = None,
    header: Sequence[str] = (),
) -> Slab:
    """Leave out what is not data: empty rows, the `header` again, and a footer in the `last` piece.

    `gaps` tells which rows count even if they are empty, so long as data follows.
    """
    length = frame.height
    empty = np.ones(length, dtype=bool)
    for column in frame.iter_columns():
        blank = (
            column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        )
        empty &= blank.to_numpy()
        if not empty.any():
            break
    headers = repeated_headers(frame, header)
    filled = np.delete(np.arange(length), np.append(np.flatnonzero(empty), headers))
    footer = footer_rows(frame, filled) if last else 0
    filled, totals = filled[: len(filled) - footer], footer + len(headers)
    end = int(filled.max(initial=-1)) + 1 if last else length
    if gaps and len(filled) < end:
        filled = np.setdiff1d(np.flatnonzero((~empty | gaps())[:end]), headers, assume_unique=True)
    return Slab(frame, length) if len(filled) == length else Slab(frame[filled], length, filled, totals)
