"""From what the user names (paths, patterns, folders, standard input, frames) to the parts of one table."""

import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import polars as pl

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape
from steepest.errors import InputError
from steepest.readers.folders import files_of
from steepest.readers.formats import columnar
from steepest.readers.formats.delimited import Text
from steepest.readers.formats.frames import frame_part
from steepest.readers.formats.headers import HEAD_ROWS
from steepest.readers.formats.part import Part
from steepest.readers.formats.streams import head_lines
from steepest.readers.formats.svmlight import Svmlight, looks_like_svmlight
from steepest.readers.names import listing, match_names
from steepest.readers.reading import Reading

T = TypeVar("T")
Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is finished."""
_JSON = re.compile(r'[\s\[]*\{\s*"[^"]*"\s*:')


class Shares(Protocol):
    """A table as workers read it, each its own share."""

    def fold(self, work: Callable[["Table"], T], merge: Callable[[T, T], T]) -> T:
        """Work on each share, and merge the results in order."""

    def first_pass(self, blank: Any, selection: Any) -> tuple[Any, Any, int]:
        """Fill a copy of this survey on each share. Returns their merger, the ledger and the entries."""

    def dataset(self, shape: Shape, blocks_of: Callable[["Table"], Iterator[Block]]) -> Dataset:
        """The rows of the first pass, encoded and left with the workers."""

    def predict(self, on: Callable[..., Any], consume: Callable[..., Any], out: Any) -> Any:
        """Predict each share, and hand the frames to `consume` or write them to `out`."""


@dataclass(frozen=True)
class Table:
    """Parts whose rows follow one another, and whose columns are matched by name."""

    parts: Sequence[Part]
    reading: Reading
    paths: Sequence[Path] = ()
    progress: Progress | None = None
    first_id: int = 0
    """Rows before these, if this is a share of a larger table."""
    shares: Shares | None = None

    def fold(self, work: Callable[["Table"], T], merge: Callable[[T, T], T]) -> T:
        """Work on the whole table or, on a cluster, on each share, and merge the results in order."""
        return self.shares.fold(work, merge) if self.shares else work(self)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(part.columns for part in self.parts)))

    @property
    def known_rows(self) -> int:
        """How many rows there are at least, as far as can be told without reading."""
        return sum(part.height or 0 for part in self.parts)

    @property
    def in_memory(self) -> bool:
        return all(part.in_memory for part in self.parts)

    @property
    def notes(self) -> list[str]:
        notes = [note for part in self.parts for note in part.notes]
        return (
            notes if len(notes) <= 6 else [*notes[:5], f"{len(notes) - 5:,} more such notes on other parts."]
        )

    def require(self, columns: Sequence[str], advice: str) -> None:
        for part in self.parts:
            present = set(part.columns)
            if absent := [column for column in columns if column not in present]:
                raise InputError(f"{part.name} has no column {listing(absent)}. {advice}")


def rename(part: Part, names: Sequence[str]) -> None:
    """Spell the part's columns as in `names`, where they differ in letter case alone."""
    if matches := match_names(names, part.columns):
        part.columns = [matches.get(column, column) for column in part.columns]


@contextmanager
def open_table(
    data: Any, reading: Reading, progress: Progress | None = None, repeatable: bool = False
) -> Iterator[Table]:
    """Open a source, or a list of them. Pipes are copied to a temporary file, which lasts until the exit.

    A lazy frame may give its rows in another order each time, so it is copied if they must be `repeatable`.
    """
    parts: list[Part] = []
    paths: dict[Path, str] = {}
    with ExitStack() as stack:
        sources = data if isinstance(data, list | tuple) else [data]
        for number, source in enumerate(sources, 1):
            if repeatable and isinstance(source, pl.LazyFrame):
                source.sink_parquet(path := _temporary(stack), compression="uncompressed")
                parts.append(columnar.Parquet(path, "the frame", partitioned=False))
            elif not isinstance(source, str | os.PathLike):
                parts.append(frame_part(source, f"frame {number}" if len(sources) > 1 else "the frame"))
            elif source == "-":
                parts.append(_open_file(_spool(sys.stdin.buffer, stack), "standard input", reading))
            else:
                for path in files_of(os.fspath(source)):
                    name, real = str(path), path.resolve()
                    if real in paths:
                        raise InputError(f"{name} is given twice, so its rows would count twice.")
                    paths[real] = name
                    if not path.is_file():
                        path = _spool(stack.enter_context(path.open("rb")), stack)
                    parts.append(
                        _open_file(path, name, reading, path != Path(source), next(iter(parts), None))
                    )
        if not parts:
            raise InputError("No data was given.")
        for part in parts[1:]:
            rename(part, parts[0].columns)
            if part.named != parts[0].named or (not part.named and part.columns != parts[0].columns):
                raise InputError(
                    f"The columns of {part.name} cannot be matched with those of {parts[0].name}: "
                    "either both need a header, or neither and the same number of columns."
                )
        yield Table(parts, reading, list(paths), progress)


def _temporary(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="steepest-"))) / "input"


def _spool(stream: IO[bytes], stack: ExitStack) -> Path:
    path = _temporary(stack)
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, 2**20)
    return path


def _binary_format(path: Path, magic: bytes) -> str | None:
    if magic.startswith(b"PAR1"):
        return "parquet"
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return "arrow"
    if magic.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "excel" if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()) else None
    return "excel" if magic.startswith(b"\xd0\xcf\x11\xe0") else None


def _open_file(
    path: Path, name: str, reading: Reading, partitioned: bool = False, first: Part | None = None
) -> Part:
    """The format is told by the content, whatever the name. A file like the `first` is read like it."""
    with path.open("rb") as file:
        magic = file.read(8)
    match reading.format or _binary_format(path, magic):
        case "parquet":
            return columnar.Parquet(path, name, partitioned)
        case "arrow":
            return (columnar.arrow_file if magic.startswith(b"ARROW1") else columnar.ArrowStream)(path, name)
        case "excel":
            from steepest.readers.formats.excel import Sheet

            return Sheet(path, name, reading)
    if isinstance(first, Text) and (twin := first.twin(path, name, reading)):
        return twin
    head = head_lines(path, name, reading.encoding, HEAD_ROWS + (reading.skip or 0))
    if reading.format == "svmlight" or (reading.format is None and looks_like_svmlight(head)):
        return Svmlight(path, name, head, reading)
    if reading.format is None and _JSON.match("".join(head[:3])):
        raise InputError(f"{name} is JSON, which is not read as a table. Convert it to CSV or Parquet.")
    return Text(path, name, head, reading)
