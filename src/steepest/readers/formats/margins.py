"""What people put among a table's rows besides data: totals, footnotes, and the header once more."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

_TOTAL = (
    r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt(?:ergebnis)?|totale|totaal|total g[eé]n[eé]ral"
    r"|итого|合计|总计|合計|総計|합계"
)
TOTAL = rf"(?i)^\s*(?:{_TOTAL}):?\s*$"
SUBTOTAL = rf"(?i)\b(?:{_TOTAL}|ergebnis)\b"
"""Such as 'East Total'."""
_STATISTIC = re.compile(
    r"(?i)\s*(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|st\w*\.? ?dev\w*)[.:\s]*$"
)
_FOOTNOTE = re.compile(r"(?i)\s*(?:(?:sources?|notes?) ?:|\(\d+ rows?(?: affected)?\)|©|\x1a)")
_MOST_ROWS = 20


def footer_rows(frame: pl.DataFrame, filled: np.ndarray) -> int:
    """How many of the last `filled` rows are a total or a footnote, or statistics and remarks below one."""
    found = 0
    for count, row in enumerate(filled[:0:-1][:_MOST_ROWS].tolist(), 1):
        cells = [(at, cell) for at, cell in enumerate(frame.row(row)) if _is_filled(cell)]
        words = [(at, cell) for at, cell in cells if isinstance(cell, str) and not _is_number(cell)]
        if not words:
            break
        is_footnote = len(words) == len(cells) and _FOOTNOTE.match(words[0][1])
        if is_footnote or any(re.match(TOTAL, cell) and _is_label(frame, at) for at, cell in words):
            found = count
        elif len(cells) > 1 and not _STATISTIC.match(words[0][1]):
            break
    return found


def _is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _is_number(cell: str) -> bool:
    return not cell.strip("0123456789+-.,eE ")


def _is_label(frame: pl.DataFrame, column: int) -> bool:
    """A word that comes again in its column is a level."""
    cells = frame.to_series(column)
    return cells.filter(cells.str.contains(TOTAL)).is_unique().all()


def repeated_headers(frame: pl.DataFrame, header: Sequence[str]) -> np.ndarray:
    """The rows that are the header again, as where files were joined end to end."""
    rows = np.arange(frame.height if sum(map(bool, header)) > 1 else 0)
    for column, title in zip(map(frame.to_series, range(frame.width)), header, strict=True):
        if not rows.size or column.dtype != pl.String:
            return rows[:0]
        cells = (column if rows.size == len(column) else column.gather(rows)).fill_null("")
        rows = rows[(cells.str.strip_chars(" \t\ufeff") == title).to_numpy()]
    return rows
