"""Robust covariances: H⁻¹·M·H⁻¹, where M sums the outer products of the rows' or the clusters' scores.

HC1 is that of MacKinnon and White (1985); clusters are after Liang and Zeger (1986). All is in
the coordinates of a `Basis`, in which H is the identity.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest.data.dataset import Dataset
from steepest.data.moments import EPS
from steepest.families.common.family import Family
from steepest.families.common.statistics import chi2_test, f_test
from steepest.inference import autocorrelation, clusters, leverage, multiway
from steepest.inference.derivatives import Derivatives
from steepest.inference.optimum import Optimum
from steepest.inference.products import PerRow, add_square, rounding, split_rank, weighted_products


@dataclass(frozen=True, eq=False)
class Sandwich:
    root: ndarray
    """root·rootᵀ is M, with its small-sample factor."""
    lonely: ndarray
    """No column, or one with a random mix of the directions that only one row or one cluster determines.

    There the fit makes that row's or cluster's score 0, so M knows nothing of the noise.
    """
    ways: tuple[int, ...] = ()
    periods: int | None = None
    lags: int | None = None
    """These three are as in `Inference`."""
    variances: ndarray | None = None
    """Of the coefficients and the intercept by M itself, if the root may be of a repaired M."""
    correction: float = 1.0
    """The small-sample factor."""

    @property
    def units(self) -> int | None:
        """How many clusters or periods are compared, in the way that has the fewest."""
        return min(self.ways, default=self.periods)


def sandwich(
    data: Dataset,
    optimum: Optimum,
    family: Family,
    errors: str,
    spent: int,
    lags: int | None = None,
    leading: int = 0,
    demeaned: bool = False,
) -> Sandwich:
    """`spent` is the degrees of freedom that the fit took. `leading` is as in `multiway.repaired_root`."""
    basis, rows = optimum.basis, optimum.moments.rows
    noise = (2 * optimum.value) ** 0.5 if family.is_location else 1.0
    at = Derivatives.at(family, optimum.coef, optimum.intercept, basis.centre, noise)
    slopes, factor = at.slopes, rows / (rows - spent)
    rooting = _Rooting(data, optimum, family, (optimum.informed_at or at).information, demeaned)
    if errors == "hc3":
        meat, left_out = leverage.meat(data, basis, slopes, rooting.curvatures, 10 * rounding(basis))
        found, factor = rooting.of(meat), 1.0
        if left_out.any():
            mix = left_out[:, None] / (2 * np.linalg.norm(left_out))
            found = replace(found, lonely=found.lonely.sum(axis=1, keepdims=True) + mix)
    elif errors == "hc1":
        found = rooting.of(weighted_products(data, basis, lambda block: slopes(block) ** 2 / block.copies()))
    else:
        sums = clusters.totals(data, basis.centre, slopes)
        found = _over_time(sums[0], rooting, lags) if errors == "hac" else _by_cluster(sums, rooting, leading)
        count = found.units or 1
        factor *= count / max(count - 1, 1) * (rows - 1) / rows
    found.root[...] *= factor**0.5
    variances = None if found.variances is None else factor * found.variances
    return replace(found, variances=variances, correction=factor)


@dataclass(frozen=True)
class _Rooting:
    """Tells a positive M's own directions from its rounding."""

    data: Dataset
    optimum: Optimum
    family: Family
    curvatures: PerRow
    demeaned: bool = False
    """Whether effects have taken the place of the intercept, whose score then tells nothing."""

    def floor(self, meat: ndarray) -> float:
        # About what M's diagonal is if the model is right, and what it is for residuals of rounding alone.
        optimum = self.optimum
        weight = optimum.moments.weight / optimum.moments.rows
        reach = np.sqrt(optimum.moments.squares(intercept=False))
        size = (reach[-1] + reach[:-1] @ np.abs(optimum.coef)) ** 2 if self.family.is_location else 0.0
        scale = max(2 * weight * optimum.value, meat.diagonal().max())
        return rounding(optimum.basis) * scale + min(weight * size * (100 * EPS) ** 2, 1e-3 * scale)

    def of(self, meat: ndarray, way: int | None = None) -> Sandwich:
        """`way` is that of its clusters. The meat is overwritten."""
        floor, blur = self.floor(meat), rounding(self.optimum.basis)
        meat[-1, -1] += self.demeaned * meat.diagonal().max()
        root, lonely = split_rank(meat, floor)
        del meat
        if way is not None and lonely.size and floor:
            # Fewer clusters than coefficients leave M short of rank too, yet each error is sound.
            shared = clusters.sharing(self.data, self.optimum.basis, self.curvatures, way)
            lonely = split_rank(add_square(shared, blur / floor, root), 10 * blur)[1]
        return Sandwich(root, lonely)

    def squares(self, pieces: Iterable[clusters.Totals]) -> ndarray:
        return clusters.squares(pieces, self.optimum.basis, self.data.threads)


def _over_time(periods: clusters.Totals, rooting: _Rooting, lags: int | None) -> Sandwich:
    count = periods.keys.size
    lags = autocorrelation.usual_lags(count) if lags is None else lags
    reach = min(lags, count - 1)
    found = rooting.of(rooting.squares(autocorrelation.moving_sums(periods, reach)) / (reach + 1), 0)
    return replace(found, periods=count, lags=lags)


def _by_cluster(sums: list[clusters.Totals], rooting: _Rooting, leading: int) -> Sandwich:
    ways = tuple(own.keys.size for own in sums[: len(sums).bit_length()])
    if len(ways) == 1:
        return replace(rooting.of(rooting.squares(sums), 0), ways=ways)
    basis = rooting.optimum.basis
    meat, floor, lonely = np.zeros((basis.rank,) * 2), 0.0, np.empty((basis.rank, 0))
    for subset, own in zip(multiway.subsets(len(ways)), sums, strict=True):
        part = rooting.squares([own])
        meat += part if len(subset) % 2 else -part
        floor = max(floor, rooting.floor(part))
        if len(subset) == 1 and (alone := rooting.of(part, subset[0]).lonely).size:
            lonely = lonely.sum(axis=1, keepdims=True) + alone / (1 + subset[0])
    rows = basis.matrix.copy()
    rows[-1] -= basis.centre @ rows[: basis.centre.size]  # The intercept is the predictor where all is 0.
    variances = np.einsum("ij,ij->i", rows @ meat, rows)
    variances[variances <= floor * np.einsum("ij,ij->i", rows, rows)] = 0
    return Sandwich(multiway.repaired_root(meat, basis, leading, floor), lonely, ways, variances=variances)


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
