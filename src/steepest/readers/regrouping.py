"""A table's rows sorted into groups, each a table of its own. Past a fixed size they wait on disk."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.readers.formats.part import Part, Piece, Slab, Want, piece_rows
from steepest.readers.output import temporary_folder

RUN_BYTES = 1 << 27
_BATCH_ROWS = 1 << 12
"""A group's rows are read from a run in whole batches."""


class Regrouped:
    """Runs of rows, each sorted by group. A group's rows keep their order."""

    def __init__(self, groups: int, cleanup: ExitStack) -> None:
        self.groups, self._cleanup = groups, cleanup
        self.runs: list[tuple[pl.DataFrame | Path, ndarray]] = []
        """With where each group starts."""
        self._waiting: list[tuple[pl.DataFrame, ndarray]] = []
        self._bytes = 0

    def add(self, frame: pl.DataFrame, codes: ndarray) -> None:
        if self._waiting and frame.schema != self._waiting[0][0].schema:
            self.end_run()  # A common type might spell the cells another way.
        self._waiting.append((frame, codes))
        self._bytes += int(frame.estimated_size())
        if self._bytes > RUN_BYTES:
            self.end_run()

    def end_run(self) -> None:
        if not self._waiting:
            return
        frames, codes = zip(*self._waiting, strict=True)
        owners, self._waiting = np.concatenate(codes), []
        run = pl.concat(frames)[np.argsort(owners, kind="stable")]
        starts = np.append(0, np.bincount(owners, minlength=self.groups).cumsum())
        if self._bytes <= RUN_BYTES:
            self.runs.append((run, starts))
            return
        with temporary_folder():
            path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="steepest-"))) / "run"
            run.write_ipc(path, record_batch_size=_BATCH_ROWS)
        self.runs.append((path, starts))
        self._bytes = 0

    def spans(self, group: int) -> list[tuple[pl.DataFrame | Path, int, int]]:
        bounds = ((run, int(starts[group]), int(starts[group + 1])) for run, starts in self.runs)
        return [(run, begin, end) for run, begin, end in bounds if begin < end]


class Group(Part):
    """Some rows of a table, which are read as its own are. Of its columns, only some are `held`."""

    def __init__(
        self,
        name: str,
        like: Sequence[Part],
        columns: Sequence[str],
        held: Sequence[str],
        spans: list[tuple[pl.DataFrame | Path, int, int]],
    ) -> None:
        super().__init__(name, ())
        self.columns, self._like, self._spans = list(columns), like, spans
        self.typed, self.semicolons = all(own.typed for own in like), any(own.semicolons for own in like)
        self.in_memory = not any(isinstance(run, Path) for run, _, _ in spans)
        self.aside = {at: "other columns" for at, column in enumerate(columns) if column not in held}
        self.height = sum(end - begin for _, begin, end in spans)

    def order(self, column: str) -> list[str]:
        return [level for own in self._like if column in own.columns for level in own.order(column)]

    def _pieces(self, want: Want) -> Iterator[Piece]:
        def read(run: pl.DataFrame | Path, begin: int, length: int) -> Slab:
            if isinstance(run, Path):
                return Slab(want.of(pl.scan_ipc(run, glob=False).slice(begin, length).collect()), length)
            return Slab(want.of(run.slice(begin, length)), length)

        step = piece_rows(len(self.columns))
        for run, first, end in self._spans:
            for begin in range(first, end, step):
                yield Piece(partial(read, run, begin, min(step, end - begin)), 0.0)
