"""Orders of rows that are random enough for descent and kind to the cache."""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel


@inline
def scramble(x: Any) -> Any:
    """64 random-looking bits from a uint64, or from an array of them: the SplitMix64 function."""
    x = x * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def shuffle_runs(firsts: ndarray, run: int, rows: int, window: int, seed: int, order: ndarray) -> int:
    """List the runs that start at `firsts`, shuffled within each window. Return how many rows that is."""
    key = scramble(np.uint64(seed))
    count = begin = 0
    for first in firsts:
        if count - begin >= window:
            begin = count
        for row in range(first, min(first + run, rows)):
            bits = scramble(key + np.uint64(count)) >> np.uint64(32)
            place = begin + np.intp(bits * np.uint64(count - begin + 1) >> np.uint64(32))
            order[count] = order[place]
            order[place] = row
            count += 1
    return count
