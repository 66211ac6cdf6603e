"""Frames as one sheet of a workbook, in which text stays text."""

from collections.abc import Iterator
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl
from xlsxwriter import Workbook

from steepest.errors import InputError

_MOST_ROWS, _MOST_COLUMNS, _LONGEST = 1_048_576, 16_384, 32_767
_EXACT = 10**15
"""Excel keeps 15 digits, so a longer whole number, such as an identifier, is written as text."""


def write_workbook(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """There must be a frame. Rows go to a temporary file as they come."""
    first, at = next(frames), 0
    options = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
    with TemporaryDirectory() as folder, Workbook(file, options | {"tmpdir": folder}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, first.width - 1, 20)
        styles = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": style}) for kind, style in styles.items()}
        sheet.write_row(0, 0, first.columns, book.add_format({"bold": True}))
        for frame in chain([first], frames):
            if at + frame.height >= _MOST_ROWS or frame.width > _MOST_COLUMNS:
                raise InputError(
                    f"A sheet holds {_MOST_ROWS - 1:,} rows and {_MOST_COLUMNS:,} columns. Write .csv."
                )
            own = [formats.get(dtype.base_type()) for dtype in frame.dtypes]
            for row in pl.DataFrame(list(map(_held, frame))).iter_rows():
                at += 1
                for column, (value, style) in enumerate(zip(row, own, strict=True)):
                    sheet.write(at, column, value, style)


def _held(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _EXACT).any():
        return column.cast(pl.String)
    if column.dtype == pl.String and (column.str.len_chars() > _LONGEST).any():
        raise InputError(
            f"A cell of {column.name!r} has over {_LONGEST:,} characters, which a sheet cannot hold."
        )
    return column
