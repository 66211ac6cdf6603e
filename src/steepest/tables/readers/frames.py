"""pandas, Polars and Arrow frames."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.tables.readers.columnar import Sliced, piece_rows, readable, wanted
from steepest.tables.readers.part import Part, Piece, Slab, Want


class Query(Part):
    """A lazy frame, which runs anew for each reading."""

    def __init__(self, name: str, source: pl.LazyFrame) -> None:
        with readable(name):
            super().__init__(name, source.collect_schema().names())
        self.source = source

    def pieces(self, want: Want) -> Iterator[Piece]:
        with readable(self.name):
            for frame in self.source.collect_batches(chunk_size=piece_rows(len(want.columns))):
                yield Piece(partial(wanted, frame.lazy(), self.columns, want), 0.0)


class Pandas(Part):
    """Converted a piece at a time, so that the frame is never copied whole. Its index is not a column."""

    def __init__(self, name: str, source: Any) -> None:
        super().__init__(name, list(source.columns))
        self._source = source

    def pieces(self, want: Want) -> Iterator[Piece]:
        step, height = piece_rows(len(want.columns)), len(self._source)
        for start in range(0, height, step):
            rows = self._source.iloc[start : start + step]
            yield Piece(partial(self._read, rows, want), min(1.0, (start + step) / height))

    def _read(self, rows: Any, want: Want) -> Slab:
        position = {column: index for index, column in enumerate(self.columns)}
        series = {column: _from_pandas(rows.iloc[:, position[column]]) for column in want.columns}
        return Slab(pl.DataFrame(series), len(rows))


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return pl.Series(column.to_numpy())
    if column.dtype.name == "category":
        levels = pl.Series([*map(str, column.cat.categories), None], dtype=pl.String)
        return levels.gather(column.cat.codes.to_numpy()).cast(pl.Categorical)
    try:
        if column.dtype.name.startswith(("period", "interval", "complex")):
            raise TypeError
        return pl.Series(column)
    except (TypeError, ValueError, OverflowError):
        # Mixed objects go through the rules for text.
        cells = zip(column.tolist(), column.isna().tolist(), strict=True)
        return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)


def frame_part(data: Any, name: str) -> Part:
    if isinstance(data, Part):
        return data
    if isinstance(data, pl.LazyFrame):
        return Query(name, data)
    if type(data).__module__.partition(".")[0] in ("pandas", "geopandas") and hasattr(data, "columns"):
        return Pandas(name, data)
    if isinstance(data, pl.DataFrame):
        return Sliced(name, data.lazy())
    if isinstance(data, dict) or hasattr(data, "__arrow_c_stream__"):
        with readable(name, TypeError, ValueError):
            return Sliced(name, pl.DataFrame(data, strict=False).lazy())
    raise InputError(
        f"A table is a path, a pattern, a pandas, Polars or Arrow frame, or a dict of columns, not "
        f"{type(data).__name__}. For arrays and sparse matrices, use steepest.LinearRegression."
    )
