"""Sparse rows made from codes, in which −1 stands for no column."""

from collections.abc import Sequence

import numpy as np

from steepest.data.blocks import Sparse


def indicators(codes: Sequence[np.ndarray], height: int, width: int) -> Sparse | None:
    """Rows with a 1 in the column that each array of codes gives them, where that is not −1."""
    if not width:
        return None
    table, starts = np.empty((height, len(codes)), np.int32), np.zeros(height + 1, np.int32)
    for at, column in enumerate(codes):
        table[:, at] = column
        starts[1:] += column >= 0
    columns = table.ravel()
    if starts.cumsum(out=starts)[-1] < columns.size:
        columns = columns.compress(columns >= 0)
    return Sparse(np.ones(columns.size), columns, starts, width)


def renumbered(sparse: Sparse, lookup: np.ndarray, width: int) -> Sparse | None:
    """The same rows with column j moved to `lookup[j]`, or left out where that is −1."""
    values, columns, starts, _ = sparse.trimmed()
    return without_gaps(values, lookup.take(columns, mode="clip"), starts, width) if width else None


def without_gaps(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> Sparse:
    keep = columns >= 0
    if not keep.all():
        before = np.zeros(keep.size + 1, np.int32)
        np.cumsum(keep, out=before[1:])
        values, columns, starts = (
            values.compress(keep),
            columns.compress(keep),
            before.take(starts),
        )
    return Sparse(values, columns, starts, width)
