"""Delimited and space-aligned text. Polars splits it; the csv module takes quoting that Polars refuses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from steepest.tables.limits import MAX_LINE_BYTES
from steepest.tables.names import counted
from steepest.tables.options import Reading
from steepest.tables.readers.layout import find_layout
from steepest.tables.readers.part import PIECE_CELLS, Part, Piece, RowError, Slab, Want, rows_with_data
from steepest.tables.readers.streams import chunks, undecodable

ALIGNED = " "
_SEPARATORS = ("\t", ";", "|", ",", ALIGNED)  # among equals, the first wins: '1,5;2,5' has semicolons
_LONE_CR = re.compile(rb"\r(?!\n)")
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_SAMPLE_LINES = 60
_SPACED_NUMBERS = re.compile(r"\s*[-+\d.]+(?:\s+[-+\d.?]+)* {2,}[-+\d.]")


def _records(lines: list[str], separator: str, strict: bool = False) -> "csv._reader":  # type: ignore[name-defined]
    if separator == ALIGNED:
        lines = [line.replace("\t", " ").replace("\u00a0", " ").strip() + "\n" for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _has_decimal_commas(line: str) -> bool:
    """Whether spaces part the line's cells, and any comma stands within a number."""
    cells = line.split()
    return len(cells) > 1 and all(_COMMA_NUMBER.fullmatch(cell) for cell in cells if "," in cell)


def _separator(lines: list[str]) -> str:
    """The one that splits most lines into the same number of cells."""
    lines = [line for line in lines if line.strip() and not line.startswith("# ")] or lines
    scores = {}
    for separator in _SEPARATORS:
        rows = [row for row in _records(lines, separator) if row]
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
    return ALIGNED if scores.get(ALIGNED, 0) >= 0.5 else ","


def _tolerant_records(lines: list[str], separator: str, width: int) -> Iterator[list[str]]:
    """A cell may begin with a quoted word, so long as its line is a whole row."""
    records = _records(lines, separator, strict=True)
    while (at := records.line_num) < len(lines):
        try:
            row = next(records)
        except csv.Error:
            row = next(_records([lines[at]], separator))
            if records.line_num > at + 1 or len(row) != width or lines[at].count('"') % 2:
                raise
        yield row


def _check_line_breaks(frame: pl.DataFrame, separator: str) -> None:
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


class Text(Part):
    def __init__(self, path: Path, name: str, head: list[str], reading: Reading) -> None:
        self.path, self.size = path, path.stat().st_size
        old_mac = any(line.endswith("\r") for line in head)
        self.encoding = reading.encoding or ("utf-8" if old_mac else None)
        separator = reading.separator or {"tsv": "\t", "text": ALIGNED}.get(reading.format or "")
        if declared := re.fullmatch(r'"?sep=([ -~\t])"?\s*', head[0] if head else ""):
            separator, head = separator or declared[1], ["\n", *head[1:]]
        self.separator = separator or _separator(head[reading.skip or 0 :])
        self.semicolons = self.separator == ";"
        if self.separator == ALIGNED:
            head = [re.sub(r"^#[ \t]+", "#\u2003", line) for line in head]  # a space that splits nothing
        records = _records(head, self.separator)
        rows, ends = [], [0]
        for row in records:
            rows.append(row)
            ends.append(records.line_num)
        # With commas, one cell too many in every row is more likely a number such as 1,500 without quotes.
        layout = find_layout(name, rows, reading, row_names=self.separator != ",")
        super().__init__(name, layout.header, layout.named)
        self.notes += layout.notes
        self.skip, self.first_row = ends[layout.start], layout.start + 1
        self._all_text, self._header = False, layout.header
        self._sample_bytes = _SAMPLE_LINES * len(head[-1])
        self._chunk_bytes = max(1, PIECE_CELLS * sum(map(len, head)) // (len(head) * len(self.columns)))

    def pieces(self, want: Want) -> Iterator[Piece]:
        sizes = self._chunk_bytes, self._sample_bytes
        for chunk, reached, last in chunks(self.path, self.name, self.encoding, self.skip, *sizes):
            yield Piece(partial(self._read, chunk, last, want), reached)

    def _read(self, chunk: bytes, last: bool, want: Want) -> Slab:
        if b"\r" in chunk and _LONE_CR.search(chunk):
            chunk = _LONE_CR.sub(b"\n", chunk)
        if (frame := self._quickly(chunk, want.floats)) is None:
            frame = self._carefully(chunk)
        if b'"' in chunk and chunk.count(b"\n") + (not chunk.endswith(b"\n")) > frame.height:
            _check_line_breaks(frame, self.separator)
        # In a single column, an empty line is how a missing value is written.
        gaps = partial(self._has_cells, chunk) if want.gaps or len(self.columns) == 1 else None
        slab = rows_with_data(frame, last, gaps, self._header)
        if self.separator == ALIGNED and (short := slab.frame.to_series(-1).is_null().arg_true()).len():
            row = short[0] if slab.kept is None else int(slab.kept[short[0]])
            if slab.frame.width > 1:
                raise RowError(
                    row, "it has too few cells, and spaces do not show which is missing. Write NA there."
                )
        return replace(slab, frame=want.of(slab.frame))

    def _has_cells(self, chunk: bytes) -> np.ndarray | bool:
        if len(self.columns) == 1:
            return True
        return np.array([len(row) > 1 for row in _records(self._lines(chunk), self.separator)])

    def _lines(self, chunk: bytes) -> list[str]:
        try:
            return io.StringIO(chunk.decode(), newline="").readlines()
        except UnicodeDecodeError:
            raise undecodable(self.name, None) from None

    def _quickly(self, chunk: bytes, floats: frozenset[str]) -> pl.DataFrame | None:
        """Every column is read, since Polars does not notice a row with too many cells otherwise."""
        separator = self.separator.encode()
        if self.separator != ALIGNED and b'"' in chunk and separator + b' "' in chunk:
            return None
        try:
            # Polars would take text that starts with x^ for zlib data.
            guard = int(chunk[:1] in b"x(\x1f")
            chunk = b"_\n" * guard + chunk
            if self.separator == ALIGNED:
                lines = (
                    pl.read_lines(chunk)
                    .to_series()
                    .str.strip_chars()
                    .str.replace_all(r"[ \t\u00a0]{2,}|[\t\u00a0]", " ")
                )
                chunk = (lines.str.join("\n").item() + "\n").encode()
            read = partial(
                pl.read_csv,
                chunk,
                has_header=False,
                separator=self.separator,
                skip_lines=guard,
                missing_columns="insert",
            )
            text = dict.fromkeys(self.columns, pl.String)
            if floats and not self._all_text:
                try:
                    return read(
                        schema=text | dict.fromkeys(floats & text.keys(), pl.Float64),
                    )
                except pl.exceptions.ComputeError:
                    self._all_text = True  # one NA or stray space suggests more in later chunks
            return read(schema=text)
        except pl.exceptions.PolarsError:
            return None

    def _carefully(self, chunk: bytes) -> pl.DataFrame:
        width, rows = len(self.columns), list[list[str | None]]()
        try:
            for row in _tolerant_records(self._lines(chunk), self.separator, width):
                if any(cell.strip() for cell in row[width:]):
                    raise RowError(
                        len(rows),
                        f"it has {len(row)} cells, and the table has {width} columns. "
                        f"A cell that holds {self.separator!r} needs quotes around it.",
                    )
                rows.append(row[:width] + [None] * (width - len(row)))
        except csv.Error as error:
            raise RowError(len(rows), f"its quotes do not pair up ({error}).") from None
        return pl.DataFrame(rows, schema=dict.fromkeys(self.columns, pl.String), orient="row")
