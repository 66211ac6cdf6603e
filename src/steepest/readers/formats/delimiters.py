"""How lines of text split into cells: which separator they have, and what their quotes do."""

import csv
import re
from collections import Counter

import numpy as np
import polars as pl

from steepest.readers.formats.part import RowError
from steepest.readers.limits import MAX_LINE_BYTES
from steepest.readers.names import counted

ALIGNED = " "
_SEPARATORS = ("\t", ";", "|", ",", ALIGNED)  # among equals, the first wins: '1,5;2,5' has semicolons
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_SPACED_NUMBERS = re.compile(r"\s*[-+\d.]+(?:\s+[-+\d.?]+)* {2,}[-+\d.]")


def rows_of(lines: list[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    if separator == ALIGNED:
        lines = [line.replace("\t", " ").replace("\u00a0", " ").strip() + "\n" for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _has_decimal_commas(line: str) -> bool:
    """Whether spaces part the line's cells, and any comma stands within a number."""
    cells = line.split()
    return len(cells) > 1 and all(_COMMA_NUMBER.fullmatch(cell) for cell in cells if "," in cell)


def separator_of(lines: list[str]) -> str:
    """The one that splits most lines into the same number of cells."""
    lines = [line for line in lines if line.strip() and not line.startswith("# ")] or lines
    scores, text = {}, "".join(lines)
    for separator in _SEPARATORS:
        if not any(mark in text for mark in (" \t\u00a0" if separator == ALIGNED else separator)):
            continue
        rows = [row for row in rows_of(lines, separator) if row]
        width = Counter(map(len, rows[len(rows) // 2 :] or [[]])).most_common(1)[0][0]
        if width > 1:
            # Text cells often hold the same count of spaces, and title rows hold anything.
            share = sum(len(row) >= width if separator != ALIGNED else len(row) == width for row in rows)
            scores[separator] = share / len(rows)
            if separator == "\t" and _SPACED_NUMBERS.match(rows[-1][0]):
                return ALIGNED
    if scores.get(ALIGNED, 0) >= scores.get(",", 2) and all(map(_has_decimal_commas, lines[-20:])):
        del scores[","]
    marked = {separator: share for separator, share in scores.items() if separator != ALIGNED}
    if max(marked.values(), default=0) >= min(0.5, scores.get(ALIGNED, 0)) and marked:
        return max(marked, key=marked.__getitem__)
    # Below a heading of one word, words with spaces are one column.
    is_prose = bool(lines) and len(lines[0].split()) == 1 and not re.search(r"\d", "".join(lines[1:]))
    return ALIGNED if scores.get(ALIGNED, 0) >= 0.5 and not is_prose else ","


def well_quoted(text: bytes, separator: str) -> tuple[bytes, bool]:
    """The text with quotes only around whole cells, as Polars needs it, and whether the last is still open.

    As in spreadsheets and pandas, a quote opens a cell only at its start: that of 12" pipe is a letter.
    """
    marks = b" \t" if separator == ALIGNED else separator.encode()
    letters, is_edge = np.frombuffer(b"\n" + text + b"\n", np.uint8), np.zeros(256, bool)
    is_edge[list(marks + b'"\r\n')] = True
    quotes = np.flatnonzero(letters == ord('"'))
    if is_edge[letters[quotes[::2] - 1]].all() and is_edge[letters[quotes[1::2] + 1]].all():
        return text, quotes.size % 2 == 1
    is_open, inner = False, b"[^" + re.escape(marks) + b"\r\n]"

    def requoted(cell: re.Match[bytes]) -> bytes:
        nonlocal is_open
        inside, closing, rest = cell.groups(b"")
        is_open = cell[1] is not None and not closing
        return b'"' + inside + rest.replace(b'"', b'""') + b'"' * (not is_open)

    cells = rb'(?<!%b)(?=%b*")(?: *"((?:[^"]++|"")*+)("?))?(%b*)' % (inner, inner, inner)
    return re.sub(cells, requoted, text), is_open


def check_line_breaks(frame: pl.DataFrame, separator: str) -> None:
    """Two stray quotes, such as ditto marks, make one cell of the rows between them."""
    mark = pl.escape_regex(separator)
    for cells in frame.iter_columns():
        if cells.dtype == pl.String and (breaks := cells.str.count_matches("\n", literal=True)).sum():
            whole_rows = cells.str.count_matches(separator, literal=True) == breaks * (frame.width - 1)
            numbers = cells.str.contains(rf"{mark}-?[0-9][0-9.,]*\r?\n|[\n{mark}]-?[0-9][0-9.,]*{mark}")
            if (rows := ((breaks > 0) & whole_rows & numbers).arg_true()).len():
                raise RowError(
                    rows[0],
                    f"a quote opens here and closes {counted(breaks[rows[0]], 'line')} below, which would "
                    'make one cell of several rows. Remove the quotes, or write a lone " as """".',
                    cells.name,
                )
