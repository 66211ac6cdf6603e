"""From what the user names (paths, patterns, folders, standard input, frames) to the parts of one table."""

import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeVar

import polars as pl

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape
from steepest.errors import InputError
from steepest.readers.evidence import Evidence
from steepest.readers.folders import add_partitions, files_of
from steepest.readers.formats.delimited import Text
from steepest.readers.formats.frames import Pandas, Polars, Query
from steepest.readers.formats.headers import HEAD_ROWS
from steepest.readers.formats.json_lines import JsonLines
from steepest.readers.formats.part import Part, readable
from steepest.readers.formats.streams import head_lines
from steepest.readers.formats.svmlight import Svmlight, looks_like_svmlight
from steepest.readers.names import listing, match_names
from steepest.readers.output import temporary_folder
from steepest.readers.reading import Reading

T = TypeVar("T")
Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is finished."""
_JSON = re.compile(r'[\s\[]*\{\s*"[^"]*"\s*:')
_SIGNATURES = {
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1|\xff{4}",
    "excel": rb"\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>|[f-s][\x01\x02]\x01",
    "spss": rb"\$FL[23]",
    "sas": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
}
_HELD_BYTES = 1 << 26
"""An Arrow stream that is longer goes to a temporary file."""


class Shares(Protocol):
    """A table as workers read it, each its own share."""

    heights: list[int] | None
    """The rows in each share. Once they are known, rows have their numbers in the whole table."""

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
    cleanup: ExitStack | None = None
    """Ends unfinished readings, since Windows cannot remove a temporary file that is open."""
    evidence: Mapping[str, Evidence] | None = None
    """What its columns hold, if it is some rows of a table in which that is settled.

    Others count as empty.
    """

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

    def order(self, column: str) -> tuple[str, ...]:
        """The column's levels in the order that the source declares, if it does."""
        orders = (part.order(column) for part in self.parts if column in part.columns)
        return tuple(dict.fromkeys(chain.from_iterable(orders)))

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
    files: dict[Path, Part] = {}
    paths: dict[Path, None] = {}
    with ExitStack() as stack:
        sources = data if isinstance(data, list | tuple) else [data]
        for number, source in enumerate(sources, 1):
            if not isinstance(source, str | os.PathLike):
                name = f"frame {number}" if len(sources) > 1 else "the frame"
                parts.append(_open_frame(source, name, repeatable, stack))
            elif source == "-":
                parts.append(_open_file(_spool(sys.stdin.buffer, stack), "standard input", reading))
            else:
                found = files_of(os.fspath(source))
                for path in found:
                    if (real := path.resolve()) in paths:
                        raise InputError(f"{path} is given twice, so its rows would count twice.")
                    paths[real] = None
                    own = path if path.is_file() else _spool(stack.enter_context(path.open("rb")), stack)
                    is_empty = own.stat().st_size < 8 and not own.read_bytes().strip(b'"\r\n\xef\xbb\xbf')
                    if not (is_empty and len(found) + len(sources) > 2):
                        parts.append(_open_file(own, str(path), reading, next(iter(parts), None)))
                        files[path] = parts[-1]
        add_partitions(list(files.values()), list(files))
        if not parts:
            raise InputError("No data was given.")
        for part in parts[1:]:
            rename(part, parts[0].columns)
            if part.named != parts[0].named or (not part.named and part.columns != parts[0].columns):
                raise InputError(
                    f"The columns of {part.name} cannot be matched with those of {parts[0].name}: "
                    "either both need a header, or neither and the same number of columns."
                )
        yield Table(parts, reading, list(paths), progress, cleanup=stack)


def _temporary(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="steepest-"))) / "input"


def _spool(stream: Any, stack: ExitStack) -> Path:
    with temporary_folder(), (path := _temporary(stack)).open("wb") as file:
        file.writelines(iter(partial(stream.read, 2**20), b""))
    return path


def _open_frame(data: Any, name: str, repeatable: bool, stack: ExitStack) -> Part:
    if isinstance(data, Part):
        return data
    if isinstance(data, pl.LazyFrame) and not repeatable:
        return Query(name, data)
    if type(data).__module__.partition(".")[0] in ("pandas", "geopandas") and hasattr(data, "columns"):
        return Pandas(name, data)
    if isinstance(data, pl.DataFrame | dict):
        with readable(name, TypeError, ValueError):
            return Polars(name, pl.DataFrame(data, strict=False) if isinstance(data, dict) else data)
    if not (isinstance(data, pl.LazyFrame) or hasattr(data, "__arrow_c_stream__")):
        raise InputError(
            "A table is a path, a pattern, a pandas or Polars frame, an Arrow stream, or a dict of columns, "
            f"not {type(data).__name__}. For arrays and sparse matrices, use steepest.LinearRegression."
        )
    import pyarrow as pa

    from steepest.readers.formats.columnar import ArrowFile, ArrowTable, Parquet

    if isinstance(data, pa.Table):
        return ArrowTable(name, data)
    if isinstance(data, pl.LazyFrame):
        with readable(name), temporary_folder():
            data.sink_parquet(path := _temporary(stack), compression="uncompressed")
        return Parquet(path, name)
    with readable(name, pa.ArrowException):  # A stream may run only once.
        stream, held, size = pa.RecordBatchReader.from_stream(data), [], 0
        for batch in stream:
            held.append(batch)
            if (size := size + batch.nbytes) > _HELD_BYTES:
                break
        else:
            return ArrowTable(name, pa.Table.from_batches(held, stream.schema))
        with temporary_folder(), pa.ipc.new_stream(path := _temporary(stack), stream.schema) as writer:
            for batch in chain(held, stream):
                writer.write_batch(batch)
    return ArrowFile(path, name)


def _binary_format(path: Path) -> str | None:
    with path.open("rb") as file:
        magic = file.read(32)
    if magic.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "excel" if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()) else None
    return next((form for form, signature in _SIGNATURES.items() if re.match(signature, magic)), None)


def _open_file(path: Path, name: str, reading: Reading, first: Part | None = None) -> Part:
    """The format is told by the content, whatever the name. A file like the `first` is read like it."""
    match form := reading.format or _binary_format(path):
        case "parquet" | "arrow":
            from steepest.readers.formats.columnar import ArrowFile, Parquet

            return (Parquet if form == "parquet" else ArrowFile)(path, name)
        case "excel":
            from steepest.readers.formats.excel import Sheet

            return Sheet(path, name, reading)
        case "stata" | "spss" | "sas":
            from steepest.readers.formats.statistical import Statistical

            return Statistical(path, name, form, reading.encoding)
    if isinstance(first, Text) and (twin := first.twin(path, name, reading)):
        return twin
    head = head_lines(path, name, reading.encoding, HEAD_ROWS + (reading.skip or 0))
    if form == "svmlight" or (form is None and looks_like_svmlight(head)):
        return Svmlight(path, name, head, reading)
    if form == "jsonl" or (form is None and _JSON.match("".join(head[:3]))):
        if form is None and not re.match(r"\s*\{.*\}\s*\n", "".join(head[:3]) + "\n"):
            raise InputError(f"{name} is JSON, but not JSON Lines. Save it with one object on each line.")
        return JsonLines(path, name, head, reading)
    return Text(path, name, head, reading)
