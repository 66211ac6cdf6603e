"""The mergeable summary behind exact fits: weighted sums of products of all pairs of columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import tiles
from steepest.data.arithmetic import arithmetic
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments, looks_constant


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
    def of(cls, block: Block, dtype: type = np.float64, threads: int = 1) -> Sums:
        """Summarise a block. Wide blocks may use float32 products, for a preconditioner."""
        rows = len(block) if block.weights is None else int(np.count_nonzero(block.weights))
        with np.errstate(all="ignore"):
            origin = guess_origin(block)
            for _ in range(2):
                sums = cls(
                    rows, block.y.shape[1], origin, *arithmetic(block).products(origin, dtype, threads)
                )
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
