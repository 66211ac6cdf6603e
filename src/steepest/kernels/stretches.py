"""Operations on a stretch of neighbouring rows, which run along whichever way the dense cells lie.

Working on several rows at once also means that one row's sums need not wait for another's.
"""

from typing import Any

from numpy import ndarray

from steepest.kernels.compiler import inline
from steepest.kernels.memory import Rows
from steepest.kernels.row_operations import add_row, dot
from steepest.kernels.simd import ROOM, fma, load, load_up_to, next_vector, prefetch, splat, store, total


@inline
def by_column(rows: Rows) -> bool:
    return rows.column_step != 1


@inline
def stretch_of(rows: Rows) -> int:
    """How many rows stay in cache from one stage to the next."""
    count = ROOM if by_column(rows) else 1 + 1024 // (rows.width + 16)
    return count if count < 6 else (count + 4) // 8 * 8


@inline
def down(rows: Rows, begin: int, count: int, j: int, r: int, centre: ndarray) -> Any:
    """Eight cells of column j, from row r of the stretch on, less its centre. It fetches later ones too."""
    at = j * rows.column_step + begin + r
    prefetch(rows.cells, at + (count if rows.width < 64 else 2 * rows.column_step))
    cells = load_up_to(rows.cells, at, 8) if count - r >= 8 else load_up_to(rows.cells, at, count - r)
    return cells - splat(centre[j])


@inline
def dots(rows: Rows, begin: int, count: int, centre: ndarray, vector: ndarray, out: ndarray) -> None:
    """out = stretch · vector."""
    dense = rows.width if by_column(rows) else 0
    for r in range(count):
        out[r] = dot(rows, begin + r, centre, vector, begin + r + count, dense)
    for j in range(dense):
        factor, r = splat(vector[j]), 0
        while r < count and vector[j] != 0.0:
            store(out, r, fma(down(rows, begin, count, j, r, centre), factor, load(out, r)))
            r = next_vector(r)


@inline
def add_rows(rows: Rows, begin: int, count: int, centre: ndarray, factors: ndarray, vector: ndarray) -> None:
    """vector += stretchᵀ · factors."""
    dense = rows.width if by_column(rows) else 0
    for r in range(count):
        add_row(rows, begin + r, centre, factors[r], vector, begin + r + count, dense)
    store(factors, count, splat(0.0))
    for j in range(dense):
        lanes, r = splat(0.0), 0
        while r < count:
            lanes = fma(down(rows, begin, count, j, r, centre), load(factors, r), lanes)
            r = next_vector(r)
        vector[j] += total(lanes)


@inline
def add_norms(rows: Rows, begin: int, count: int, centre: ndarray, scale: ndarray, out: ndarray) -> None:
    """out += each row's Σ scale·x² over the dense columns, when they lie by column."""
    for j in range(rows.width):
        factor, r = splat(scale[j]), 0
        while r < count:
            x = down(rows, begin, count, j, r, centre)
            store(out, r, fma(x * factor, x, load(out, r)))
            r = next_vector(r)
