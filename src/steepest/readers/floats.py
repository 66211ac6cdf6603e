"""Columns of any type as floats. A cell that is not a number or date of its column's kind is reported."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from steepest.readers.cells import is_opaque, stripped
from steepest.readers.dates import days, lack_century, read_dates
from steepest.readers.formats.part import RowError
from steepest.readers.kinds import Kind
from steepest.readers.numbers import PLAIN, may_be_bare, plain_numbers, read_numbers, usual_numbers
from steepest.readers.reading import DATE_ORDERS, Reading
from steepest.readers.scan import UnsettledRow


def as_floats(columns: list[pl.Series], kinds: Mapping[str, Kind], reading: Reading) -> Iterator[pl.Series]:
    quick = _quickly(columns, kinds)
    return (_column(cells, quick.get(cells.name), kinds[cells.name], reading) for cells in columns)


def as_text(cells: pl.Series) -> pl.Series:
    if is_opaque(cells.dtype):
        raise RowError(
            0, f"its cells are of the type {cells.dtype}. Leave the column out with --drop.", cells.name
        )
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)


def _quickly(columns: list[pl.Series], kinds: Mapping[str, Kind]) -> dict[str, pl.Series]:
    texts = [cells for cells in columns if cells.dtype == pl.String and kinds[cells.name].name == "number"]
    if not texts:
        return {}
    plain = (plain_numbers(pl.nth(at), kinds[cells.name].spelling) for at, cells in enumerate(texts))
    return pl.DataFrame(texts).select(plain).to_dict()


def _column(cells: pl.Series, quick: pl.Series | None, kind: Kind, reading: Reading) -> pl.Series:
    dtype = cells.dtype
    if kind.name == "number" and dtype.is_numeric():
        return cells if dtype == pl.Float64 else cells.cast(pl.Float64)
    if kind.name == "date" and isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        return days(cells)
    cells = as_text(cells)
    if quick is None and kind.name == "number":
        quick = _quickly([cells], {cells.name: kind})[cells.name]
    if quick is not None and not may_be_bare(kind.unit):
        quick = None  # a bare number needs a closer look
    if kind.name == "number" and (quick is None or quick.null_count() > len(cells) // 4):
        usual = usual_numbers(cells, kind.spelling, kind.unit)
        quick = usual if quick is None else quick.fill_null(usual)
    if quick is not None and quick.null_count() == cells.null_count():
        return quick
    rest = cells if quick is None else cells.set(quick.is_not_null(), None)
    distinct = rest.drop_nulls().unique(maintain_order=True)
    text = distinct.to_frame().select(stripped(pl.first(), reading.na)).to_series()
    values = _read(text, kind)

    def first(wrong: pl.Series) -> tuple[int, str]:
        at = wrong.arg_true()[0]
        return (cells == distinct[at]).arg_true()[0], text[at]

    if (strays := values.is_null() & text.is_not_null()).any():
        raise _stray(*first(strays), cells.name, kind, reading)
    if kind.name == "date" and (doubtful := lack_century(text, values)).any():
        row, cell = first(doubtful)
        raise RowError(
            row, f"{cell!r} could be in the 1960s or the 2060s. Write its year in full.", cells.name
        )
    slow = rest.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
    return slow if quick is None else quick.fill_null(slow)


def _read(text: pl.Series, kind: Kind) -> pl.Series:
    if kind.name == "date":
        return read_dates(text, kind.spelling)
    return read_numbers(text, kind.spelling, kind.unit)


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
    # A cell such as 3+, <0.5 or 1.2K has a value, and to call it missing would drop the rows at one end.
    missing = "" if re.search(r"\d", cell) else f"; or, if it means missing, add --na={marker}"
    return UnsettledRow(
        row,
        f"{shown} is not {what}. Correct it{missing}. "
        f"A fit can also take the column as categories (--categorical {name}) "
        f"or leave it out (--drop {name}).",
        column,
    )
