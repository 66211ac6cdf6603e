"""pandas and Polars frames."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from math import isnan
from typing import Any

import numpy as np
import polars as pl

from steepest.readers.formats.part import (
    Numbers,
    Part,
    Piece,
    Slab,
    Want,
    piece_rows,
    readable,
    stored_numbers,
)


class Query(Part):
    """A lazy frame, which runs anew for each reading."""

    def __init__(self, name: str, source: pl.LazyFrame) -> None:
        with readable(name):
            self._schema = source.collect_schema()
        super().__init__(name, self._schema.names())
        self.source = source

    def order(self, column: str) -> list[str]:
        return _enumerated(self._schema.dtypes()[self.columns.index(column)])

    def _pieces(self, want: Want) -> Iterator[Piece]:
        with readable(self.name):
            source = self.source.select(pl.nth(self.places(want) or [0]))
            for frame in source.collect_batches(chunk_size=piece_rows(len(want.columns))):
                named = pl.DataFrame(dict(zip(want.columns, frame, strict=False)))
                yield Piece(partial(Slab, named, frame.height), 0.0)


def _enumerated(dtype: pl.DataType) -> list[str]:
    return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []


class _Held(Part):
    """A frame in memory. It is converted a piece at a time."""

    in_memory = True

    def __init__(self, name: str, source: Any, header: Sequence[object]) -> None:
        super().__init__(name, header)
        self._source, self.height = source, len(source)

    def _pieces(self, want: Want) -> Iterator[Piece]:
        read, height = self._reader(want), len(self._source)
        # The products of many columns are summed over more rows than columns at a time.
        width = len(want.columns)
        step = want.rows or max(piece_rows(width), min(4 * width + 1, 4100, 10 * piece_rows(width)))
        for begin in range(0, height, step):
            end = min(begin + step, height)
            yield Piece(partial(read, begin, end), end / height)

    @abstractmethod
    def _reader(self, want: Want) -> Callable[[int, int], Slab]:
        """What gives the rows from one number up to another."""


class Polars(_Held):
    def __init__(self, name: str, source: pl.DataFrame) -> None:
        super().__init__(name, source, source.columns)

    def order(self, column: str) -> list[str]:
        return _enumerated(self._source.to_series(self.columns.index(column)).dtype)

    def stored(self) -> set[str]:
        return stored_numbers(self.columns, self._source.dtypes)

    def with_values(self) -> set[str]:
        if not self.height or len(self.stored()) < len(self.columns):
            return set()
        cells = zip(self.columns, self._source.row(0), strict=True)
        return {column for column, cell in cells if cell is not None and not isnan(cell)}

    def _reader(self, want: Want) -> Callable[[int, int], Slab]:
        frame = self._source
        if frame.columns != self.columns:
            frame = frame.clone()
            frame.columns = self.columns
        frame = want.of(frame)
        return lambda begin, end: Slab(frame.slice(begin, end - begin), end - begin)


class Pandas(_Held):
    """Its index is not a column."""

    def __init__(self, name: str, source: Any) -> None:
        super().__init__(name, source, source.columns.tolist())
        self._numeric = [
            isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in source.dtypes.tolist()
        ]

    def order(self, column: str) -> list[str]:
        return declared_levels(self._source.iloc[:0, self.columns.index(column)].dtype)

    def stored(self) -> set[str]:
        return set(compress(self.columns, self._numeric))

    def with_values(self) -> set[str]:
        if not (self.height and all(self._numeric)):
            return set()
        return set(compress(self.columns, ~np.isnan(self._source.iloc[:1].to_numpy(np.float64)[0])))

    def _reader(self, want: Want) -> Callable[[int, int], Slab]:
        source, stored = self._source, self.stored()
        position = {column: at for at, column in enumerate(self.columns)}
        names = [column for column in want.numbers if column in stored]
        moved, places = set(names), np.array([position[column] for column in names], np.intp)
        others = {column: source.iloc[:, position[column]] for column in want.columns if column not in moved}

        def read(begin: int, end: int) -> Slab:
            whole = end - begin == len(source)
            series = {
                name: _from_pandas(own if whole else own.iloc[begin:end]) for name, own in others.items()
            }
            if not names:
                return Slab(pl.DataFrame(series), end - begin)
            rows = source if whole else source.iloc[begin:end]
            # Columns that share one array of float64 come back as a view of it.
            values = (rows if names == self.columns else rows.take(places, axis=1)).to_numpy(np.float64)
            return Slab(pl.DataFrame(series), end - begin, numbers=Numbers(names, values))

        return read


def declared_levels(dtype: Any) -> list[str]:
    """Of a pandas type."""
    return list(map(str, dtype.categories.tolist())) if dtype.name == "category" else []


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return pl.Series(column.to_numpy())
    if column.dtype.name == "category":
        levels = declared_levels(column.dtype)
        return pl.Series([*levels, None], dtype=pl.Enum(list(dict.fromkeys(levels))))[column.array.codes]
    if column.dtype.kind == "M" and getattr(column.dt, "tz", None):
        column = column.dt.tz_convert(None)  # Polars knows no zones such as +05:30.
    try:
        if column.dtype.name.startswith(("period", "interval", "complex")):
            raise TypeError
        return pl.Series(column)
    except (TypeError, ValueError, OverflowError):
        # Mixed objects go through the rules for text.
        cells = zip(column.tolist(), column.isna().tolist(), strict=True)
        return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)
