"""Parquet, and Arrow's files, streams and tables."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from steepest.readers.formats.part import PIECE_CELLS, Part, Piece, Slab, Want, piece_rows, readable

_LARGEST_GROUP = 4
"""In pieces. Polars is the faster reader of Parquet, but it holds a whole row group at a time."""


def _extension(field: Any) -> str:
    named = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", named)


def _is_plain(field: Any) -> bool:
    """Whether Polars takes it as it is. It knows no zones such as +05:30, and none of Arrow's intervals."""
    return not (_extension(field) or re.search(r"tz=[-+]|interval|extension", str(field.type)))


def _series(cells: Any, field: Any, labelled: bool) -> pl.Series:
    if _extension(field) in ("pandas.period", "pandas.interval"):
        import pandas  # noqa: F401  (It registers these types.)

        schema = pa.ipc.read_schema(pa.schema([field]).serialize())
        return pl.Series(list(map(str, cells.cast(schema.types[0]).to_pandas()))).set(
            pl.Series(cells.is_null()), None
        )
    if pa.types.is_timestamp(field.type):
        cells = cells.cast(pa.timestamp(field.type.unit))
    elif pa.types.is_interval(field.type):
        spans = cells.to_pylist()  # A month counts as the mean one.
        return pl.Series(
            [own and own[0] * 30.436875 + own[1] + own[2] / 86_400e9 for own in spans], dtype=pl.Float64
        )
    series = pl.Series(cells)
    is_labels = labelled or pa.types.is_dictionary(field.type)
    return series.cast(pl.String).cast(pl.Categorical) if is_labels and series.dtype.is_numeric() else series


class _Batches(Part):
    """A source of Arrow record batches. Only the wanted columns are converted."""

    def __init__(self, name: str, schema: Any) -> None:
        super().__init__(name, schema.names)
        self.schema, pandas = schema, json.loads((schema.metadata or {}).get(b"pandas", "{}"))
        index = [own for own in pandas.get("index_columns", ()) if isinstance(own, str)]
        self.aside = {at: "the stored row index" for at, own in enumerate(schema.names) if own in index}
        labels = (own for own in pandas.get("columns", ()) if own.get("pandas_type") == "categorical")
        self._labelled = {own.get("field_name") for own in labels}

    def _batches(self, places: list[int], step: int) -> Iterator[tuple[list[Any], int, float]]:
        """These columns of each batch, its height, and the share of the source that is done with it."""
        raise NotImplementedError

    def order(self, column: str) -> list[str]:
        at = self.columns.index(column)
        if at >= len(self.schema) or not pa.types.is_dictionary((field := self.schema.field(at)).type):
            return []
        if field.type.ordered or field.name in self._labelled:
            for (cells,), _, _ in self._batches([at], 1):
                return pl.Series(cells.dictionary).cast(pl.String).to_list()
        return []

    def _pieces(self, want: Want) -> Iterator[Piece]:
        places, step, done = self.places(want), piece_rows(len(want.columns)), 0.0
        fields = [self.schema.field(at) for at in places]

        def read(columns: list[Any], begin: int, end: int) -> Slab:
            with readable(self.name, pa.ArrowException):
                own = zip(want.columns, columns, fields, strict=True)
                found = {
                    name: _series(cells[begin:end], field, field.name in self._labelled)
                    for name, cells, field in own
                }
            return Slab(pl.DataFrame(found), end - begin)

        with readable(self.name, pa.ArrowException):
            for columns, height, reached in self._batches(places, step):
                for begin, end in pairwise([*range(0, height, step), height]):
                    yield Piece(
                        partial(read, columns, begin, end), reached - (reached - done) * (1 - end / height)
                    )
                done = reached


class ArrowTable(_Batches):
    in_memory = True

    def __init__(self, name: str, table: Any) -> None:
        super().__init__(name, table.schema)
        self._table, self.height = table, len(table)

    def _batches(self, places: list[int], step: int) -> Iterator[tuple[list[Any], int, float]]:
        table = self._table.select(places)
        for begin in range(0, len(table), step):
            rows = table.slice(begin, step)
            yield (
                [own.combine_chunks() if own.num_chunks > 1 else own.chunk(0) for own in rows.columns],
                len(rows),
                (begin + len(rows)) / len(table),
            )


class ArrowFile(_Batches):
    """It is not mapped into memory, since a mapped file that is cut short ends the process."""

    def __init__(self, path: Path, name: str) -> None:
        self.watch(path)
        with self._open(name) as (reader, _):
            super().__init__(name, reader.schema)

    @contextmanager
    def _open(self, name: str) -> Iterator[tuple[Any, Any]]:
        with readable(name, pa.ArrowException), pa.OSFile(str(self.path)) as file:
            is_file = file.read_at(6, 0) == b"ARROW1"
            file.seek(0)
            yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file), file

    def _batches(self, places: list[int], step: int) -> Iterator[tuple[list[Any], int, float]]:
        with self._open(self.name) as (reader, file):
            count = getattr(reader, "num_record_batches", None)
            for done, batch in enumerate(reader if count is None else map(reader.get_batch, range(count)), 1):
                yield (
                    batch.select(places).columns,
                    len(batch),
                    done / count if count else file.tell() / self.size,
                )


class Parquet(_Batches):
    height: int

    def __init__(self, path: Path, name: str) -> None:
        self.watch(path)
        with self._open(name) as file:
            super().__init__(name, file.schema_arrow)
            self._groups = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
            # Polars reads INT96 as nanoseconds, which end in 2262.
            self._plain = all(map(_is_plain, self.schema)) and all(
                own.physical_type != "INT96" for own in file.schema
            )
        self.height = sum(self._groups)

    @contextmanager
    def _open(self, name: str) -> Iterator[Any]:
        options = {"pre_buffer": False, "buffer_size": 2**18, "coerce_int96_timestamp_unit": "us"}
        with readable(name, pa.ArrowException), pa.OSFile(str(self.path)) as file:
            yield pq.ParquetFile(file, **options)

    def stored(self) -> set[str]:
        numbers = (pa.types.is_floating(own) or pa.types.is_integer(own) for own in self.schema.types)
        return {column for column, is_number in zip(self.own, numbers, strict=True) if is_number}

    def _batches(self, places: list[int], step: int) -> Iterator[tuple[list[Any], int, float]]:
        names, done = [self.schema.field(at).name for at in places], 0
        with self._open(self.name) as file:
            for batch in file.iter_batches(step, columns=names):
                done += len(batch)
                yield batch.select(names).columns, len(batch), done / self.height

    def _pieces(self, want: Want) -> Iterator[Piece]:
        places, step = self.places(want), piece_rows(len(want.columns))
        fields = [self.schema.field(at) for at in places]
        coded = any(own.name in self._labelled and not pa.types.is_dictionary(own.type) for own in fields)
        if (
            coded
            or not self._plain
            or max(self._groups, default=0) * len(places) > _LARGEST_GROUP * PIECE_CELLS
        ):
            yield from super()._pieces(want)
            return
        # Columns are picked by position, because Polars takes a name such as '^x.*$' for a pattern.
        source = pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)
        source, begin = source.select(pl.nth(places)) if places else source, 0

        def read(begin: int, end: int) -> Slab:
            with readable(self.name):
                frame = source.slice(begin, end - begin).collect() if places else pl.DataFrame()
            frame.columns = list(want.columns)
            return Slab(frame, end - begin)

        # A piece that ended inside a row group would have that group decoded twice.
        for end in accumulate(self._groups):
            if end > begin and (2 * (end - begin) > step or end == self.height):
                yield Piece(partial(read, begin, end), end / self.height)
                begin = end
