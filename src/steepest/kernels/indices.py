"""Checks of a sparse matrix's indices, which the other kernels trust."""

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import kernel


@kernel
def count_faults(columns: ndarray, starts: ndarray, width: int) -> tuple[int, int]:
    """How many indices are out of range, and how many do not exceed the one before them in their row."""
    outside = unordered = 0
    own = columns[starts[0] : starts[-1]]
    before, after = own[:-1], own[1:]
    for k in range(after.size):
        outside += (after[k] < 0) | (after[k] >= width)
        unordered += after[k] <= before[k]
    if own.size:
        outside += (own[0] < 0) | (own[0] >= width)
    for i in range(1, starts.size - 1):
        if starts[0] < starts[i] < starts[i + 1]:
            unordered -= columns[np.uint64(starts[i])] <= columns[np.uint64(starts[i] - 1)]
    return outside, unordered


@kernel
def has_repeats(columns: ndarray, starts: ndarray, last_row: ndarray) -> bool:
    """Whether a row holds a column twice. `last_row` starts as −1 for each column."""
    for i in range(starts.size - 1):
        for column in columns[starts[i] : starts[i + 1]]:
            if last_row[np.uint64(column)] == i:
                return True
            last_row[np.uint64(column)] = i
    return False
