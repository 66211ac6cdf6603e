"""One sheet of a workbook, through fastexcel."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from steepest.errors import InputError
from steepest.readers.formats.headers import HEAD_ROWS, find_layout
from steepest.readers.formats.part import Part, Piece, Slab, Want, rows_with_data
from steepest.readers.limits import MAX_WORKBOOK_BYTES
from steepest.readers.names import listing
from steepest.readers.reading import Reading


class Sheet(Part):
    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        try:
            cells, title, others = _load(path, name, reading.sheet)
        except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
            raise InputError(f"{name} cannot be read as a workbook: {str(error).splitlines()[0]}.") from None
        head = cells.head(HEAD_ROWS + (reading.skip or 0)).fill_null("").rows()
        layout = find_layout(name, [list(row) for row in head], reading)
        super().__init__(name, layout.header, layout.named)
        self.notes += layout.notes
        if others and reading.sheet is None:
            self.notes.append(
                f"Read sheet {title!r} of {name}; --sheet chooses among {listing(others)} instead."
            )
        self.first_row, self.size = layout.start + 1, path.stat().st_size
        self._cells, self._header = cells.slice(layout.start), layout.header

    def pieces(self, want: Want) -> Iterator[Piece]:
        yield Piece(partial(self._read, want), 1.0)

    def _read(self, want: Want) -> Slab:
        frame = self._cells.rename(dict(zip(self._cells.columns, self.columns, strict=True)))
        slab = rows_with_data(frame, last=True, gaps=lambda: want.gaps, header=self._header)
        return replace(slab, frame=want.of(slab.frame))


def _load(path: Path, name: str, wanted: str | None) -> tuple[pl.DataFrame, str, list[str]]:
    """The cells of the wanted sheet, or else of the first that holds a table; its title; the other titles."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{name} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB. Save the sheet as CSV."
                )
    book = fastexcel.read_excel(path.read_bytes())
    titles = book.sheet_names
    if wanted is None:
        sheets = (book.load_sheet(title, header_row=None, dtypes="string") for title in titles)
        title = next((sheet.name for sheet in sheets if sheet.width > 1 and sheet.height > 2), titles[0])
    elif str(wanted) in titles:
        title = str(wanted)
    elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        title = titles[int(wanted) - 1]
    else:
        raise InputError(f"{name} has no sheet {wanted!r}. Its sheets are {listing(titles)}.")
    text = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
    floats = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
    cells = pl.DataFrame([_all_digits(text[column], floats[column]) for column in text.columns])
    return cells, title, [other for other in titles if other != title]


def _all_digits(text: pl.Series, floats: pl.Series) -> pl.Series:
    """As text, fastexcel rounds numbers to nine decimals; as floats, it loses the words among them."""
    shown = text.cast(pl.Float64, strict=False)
    return floats.cast(pl.String).zip_with((shown != floats).fill_null(False), text).alias(text.name)
