"""Parquet and Arrow IPC files.

Polars is the faster reader, but holds a whole row group at a time, so pyarrow streams the very large ones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from steepest.errors import InputError
from steepest.readers.formats.part import PIECE_CELLS, Part, Piece, Slab, Want, stored_numbers

_SMALL_FILE = 2**24
_LARGEST_GROUP = 4
"""In pieces."""


@contextmanager
def readable(name: str, *errors: type[Exception]) -> Iterator[None]:
    failures: Any = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *errors)
    try:
        yield
    except failures as error:
        raise InputError(f"{name} cannot be read: {str(error).strip().partition(chr(10))[0]}") from None


def piece_rows(width: int) -> int:
    return min(max(PIECE_CELLS // max(width, 1), 64), 250_000)


def wanted(source: pl.LazyFrame, columns: list[str], want: Want) -> Slab:
    """Columns are picked by position, because Polars takes a name such as '^x.*$' for a pattern."""
    position = {column: index for index, column in enumerate(columns)}
    frame = source.select(pl.nth([position[column] for column in want.columns] or [0])).collect()
    frame.columns = list(want.columns) or frame.columns
    return Slab(frame if want.columns else pl.DataFrame(), frame.height)


class Sliced(Part):
    """A source that can give any run of its rows cheaply."""

    def __init__(self, name: str, source: pl.LazyFrame, size: int = 1) -> None:
        with readable(name):
            schema = source.collect_schema()
            self.given, self._dtypes = schema.names(), schema.dtypes()
            self.height: int = source.select(pl.len()).collect().item()
        super().__init__(name, self.given)
        self.source, self.size = source, size

    def stored(self) -> set[str]:
        return stored_numbers(self.columns, self._dtypes)

    def pieces(self, want: Want) -> Iterator[Piece]:
        return self.between([*range(0, self.height, piece_rows(len(want.columns))), self.height], want)

    def between(self, cuts: list[int], want: Want) -> Iterator[Piece]:
        for begin, end in pairwise(cuts):
            yield Piece(partial(self._read, begin, end, want), end / self.height)

    def _read(self, begin: int, end: int, want: Want) -> Slab:
        with readable(self.name):
            return wanted(self.source.slice(begin, end - begin), self.columns, want)


class Parquet(Sliced):
    def __init__(self, path: Path, name: str, partitioned: bool) -> None:
        """In a `partitioned` folder, a subfolder named year=2024 adds the column year."""
        self.path = path.absolute()
        source = pl.scan_parquet(self.path, glob=False, hive_partitioning=partitioned)
        super().__init__(name, source, path.stat().st_size)

    def pieces(self, want: Want) -> Iterator[Piece]:
        step = piece_rows(len(want.columns))
        if self.size < _SMALL_FILE or self.height <= step or not want.columns:
            yield from super().pieces(want)
            return
        import pyarrow.parquet

        with (
            readable(self.name, pyarrow.ArrowException),
            self.path.open("rb") as handle,
            pyarrow.parquet.ParquetFile(handle, pre_buffer=False, buffer_size=2**18) as file,
        ):
            groups = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
            if max(groups) * len(want.columns) > _LARGEST_GROUP * PIECE_CELLS:
                yield from self._streamed(file, step, want)
                return
        # A piece that ended inside a row group would have that group decoded twice.
        cuts, end = [0], 0
        for rows in groups:
            end += rows
            if end > cuts[-1] and (2 * (end - cuts[-1]) > step or end == self.height):
                cuts.append(end)
        yield from self.between(cuts, want)

    def _streamed(self, file: Any, step: int, want: Want) -> Iterator[Piece]:
        given, stored = dict(zip(self.columns, self.given, strict=True)), set(file.schema_arrow.names)
        names = [given[column] for column in want.columns]
        constant = self.source.select(
            pl.nth([at for at, name in enumerate(self.given) if name not in stored])
        )
        first = constant.head(1).collect().to_dict()

        def read(batch: Any) -> Slab:
            columns = pl.DataFrame(batch).to_dict()
            columns |= {name: value.new_from_index(0, len(batch)) for name, value in first.items()}
            return Slab(pl.DataFrame({column: columns[given[column]] for column in want.columns}), len(batch))

        done = 0
        for batch in file.iter_batches(step, columns=[name for name in names if name in stored]):
            done += len(batch)
            yield Piece(partial(read, batch), done / self.height)


class ArrowStream(Part):
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.size = path, name, path.stat().st_size
        with self._open() as (reader, _):
            super().__init__(name, reader.schema.names)

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        import pyarrow

        with readable(self.name, pyarrow.ArrowException), self.path.open("rb") as file:
            yield pyarrow.ipc.open_stream(file), file

    def pieces(self, want: Want) -> Iterator[Piece]:
        step = piece_rows(len(want.columns))
        with self._open() as (reader, file):
            for batch in reader:
                source = pl.DataFrame(batch.rename_columns(self.columns)).lazy()
                for begin in range(0, len(batch), step):
                    yield Piece(
                        partial(wanted, source.slice(begin, step), self.columns, want),
                        file.tell() / self.size,
                    )


def arrow_file(path: Path, name: str) -> Part:
    part = Sliced(name, pl.scan_ipc(path.absolute(), glob=False), path.stat().st_size)
    part.path = path
    return part
