"""Robust covariances: H⁻¹·M·H⁻¹, where M sums the outer products of the rows' or the clusters' scores.

HC1 and HC3 are those of MacKinnon and White (1985); clusters are after Liang and Zeger (1986). All is in
the coordinates of a `Basis`, in which H is the identity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.blocks import Block, Sparse
from steepest.core.dataset import Dataset
from steepest.core.losses import LOSSES
from steepest.core.moments import EPS
from steepest.inference import clusters
from steepest.inference.basis import Basis
from steepest.inference.optimum import Optimum
from steepest.inference.products import rounding, row_by_row, split_rank, weighted_products
from steepest.inference.spread import squared_norms


@dataclass(frozen=True, eq=False)
class Sandwich:
    root: ndarray
    """root·rootᵀ is M, with its small-sample factor."""
    lonely: ndarray
    """No column, or one with a random mix of the directions that only one row or one cluster determines.

    There the fit makes that row's or cluster's score 0, so M knows nothing of the noise.
    """
    clusters: int | None = None


@dataclass(frozen=True, eq=False)
class _Terms:
    """Gives a block's weighted slopes and curvatures of the loss at the optimum."""

    loss: str
    coef: ndarray
    intercept: float
    centre: ndarray | None

    @classmethod
    def at(cls, optimum: Optimum, loss: str) -> _Terms:
        coef, centre = optimum.coef, optimum.basis.centre
        noise = np.sqrt(2 * optimum.value) if loss == "squared" else 1.0
        # Centring copies the rows, so it is left out unless their offsets would cost the residuals digits.
        if np.abs(centre) @ np.abs(coef[: centre.size]) < 1e4 * noise:
            return cls(loss, coef, optimum.intercept, None)
        centre = np.pad(centre, (0, coef.size - centre.size))
        return cls(loss, coef, optimum.intercept + centre @ coef, centre)

    def __call__(self, block: Block) -> tuple[ndarray, ndarray]:
        eta, weights = block.times(self.coef, self.centre), block.row_weights()
        if self.loss == "squared":
            return weights * (eta + (self.intercept - block.y[:, 0])), weights
        eta += self.intercept + (0 if block.offset is None else block.offset)
        slope, curvature = LOSSES[self.loss].terms(block.y[:, 0], np.where(weights > 0, eta, 0))[1:]
        return weights * slope, weights * curvature


def sandwich(data: Dataset, optimum: Optimum, loss: str, errors: str) -> Sandwich:
    basis, terms, rows = optimum.basis, _Terms.at(optimum, loss), optimum.moments.rows
    if errors == "cluster":
        meat, count = clusters.meat(data, basis, lambda block: terms(block)[0])
        factor = count / max(count - 1, 1) * (rows - 1) / (rows - basis.rank)
    else:
        weigh = _inflated(terms, basis) if errors == "hc3" else lambda block: terms(block)[0] ** 2
        meat = weighted_products(data.view(lambda block: replace(block, weights=weigh(block))), basis)
        del weigh  # HC3's holds a matrix as large as the meat.
        count, factor = None, 1.0 if errors == "hc3" else rows / (rows - basis.rank)
    # About what M's diagonal is if the model is right, and what it is for residuals of rounding alone.
    weight = optimum.moments.weight / rows
    usual = 2 * weight * optimum.value
    size = optimum.moments.squares(intercept=False)[-1] if loss == "squared" else 0.0
    scale = max(usual, meat.diagonal().max())
    floor = rounding(basis) * scale + min(weight * size * (100 * EPS) ** 2, 1e-3 * scale)
    root, lonely = split_rank(meat, floor)
    if count is not None and lonely.size and scale:
        # Fewer clusters than coefficients leave M short of rank too, yet each error is sound.
        meat = meat / scale + clusters.sharing(data, basis, lambda block: terms(block)[1])
        lonely = split_rank(meat, 10 * floor / scale)[1]
    root *= np.sqrt(factor)
    return Sandwich(root, lonely, count)


def _inflated(terms: _Terms, basis: Basis) -> Callable[[Block], ndarray]:
    """HC3 divides each score by 1 − leverage. A row of leverage 1 has a score of 0, and keeps it."""
    matrix, centre, nothing = basis.matrix, basis.centre, 1e3 * rounding(basis)
    levels = len(matrix) - 1 > centre.size and not row_by_row(basis)
    inverse = matrix @ matrix.T if levels else None

    def weigh(block: Block) -> ndarray:
        slope, curvature = terms(block)
        norms = squared_norms(block, matrix, centre) if inverse is None else _forms(block, inverse, centre)
        rest = 1 - curvature * norms
        return (slope / np.where(rest > nothing, rest, np.inf)) ** 2

    return weigh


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
