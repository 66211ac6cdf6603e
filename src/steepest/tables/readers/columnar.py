"""Sources whose columns have types: Parquet, Arrow IPC, and pandas, Polars and Arrow frames."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.tables.readers.part import PIECE_CELLS, Part, Piece, Slab, Want


def _unreadable(name: str, error: BaseException) -> InputError:
    return InputError(f"{name} cannot be read: {str(error).strip().splitlines()[0]}")


def _piece_rows(width: int) -> int:
    return min(max(PIECE_CELLS // max(width, 1), 256), 250_000)


class Sliced(Part):
    """A source that can give any run of its rows cheaply."""

    def __init__(self, name: str, source: pl.LazyFrame, size: int = 1) -> None:
        try:
            self._given = source.collect_schema().names()
            self.height: int = source.select(pl.len()).collect().item()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _unreadable(name, error) from None
        super().__init__(name, self._given)
        self._source, self.size = source, size

    def pieces(self) -> Iterator[Piece]:
        step = _piece_rows(len(self.columns))
        for start in range(0, self.height, step):
            yield Piece(partial(self._read, start, step), min(1.0, (start + step) / self.height))

    def _read(self, start: int, length: int, want: Want) -> Slab:
        try:
            frame = _wanted(self._source.slice(start, length), self.columns, want)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise _unreadable(self.name, error) from None
        return Slab(frame, frame.height)


def _wanted(source: pl.LazyFrame, columns: list[str], want: Want) -> pl.DataFrame:
    """Columns are picked by position, because Polars takes a name such as '^x.*$' for a pattern."""
    position = {column: index for index, column in enumerate(columns)}
    frame = source.select(pl.nth([position[column] for column in want.columns])).collect()
    frame.columns = list(want.columns)
    return frame


def parquet(path: Path, name: str, partitioned: bool) -> Part:
    """In a `partitioned` folder, a subfolder named year=2024 adds the column year."""
    source = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=partitioned)
    return Sliced(name, source, path.stat().st_size)


def arrow(path: Path, name: str, stream: bool) -> Part:
    if not stream:
        return Sliced(name, pl.scan_ipc(path.absolute(), glob=False), path.stat().st_size)
    try:
        return Sliced(name, pl.read_ipc_stream(path.absolute()).lazy(), path.stat().st_size)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise _unreadable(name, error) from None


class Query(Part):
    """A lazy frame, which runs anew for each reading."""

    def __init__(self, name: str, source: pl.LazyFrame) -> None:
        super().__init__(name, source.collect_schema().names())
        self.source = source

    def pieces(self) -> Iterator[Piece]:
        for frame in self.source.collect_batches(chunk_size=_piece_rows(len(self.columns))):
            yield Piece(partial(self._read, frame), 0.0)

    def _read(self, frame: pl.DataFrame, want: Want) -> Slab:
        return Slab(_wanted(frame.lazy(), self.columns, want), frame.height)


class Pandas(Part):
    """Converted a piece at a time, so that the frame is never copied whole. Its index is not a column."""

    def __init__(self, name: str, source: Any) -> None:
        super().__init__(name, list(source.columns))
        self._source = source

    def pieces(self) -> Iterator[Piece]:
        step, height = _piece_rows(len(self.columns)), len(self._source)
        for start in range(0, height, step):
            rows = self._source.iloc[start : start + step]
            yield Piece(partial(self._read, rows), min(1.0, (start + step) / height))

    def _read(self, rows: Any, want: Want) -> Slab:
        position = {column: index for index, column in enumerate(self.columns)}
        series = {column: _from_pandas(rows.iloc[:, position[column]]) for column in want.columns}
        return Slab(pl.DataFrame(series), len(rows))


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return pl.Series(column.to_numpy())
    try:
        if column.dtype.name.startswith(("period", "interval", "complex")):
            raise TypeError
        return pl.Series(column)
    except (ImportError, TypeError, ValueError, OverflowError):
        # Without pyarrow, or with mixed objects, the cells go through the rules for text.
        cells = zip(column.tolist(), column.isna().tolist(), strict=True)
        return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)


def frame_part(data: Any, name: str) -> Part:
    if isinstance(data, pl.LazyFrame):
        return Query(name, data)
    if type(data).__module__.partition(".")[0] in ("pandas", "geopandas") and hasattr(data, "columns"):
        return Pandas(name, data)
    if isinstance(data, pl.DataFrame):
        return Sliced(name, data.lazy())
    if isinstance(data, dict) or hasattr(data, "__arrow_c_stream__"):
        try:
            return Sliced(name, pl.DataFrame(data, strict=False).lazy())
        except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
            raise _unreadable(name, error) from None
    raise InputError(
        f"A table is a path, a pattern, a pandas, Polars or Arrow frame, or a dict of columns, not "
        f"{type(data).__name__}. For arrays and sparse matrices, use steepest.LinearRegression."
    )
