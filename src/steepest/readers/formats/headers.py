"""Where a table starts among the first rows of a sheet or text file, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from steepest.errors import InputError
from steepest.readers.cells import MISSING
from steepest.readers.names import counted, listing
from steepest.readers.reading import Reading

HEAD_ROWS = 200
# Numbers and dates, loosely: this only tells data from headings.
VALUE = re.compile(
    r"[-+−($€£¥]*[.,]?\d[-\d.,'/: \u00a0\u202f]*(?:[eE][-+]?\d+|T[\d:.+Z-]+)?[%€)]?|(?i:[-+]?inf(?:inity)?)"
)
_PLAIN = re.compile(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?")
_WHOLE = re.compile(r"[0-9]{1,18}")
_REMARK = re.compile(r"^#\s+(?!of\b)")


@dataclass(frozen=True)
class Layout:
    """The header (empty names if the table has none) and how many rows come before the data."""

    header: list[str]
    named: bool
    start: int
    notes: list[str]
    numeric: list[int]
    """The columns that mostly hold numbers or dates."""
    blank: list[str]


def find_layout(name: str, rows: list[list[str]], reading: Reading, row_names: bool = False) -> Layout:
    """With `row_names`, a header that is one cell short stands over the columns after the first."""
    top, blank = reading.skip or 0, {*MISSING, *reading.na}
    filled = {at: cells for at, row in enumerate(rows[top:], top) if any(cells := list(map(str.strip, row)))}
    if not filled:
        raise InputError(f"{name} is empty" + (f" after {counted(top, 'skipped row')}." if top else "."))
    body = list(filled.values())[len(filled) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = [row for row in body if len(row) == width]
    columns = ([cell for cell in cells if cell not in blank] for cells in zip(*body[-20:], strict=True))
    numeric = [at for at, cells in enumerate(columns) if 2 * sum(map(_is_value, cells)) > len(cells)]

    top = min(filled) if reading.skip is not None else _top(filled, body, numeric, blank)
    named, header, notes = reading.header, filled[top], []
    if named is None:
        below = [row for at, row in filled.items() if at > top and len(row) == width]
        named = _is_header(f"{name}, row {top + 1}", header, below, numeric, blank)
    if titles := sum(at < top and not _REMARK.match(row[0]) for at, row in filled.items()):
        notes.append(f"Skipped {counted(titles, 'row')} above the table in {name}.")
    if not named:
        notes.append(f"{name} has no header row, so columns are named by position, from 1.")
        return Layout([""] * max(width, len(header)), False, top, notes, numeric, list(blank))
    header = [_REMARK.sub("", header[0]), *header[1:]]  # NumPy writes its header as a remark
    if row_names and len(header) == width - 1 > 1 and all(header) and _are_row_names(body):
        header.insert(0, "")  # R writes them without a heading
    if any(any(row[len(header) :]) for row in body):
        raise InputError(
            f"{name}, row {top + 1}: the header has {counted(len(header), 'cell')}, but the rows below have "
            f"{width}. If that row is not the header, use --skip; if cells are split wrongly, quote them."
        )
    return Layout(header + [""] * (width - len(header)), True, top + 1, notes, numeric, list(blank))


def _is_value(cell: str) -> bool:
    return bool(VALUE.fullmatch(cell))


def _are_row_names(rows: list[list[str]]) -> bool:
    return len({row[0] for row in rows} - {""}) == len(rows)


def _count(row: list[str], numeric: list[int], blank: set[str]) -> tuple[int, int]:
    """The words and the values that a row has in the columns of numbers."""
    values = [_is_value(row[at]) for at in numeric if at < len(row) and row[at] not in blank]
    return values.count(False), values.count(True)


def _top(rows: dict[int, list[str]], body: list[list[str]], numeric: list[int], blank: set[str]) -> int:
    """The first row that spans the table, unless it is data and its header or more data stands above."""
    used = [at for at, cells in enumerate(zip(*body, strict=True)) if any(cells)]
    spanned, above = used[len(used) > 1 :], list[int]()  # A row index has no heading.
    for at, row in rows.items():
        size, (words, values) = (
            sum(own < len(row) and row[own] != "" for own in spanned),
            _count(row, numeric, blank),
        )
        if row[0].startswith("#") and row[0] not in blank and values <= words and at < max(rows):
            above = [at] if size == len(spanned) and len(row) <= len(body[0]) else []
        elif size == len(spanned) and (words or not row[0].endswith((":", "="))):
            return above[0] if above and words <= values else at
        elif (2 * size >= len(spanned) or values > words) and not row[0].endswith((":", "=")):
            if values > words:
                return above[0] if above else at
            above = [at]
    return above[0] if above else min(rows)


def _is_header(
    place: str, row: list[str], below: list[list[str]], numeric: list[int], blank: set[str]
) -> bool:
    if not below:
        return not any(map(_is_value, row))
    words, values = _count(row, numeric, blank)
    # A heading does not come again in its column, and does not end like the cell below, as '3 kg' does.
    texts = [at for at in set(range(min(len(row), len(below[0])))) - set(numeric) if row[at]]
    again = sum(any(other[at] == row[at] for other in below) for at in texts)
    is_index = not row[0] and all(row[1:]) and _are_row_names(below)
    if words > values + again or (is_index and (words or not values or below[0][0] in ("0", "1"))):
        return True
    if not words and not values:
        return 2 * again < len(texts) and _PLAIN.sub("0", repr(row)) != _PLAIN.sub("0", repr(below[0]))
    steps, labelled = _steps(row, numeric), bool(texts) and not again
    counting = bool(steps) and set(steps) == {1}
    if counting and (words or is_index):
        return True
    # Years, or the numbers of questions, rise from column to column as the rows below do not.
    rising = counting and (labelled or (values > 2 and "0" in row[:2]))
    rising |= len(steps) > 4 and min(steps) > 0 and min(_steps(below[0], numeric), default=0) <= 0
    apart = len(set(row)) == len(row) and values > 1 - labelled
    if (
        words
        or is_index
        or rising
        or (apart and all(_stands_apart(row[at], at, below) for at in numeric if at < len(row)))
    ):
        raise InputError(
            f"{place} ({listing(row, 6)}) could be column names or data. "
            "Say which with --header or --no-header."
        )
    return False


def _steps(row: list[str], numeric: list[int]) -> list[int]:
    """From each of its numbers to the next, if all are whole."""
    cells = [row[at] for at in numeric if at < len(row) and row[at]]
    return [int(b) - int(a) for a, b in pairwise(cells)] if all(map(_WHOLE.fullmatch, cells)) else []


def _stands_apart(cell: str, column: int, below: list[list[str]]) -> bool:
    """Whether it is far from the numbers below, whole where none of them is, or not plain where all are."""
    others = np.array([row[column] for row in below if _PLAIN.fullmatch(row[column])], float)
    if others.size < 3 or not _PLAIN.fullmatch(cell):
        return others.size == len(below) > 2
    value = float(cell)
    far = abs(value - np.median(others)) > 3 * np.ptp(others)
    return bool(far or (cell.isdecimal() and value != 0 and (others % 1).all()))
