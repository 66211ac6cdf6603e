"""Clusters in several ways at once (Cameron, Gelbach and Miller, 2011).

Rows that share a cluster in any way may be correlated. Adding each way's meat counts twice the pairs that
share two, so the meats of the intersections are taken away and added in turn. The sum need not be positive.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy import ndarray

from steepest.data.keys import joint_keys
from steepest.inference.basis import Basis


def subsets(ways: int) -> list[tuple[int, ...]]:
    """Each way on its own, then all their intersections."""
    return [own for size in range(1, ways + 1) for own in combinations(range(ways), size)]


def crossed(keys: Sequence[ndarray]) -> list[ndarray]:
    """The rows' keys in each of the `subsets`."""
    return [joint_keys(keys[way] for way in own) for own in subsets(len(keys))]


def repaired_root(meat: ndarray, basis: Basis, leading: int, floor: float) -> ndarray:
    """A root of the meat without its negative eigenvalues, so that no variance is smaller than before.

    In a basis's coordinates the repair does not depend on the columns' units or origins. If there are
    `leading` coefficients, their block is repaired first and then its Schur complement, so that they have
    the errors that they would have with the other columns absorbed.
    """
    if not leading:
        return _positive_root(meat, floor)
    rows = basis.matrix[:leading]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    axes, sizes, _ = np.linalg.svd((rows / np.where(lengths > 0, lengths, 1)).T)
    first, rest = np.hsplit(axes, [np.count_nonzero(sizes > 1e-12)])
    top = _positive_root(first.T @ meat @ first, floor)
    below = rest.T @ meat @ first @ (top / (top * top).sum(axis=0))
    corner = _positive_root(rest.T @ meat @ rest - below @ below.T, floor)
    return np.hstack([first @ top + rest @ below, rest @ corner])


def _positive_root(matrix: ndarray, floor: float) -> ndarray:
    """Its columns are orthogonal."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, values > floor] * np.sqrt(values[values > floor])
