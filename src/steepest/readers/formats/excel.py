"""One sheet of a workbook, through calamine."""

import datetime
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import python_calamine as calamine

from steepest.errors import InputError
from steepest.readers.formats.headers import HEAD_ROWS, find_layout
from steepest.readers.formats.margins import data_rows, without_footer
from steepest.readers.formats.part import Part, Piece, Slab, Want, readable
from steepest.readers.limits import MAX_WORKBOOK_BYTES
from steepest.readers.names import listing
from steepest.readers.reading import Reading

_TIMES = (datetime.time, datetime.timedelta)


class Sheet(Part):
    typed = False

    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        with readable(name, calamine.CalamineError, zipfile.BadZipFile):
            rows, title, others = _load(path, name, reading.sheet)
        head = [list(map(_text, row)) for row in rows[: HEAD_ROWS + (reading.skip or 0)]]
        self._layout = layout = find_layout(name, head, reading)
        super().__init__(name, layout.header, layout.named)
        self.notes += layout.notes
        if others and reading.sheet is None:
            self.notes.append(
                f"Read sheet {title!r} of {name}; --sheet chooses among {listing(others)} instead."
            )
        self.first_row, self.size = layout.start + 1, path.stat().st_size
        columns = list(zip(*rows[layout.start :], strict=True)) or [()] * len(self.columns)
        self._cells = list(map(_series, columns))
        if times := [
            own for own, cell in zip(self.columns, rows[-1], strict=True) if isinstance(cell, _TIMES)
        ]:
            self.notes.append(f"Times and durations count as hours: {listing(times)}.")

    def _pieces(self, want: Want) -> Iterator[Piece]:
        def read() -> Slab:
            slab = data_rows(
                pl.DataFrame(dict(zip(self.own, self._cells, strict=True))), self._layout, want.gaps
            )
            slab = slab if want.gaps else without_footer(slab, list)
            return replace(slab, frame=want.of(slab.frame))

        yield Piece(read, 1.0)


def _load(path: Path, name: str, wanted: str | None) -> tuple[list[list[Any]], str, list[str]]:
    """The wanted sheet, or else the first visible one that holds a table; its title; the other titles."""
    merges = True
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            merges = "content.xml" not in archive.namelist()  # calamine cannot see those of OpenDocument
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{name} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB. Save the sheet as CSV."
                )
    with path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    titles, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=merges)
    visible = [own.name for own in book.sheets_metadata if own.visible == calamine.SheetVisibleEnum.Visible]
    if wanted is None:
        tables = (own for own in map(load, visible) if own.width > 1 and own.height > 2)
        sheet = next(tables, None) or load((visible or titles)[0])
    elif str(wanted) in titles:
        sheet = load(str(wanted))
    elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        sheet = load(titles[int(wanted) - 1])
    else:
        raise InputError(f"{name} has no sheet {wanted!r}. Its sheets are {listing(titles)}.")
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    if sheet.start and (left := sheet.start[1]):
        rows = [row[left:] for row in rows]
    return rows, sheet.name, [other for other in visible if other != sheet.name]


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(hours=1)
    return "" if cell is None else str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _series(cells: Sequence[Any]) -> pl.Series:
    """Numbers, if all its cells are. Anything else goes through the rules for text."""
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    return pl.Series(cells if types <= {str} else list(map(_text, cells)), dtype=pl.String)
