"""Robust covariances: H⁻¹·M·H⁻¹, where M sums the outer products of the rows' or the clusters' scores.

HC1 is that of MacKinnon and White (1985); clusters are after Liang and Zeger (1986). All is in
the coordinates of a `Basis`, in which H is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest.data.dataset import Dataset
from steepest.data.moments import EPS
from steepest.families.common.family import Family
from steepest.families.common.statistics import chi2_test, f_test
from steepest.inference import clusters, leverage
from steepest.inference.derivatives import Derivatives
from steepest.inference.optimum import Optimum
from steepest.inference.products import add_square, rounding, split_rank, weighted_products


@dataclass(frozen=True, eq=False)
class Sandwich:
    root: ndarray
    """root·rootᵀ is M, with its small-sample factor."""
    lonely: ndarray
    """No column, or one with a random mix of the directions that only one row or one cluster determines.

    There the fit makes that row's or cluster's score 0, so M knows nothing of the noise.
    """
    clusters: int | None = None


def sandwich(data: Dataset, optimum: Optimum, family: Family, errors: str) -> Sandwich:
    basis, rows, blur = optimum.basis, optimum.moments.rows, rounding(optimum.basis)
    noise = (2 * optimum.value) ** 0.5 if family.is_location else 1.0
    at = Derivatives.at(family, optimum.coef, optimum.intercept, basis.centre, noise)
    slopes, curvatures = at.slopes, (optimum.informed_at or at).information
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
    size = (reach[-1] + reach[:-1] @ np.abs(optimum.coef)) ** 2 if family.is_location else 0.0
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


def wald_test(optimum: Optimum, root: ndarray, df: int | None) -> dict[str, float]:
    """That every coefficient is 0, given a robust covariance's root. It overrides the classical test."""
    basis, wald = optimum.basis, np.nan
    tested = basis.rank - basis.spans_constant
    if tested == basis.factor.kept.size > 0 and root.shape[1] >= tested:
        slopes = basis.coordinates(optimum.coef)
        triangle, failed = lapack.dpotrf((root[:tested] @ root[:tested].T).T, overwrite_a=True)
        if not failed and triangle.diagonal().min() > 1e-6 * triangle.diagonal().max():
            wald = slopes @ lapack.dpotrs(triangle, slopes)[0]
    untested = dict.fromkeys(("f", "f_p_value", "chi2", "chi2_p_value"), np.nan)
    return untested | (chi2_test(wald, tested) if df is None else f_test(wald / max(tested, 1), tested, df))
