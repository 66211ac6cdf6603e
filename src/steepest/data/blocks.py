"""A block: some rows of a data set, held in memory."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FIELDS = ("dense", "y", "weights", "offset", "ids")
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))

TRIALS = "trials"
"""The key of `Block.extras` under which binomial rows keep their number of trials."""
COPIES = "copies"
"""Among a block's extras, how many equal rows each stands for. Its weight is theirs together."""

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
    _: KW_ONLY
    weights: ndarray | None = None
    sparse: Sparse | None = None
    offset: ndarray | None = None
    """A known term of each row's linear predictor. Losses of the residual take it from y instead."""
    ids: int | ndarray = 0
    """Each row's number in the whole data set, or the first one's where they run in sequence."""
    extras: Mapping[str, ndarray] = field(default_factory=dict)
    """Whatever else goes with each row, by name, such as a cluster's key."""
    compiled: bool = False
    """Whether its arithmetic is, as `data.arithmetic` has decided."""

    @classmethod
    def of(cls, arrays: Mapping[str, ndarray], sparse: Sparse | None) -> Block:
        """The inverse of `arrays`."""
        own: dict[str, Any] = {name: array for name, array in arrays.items() if name in _FIELDS}
        extras = {name: array for name, array in arrays.items() if name not in _FIELDS}
        return cls(**own, sparse=sparse, extras=extras)

    def arrays(self) -> dict[str, ndarray]:
        """All that has an entry for each row, by name, but for the sparse part."""
        own = {name: array for name in _FIELDS[:-1] if (array := getattr(self, name)) is not None}
        return {**own, "ids": self.row_ids(), **self.extras}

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

    def copies(self) -> ndarray | float:
        return self.extras.get(COPIES, 1.0)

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
        return Block(
            self.dense[rows] if dense is None else dense,
            self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            sparse=sparse,
            offset=None if self.offset is None else self.offset[rows],
            ids=ids,
            extras={name: array[rows] for name, array in self.extras.items()},
            compiled=self.compiled,
        )

    def live(self) -> Block:
        """The rows whose weight is not zero."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def spans(self, height: int = 0) -> list[builtins.slice]:
        """The places of pieces of this height; by default, of pieces that stay in cache."""
        height = height or max(64, CACHED_CELLS // max(1, self.dense.shape[1]))
        return [slice(begin, begin + height) for begin in range(0, max(1, len(self)), height)]

    def slabs(self, height: int = 0) -> Iterator[Block]:
        spans = self.spans(height)
        return (self.slice(at.start, at.stop) if spans[1:] else self for at in spans)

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

    def pattern(self) -> Block:
        """A copy with 1 for each value that is not 0."""
        sparse = self.sparse and self.sparse.trimmed()
        sparse = sparse and sparse._replace(values=1.0 * (sparse.values != 0))
        return replace(self, dense=1.0 * (self.dense != 0), sparse=sparse)

    @property
    def is_row_major(self) -> bool:
        """Whether kernels can walk the rows as they are."""
        dense = self.dense
        return self.is_addressable and (dense.shape[1] < 2 or dense.strides[1] == dense.itemsize)

    @property
    def is_addressable(self) -> bool:
        return self.dense.dtype in _FLOATS and self.dense.flags.aligned


def tally_copies(block: Block) -> tuple[int, float]:
    """How many rows the live ones stand for, and Σ log w over those."""
    live = block.live()
    copies = np.broadcast_to(live.copies(), len(live))
    return int(copies.sum()), float((copies * np.log(live.row_weights() / copies)).sum())


def one_block(blocks: list[Block]) -> Block:
    """The rows of neighbouring blocks. Later ones may have more sparse columns."""
    if len(blocks) == 1:
        return blocks[0]
    arrays, sparse = [block.arrays() for block in blocks], None
    if blocks[0].sparse:
        parts = (block.sparse.trimmed() for block in blocks if block.sparse)
        values, columns, starts, widths = zip(*parts, strict=True)
        ends = np.concatenate([[0], *map(np.diff, starts)]).cumsum().astype(np.int32)
        sparse = Sparse(np.concatenate(values), np.concatenate(columns), ends, widths[-1])
    return Block.of({name: np.concatenate([own[name] for own in arrays]) for name in arrays[0]}, sparse)
