"""The rows of a sheet or text file that are not data: empty ones, the header again, a total, a footnote."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from steepest.readers.cells import MISSING
from steepest.readers.formats.headers import VALUE, Layout
from steepest.readers.formats.part import RowError, Slab
from steepest.readers.numbers import readings

TOTAL = (
    r"(?i)\b(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|(?:gesamt)?ergebnis|totale|totaal"
    r"|итого|合计|总计|合計|総計|합계)\b"
)
_STATISTIC = re.compile(
    r"(?i)(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|st\w*\.? ?dev\w*)\W*$"
)
_FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?) ?:|\(\d+ rows?(?: affected)?\)|©|\x1a")
_FOOTER_ROWS = 20


def data_rows(
    frame: pl.DataFrame, layout: Layout, counted: np.ndarray | bool, after_gap: bool = False
) -> Slab:
    """Leave out the header where it comes again, and empty rows unless they are `counted`."""
    thin = empty_rows(frame, 1)
    empty, headers = empty_rows(frame) if thin.any() else thin, _repeated_headers(frame, layout.header)
    if frame.width > 1:
        _refuse_second_table(frame, layout, np.flatnonzero(np.append(after_gap, thin)[:-1] & ~thin), headers)
    data = ~empty | counted
    data[headers] = False
    kept = np.flatnonzero(data)
    return Slab(frame, frame.height) if data.all() else Slab(frame[kept], frame.height, kept, len(headers))


def empty_rows(frame: pl.DataFrame, first_column: int = 0) -> np.ndarray:
    empty = np.ones(frame.height, dtype=bool)
    for column in map(frame.to_series, range(first_column, frame.width)):
        if column.dtype == pl.String:
            empty &= (column.str.strip_chars().fill_null("") == "").to_numpy()
        else:
            empty &= column.has_nulls() and column.is_null().to_numpy()
        if not empty.any():
            break
    return empty


def _repeated_headers(frame: pl.DataFrame, header: list[str]) -> np.ndarray:
    """As where files were joined end to end."""
    rows = np.arange(frame.height if sum(map(bool, header)) > 1 else 0)
    for column, title in zip(frame.iter_columns(), header, strict=True):
        if not rows.size or (title and column.dtype != pl.String):
            return rows[:0]
        cells = (column if rows.size == len(column) else column.gather(rows)).cast(pl.String).fill_null("")
        rows = rows[(cells.str.strip_chars(" \t\ufeff") == title).to_numpy()]
    return rows


def _refuse_second_table(frame: pl.DataFrame, layout: Layout, rows: np.ndarray, headers: np.ndarray) -> None:
    """Those `rows` follow a gap or a title. A table begins at one that has headings in place of numbers."""
    starts, named = np.intersect1d(rows, headers), [at for at in layout.numeric if layout.header[at]]
    for at in named if rows.size else ():
        cells = frame.to_series(at).gather(rows).cast(pl.String).fill_null("").str.strip_chars()
        rows = rows[(~cells.is_in(layout.blank) & cells.str.contains(r"^\pL")).to_numpy()]
    if (starts := np.union1d(starts, rows if named else rows[:0])).size:
        raise RowError(int(starts[0]), "a second table begins here. Save each table in a file of its own.")


def without_footer(slab: Slab, earlier: Callable[[], Iterable[pl.DataFrame]]) -> Slab:
    """Leave out footnotes, and a total with the statistics below it if it does add up the rows above."""
    frame, end = slab.frame, len(slab)
    for row in range(end - 1, max(-1, end - _FOOTER_ROWS), -1):
        cells = [text for cell in frame.row(row) if cell is not None and (text := str(cell).strip())]
        words = [cell for cell in cells if cell not in MISSING and not VALUE.fullmatch(cell)]
        if not words:
            break
        if row == end - 1 and words == cells and _FOOTNOTE.match(words[0]):
            end = row
        elif any(re.search(TOTAL, word) for word in words):
            total, above = _sums(frame[row]), sum(map(_sums, earlier()), _sums(frame[:row]))
            if (agree(total, above) & (total != _sums(frame[:row].tail(1)))).any():
                end = row
            break
        elif len(cells) > 1 and not _STATISTIC.match(words[0]):
            break
    kept = np.arange(end) if slab.kept is None else slab.kept[:end]
    return slab if end == len(slab) else Slab(frame[:end], slab.length, kept, slab.totals + len(slab) - end)


def _sums(frame: pl.DataFrame) -> np.ndarray:
    """Of each column, under either decimal mark."""
    texts = (column.cast(pl.String).str.strip_chars() for column in frame.iter_columns())
    return np.array([readings(text).select(".", ",").sum().row(0) for text in texts])


@np.errstate(over="ignore", invalid="ignore")
def agree(totals: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """A sheet shows its numbers rounded."""
    return (np.abs(totals - sums) <= 1e-4 * np.abs(sums)) & (sums != 0)
