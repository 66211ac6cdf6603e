"""Scores summed by cluster, in memory that grows with the clusters and not with the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset
from steepest.data.keys import CLUSTER, distinct
from steepest.data.splits import uniform
from steepest.inference.basis import Basis
from steepest.inference.products import PerRow, Products, add_square, weighted_products


class _Totals(NamedTuple):
    """A row for each key: of the dense columns, the sparse ones (or None), and the constant."""

    keys: ndarray
    dense: ndarray
    sparse: Any
    constant: ndarray

    def grouped(self, factors: ndarray) -> _Totals:
        """The sums of factor · row, for each distinct key."""
        from scipy.sparse import csc_array

        keys, places = distinct(self.keys)
        adder = csc_array((factors, places, np.arange(places.size + 1)), shape=(keys.size, places.size))
        sparse = None if self.sparse is None else adder.tocsr() @ self.sparse
        return _Totals(keys, adder @ self.dense, sparse, adder @ self.constant)


@dataclass(frozen=True)
class _Pile:
    """Parts are joined only when the later ones outgrow the first, so that merging takes linear time."""

    parts: tuple[_Totals, ...]

    def __add__(self, other: _Pile) -> _Pile:
        pile = _Pile(self.parts + other.parts)
        sizes = [part.keys.size for part in pile.parts]
        return _Pile((pile.joined(),)) if sum(sizes) >= 2 * sizes[0] else pile

    def joined(self) -> _Totals:
        from scipy.sparse import vstack

        if len(self.parts) == 1:
            return self.parts[0]
        keys, dense, sparse, constant = zip(*self.parts, strict=True)
        stacked = None if sparse[0] is None else vstack(sparse, format="csr")
        whole = _Totals(np.concatenate(keys), np.concatenate(dense), stacked, np.concatenate(constant))
        return whole.grouped(np.ones(whole.keys.size))


def meat(data: Dataset, basis: Basis, slopes: PerRow) -> tuple[ndarray, int]:
    """Σ s·sᵀ over the clusters, where s sums slope · u over a cluster's rows; and how many there are."""
    centre = basis.centre

    def summarise(block: Block) -> _Pile:
        block = block.live()
        dense, sparse = np.subtract(block.dense, centre, order="C"), block.sparse and block.sparse.to_scipy()
        rows = _Totals(block.extras[CLUSTER], dense, sparse, np.ones((len(block), 1)))
        return _Pile((rows.grouped(slopes(block) if len(block) else np.empty(0)),))

    keys, dense, sparse, constant = data.reduce(summarise).joined()
    rows = Arrays(Block(dense, constant, sparse=None if sparse is None else Sparse.of(sparse)), data.threads)
    products = Products.over(rows, basis, np.zeros(centre.size))
    return products.total(
        rows.reduce(lambda own: products.summarise(own, own.row_weights(), own.y))
    ), keys.size


def sharing(data: Dataset, basis: Basis, curvatures: PerRow) -> ndarray:
    """The upper triangle of a matrix that annuls the predictor's moves within one cluster alone.

    Multiply each cluster's rows by a random number d. Such a move stays in the span of the columns, and
    others leave it. With P the projection on that span, UᵀD(I − P)DU measures by how much.
    """

    def moment(power: int) -> ndarray:
        def weigh(block: Block) -> ndarray:
            return curvatures(block) * (2 * uniform(block.extras[CLUSTER], 0)) ** power

        return weighted_products(data, basis, weigh)

    return add_square(moment(2), -1.0, moment(1))
