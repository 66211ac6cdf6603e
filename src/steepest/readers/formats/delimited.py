"""Delimited and space-aligned text. Polars splits it; the csv module takes quoting that Polars refuses."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steepest.readers.cells import MISSING
from steepest.readers.formats import delimiters
from steepest.readers.formats.delimiters import ALIGNED
from steepest.readers.formats.headers import find_layout
from steepest.readers.formats.part import (
    PIECE_CELLS,
    Part,
    Piece,
    RowError,
    Slab,
    Want,
    empty_rows,
    rows_with_data,
)
from steepest.readers.formats.streams import Chunk, chunks, has_old_line_ends, head_lines, undecodable
from steepest.readers.reading import Reading

_LONE_CR = re.compile(rb"\r(?!\n)")
_SAMPLE_LINES = 25


class Text(Part):
    def __init__(self, path: Path, name: str, head: list[str], reading: Reading) -> None:
        self._take(path, head, reading)
        top = head[:1]
        separator = reading.separator or {"tsv": "\t", "text": ALIGNED}.get(reading.format or "")
        if declared := re.fullmatch(r'"?sep=([ -~\t])"?\s*', head[0] if head else ""):
            separator, head = separator or declared[1], ["\n", *head[1:]]
        self.separator = separator or delimiters.separator_of(head[reading.skip or 0 :])
        self.semicolons = self.separator == ";"
        if self.separator == ALIGNED:
            head = [re.sub(r"^#[ \t]+", "#\u2003", line) for line in head]  # a space that splits nothing
        records = delimiters.rows_of(head, self.separator)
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
        self._marker: str | None = None
        plain = layout.named and self.skip == 1 and len(rows[0]) == len(self.columns) > 1 and not self.notes
        self._top = top if plain else None
        # Text is parsed sooner if it stays in cache, but each chunk costs something per column.
        height = min(PIECE_CELLS, max(PIECE_CELLS // 2, 300 * len(self.columns))) / len(self.columns)
        self._chunk_bytes = max(1, int(height * sum(map(len, head)) / len(head)))

    def _take(self, path: Path, head: list[str], reading: Reading) -> None:
        self.path, self.size = path, path.stat().st_size
        self.encoding = reading.encoding or ("utf-8" if has_old_line_ends(head) else None)
        self._sample_bytes = _SAMPLE_LINES * len(head[-1]) if head else 0

    def twin(self, path: Path, name: str, reading: Reading) -> "Text | None":
        """Another file, if it begins with this one's header and so has its layout."""
        head = head_lines(path, name, reading.encoding, 2) if self._top else []
        if head[:1] != self._top or len(head) < 2:
            return None
        twin = copy(self)
        twin.name = name
        twin._take(path, head, reading)
        return twin

    def pieces(self, want: Want) -> Iterator[Piece]:
        for chunk in chunks(
            self.path, self.name, self.encoding, self.skip, self._chunk_bytes, self._sample_bytes
        ):
            yield Piece(partial(self._read, chunk, want), chunk.reached)

    def _read(self, source: Chunk, want: Want) -> Slab:
        chunk, _, last, quoted = source
        if b"\r" in chunk and _LONE_CR.search(chunk):
            chunk = _LONE_CR.sub(b"\n", chunk)
        spaced = quoted and self.separator != ALIGNED and f'{self.separator} "'.encode() in chunk
        if spaced or (frame := self._quickly(chunk, want.floats)) is None:
            frame = self._carefully(chunk)
        if quoted and chunk.count(b"\n") + (not chunk.endswith(b"\n")) > frame.height:
            delimiters.check_line_breaks(frame, self.separator)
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
        return np.array([len(row) > 1 for row in delimiters.rows_of(self._lines(chunk), self.separator)])

    def _lines(self, chunk: bytes) -> list[str]:
        try:
            return io.StringIO(chunk.decode(), newline="").readlines()
        except UnicodeDecodeError:
            raise undecodable(self.name, None) from None

    def _quickly(self, chunk: bytes, floats: frozenset[str]) -> pl.DataFrame | None:
        """Every column is read, since Polars does not notice a row with too many cells otherwise."""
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
            frame = self._with_floats(read, text, floats & text.keys(), chunk)
            return read(schema=text) if frame is None else frame
        except pl.exceptions.PolarsError:
            return None

    def _with_floats(
        self, read: Callable[..., pl.DataFrame], text: dict[str, Any], floats: Collection[str], chunk: bytes
    ) -> pl.DataFrame | None:
        """None unless the cells of these columns are plain numbers, empty, or the file's word for missing."""
        while floats and not self._all_text:
            marker, schema = self._marker, text | dict.fromkeys(floats, pl.Float64)
            try:
                frame = read(schema=schema, null_values=dict.fromkeys(floats, marker) if marker else None)
                return None if marker and empty_rows(frame).any() else frame  # A row of NAs is not empty.
            except pl.exceptions.ComputeError:
                # One odd cell suggests more in later chunks.
                if marker or not (found := self._find_marker(chunk)):
                    self._all_text = True
                else:
                    self._marker = found
        return None

    def _find_marker(self, chunk: bytes) -> str | None:
        edge, words = re.escape(self.separator + "\r\n"), "|".join(map(re.escape, filter(None, MISSING)))
        found = re.search(f"[{edge}]({words})[{edge}]".encode(), chunk)
        return found[1].decode() if found else None

    def _carefully(self, chunk: bytes) -> pl.DataFrame:
        width, rows = len(self.columns), list[list[str | None]]()
        try:
            for row in delimiters.tolerant_rows(self._lines(chunk), self.separator, width):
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
