"""What every reader offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.readers.limits import MAX_COLUMNS
from steepest.readers.names import distinct_names, listing, tidy

# A piece holds about this many cells, whatever the table's width.
PIECE_CELLS = 2_000_000
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")
# Types whose mix Polars turns into one NumPy array of numbers.
_NUMBER_TYPES = frozenset(
    {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8}
)


def piece_rows(width: int) -> int:
    return min(max(PIECE_CELLS // max(width, 1), 64), 250_000)


@contextmanager
def readable(name: str, *errors: type[Exception]) -> Iterator[None]:
    failures: Any = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *errors)
    try:
        yield
    except failures as error:
        raise InputError(f"{name} cannot be read: {str(error).strip().partition(chr(10))[0]}") from None


@dataclass(frozen=True)
class Want:
    """The columns to read, and those among them that text may give straight as floats."""

    columns: Sequence[str]
    floats: frozenset[str] = frozenset()
    gaps: bool = False
    """Whether every row counts, even one of empty cells or totals, so that results line up with the rows."""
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
    typed = True  # so that it has nulls, and needs no word for missing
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
        unnamed = len(list(takewhile(lambda title: named and not title, titles)))
        index = (at for at, title in enumerate(titles) if at < unnamed or title in _INDEX_NAMES)
        self.aside = dict.fromkeys(index, "the unnamed row index")
        """What the columns at these positions are. A fit uses them only if it names them."""
        self.constants: list[pl.Series] = []
        """The last columns, which the names of its folders give."""
        self.notes: list[str] = []
        if renamed := [column for column, title in changed if title]:
            self.notes.append(f"{name} repeats column names; the later ones are called {listing(renamed)}.")

    def stored(self) -> set[str]:
        """The columns known to be held as numbers, which have no spelling to find out."""
        return set()

    def with_values(self) -> set[str]:
        """Those of the `stored` columns that are known to have a value, without reading a piece."""
        return set()

    def order(self, column: str) -> list[str]:
        """The column's levels, if the source declares them in an order."""
        return []

    @property
    def own(self) -> list[str]:
        """The columns that the source itself holds."""
        return self.columns[: len(self.columns) - len(self.constants)]

    def places(self, want: Want) -> list[int]:
        position = {column: at for at, column in enumerate(self.columns)}
        return [position[column] for column in want.columns]

    def watch(self, path: Path) -> None:
        """Read the rows from this file, which must stay as it is."""
        status = path.stat()
        self.path, self.size, self._modified = path, status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        if hasattr(self, "path"):
            status = self.path.stat() if self.path.exists() else None
            if not status or (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
                raise InputError(
                    f"{self.name} changed while it was being read. Try again once it is complete."
                )

    def pieces(self, want: Want) -> Iterator[Piece]:
        """The rows in order."""
        constants = dict(zip(self.columns[len(self.own) :], self.constants, strict=True))
        added = {column: value for column, value in constants.items() if column in want.columns}
        own = (
            replace(want, columns=[column for column in want.columns if column not in added])
            if added
            else want
        )

        def read(piece: Piece) -> Slab:
            try:
                slab = piece.read()
            finally:
                self.check_unchanged()
            more = {column: value.new_from_index(0, len(slab)) for column, value in added.items()}
            return replace(slab, frame=want.of(pl.DataFrame(slab.frame.to_dict() | more))) if more else slab

        try:
            for piece in self._pieces(own):
                yield Piece(partial(read, piece), piece.reached)
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()

    @abstractmethod
    def _pieces(self, want: Want) -> Iterator[Piece]:
        """The same, of its own columns."""
