"""Scores summed by cluster, in memory that grows with the clusters and not with the rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset, add_each
from steepest.data.keys import distinct, ways_of
from steepest.data.splits import uniform
from steepest.inference.basis import Basis
from steepest.inference.multiway import crossed
from steepest.inference.products import PerRow, Products, add_square, weighted_products


class Totals(NamedTuple):
    """A row for each key: of the dense columns, the sparse ones (or None), and the constant."""

    keys: ndarray
    dense: ndarray
    sparse: Any
    constant: ndarray

    def grouped(self, factors: ndarray) -> Totals:
        """The sums of factor · row, for each distinct key."""
        from scipy.sparse import csc_array

        keys, places = distinct(self.keys)
        adder = csc_array((factors, places, np.arange(places.size + 1)), shape=(keys.size, places.size))
        sparse = None if self.sparse is None else adder.tocsr() @ self.sparse
        return Totals(keys, adder @ self.dense, sparse, adder @ self.constant)


@dataclass(frozen=True)
class _Pile:
    """Parts are joined only when the later ones outgrow the first, so that merging takes linear time."""

    parts: tuple[Totals, ...]

    def __add__(self, other: _Pile) -> _Pile:
        pile = _Pile(self.parts + other.parts)
        sizes = [part.keys.size for part in pile.parts]
        return _Pile((pile.joined(),)) if sum(sizes) >= 2 * sizes[0] else pile

    def joined(self) -> Totals:
        from scipy.sparse import vstack

        if len(self.parts) == 1:
            return self.parts[0]
        keys, dense, sparse, constant = zip(*self.parts, strict=True)
        stacked = None if sparse[0] is None else vstack(sparse, format="csr")
        whole = Totals(np.concatenate(keys), np.concatenate(dense), stacked, np.concatenate(constant))
        return whole.grouped(np.ones(whole.keys.size))


def totals(data: Dataset, centre: ndarray, slopes: PerRow) -> list[Totals]:
    """The sums of slope · row by cluster, in the order of their keys, for each of `multiway.subsets`."""

    def summarise(block: Block) -> tuple[_Pile, ...]:
        block = block.live()
        dense, sparse = np.subtract(block.dense, centre, order="C"), block.sparse and block.sparse.to_scipy()
        factors, ones = slopes(block) if len(block) else np.empty(0), np.ones((len(block), 1))
        keys = crossed(ways_of(block.extras))
        return tuple(_Pile((Totals(own, dense, sparse, ones).grouped(factors),)) for own in keys)

    return [pile.joined() for pile in data.reduce(summarise, add_each)]


def squares(pieces: Iterable[Totals], basis: Basis, threads: int) -> ndarray:
    """Σ s·sᵀ of all these sums, in the basis's coordinates."""
    products = total = None
    for _, dense, sparse, constant in pieces:
        rows = Arrays(Block(dense, constant, sparse=None if sparse is None else Sparse.of(sparse)), threads)
        products = products or Products.over(rows, basis, np.zeros(basis.centre.size))
        sums = rows.reduce(partial(_summed, products))
        total = sums if total is None else total + sums
    assert products is not None
    return products.total(total)


def _summed(products: Products, rows: Block) -> Any:
    return products.summarise(rows, rows.row_weights(), rows.y)


def sharing(data: Dataset, basis: Basis, curvatures: PerRow, way: int) -> ndarray:
    """The upper triangle of a matrix that annuls the predictor's moves within one cluster alone.

    Multiply each cluster's rows by a random number d. Such a move stays in the span of the columns, and
    others leave it. With P the projection on that span, UᵀD(I − P)DU measures by how much.
    """

    def moment(power: int) -> ndarray:
        def weigh(block: Block) -> ndarray:
            return curvatures(block) * (2 * uniform(ways_of(block.extras)[way], 0)) ** power

        return weighted_products(data, basis, weigh)

    return add_square(moment(2), -1.0, moment(1))
