"""Delimited and space-aligned text, which Polars parses a chunk at a time."""

import io
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steepest.readers.cells import MISSING
from steepest.readers.formats.delimiters import ALIGNED, check_line_breaks, rows_of, separator_of
from steepest.readers.formats.headers import find_layout
from steepest.readers.formats.margins import data_rows, empty_rows, without_footer
from steepest.readers.formats.part import PIECE_CELLS, Part, Piece, RowError, Slab, Want, readable
from steepest.readers.formats.streams import Chunk, chunks, decoded, head_lines, line_encoding
from steepest.readers.reading import Reading

_SAMPLE_LINES = 25


class Text(Part):
    typed = False

    def __init__(self, path: Path, name: str, head: list[str], reading: Reading) -> None:
        self._take(path, head, reading)
        top = head[:1]
        separator = reading.separator or {"tsv": "\t", "text": ALIGNED}.get(reading.format or "")
        if declared := re.fullmatch(r'"?sep=([ -~\t])"?\s*', head[0] if head else ""):
            separator, head = separator or declared[1], ["\n", *head[1:]]
        self.separator = separator or separator_of(head[reading.skip or 0 :])
        self.semicolons = self.separator == ";"
        if self.separator == ALIGNED:
            head = [re.sub(r"^#[ \t]+", "#\u2003", line) for line in head]  # a space that splits nothing
        records = rows_of(head, self.separator)
        rows, ends = [], [0]
        for row in records:
            rows.append(row)
            ends.append(records.line_num)
        # With commas, one cell too many in every row is more likely a number such as 1,500 without quotes.
        self._layout = layout = find_layout(name, rows, reading, row_names=self.separator != ",")
        super().__init__(name, layout.header, layout.named)
        self.notes += layout.notes
        self.skip, self.first_row = ends[layout.start], layout.start + 1
        plain = layout.named and self.skip == 1 and len(rows[0]) == len(self.columns) > 1 and not self.notes
        self._top, self._all_text = top if plain else None, False
        self._marker: str | None = None
        # Text is parsed sooner if it stays in cache, but each chunk costs something per column.
        height = min(PIECE_CELLS, max(PIECE_CELLS // 2, 300 * len(self.columns))) / len(self.columns)
        self._chunk_bytes = max(1, int(height * sum(map(len, head)) / len(head)))

    def _take(self, path: Path, head: list[str], reading: Reading) -> None:
        self.watch(path)
        self.encoding = line_encoding(head, reading.encoding)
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

    def _chunks(self) -> Iterator[Chunk]:
        sizes = self._chunk_bytes, self._sample_bytes
        return chunks(self.path, self.name, self.encoding, self.skip, *sizes, self.separator)

    def _pieces(self, want: Want) -> Iterator[Piece]:
        return (Piece(partial(self._read, chunk, want), chunk.reached) for chunk in self._chunks())

    def _read(self, chunk: Chunk, want: Want) -> Slab:
        slab = self._rows(chunk, want)
        if chunk.last and not want.gaps:
            earlier = takewhile(lambda other: other.number < chunk.number, self._chunks())
            slab = without_footer(slab, lambda: (self._rows(other, want).frame for other in earlier))
        if self.separator == ALIGNED and (short := slab.frame.to_series(-1).is_null().arg_true()).len():
            row = short[0] if slab.kept is None else int(slab.kept[short[0]])
            if slab.frame.width > 1:
                raise RowError(
                    row, "it has too few cells, and spaces do not show which is missing. Write NA there."
                )
        return replace(slab, frame=want.of(slab.frame))

    def _rows(self, chunk: Chunk, want: Want) -> Slab:
        text = chunk.text.rstrip(b"\r\n") + b"\n" if chunk.last and len(self.own) == 1 else chunk.text
        try:
            frame = self._parse(text, want.floats)
        except pl.exceptions.PolarsError:
            self._find_fault(text)
            with readable(self.name):  # Some rows only end in spare separators.
                frame = self._parse(text, frozenset(), truncate_ragged_lines=True, extra_columns="ignore")
        if chunk.quoted and text.count(b"\n") + (not text.endswith(b"\n")) > frame.height:
            check_line_breaks(frame, self.separator)
        # In a single column, an empty line is how a missing value is written.
        counted: Any = frame.width == 1 and bool(text.strip() or not chunk.last)
        if want.gaps and not counted and empty_rows(frame).any():
            counted = np.array([len(row) > 1 for row in self._split(text)])
        after_gap = chunk.number > 0 and not any(next(rows_of([chunk.before], self.separator), [])[1:])
        return data_rows(frame, self._layout, counted, after_gap)

    def _parse(self, text: bytes, floats: frozenset[str], **options: Any) -> pl.DataFrame:
        """Every column is read, since Polars does not notice a row with too many cells otherwise."""
        guard = int(text[:1] in b"x(\x1f")  # Polars would take text that starts with x^ for zlib data.
        text = b"_\n" * guard + text
        if self.separator == ALIGNED:
            lines = pl.read_lines(text).to_series().str.strip_chars()
            lines = lines.str.replace_all(r"[ \t\u00a0]{2,}|[\t\u00a0]", " ")
            text = (lines.str.join("\n").item() + "\n").encode()
        read = partial(
            pl.read_csv,
            text,
            has_header=False,
            separator=self.separator,
            skip_lines=guard,
            missing_columns="insert",
            **options,
        )
        schema: dict[str, Any] = dict.fromkeys(self.own, pl.String)
        # Numbers are parsed at once for as long as they are plain, empty, or the file's one word for missing.
        while (floats := floats.intersection(schema)) and not self._all_text:
            marker = self._marker
            try:
                nulls = dict.fromkeys(floats, marker) if marker else None
                frame = read(schema=schema | dict.fromkeys(floats, pl.Float64), null_values=nulls)
            except pl.exceptions.ComputeError:
                self._marker = marker or self._find_marker(text)
                self._all_text = self._marker == marker
                continue
            if not (marker and empty_rows(frame).any()):  # A row of NAs is not empty.
                return frame
            break
        return read(schema=schema)

    def _find_marker(self, text: bytes) -> str | None:
        edge, words = re.escape(self.separator + "\r\n"), "|".join(map(re.escape, filter(None, MISSING)))
        found = re.search(f"[{edge}]({words})[{edge}]".encode(), text)
        return found[1].decode() if found else None

    def _split(self, text: bytes) -> Iterator[list[str]]:
        return rows_of(io.StringIO(decoded(text, self.name).replace("\r", "")).readlines(), self.separator)

    def _find_fault(self, text: bytes) -> None:
        """Polars does not say in which row it stopped."""
        at = 0
        for at, row in enumerate(self._split(text)):
            if any(map(str.strip, row[len(self.own) :])):
                advice = f"A cell that holds {self.separator!r} needs quotes around it."
                raise RowError(
                    at, f"it has {len(row)} cells, and the table has {len(self.own)} columns. {advice}"
                )
        if text.count(b'"') % 2:
            raise RowError(at, "its quotes do not pair up: one opens here and never closes.")
