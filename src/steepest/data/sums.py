"""The mergeable summary behind exact fits: weighted sums of products of all pairs of columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core import tiles
from steepest.data.arrays import Arrays
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments, looks_constant
from steepest.kernels.memory import aligned_zeros, padded

_SLAB = 64
_COMPILED_WIDTH = 256
"""Past this many dense columns BLAS is faster than the kernel."""
_DENSE_PAIRS = 1500
"""Past this many sparse columns their products are kept sparse."""


@dataclass(frozen=True)
class Sums:
    """With z = [dense, y] − origin followed by a 1, and s the sparse columns:

    inner = Σ w·z·zᵀ, cross = Σ w·s·zᵀ and pairs = Σ w·s·sᵀ. The origin stays near the mean, so large
    offsets cost no digits. Summaries with different numbers of sparse columns can be added. Of many
    targets, the products with each other are left out.
    """

    rows: int
    targets: int
    origin: ndarray
    inner: ndarray
    cross: ndarray
    pairs: Any

    @classmethod
    def of(cls, block: Block, dtype: type = np.float64, hurry: bool | None = None, threads: int = 1) -> Sums:
        """Summarise a block. Wide blocks may use float32 products, for a preconditioner.

        `hurry` says whether the compiled route is worth loading Numba for. By default, large blocks are.
        """
        with np.errstate(all="ignore"):
            origin = guess_origin(block)
            compiled = block.dense.shape[1] + block.y.shape[1] <= _COMPILED_WIDTH and not _has_many_targets(
                block
            )
            compiled &= block.cells + 2 * len(block) > 4 * CACHED_CELLS if hurry is None else hurry
            for _ in range(2):
                sums = _by_kernel(block, origin) if compiled else _by_libraries(block, origin, dtype, threads)
                first = sums.inner[-1, :-1]
                if not (first * first > 0.9 * sums.weight * sums.inner.diagonal()[:-1]).any():
                    break
                origin = origin + first / sums.weight
        return sums

    @property
    def weight(self) -> float:
        return float(self.inner[-1, -1])

    @np.errstate(all="ignore")
    def about(self, origin: ndarray, *others: Sums) -> Sums:
        """The same sums taken from another origin, with any others added."""
        parts = sorted((self, *others), key=lambda part: -len(part.cross))
        # Moving a part's origin by m adds m·hᵀ + h·mᵀ to its products, where h = Σ w·z + Σ w·m/2.
        moves = [np.append(part.origin - origin, 0.0) for part in parts]
        halves = [part.inner[-1] + 0.5 * part.weight * move for part, move in zip(parts, moves, strict=True)]
        inner, cross = np.array(moves + halves).T @ np.array(halves + moves), np.zeros(parts[0].cross.shape)
        for part, move in zip(parts, moves, strict=True):
            inner += part.inner
            cross[: len(part.cross)] += part.cross + np.outer(part.cross[:, -1], move)
        pairs = reduce(_add_pairs, (part.pairs for part in parts))
        return Sums(sum(part.rows for part in parts), self.targets, origin, inner, cross, pairs)

    @np.errstate(all="ignore")
    def __add__(self, other: Sums) -> Sums:
        """Taken from the joint mean, reached from the heavier part so that a constant column stays exact."""
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        moved = (heavy.inner[-1] + light.inner[-1])[:-1] + light.weight * (light.origin - heavy.origin)
        return self.about(heavy.origin + moved / ((heavy.weight + light.weight) or 1.0), other)

    @np.errstate(all="ignore")
    def moments(self) -> Moments:
        """Means and covariances, of the dense columns, then the sparse ones, then the targets."""
        weight, size = self.weight, len(self.cross)
        shift = self.inner[-1, :-1] / weight
        inner = self.inner[:-1, :-1] / weight
        for side in tiles.spans(shift.size):
            inner[side] -= shift[side, None] * shift
        if not size:
            return Moments(self.rows, weight, self.targets, self.origin, shift, inner)
        split = shift.size - self.targets
        own, rest = slice(split, split + size), np.r_[:split, split + size : shift.size + size]
        mean = self.cross[:, -1] / weight
        covariance = np.empty((shift.size + size,) * 2)
        covariance[np.ix_(rest, rest)] = inner
        covariance[own, rest] = cross = self.cross[:, :-1] / weight - np.outer(mean, shift)
        covariance[rest, own] = cross.T
        for begin in range(0, size, 256):
            piece = self.pairs[begin : begin + 256] / weight
            piece = piece if isinstance(piece, ndarray) else piece.toarray()
            covariance[own, own][begin : begin + 256] = piece - np.outer(mean[begin : begin + 256], mean)
        variance = covariance.diagonal()[own]
        constant = looks_constant(mean, variance)
        blur = 1 + float(np.max(mean**2 / variance, where=~constant, initial=0))
        covariance[own][constant] = covariance[:, own][:, constant] = 0
        origin, shift = np.insert(self.origin, split, np.zeros(size)), np.insert(shift, split, mean)
        return Moments(self.rows, weight, self.targets, origin, shift, covariance, blur)


def moments_of(data: Dataset, dtype: type = np.float64) -> Moments:
    """Means and covariances, in one pass. Wide rows in memory are summed into one matrix by all threads."""
    summarise = partial(Sums.of, dtype=dtype)
    if not isinstance(data, Arrays):
        return data.reduce(summarise).moments()
    wide = data.shape.dense > tiles.WIDE
    return (
        summarise(data.whole, threads=data.threads) if wide else data.reduce_products(summarise)
    ).moments()


def guess_origin(block: Block) -> ndarray:
    """Near the mean of [dense, y], from a few rows. A constant column gets exactly its value."""
    count = min(32, 4 + len(block) // 128)
    rows: Any = slice(None, None, len(block) // count + 1)
    if block.weights is not None:
        rows = np.flatnonzero(block.weights)
        rows = rows[:: rows.size // count + 1]
    sample = np.concatenate([block.dense[rows], block.y[rows]], axis=1, dtype=np.float64)
    if not len(sample):
        return np.zeros(sample.shape[1])
    return sample[0] + (sample - sample[0]).sum(axis=0) / len(sample)


def _add_pairs(wide: Any, narrow: Any) -> Any:
    if isinstance(wide, ndarray) and isinstance(narrow, ndarray):
        total = wide.copy()
        total[: len(narrow), : len(narrow)] += narrow
        return total
    from scipy.sparse import csr_array

    narrow = csr_array(narrow, copy=True)
    narrow.resize(wide.shape)
    return csr_array(wide) + narrow


def _has_many_targets(block: Block) -> bool:
    """Whether the targets' products with each other, which no fit needs, would be most of the work."""
    return block.y.shape[1] > 2 * block.dense.shape[1] + 64


def _count_rows(block: Block) -> int:
    return len(block) if block.weights is None else int(np.count_nonzero(block.weights))


def _sparse_pairs(block: Block) -> Any:
    if not block.sparse:
        return np.empty((0, 0))
    block = block.live()
    assert block.sparse
    matrix = block.sparse.to_scipy().astype(np.float64, copy=False)
    weighted = matrix if block.weights is None else matrix.multiply(block.weights[:, None]).tocsr()
    pairs = matrix.T.tocsr() @ weighted
    return pairs.toarray() if block.sparse.width <= _DENSE_PAIRS else pairs


def _by_kernel(block: Block, origin: ndarray) -> Sums:
    split, size = block.dense.shape[1], origin.size + 1
    step = -(-size // 8) * 8
    step += 8 * (step % 64 == 0)  # Rows a power of two apart would share cache sets.
    sparse = block.width - split
    # A tile may read a few cells past the slab's last row, and sums them into rows that are dropped.
    room = np.empty(_SLAB, np.intp), np.ones(_SLAB), aligned_zeros(_SLAB + 1, step)
    inner, cross = aligned_zeros(size + 6, step), aligned_zeros(sparse, step)
    pairs = np.zeros((sparse, sparse) if sparse <= _DENSE_PAIRS else (0, 0))
    for part in block.slabs(len(block) if block.dense.dtype.kind == "f" else 0):
        kernels.gram.accumulate(part.rows(any_order=True), padded(origin), *room, inner, cross, pairs)
    inner = inner[:size, :size]
    inner = np.where(np.tri(size, dtype=bool), inner, inner.T)
    pairs = pairs + pairs.T if pairs.size else _sparse_pairs(block)
    return Sums(_count_rows(block), block.y.shape[1], origin, inner, cross[:, :size], pairs)


def _by_libraries(block: Block, origin: ndarray, dtype: type, threads: int) -> Sums:
    split, size, rows = block.dense.shape[1], origin.size + 1, _count_rows(block)
    height = max(2048, min(8192, 20_000_000 // (size * np.dtype(dtype).itemsize)))
    room: ndarray = np.empty(
        (min(rows, height), size), dtype, "C" if block.is_row_major and size > 32 else "F"
    )
    inner, cross = np.zeros((size, size)), np.zeros((block.width - split, size))
    for slab in block.live_slabs(height):
        z = room[: len(slab)]
        np.subtract(slab.dense, origin[:split], out=z[:, :split])
        np.subtract(slab.y, origin[split:], out=z[:, split:-1])
        z[:, -1] = 1
        if slab.weights is not None:
            z *= np.sqrt(slab.weights).astype(dtype)[:, None]
        if slab.sparse:
            cross += slab.sparse.to_scipy().T @ (z * z[:, -1:])
        if _has_many_targets(block):
            wanted, own = np.r_[:split, size - 1], np.arange(split, size - 1)
            inner[wanted] += z[:, wanted].T @ z
            inner[:, wanted] = inner[wanted].T
            inner[own, own] += np.einsum("ij,ij->j", z[:, split:-1], z[:, split:-1])
        else:
            tiles.add_products(inner, z, threads)
    if not _has_many_targets(block):
        tiles.mirror(inner)
    return Sums(rows, block.y.shape[1], origin, inner, cross, _sparse_pairs(block))
