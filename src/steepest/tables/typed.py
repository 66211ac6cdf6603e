"""A piece's cells as arrays of floats and codes. A cell that does not fit its column is reported."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.core.blocks import Sparse
from steepest.tables.cells import as_levels, is_opaque, stripped
from steepest.tables.dates import days, read_dates
from steepest.tables.evidence import examine
from steepest.tables.kinds import Kind
from steepest.tables.limits import MAX_INDEX
from steepest.tables.numbers import PLAIN, numeric_markers, plain_numbers, read_numbers, usual_numbers
from steepest.tables.options import DATE_ORDERS, Reading
from steepest.tables.readers.part import RowError, Want
from steepest.tables.readers.svmlight import PAIRS
from steepest.tables.scan import UnsettledRow


class Labels(NamedTuple):
    """Row i has the level `levels[codes[i]]`. Each piece numbers its own levels."""

    levels: pl.Series
    codes: np.ndarray


@dataclass(frozen=True)
class Typed:
    numbers: np.ndarray
    """Rows × numeric columns, column-major, NaN where missing."""
    gaps: Mapping[int, np.ndarray]
    """Which rows are missing, for each numeric column that had any."""
    labels: Mapping[str, Labels]
    pairs: Sparse | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> Typed:
        return Typed(
            self.numbers.T.take(rows, axis=1).T,
            {at: gap[rows] for at, gap in self.gaps.items()},
            {column: Labels(levels, codes[rows]) for column, (levels, codes) in self.labels.items()},
            self.pairs and Sparse.of(self.pairs.to_scipy()[rows]),
        )


def want_of(kinds: Mapping[str, Kind]) -> Want:
    plain = (Kind("number", "."), Kind("number", PLAIN))
    return Want(list(kinds), frozenset(column for column, kind in kinds.items() if kind in plain))


def convert(frame: pl.DataFrame, kinds: Mapping[str, Kind], reading: Reading) -> Typed:
    """Numeric columns come in the order of `kinds`."""
    columns = {column.name: column for column in frame.iter_columns()}
    numeric = [column for column, kind in kinds.items() if kind.is_numeric]
    numbers, gaps = np.empty((frame.height, len(numeric)), order="F"), {}
    quick = _quickly([columns[column] for column in numeric], kinds)
    for at, column in enumerate(numeric):
        kind, values = kinds[column], numbers[:, at]
        _copy(_floats(columns[column], quick.get(column), kind, reading), values)
        if kind.name == "number" and (markers := numeric_markers(reading.na, kind.spelling)):
            values[np.isin(values, markers)] = np.nan
        if not np.isfinite(values).all():
            gaps[at] = np.isnan(values)
            if (infinite := np.isinf(values)).any():
                row = int(infinite.argmax())
                message = (
                    f"{values[row]} is not a finite number. If it means missing, add --na={values[row]}."
                )
                raise RowError(row, message, column)
    labels, pairs = {}, None
    for column, kind in kinds.items():
        if kind.name == "category":
            labels[column] = _labels(columns[column], reading.na)
        elif kind.name == "pairs":
            pairs = _pairs(columns[column])
        elif kind.name == "empty" and column in columns:
            _check_empty(columns[column], reading.na)
    return Typed(numbers, gaps, labels, pairs)


def _copy(source: pl.Series, target: np.ndarray) -> None:
    chunks = source.get_chunks() if len(source) > 10_000 else [source]
    np.concatenate([chunk.to_numpy() for chunk in chunks], out=target)


def _quickly(columns: list[pl.Series], kinds: Mapping[str, Kind]) -> dict[str, pl.Series]:
    texts = [cells for cells in columns if cells.dtype == pl.String and kinds[cells.name].name == "number"]
    if not texts:
        return {}
    plain = (plain_numbers(pl.nth(at), kinds[cells.name].spelling) for at, cells in enumerate(texts))
    return pl.DataFrame(texts).select(plain).to_dict()


def _floats(cells: pl.Series, quick: pl.Series | None, kind: Kind, reading: Reading) -> pl.Series:
    dtype = cells.dtype
    if kind.name == "number" and dtype.is_numeric():
        return cells if dtype == pl.Float64 else cells.cast(pl.Float64)
    if kind.name == "date" and isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        return days(cells)
    cells = _text(cells)
    if quick is None and kind.name == "number":
        quick = _quickly([cells], {cells.name: kind})[cells.name]
    if quick is not None and kind.unit == "%":
        quick = None  # a bare number among percentages needs a closer look
    if kind.name == "number" and (quick is None or quick.null_count() > len(cells) // 4):
        usual = usual_numbers(cells, kind.spelling, kind.unit)
        quick = usual if quick is None else quick.fill_null(usual)
    if quick is not None and quick.null_count() == cells.null_count():
        return quick
    rest = cells if quick is None else cells.set(quick.is_not_null(), None)
    distinct = rest.drop_nulls().unique(maintain_order=True)
    text = distinct.to_frame().select(stripped(pl.first(), reading.na)).to_series()
    values = _read(text, kind)
    if (strays := values.is_null() & text.is_not_null()).any():
        at = strays.arg_true()[0]
        raise _stray((cells == distinct[at]).arg_true()[0], text[at], cells.name, kind, reading)
    slow = rest.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
    return slow if quick is None else quick.fill_null(slow)


def _read(text: pl.Series, kind: Kind) -> pl.Series:
    if kind.name == "date":
        return read_dates(text, kind.spelling)
    return read_numbers(text, kind.spelling, kind.unit)


def _text(cells: pl.Series) -> pl.Series:
    if is_opaque(cells.dtype):
        raise RowError(
            0, f"its cells are of the type {cells.dtype}. Leave the column out with --drop.", cells.name
        )
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)


def _stray(row: int, cell: str, column: str, kind: Kind, reading: Reading) -> RowError:
    is_date = kind.name == "date"
    spellings = DATE_ORDERS if is_date else (".", ",")
    fits = [way for way in spellings if _read(pl.Series([cell]), replace(kind, spelling=way))[0] is not None]
    shown = repr(cell[:80])
    if fits and kind.spelling in (None, PLAIN):
        option = "--date-order" if is_date else "--decimal"
        ways = " or ".join(f"{option} {way if is_date else repr(way)}" for way in fits)
        doubt = (
            "the order of day, month and year" if is_date else "whether the mark is for decimals or thousands"
        )
        return UnsettledRow(row, f"nothing shows {doubt} in {shown}. Say which with {ways}.", column)
    if fits:
        have = (
            f"are read in the order {kind.spelling}"
            if is_date
            else f"have the decimal mark {kind.spelling!r}"
        )
        option = "--date-order" if is_date else "--decimal"
        return RowError(row, f"{shown} does not fit: this column's {kind.name}s {have} ({option}).", column)
    what = f"a number in {kind.unit}" if kind.unit else f"a {kind.name}"
    marker, name = (shlex.quote(text[:80]) for text in (cell, column))
    return RowError(
        row,
        f"{shown} is not {what}. Correct it; or, if it means missing, add --na={marker}. "
        f"A fit can also take the column as categories (--categorical {name}) "
        f"or leave it out (--drop {name}).",
        column,
    )


def _labels(cells: pl.Series, na: tuple[str, ...]) -> Labels:
    text = _text(cells).fill_null("")
    distinct = text.unique(maintain_order=True)
    names = as_levels(distinct, na)
    levels = names if names is distinct else names.unique(maintain_order=True)
    codes = np.arange(len(text), dtype=np.int32) if len(distinct) == len(text) else _positions(text, distinct)
    return Labels(levels, codes if len(levels) == len(names) else _positions(names, levels)[codes])


def _positions(cells: pl.Series, distinct: pl.Series) -> np.ndarray:
    return cells.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)


def _pairs(cells: pl.Series) -> Sparse:
    if cells.dtype != PAIRS:
        raise RowError(0, "it does not hold the index:value pairs of svmlight text.", cells.name)
    lengths = cells.list.len()
    index, value = cells.filter(lengths > 0).explode().struct.unnest()
    starts = np.append(0, lengths.to_numpy().cumsum()).astype(np.int32)
    return Sparse(value.to_numpy(), index.to_numpy().astype(np.int32), starts, MAX_INDEX + 1)


def _check_empty(cells: pl.Series, na: tuple[str, ...]) -> None:
    if cells.null_count() < len(cells) and examine(cells.to_frame(), na)[cells.name].counts["filled"]:
        raise UnsettledRow(0, "the column was empty at the first reading, and is not now.", cells.name)
