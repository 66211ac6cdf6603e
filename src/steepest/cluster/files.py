"""Files dealt out in runs of equal size. A cut may fall inside a file."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from steepest.cluster.workers import whoever
from steepest.errors import InputError
from steepest.readers.formats.columnar import Parquet
from steepest.readers.formats.part import Part, Piece, RowError, Slab, Want
from steepest.readers.scan import Place

_SLACK = 0.02
"""A share may be this much off its size, rather than cut a file."""


class Stretch(Part):
    """The rows of a part from one fraction of its length to another."""

    def __init__(self, part: Part, low: float, high: float) -> None:
        self.part, self.low, self.high = copy(part), low, high
        self.name, self.columns, self.first_row, self.size = (
            part.name,
            part.columns,
            part.first_row,
            part.size,
        )
        self.typed, self.height = part.typed, None
        if isinstance(part, Parquet):
            self.height = round(high * part.height) - round(low * part.height)
            self.first_row += round(low * part.height)
        if hasattr(self.part, "path"):
            self.part.path = self.part.path.absolute()  # A worker has its own working folder.

    def check_visible(self) -> None:
        path: Path | None = getattr(self.part, "path", None)
        if path is None:
            return
        try:
            with path.open("rb") as file:
                cause = "" if file.seek(0, 2) == self.size else "its size there is different"
        except OSError as error:
            cause = error.strerror or str(error)
        if cause:
            raise InputError(
                f"{whoever()} cannot see {self.name} ({cause}). "
                f"Every worker needs the same file at {path}, as on a shared file system."
            )
        self.part.watch(path)  # A worker's copy may have a date of its own.

    def pieces(self, want: Want) -> Iterator[Piece]:
        return self._pieces(want)

    def _pieces(self, want: Want) -> Iterator[Piece]:
        if isinstance(self.part, Parquet):
            return self._by_rows(self.part, want)
        return self._by_chunks(want)

    def _by_chunks(self, want: Want) -> Iterator[Piece]:
        """Earlier text is skimmed but not parsed: only so is it known which line breaks are inside quotes."""
        for piece in self.part.pieces(want):
            if piece.reached > self.high:
                return
            if piece.reached > self.low or not self.low:
                yield piece

    def _by_rows(self, part: Parquet, want: Want) -> Iterator[Piece]:
        begin, end, at = round(self.low * part.height), round(self.high * part.height), 0
        for piece in part.pieces(want):
            after = round(piece.reached * part.height)
            if max(begin, at) < min(end, after):
                yield replace(piece, read=partial(_trimmed, piece, max(begin - at, 0), min(end, after) - at))
            if (at := after) >= end:
                return

    def locate(self, want: Want) -> bool:
        """Count the rows of text that come before, which only a message needs. Says if there were any."""
        if self.height is not None or not self.low:
            return False
        for piece in Stretch(self.part, 0, self.low).pieces(want):
            try:
                self.first_row += piece.read().length
            except RowError as error:
                raise Place(self.name, self.first_row, None, 0).fault(error) from None
        return True


def _trimmed(piece: Piece, begin: int, end: int) -> Slab:
    return Slab(piece.read().frame[begin:end], end - begin)


def deal(parts: Sequence[Part], count: int) -> list[list[Stretch]]:
    """At most so many shares, in order. A part that is held in memory is never cut."""
    shares: list[list[Stretch]] = [[] for _ in range(count)]
    each, done = max(1, sum(part.size for part in parts)) / count, 0
    for part in parts:
        inside = range(int(done / each + _SLACK) + 1, int((done + part.size) / each - _SLACK) + 1)
        cuts = [(number * each - done) / part.size for number in inside] if hasattr(part, "path") else []
        for low, high in zip([0.0, *cuts], [*cuts, 1.0], strict=True):
            middle = done + part.size * (low + high) / 2
            shares[min(int(middle / each), count - 1)].append(Stretch(part, low, high))
        done += part.size
    return [share for share in shares if share]
