"""Least squares for every group at once, from the groups' moments.

It answers only where sums of products settle the matter. A group with nearly dependent columns, or with
next to no residuals, is marked as doubtful, and is left to the ordinary fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.threads import map_on_threads
from steepest.data.blocks import CACHED_CELLS
from steepest.data.group_sums import GroupMoments, GroupSums
from steepest.data.moments import EPS
from steepest.linalg.stacked import eliminate, whitener

NO_SHARE = 1e-13
"""A baseline has no column, so its share is what the other levels leave. This much is their rounding."""
_MOST_INFLATION = 1e6
"""Up to this, the normal equations keep about ten digits."""
_LEAST_RESIDUAL = 1e-6
"""Of the terms whose difference it is."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fits:
    """Each array has an entry for each group. Columns are those of the whole table's design."""

    rows: ndarray
    weight: ndarray
    log_weights: ndarray
    mean: ndarray
    variance: ndarray
    """These two are of the columns, then the target."""
    present: ndarray
    """Which columns the group's own design has: not its baselines, nor levels that it lacks."""
    used: ndarray
    """Which of those vary, and so have an estimate."""
    coef: ndarray
    intercept: ndarray
    squares: ndarray
    """Of the residuals, weighted and summed."""
    centred: ndarray
    """Whether the columns span a constant."""
    inflation: ndarray
    root: ndarray
    """Of the inverse Hessian, for [columns − mean, 1], where the mean is 0 without an intercept."""
    doubtful: ndarray


def fit_all(
    sums: GroupSums, intercept: bool, levels: Sequence[tuple[ndarray, bool]], threads: int = 1
) -> Fits:
    """`levels` are the columns of each category, with whether it has a baseline, which has no column."""
    count, step = sums.counts.size, max(64, 2 * CACHED_CELLS // sums.sums[0].size)

    def solve(own: slice) -> dict[str, Any]:
        return _solved(sums.moments(own), intercept, levels) | {"log_weights": sums.log_weights[own]}

    out = {name: np.empty((count, *own.shape[:-1]), own.dtype) for name, own in solve(slice(1)).items()}

    def fill(begin: int) -> None:
        for name, values in solve(own := slice(begin, begin + step)).items():
            out[name][own] = np.moveaxis(values, -1, 0)

    map_on_threads(fill, range(0, count, step), threads)
    return Fits(**out)


@np.errstate(all="ignore")
def _solved(
    moments: GroupMoments, intercept: bool, levels: Sequence[tuple[ndarray, bool]]
) -> dict[str, ndarray]:
    (rows, weight, mean, scatter), size = moments, len(moments.mean) - 1
    gram, diagonal = moments.products(intercept), np.arange(size + 1)
    squares, present = gram[diagonal, diagonal], _present(moments, levels)
    varies = squares > (weight * (EPS * mean) ** 2 if intercept else 0)
    used = present & varies[:-1]
    mix, pivots = eliminate(gram, used)
    coef = np.where(used & varies[-1], -mix[:-1, -1], 0)
    root = np.zeros((size + 1, size + 1, rows.size))
    root[:-1, :-1], root[-1, -1] = whitener(mix[:-1, :-1], pivots[:-1], used), intercept / np.sqrt(weight)
    inflation = np.einsum("ijg,ijg->ig", root[:-1], root[:-1]) * squares[:-1]
    settled = ~varies[-1] | (rows <= used.sum(axis=0) + intercept)
    reach = np.sqrt(squares[-1]) + (np.abs(coef) * np.sqrt(squares[:-1])).sum(axis=0)
    # A column far from 0 is rounded coarsely, which may be all that sets it apart from the others.
    grain = 1e12 * (EPS * mean[:-1]) ** 2 * weight / np.where(used, squares[:-1], np.inf)
    sound = (inflation * np.maximum(grain, 1) <= _MOST_INFLATION).all(axis=0) & np.isfinite(reach)
    sound &= settled | (pivots[-1] > _LEAST_RESIDUAL * reach**2)
    constant = 1.0 if intercept else weight * (np.einsum("ig,ijg->jg", mean[:-1], root[:-1]) ** 2).sum(axis=0)
    return {
        "rows": rows,
        "weight": weight,
        "mean": mean,
        "variance": np.maximum(scatter[diagonal, diagonal], 0) / weight,
        "present": present,
        "used": used,
        "coef": coef,
        "intercept": (mean[-1] - (coef * mean[:-1]).sum(axis=0)) * intercept,
        "squares": np.where(settled, 0, pivots[-1]),
        "centred": np.broadcast_to(np.abs(constant - 1) < 1e-10, rows.shape),
        "inflation": inflation,
        "root": root,
        "doubtful": ~sound,
    }


def _present(moments: GroupMoments, levels: Sequence[tuple[ndarray, bool]]) -> ndarray:
    """In a group that lacks a category's baseline, its first level takes that place."""
    present = np.ones(moments.mean[:-1].shape, bool)
    for columns, has_baseline in levels:
        shares = moments.mean[columns]
        seen = shares > 0
        if has_baseline:
            seen &= (seen.cumsum(axis=0) > 1) | (shares.sum(axis=0) < 1 - NO_SHARE)
        present[columns] = seen
    return present
