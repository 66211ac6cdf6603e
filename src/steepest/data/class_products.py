"""Sums over rows for a predictor per class. No array is as large as a block's rows × classes."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.data.dataset import Dataset, View
from steepest.data.pointwise import Predictor

T = TypeVar("T")
Factors = Callable[[ndarray, ndarray], ndarray]
"""From targets and predictors to a number for each class and row."""


def by_slab(block: Block, predictors: int) -> Iterator[Block]:
    """In pieces whose rows × predictors take no more room than a number for each of the block's rows."""
    return block.slabs(max(len(block) // predictors, 4 * CACHED_CELLS // predictors, 256))


def projected(
    block: Block, predictor: Predictor, centre: ndarray, axes: ndarray | None
) -> Iterator[tuple[Block, ndarray, ndarray]]:
    """Slabs of live rows, with their predictors and with z = [x − centre, 1]·axes, or 1 without axes."""
    size = len(predictor.coef) * (1 if axes is None else axes.shape[1])
    for slab, eta in arithmetic(block).predictors_by_slab(predictor, max(256, 4 * CACHED_CELLS // size)):
        z = np.ones((len(slab), 1)) if axes is None else arithmetic(slab).times(axes[:-1], centre) + axes[-1]
        yield slab, eta, z


def spread(factors: ndarray, z: ndarray) -> ndarray:
    """Each row's f ⊗ z, as a column."""
    return (factors[:, None] * np.ascontiguousarray(z.T)).reshape(-1, len(z))


def class_hessian(
    block: Block, predictor: Predictor, couplings: Factors, centre: ndarray, axes: ndarray | None
) -> ndarray:
    """Σ w·(diag(μ) − μμᵀ) ⊗ z·zᵀ, as classes × axes × classes × axes.

    A diagonal block is the sum of the others in its row, which does not cancel where a chance is near 1.
    """
    count, size = len(predictor.coef), 1 if axes is None else axes.shape[1]
    total, own = np.zeros((count * size, count * size)), np.arange(count)
    with np.errstate(all="ignore"):
        for slab, eta, z in projected(block, predictor, centre, axes):
            factors = couplings(slab.y[:, 0], eta)
            factors[factors < 1e-100] = 0  # Their products would be subnormal, which is slow.
            rows = spread(factors if slab.weights is None else factors * np.sqrt(slab.weights), z)
            total -= rows @ rows.T
    blocks = total.reshape(count, size, count, size)
    blocks[own, :, own] = 0
    blocks[own, :, own] = -blocks.sum(axis=2)
    return blocks


def own_cells(block: Block, count: int) -> ndarray:
    """Classes × rows: whether it is the row's class."""
    return block.y[:, 0] == np.arange(count)[:, None]


def against_own(block: Block, moves: ndarray) -> ndarray:
    """Classes × rows, less the value of each row's own class, which is all that its loss can see."""
    return moves - moves[block.y[:, 0].astype(np.intp), np.arange(len(block))]


class _InSlabs(View):
    height: int

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        change, height = self.change, self.height
        return self.source.reduce(
            lambda block: reduce(merge, (summarise(change(slab)) for slab in block.slabs(height))), merge
        )


def in_slabs(data: Dataset, width: int, change: Callable[[Block], Block] = lambda block: block) -> Dataset:
    """The same rows, perhaps changed, in blocks so short that `width` numbers for each take little room."""
    slabs = _InSlabs(data, change, data.shape)
    # A summary is as long as the columns, so a block of wide rows cannot be very short.
    slabs.height = max(256, 4 * CACHED_CELLS // width, data.shape.sparse // 4)
    return slabs
