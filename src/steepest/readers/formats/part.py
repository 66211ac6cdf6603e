"""What every reader offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.readers.formats.margins import footer_rows, repeated_headers
from steepest.readers.limits import MAX_COLUMNS
from steepest.readers.names import distinct_names, listing, tidy

# A piece holds about this many cells, whatever the table's width.
PIECE_CELLS = 2_000_000
# Types whose mix Polars turns into one NumPy array of numbers.
_NUMBER_TYPES = frozenset(
    {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8}
)


@dataclass(frozen=True)
class Want:
    """The columns to read, and those among them that text may give straight as floats."""

    columns: Sequence[str]
    floats: frozenset[str] = frozenset()
    gaps: bool = False
    """Whether a row of empty cells between others counts, so that results line up with the rows."""
    numbers: Sequence[str] = ()
    """Those that come as one array instead, if they are held as numbers."""
    rows: int | None = None
    """How many are enough, if this is a sample."""

    def of(self, frame: pl.DataFrame) -> pl.DataFrame:
        return _pick(frame, self.columns)


class Numbers(NamedTuple):
    """Columns as one float64 array, with NaN for what is missing. It may be the user's own memory."""

    columns: Sequence[str]
    values: np.ndarray


@dataclass(frozen=True)
class Slab:
    """The cells of one piece. It had `length` rows, of which those at `kept` (None for all) hold data."""

    frame: pl.DataFrame
    length: int
    kept: np.ndarray | None = None
    totals: int = 0
    """How many of the others were totals, footnotes or the header again."""
    numbers: Numbers | None = None
    """The columns that are not in `frame`."""

    def __len__(self) -> int:
        return self.length if self.kept is None else len(self.kept)

    def with_numbers(self, wanted: Sequence[str]) -> "Slab":
        """Move those of the wanted columns that are held as numbers from `frame` to `numbers`."""
        frame, columns = self.frame, self.frame.columns
        held = set() if self.numbers else stored_numbers(columns, frame.dtypes)
        if not (names := [column for column in wanted if column in held]):
            return self
        values, moved = _pick(frame, names).to_numpy().astype(np.float64, copy=False), set(names)
        rest = _pick(frame, [column for column in columns if column not in moved])
        return Slab(rest, self.length, self.kept, self.totals, Numbers(names, values))


def _pick(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    if frame.columns == columns:
        return frame
    return frame[:, list(columns)] if columns else pl.DataFrame()


def stored_numbers(columns: Sequence[str], dtypes: Sequence[pl.DataType]) -> set[str]:
    return {column for column, dtype in zip(columns, dtypes, strict=True) if type(dtype) in _NUMBER_TYPES}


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
    in_memory = False
    height: int | None = None  # its rows, if they are known unread

    def __init__(self, name: str, header: Sequence[object], named: bool = True) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Wider data can be given as svmlight text, or to the estimators as an array."
            )
        self.name, self.named = name, named
        titles = list(map(tidy, header))
        self.columns = distinct_names(titles)
        changed = [pair for pair in zip(self.columns, titles, strict=True) if pair[0] != pair[1]]
        self.unnamed = {column for column, title in changed if named and not title}
        self.notes: list[str] = []
        if renamed := [column for column, title in changed if title]:
            self.notes.append(f"{name} repeats column names; the later ones are called {listing(renamed)}.")

    def stored(self) -> set[str]:
        """The columns known to be held as numbers, which have no spelling to find out."""
        return set()

    def with_values(self) -> set[str]:
        """Those of the `stored` columns that are known to have a value, without reading a piece."""
        return set()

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
    empty, headers = empty_rows(frame), repeated_headers(frame, header)
    data = ~empty
    data[headers] = False
    filled = np.flatnonzero(data)
    footer = footer_rows(frame, filled) if last else 0
    filled, totals = filled[: len(filled) - footer], footer + len(headers)
    end = int(filled.max(initial=-1)) + 1 if last else length
    if gaps and len(filled) < end:
        filled = np.setdiff1d(np.flatnonzero((~empty | gaps())[:end]), headers, assume_unique=True)
    return Slab(frame, length) if len(filled) == length else Slab(frame[filled], length, filled, totals)


def empty_rows(frame: pl.DataFrame) -> np.ndarray:
    empty = np.ones(frame.height, dtype=bool)
    for column in map(frame.to_series, range(frame.width)):
        if column.dtype == pl.String:
            empty &= (column.str.strip_chars().fill_null("") == "").to_numpy()
        else:
            empty &= column.has_nulls() and column.is_null().to_numpy()
        if not empty.any():
            break
    return empty
