"""Where a table starts among the first rows of a sheet or text file, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from steepest.errors import InputError
from steepest.readers.cells import MISSING
from steepest.readers.names import counted, listing
from steepest.readers.reading import Reading

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 60
# Numbers and dates, loosely: this only tells data from headings.
_VALUE = re.compile(
    r"[-+−($€£¥]*[.,]?\d[-\d.,'/: \u00a0\u202f]*(?:[eE][-+]?\d+|T[\d:.+Z-]+)?[%€)]?|(?i:[-+]?inf(?:inity)?)"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_REMARK = re.compile(r"^#\s+(?!of\b)")


@dataclass(frozen=True)
class Layout:
    """The header (empty names if the table has none) and how many rows come before the data."""

    header: list[str]
    named: bool
    start: int
    notes: list[str]


def find_layout(name: str, rows: list[list[str]], reading: Reading, row_names: bool = False) -> Layout:
    """With `row_names`, a header that is one cell short stands over the columns after the first."""
    rows = [[cell.strip() for cell in row] for row in rows]
    top = reading.skip or 0
    filled = [index for index in range(top, len(rows)) if any(rows[index])]
    if not filled:
        raise InputError(f"{name} is empty" + (f" after {counted(top, 'skipped row')}." if top else "."))
    body = [rows[index] for index in filled[len(filled) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    blank = {*MISSING, *reading.na}
    numeric = [column for column in range(width) if _holds_values(body[-20:], column, blank)]

    top = filled[0] if reading.skip is not None else _top(rows, filled, numeric, blank)
    named = reading.header
    if named is None:
        below = [rows[index] for index in filled if index > top]
        named = _is_header(f"{name}, row {top + 1}", rows[top], below, numeric, blank)
    notes = []
    if titles := sum(index < top and not _REMARK.match(rows[index][0]) for index in filled):
        notes.append(f"Skipped {counted(titles, 'row')} above the table in {name}.")
    if not named:
        notes.append(f"{name} has no header row, so columns are named by position, from 1.")
        return Layout([""] * max(width, len(rows[top])), False, top, notes)
    header = [_REMARK.sub("", rows[top][0]), *rows[top][1:]]  # NumPy writes its header as a remark
    if row_names and len(header) == width - 1 > 1 and all(header) and all(row[-1] for row in body):
        labels = [row[0] for row in body]
        if len(set(labels)) == len(labels):
            header.insert(0, "")  # R writes row names without a heading
    if any(any(row[len(header) :]) for row in body if len(row) == width):
        raise InputError(
            f"{name}, row {top + 1}: the header has {counted(len(header), 'cell')}, but the rows below have "
            f"{width}. If that row is not the header, use --skip; if cells are split wrongly, quote them."
        )
    return Layout(header + [""] * (width - len(header)), True, top + 1, notes)


def _holds_values(rows: list[list[str]], column: int, blank: set[str]) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column] not in blank]
    return 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > len(cells)


def _split(row: list[str], numeric: list[int], blank: set[str]) -> tuple[list[str], list[str]]:
    """The words and the values that a row has in the columns of numbers."""
    cells = [row[column] for column in numeric if column < len(row) and row[column] not in blank]
    return [cell for cell in cells if not _VALUE.fullmatch(cell)], list(filter(_VALUE.fullmatch, cells))


def _top(rows: list[list[str]], filled: list[int], numeric: list[int], blank: set[str]) -> int:
    """The first row of the table: the fullest row of words before the data, else the first row of data."""
    sizes = {index: sum(map(bool, rows[index])) for index in filled}
    usual = sorted(sizes.values())[len(sizes) // 2]
    headings, data = [], []
    for index in filled[:_MOST_TITLE_ROWS]:
        words, values = _split(rows[index], numeric, blank)
        remark = rows[index][0].startswith("#") and rows[index][0] not in blank
        if words or not values:
            if sizes[index] >= min(usual, max(2, usual // 2)) or (
                words and not rows[index][0] and usual == 2
            ):
                headings.append((-sizes[index], remark, index))
        elif not remark:
            data.append(index)
            if 2 * sizes[index] > usual and not rows[index][0].endswith((":", "=")):
                break
        if not numeric and not remark and sizes[index] >= usual:
            break
    if headings:
        return min(headings)[2]
    return data[0] if data else filled[0]


def _same_measure(cell: str, other: str) -> bool:
    """Such as '3 kg' and '12.5 kg'."""
    first, second = _VALUE.match(cell), _VALUE.match(other)
    return bool(first and second and cell[first.end() :] == other[second.end() :])


def _is_header(
    place: str, row: list[str], below: list[list[str]], numeric: list[int], blank: set[str]
) -> bool:
    if not below:
        return not any(_VALUE.fullmatch(cell) for cell in row)
    words, values = _split(row, numeric, blank)
    # A heading does not come again in its column.
    texts = [(at, row[at]) for at in set(range(len(row))) - set(numeric) if row[at]]
    again = sum(any(other[at : at + 1] == [cell] for other in below) for at, cell in texts)
    if not words and not values:
        alike = all(map(_same_measure, row, below[0]))
        return 2 * again < len(texts) and not alike
    whole = [int(value) for value in values if value.isdecimal()]
    rising = len(whole) == len(values) > 1 and all(a < b for a, b in pairwise(whole))
    counting = rising and whole[-1] - whole[0] == len(whole) - 1
    if (words and counting) or len(words) > len(values) + again:
        return True
    if counting and whole[0] == 0 and not row[0]:
        return True  # pandas, with its default names
    years = (
        rising
        and all(map(_YEAR.fullmatch, values))
        and not all(map(_YEAR.fullmatch, _split(below[0], numeric, blank)[1]))
    )
    if words or years or (counting and len(whole) > 2 and whole[0] == 0):
        raise InputError(
            f"{place} ({listing(row, 6)}) could be column names or data. "
            "Say which with --header or --no-header."
        )
    return False
