"""Random choices of rows that depend on a seed and the rows' numbers alone, not on the blocks."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import count

import numpy as np
from numpy import ndarray

from steepest.kernels.shuffling import scramble


def uniform(numbers: ndarray, seed: int) -> ndarray:
    """One draw from [0, 1) for each number."""
    key = scramble(np.array([(seed + 1) % (1 << 64)], np.uint64))
    return (scramble(numbers.astype(np.uint64) + key) >> np.uint64(11)) * 2.0**-53


def seeds_from(seed: int) -> Iterator[int]:
    """Endless seeds of 56 bits, in far less time than NumPy takes to set up a generator."""
    return (int.from_bytes(blake2b(f"{seed} {k}".encode(), digest_size=7).digest()) for k in count())
