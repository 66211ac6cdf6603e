"""A Dask frame as a part of a table."""

from collections.abc import Iterator
from typing import Any

from steepest.cluster.partitions import Aligned, assembled
from steepest.cluster.workers import Workers
from steepest.errors import InputError
from steepest.readers.formats.frames import Pandas, declared_levels
from steepest.readers.formats.part import Part, Piece, Want
from steepest.readers.kinds import SAMPLE_ROWS


def source_of(workers: Workers, frame: Any) -> Any:
    """What `open_table` is given in place of a Dask frame."""
    if not hasattr(frame, "columns") or frame.ndim != 2:
        raise InputError(
            f"A table is a Dask frame, not a Dask {type(frame).__name__}. "
            "For arrays, use steepest.LinearRegression."
        )
    rows = Aligned(workers, frame.optimize(), {})
    return (
        rows.fetch()[0] if rows.height and rows.is_small and not workers.remote else Partitions(rows, frame)
    )


class Partitions(Part):
    """Computed once and held by the workers, so that every pass sees the same rows in the same order."""

    def __init__(self, rows: Aligned, frame: Any) -> None:
        super().__init__("the frame", list(frame.columns))
        self.workers, runs = rows.workers, rows.runs()
        calls = [run.call for run in runs]
        held = self.workers.map(assembled(lambda _, own: own), calls, "join")
        self.workers.release(calls)
        self.filled = [(own, run.height) for own, run in zip(held, runs, strict=True)]

    def order(self, column: str) -> list[str]:
        """Each partition declares its own, since Dask may not know the levels."""
        at = self.columns.index(column)
        calls = [(held,) for held, _ in self.filled]
        orders = self.workers.each(lambda own: declared_levels(own.dtypes.iloc[at]), calls, "levels")
        # Levels that each partition found for itself are only sorted, which declares nothing.
        return orders[0] if orders and all(order == orders[0] for order in orders) else []

    def _pieces(self, want: Want) -> Iterator[Piece]:
        """Brings rows to this process: a few at first, since a sample wants no more."""
        for held, height in self.filled:
            for begin, end in ((0, SAMPLE_ROWS), (SAMPLE_ROWS, height))[: 1 + (height > SAMPLE_ROWS)]:
                (rows,) = self.workers.each(lambda own, a, b: own.iloc[a:b], [(held, begin, end)], "fetch")
                yield from partition(self.columns, 1, rows).pieces(want)


def partition(columns: list[str], first_row: int, rows: Any) -> Part:
    part = Pandas("the frame", rows)
    part.columns, part.first_row = columns, first_row
    return part
