"""A block: some rows of a data set, held in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.kernels.memory import Rows, blank, padded, read_only

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_NOTHING = read_only(np.empty(0))
_NO_INDICES = read_only(np.empty(0, np.uint32))
CACHED_CELLS = 1 << 16
"""Cells in a temporary that should stay in cache."""


class Sparse(NamedTuple):
    """Compressed rows. Row i holds values[starts[i] : starts[i + 1]], each column at most once.

    `starts` need not begin at 0, so a slice of rows shares the other two arrays.
    """

    values: ndarray
    columns: ndarray
    starts: ndarray
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> Sparse:
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])

    @property
    def entries(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    def trimmed(self) -> Sparse:
        """The same rows with nothing of their neighbours."""
        own = slice(self.starts[0], self.starts[-1])
        return Sparse(self.values[own], self.columns[own], self.starts - self.starts[0], self.width)

    def to_scipy(self) -> csr_array:
        from scipy.sparse import csr_array

        own = self.trimmed() if self.entries < self.values.size else self
        return csr_array(own[:3], shape=(self.starts.size - 1, self.width))


@dataclass(frozen=True, slots=True)
class Block:
    """Rows of features (dense columns, then sparse ones) with their targets.

    A row of weight 0 is absent for every purpose.
    """

    dense: ndarray
    """Rows × dense columns, of any real type and memory order."""
    y: ndarray
    """Rows × targets, float64."""
    weights: ndarray | None = None
    sparse: Sparse | None = None
    offset: ndarray | None = None
    """A known term of each row's linear predictor. Only for losses with a link: the others take it from y."""
    ids: int | ndarray = 0
    """Each row's number in the whole data set, or the first one's where they run in sequence."""
    clusters: ndarray | None = None
    """A uint64 key per row. Rows that share one may have correlated errors."""

    def __len__(self) -> int:
        return self.dense.shape[0]

    @property
    def width(self) -> int:
        return self.dense.shape[1] + (self.sparse.width if self.sparse else 0)

    @property
    def cells(self) -> int:
        """How many feature values are stored."""
        return self.dense.size + (self.sparse.entries if self.sparse else 0)

    def row_ids(self) -> ndarray:
        return self.ids if isinstance(self.ids, ndarray) else np.arange(self.ids, self.ids + len(self))

    def row_weights(self) -> ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def reweighted(self, factors: ndarray) -> Block:
        """The same rows with each weight multiplied by a factor, or by a mask."""
        return replace(self, weights=self.row_weights() * factors)

    def slice(self, begin: int, end: int) -> Block:
        """Neighbouring rows, without a copy."""
        sparse = self.sparse and self.sparse._replace(starts=self.sparse.starts[begin : end + 1])
        ids = self.ids[begin:end] if isinstance(self.ids, ndarray) else self.ids + begin
        return self._pick(slice(begin, end), sparse, ids)

    def take(self, rows: ndarray, dense: ndarray | None = None) -> Block:
        """A copy of the rows at these positions. `dense` is their dense part, if it is already at hand."""
        ids = self.ids[rows] if isinstance(self.ids, ndarray) else self.ids + rows
        return self._pick(rows, self.sparse and Sparse.of(self.sparse.to_scipy()[rows]), ids, dense)

    def _pick(
        self, rows: Any, sparse: Sparse | None, ids: int | ndarray, dense: ndarray | None = None
    ) -> Block:
        weights, offset, clusters = (
            None if part is None else part[rows] for part in (self.weights, self.offset, self.clusters)
        )
        dense = self.dense[rows] if dense is None else dense
        return Block(dense, self.y[rows], weights, sparse, offset, ids, clusters)

    def row_major(self, rows: ndarray | None = None) -> Block:
        """A copy of all the rows, or of those at these positions, that kernels can walk as it is."""
        if not self._is_addressable:
            block = self if rows is None else self.take(rows)
            return replace(block, dense=np.array(block.dense, np.float64, order="C"))
        positions = np.arange(len(self)) if rows is None else rows
        dense = np.empty((positions.size, self.dense.shape[1]))
        kernels.gathering.gather(*_locate(self.dense), positions, dense)
        return replace(self, dense=dense) if rows is None else self.take(rows, dense)

    def live(self) -> Block:
        """The rows whose weight is not zero."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def slabs(self, height: int = 0) -> Iterator[Block]:
        """The rows in pieces of this height; by default, pieces that stay in cache."""
        height = height or max(64, CACHED_CELLS // max(1, self.dense.shape[1]))
        if len(self) <= height:
            yield self
        else:
            yield from (self.slice(begin, begin + height) for begin in range(0, len(self), height))

    def live_slabs(self, height: int) -> Iterator[Block]:
        """The rows whose weight is not zero, in pieces of this height."""
        if self.weights is None or self.weights.all():
            return self.slabs(height)
        live = np.flatnonzero(self.weights)
        return (self.take(live[begin : begin + height]) for begin in range(0, live.size, height))

    def with_columns(self, columns: ndarray) -> Block:
        """A copy with only these columns, which are in ascending order."""
        split, sparse = self.dense.shape[1], None
        if self.sparse and columns.size and columns[-1] >= split:
            sparse = Sparse.of(self.sparse.to_scipy()[:, columns[columns >= split] - split])
        return replace(self, dense=self.dense[:, columns[columns < split]], sparse=sparse)

    def times(self, matrix: ndarray, centre: ndarray | None = None) -> ndarray:
        """(X − centre) · matrix, in float64."""
        split = self.dense.shape[1]
        if centre is None and matrix.size == len(matrix) and self._is_slow_in_numpy:
            return self.dot(matrix.ravel(), np.zeros(matrix.size)).reshape(-1, *matrix.shape[1:])
        if centre is None and self.dense.dtype == np.float64:
            out = self.dense @ matrix[:split]
        else:
            shift = np.zeros(split) if centre is None else centre[:split]
            out = np.concatenate([(slab.dense - shift) @ matrix[:split] for slab in self.slabs()])
        if self.sparse:
            out += self.sparse.to_scipy() @ matrix[split:]
            if centre is not None:
                out -= centre[split:] @ matrix[split:]
        return out

    @property
    def _is_slow_in_numpy(self) -> bool:
        """Whether a product with a vector would make copies large enough to be worth loading Numba."""
        return self.cells > 4 * CACHED_CELLS and (bool(self.sparse) or self.dense.dtype != np.float64)

    def transposed_times(self, matrix: ndarray, centre: ndarray) -> ndarray:
        """(X − centre)ᵀ · matrix, in float64. It copies the dense part, so it suits slabs."""
        split = self.dense.shape[1]
        out = (self.dense - centre[:split]).T @ matrix
        if not self.sparse:
            return out
        rest = self.sparse.to_scipy().T @ matrix - np.multiply.outer(centre[split:], matrix.sum(axis=0))
        return np.concatenate([out, rest])

    def predict(self, coef: ndarray, intercept: float | ndarray) -> ndarray:
        """The linear predictor, for coefficients of shape (columns,) or (targets, columns)."""
        eta = self.times(coef.T)
        eta += intercept
        if self.offset is not None:
            eta += self.offset if eta.ndim == 1 else self.offset[:, None]
        return eta

    @property
    def is_row_major(self) -> bool:
        """Whether kernels can walk the rows as they are."""
        return self._is_addressable and (
            self.dense.shape[1] < 2 or self.dense.strides[1] == self.dense.itemsize
        )

    @property
    def _is_addressable(self) -> bool:
        return self.dense.dtype in _FLOATS and self.dense.flags.aligned

    def rows(self, any_order: bool = False) -> Rows:
        """The block as kernels read it. Cells of another type or order are copied, so pass slabs."""
        in_place = self._is_addressable if any_order else self.is_row_major
        dense = self.dense if in_place else self.row_major().dense
        values, columns, starts = _NOTHING, _NO_INDICES, _NO_INDICES
        if self.sparse:
            values = read_only(self.sparse.values)
            columns, starts = (read_only(part.view(f"u{part.itemsize}")) for part in self.sparse[1:3])
        per_row = _flat(self.y), _flat(self.weights), _flat(self.offset)
        return Rows(len(dense), dense.shape[1], *_locate(dense), values, columns, starts, *per_row)

    def walkable(self) -> Iterator[tuple[Any, Rows]]:
        """The rows, and their place in the block, for kernels that read stretches. No copy is large."""
        if self.is_row_major or (self._is_addressable and self.dense.strides[0] == self.dense.itemsize):
            yield slice(None), self.rows(any_order=True)
            return
        height = 64 + 4 * CACHED_CELLS // (1 + self.dense.shape[1])
        for begin in range(0, len(self), height):
            yield slice(begin, begin + height), self.slice(begin, begin + height).rows()

    def dot(self, vector: ndarray, centre: ndarray) -> ndarray:
        """(X − centre) · vector, compiled."""
        split, out = self.dense.shape[1], np.empty(len(self))
        for place, rows in self.walkable():
            kernels.passes.predict(rows, padded(centre[:split]), padded(vector), out[place])
        return out - centre[split:] @ vector[split:] if self.sparse else out

    def transposed_dot(self, factors: ndarray, centre: ndarray) -> ndarray:
        """(X − centre)ᵀ · factors, compiled."""
        split, out = self.dense.shape[1], blank(self.width)
        for place, rows in self.walkable():
            kernels.passes.combine(rows, padded(centre[:split]), np.ascontiguousarray(factors[place]), out)
        out[split : self.width] -= centre[split:] * factors.sum()
        return out[: self.width]

    def moves(self, step: ndarray, centre: ndarray) -> ndarray:
        """How far a step of the coefficients, then the intercept, moves each live row's predictor."""
        moves = self.dot(step[:-1], centre) + step[-1]
        return moves if self.weights is None else moves * (self.weights > 0)


def _flat(values: ndarray | None) -> ndarray:
    return _NOTHING if values is None else read_only(np.ascontiguousarray(values, np.float64).ravel())


def _locate(dense: ndarray) -> tuple[ndarray, int, int]:
    """The first cell, and the steps to the next row and the next column."""
    first, (down, across) = read_only(dense[0, :1]) if dense.size else _NOTHING, dense.strides
    return first, down // dense.itemsize, across // dense.itemsize if dense.shape[1] > 1 else 1
