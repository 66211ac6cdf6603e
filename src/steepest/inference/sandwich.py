"""Robust covariances: H⁻¹·M·H⁻¹, where M sums the outer products of the rows' or the clusters' scores.

HC1 is that of MacKinnon and White (1985); clusters are after Liang and Zeger (1986). All is in
the coordinates of a `Basis`, in which H is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.moments import EPS
from steepest.inference import clusters, leverage
from steepest.inference.optimum import Optimum
from steepest.inference.products import add_square, rounding, split_rank, weighted_products
from steepest.inference.terms import Terms


@dataclass(frozen=True, eq=False)
class Sandwich:
    root: ndarray
    """root·rootᵀ is M, with its small-sample factor."""
    lonely: ndarray
    """No column, or one with a random mix of the directions that only one row or one cluster determines.

    There the fit makes that row's or cluster's score 0, so M knows nothing of the noise.
    """
    clusters: int | None = None


def sandwich(data: Dataset, optimum: Optimum, loss: str, errors: str) -> Sandwich:
    basis, rows, blur = optimum.basis, optimum.moments.rows, rounding(optimum.basis)
    noise = (2 * optimum.value) ** 0.5 if loss == "squared" else 1.0
    terms = Terms.at(loss, optimum.coef, optimum.intercept, basis.centre, noise)
    slopes, curvatures = terms.slopes, (optimum.bent or terms).curvatures
    count, factor, left_out = None, rows / (rows - basis.rank), None
    if errors == "cluster":
        meat, count = clusters.meat(data, basis, slopes)
        factor = count / max(count - 1, 1) * (rows - 1) / (rows - basis.rank)
    elif errors == "hc3":
        (meat, left_out), factor = leverage.meat(data, basis, slopes, curvatures, 10 * blur), 1.0
    else:
        meat = weighted_products(data, basis, lambda block: slopes(block) ** 2)
    # About what M's diagonal is if the model is right, and what it is for residuals of rounding alone.
    weight = optimum.moments.weight / rows
    usual = 2 * weight * optimum.value
    reach = np.sqrt(optimum.moments.squares(intercept=False))
    size = (reach[-1] + reach[:-1] @ np.abs(optimum.coef)) ** 2 if loss == "squared" else 0.0
    scale = max(usual, meat.diagonal().max())
    floor = blur * scale + min(weight * size * (100 * EPS) ** 2, 1e-3 * scale)
    root, lonely = split_rank(meat, floor)
    del meat
    if count is not None and lonely.size and scale:
        # Fewer clusters than coefficients leave M short of rank too, yet each error is sound.
        shared = clusters.sharing(data, basis, curvatures)
        lonely = split_rank(add_square(shared, blur / floor, root), 10 * blur)[1]
    if left_out is not None and left_out.any():
        lonely = lonely.sum(axis=1, keepdims=True) + left_out[:, None] / (2 * np.linalg.norm(left_out))
    root *= factor**0.5
    return Sandwich(root, lonely, count)
