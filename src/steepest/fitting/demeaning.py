"""Takes the effects of categories out of every column, by least squares.

Least squares on what is left has the coefficients and residuals of the fit with an indicator for each level
(Frisch and Waugh, 1933; Lovell, 1963). One pass of sums gives the effects, and none of it holds the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.level_sums import LevelSums, demeaned, origin_of
from steepest.data.moments import EPS, Moments
from steepest.data.sums import moments_of
from steepest.fitting import checks
from steepest.linalg.connectivity import Connectivity
from steepest.linalg.dependence import LeftOut
from steepest.linalg.factor import factorize, projector
from steepest.linalg.level_system import LevelSystem

ALLOWED = 1e-16
"""The effects' share of error in a column's sum of squares, which is about the coefficients' error."""
_REFINED = 1e-28
_SOLVED = 10, 1000
"""How many roundings of error the refined effects may have: of one category, and of more."""
_WEAK = 1e-6
"""If some combination of columns keeps less of its variance than this, the effects are refined."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Demeaned:
    data: Dataset
    """All its columns are dense, and they and the target keep their means, so it takes an intercept."""
    moments: Moments
    effects: ndarray
    """Levels × (the columns, the target, padding): what was taken from each."""
    variances: ndarray
    """Of the columns and the target as they were."""
    connectivity: Connectivity
    emptied: tuple[int, ...]
    """The columns that the effects and the other columns account for. They are 0 in `data`."""
    absorbed: tuple[int, ...]
    """Those of them that the effects account for alone."""
    dependent: tuple[tuple[int, ...], ...]
    """Groups of columns that depend on each other, once the effects are out."""
    probe: ndarray
    probe_effects: ndarray
    """Coefficients with an intercept, and effects, that the emptied columns let give 0 in every row."""

    def effects_at(self, coef: ndarray) -> ndarray:
        """Of each level on the target, given the coefficients."""
        return self.effects[:, coef.size] - self.effects[:, : coef.size] @ coef


def demean(data: Dataset, sizes: Sequence[int], dispensable: ndarray | None = None) -> Demeaned:
    """The blocks have the codes of categories with these many levels, the largest first.

    Given the columns in the order in which to give them up, as few as it takes are emptied to end dependence.
    """
    size = data.shape.columns
    sums = LevelSums.over(data, sizes, origin_of(data))
    weight, right, squares = sums.squares[size + 1], sums.sums, sums.squares.copy()
    with np.errstate(all="ignore"):
        shift = right[: sizes[0], : size + 1].sum(axis=0) / weight
        variances = np.maximum(squares[: size + 1] / weight - shift**2, 0)
    mean = checks.check_moments(Moments(data.shape.rows, weight, 1, sums.centre, shift, variances)).mean
    system = LevelSystem(sizes, sums, threads=data.threads)
    connectivity = Connectivity(system)
    # The constant's column has served, and may carry a probe.
    probe = connectivity.probes(1) if len(sizes) > 2 else None
    right[:, size + 1 : size + 2], squares[size + 1] = 0 if probe is None else system.times(probe), 1.0
    effects = system.solve(right, ALLOWED * squares)
    if probe is not None:
        connectivity.learn(probe, effects[:, size + 1 : size + 2])
    del sums, right
    effects[: sizes[0], : size + 1] -= shift
    moments = moments_of(rows := demeaned(data, sizes, effects))
    reach = np.abs(mean)  # What rounding leaves of a column is in proportion to this.
    if _least_share(moments, variances) < _WEAK:
        for _ in range(2):
            right = LevelSums.over(rows, sizes, mean, paired=False).sums
            right[:, size + 1] = 0
            effects = effects + system.solve(right, _REFINED * squares)
            moments = moments_of(rows := demeaned(data, sizes, effects))
        own = effects[:, : size + 1]
        reach += _SOLVED[len(sizes) > 1] * np.sqrt(variances + system.weights @ (own * own) / weight)

    varies = variances > (EPS * mean) ** 2
    live = (varies & (moments.variance > (4 * EPS * reach) ** 2))[:size]
    project = projector(rows, moments.mean[:size], moments.weight)
    factor = factorize(moments.covariance, np.zeros(size), variances[:size] * live, project, reach[:size])
    live &= np.isin(np.arange(size), [*factor.kept, *(at for group in factor.dependent for at in group)])
    order = np.arange(size) if dispensable is None else dispensable
    left_out = LeftOut.of(factor, ~live, moments.mean[:size], order)
    emptied = left_out.constant if dispensable is None else left_out.columns
    probe_effects = -effects[:, :size] @ left_out.probe[:-1] if emptied.size else np.zeros(len(effects))
    if emptied.size:
        effects = effects * ~np.isin(np.arange(effects.shape[1]), emptied)
        moments = moments_of(rows := demeaned(data, sizes, effects, emptied))
    return Demeaned(
        data=rows,
        moments=moments,
        effects=effects,
        variances=variances,
        connectivity=connectivity,
        emptied=tuple(emptied.tolist()),
        absorbed=tuple(np.flatnonzero(~live).tolist()),
        dependent=factor.dependent,
        probe=left_out.probe,
        probe_effects=probe_effects,
    )


def _least_share(moments: Moments, variances: ndarray) -> float:
    live = np.flatnonzero(variances)
    scale = np.sqrt(variances[live])
    shares = moments.covariance[np.ix_(live, live)] / np.outer(scale, scale)
    return float(np.linalg.eigvalsh(shares).min(initial=1))
