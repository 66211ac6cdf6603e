"""Wide symmetric matrices, a tile at a time.

BLAS is held to one thread, and one call on a whole matrix would keep Ctrl-C waiting. With tiles, our own
threads share a single copy of the matrix.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy import ndarray

from steepest.core.threads import in_lanes

T = TypeVar("T")

WIDE = 1500
"""Up to this many columns one call is quick, and a matrix per thread is small."""
_SIDE = 512


def spans(size: int, begin: int = 0) -> list[slice]:
    return [slice(first, min(first + _SIDE, size)) for first in range(begin, size, _SIDE)]


def share_out(work: Callable[[T], object], tasks: Sequence[T], threads: int) -> None:
    """Do tasks that write to separate places, each thread taking the next as it comes free."""

    def lane(_: int, own: Iterator[T]) -> None:
        with np.errstate(all="ignore"):
            for task in own:
                work(task)

    in_lanes(lane, [iter(tasks)] * max(1, min(threads, len(tasks))))


def add_products(out: ndarray, z: ndarray, threads: int) -> None:
    """Add zᵀz to `out`. Above the diagonal's tiles that is left to `mirror`."""

    def add(tile: tuple[slice, slice]) -> None:
        out[tile] += z[:, tile[0]].T @ z[:, tile[1]]

    if len(out) <= WIDE:
        out += z.T @ z
    else:
        sides = spans(len(out))
        share_out(add, [(a, b) for a in sides for b in sides if b.start <= a.start], threads)


def mirror(matrix: ndarray) -> None:
    for side in spans(len(matrix)) if len(matrix) > WIDE else ():
        matrix[: side.start, side] = matrix[side, : side.start].T


def cholesky(matrix: ndarray, threads: int) -> ndarray | None:
    """The upper triangle R with RᵀR = matrix, if there is one. It overwrites the column-major matrix."""
    from scipy.linalg import blas, lapack

    if len(matrix) <= WIDE:
        root, failed = lapack.dpotrf(matrix, overwrite_a=True)
        return None if failed else root
    for side in spans(len(matrix)):
        done, rest = matrix[: side.start], spans(len(matrix), side.start)

        def eliminate(other: slice, side: slice = side, done: ndarray = done) -> None:
            matrix[side, other] -= (done[:, other].T @ done[:, side]).T

        share_out(eliminate, rest, threads)
        corner, failed = lapack.dpotrf(matrix[side, side])
        if failed:
            return None
        matrix[side, side], matrix[side.stop :, side] = corner, 0
        for other in rest[1:]:
            matrix[side, other] = blas.dtrsm(1.0, corner, matrix[side, other], trans_a=1)
    return matrix
