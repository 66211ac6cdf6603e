"""HC3, which divides each row's score by 1 − its leverage (MacKinnon and White, 1985)."""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset, add_each
from steepest.data.splits import uniform
from steepest.inference.basis import Basis
from steepest.inference.products import PerRow, Products, row_by_row
from steepest.inference.projection import squared_norms


def meat(
    data: Dataset, basis: Basis, slopes: PerRow, curvatures: PerRow, nothing: float
) -> tuple[ndarray, ndarray]:
    """Σ s·sᵀ of the inflated scores, and a random mix of the rows that are left out of it.

    Those are the rows whose leverage is within `nothing` of 1, so that their quotient is only rounding.
    """
    matrix, centre = basis.matrix, basis.centre
    products = Products.over(data, basis, centre)
    inverse = matrix @ matrix.T if len(matrix) - 1 > centre.size and not row_by_row(basis) else None

    def summarise(block: Block) -> tuple[Any, ndarray]:
        slope, curvature = slopes(block), curvatures(block) / block.copies()
        norms = squared_norms(block, matrix, centre) if inverse is None else _forms(block, inverse, centre)
        rest, mix = 1 - curvature * norms, np.zeros(len(matrix))
        if rest.min() <= nothing:
            alone = np.flatnonzero(rest <= nothing)
            rest[alone], rows = np.inf, block.take(alone)
            shares = (1 + uniform(rows.row_ids(), 0)) * np.sqrt(curvature[alone])
            mix = np.append(arithmetic(rows).transposed_times(shares, centre), shares.sum())
        return products.summarise(block, (slope / rest) ** 2 / block.copies()), mix

    sums, mix = data.reduce(summarise, add_each)
    return products.total(sums), mix @ matrix


def _forms(block: Block, inverse: ndarray, centre: ndarray) -> ndarray:
    """xᵀ·inverse·x for each x = [dense − centre, sparse, 1], at the cost of its stored values alone."""
    full, sparse = np.r_[: centre.size, len(inverse) - 1], slice(centre.size, -1)
    inner, cross, parts = inverse[np.ix_(full, full)], 2 * inverse[sparse, full], []
    for slab in block.slabs(max(256, (1 << 18) // full.size)):
        assert slab.sparse
        x = np.column_stack([slab.dense - centre, np.ones(len(slab))])
        mixed = np.einsum("ij,ij->i", x @ inner + slab.sparse.to_scipy() @ cross, x)
        parts.append(mixed + _sparse_forms(slab.sparse, inverse[sparse, sparse]))
    return np.concatenate(parts)


def _sparse_forms(sparse: Sparse, matrix: ndarray) -> ndarray:
    values, columns, starts, _ = sparse.trimmed()
    rows = np.repeat(np.arange(starts.size - 1), np.diff(starts))
    sums, at, gap = values * matrix[columns, columns], np.arange(values.size), 1
    while (at := at[at + gap < starts[rows[at] + 1]]).size:
        sums[at] += 2 * values[at + gap] * matrix[columns[at], columns[at + gap]]
        gap += 1
    return np.bincount(rows, sums * values, starts.size - 1)
