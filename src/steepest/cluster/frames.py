"""A Dask frame as a part of a table."""

from collections.abc import Iterator
from typing import Any

from steepest.cluster.partitions import held
from steepest.cluster.workers import Workers
from steepest.errors import InputError
from steepest.tables.kinds import SAMPLE_ROWS
from steepest.tables.readers.frames import Pandas
from steepest.tables.readers.part import Part, Piece, Want


class Partitions(Part):
    """Computed once and held by the workers, so that every pass sees the same rows in the same order."""

    def __init__(self, workers: Workers, frame: Any) -> None:
        if not hasattr(frame, "columns") or frame.ndim != 2:
            raise InputError(
                f"A table is a Dask frame, not a Dask {type(frame).__name__}. "
                "For arrays, use steepest.LinearRegression."
            )
        super().__init__("the frame", list(frame.columns))
        calls, titles = held(workers, frame.optimize()), list(frame.columns)

        def measure(rows: Any) -> int:
            if list(rows.columns) != titles:
                raise InputError(f"A partition has the columns {list(rows.columns)}, and the frame {titles}.")
            return len(rows)

        heights = workers.each(measure, calls, "count")
        self.workers = workers
        self.filled = [(future, rows) for (future,), rows in zip(calls, heights, strict=True) if rows]

    def pieces(self, want: Want) -> Iterator[Piece]:
        """Brings rows to this process: a few at first, since a sample wants no more."""
        for future, height in self.filled:
            for begin, end in ((0, SAMPLE_ROWS), (SAMPLE_ROWS, height))[: 1 + (height > SAMPLE_ROWS)]:
                (rows,) = self.workers.each(lambda own, a, b: own.iloc[a:b], [(future, begin, end)], "fetch")
                yield from partition(self.columns, 1, rows).pieces(want)


def partition(columns: list[str], first_row: int, rows: Any) -> Part:
    part = Pandas("the frame", rows)
    part.columns, part.first_row = columns, first_row
    return part
