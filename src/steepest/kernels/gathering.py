"""Copies rows out of an array of any memory order."""

from numpy import ndarray

from steepest.kernels.compiler import kernel
from steepest.kernels.simd import WIDTH, peek, poke, prefetch

_STRETCH = 32


@kernel
def gather(cells: ndarray, row_step: int, column_step: int, rows: ndarray, out: ndarray) -> None:
    """out = dense[rows], a few rows at a time so that both sides stay in cache."""
    width = out.shape[1]
    for begin in range(0, rows.size, _STRETCH):
        end = min(begin + _STRETCH, rows.size)
        for j in range(width):
            for r in range(end, min(end + _STRETCH, rows.size), WIDTH):
                prefetch(cells, rows[r] * row_step + j * column_step)
            for r, row in enumerate(rows[begin:end]):
                poke(out, (begin + r) * width + j, peek(cells, row * row_step + j * column_step))
