"""What every way of cross-validating shares: the alphas to try, and the path that results."""

import numpy as np
from numpy import ndarray

from steepest.data.moments import Moments
from steepest.penalties.elastic_net import Penalty
from steepest.solvers.objective import Objective
from steepest.solvers.result import AlphaPath, CrossValidation


def grid(moments: Moments, objective: Objective, gradient: ndarray, curvature: float, count: int) -> ndarray:
    """From a penalty that leaves no column in to one that barely touches any, whatever their units."""
    if isinstance(objective.alphas, tuple):
        return np.array(objective.alphas)
    unit, count = objective.penalty(moments, 1.0), objective.alphas or count
    squares, tall = (
        moments.squares(objective.intercept)[: moments.columns],
        moments.rows > 2 * moments.columns,
    )
    live = (squares > 0) & (unit.l1 + unit.l2 > 0)
    if not (gradient[live].any()):
        return np.ones(1)
    top, bottom = 0.0, np.inf
    if objective.l1_ratio < 1:
        ratios = curvature * squares[live] / unit.l2[live]
        # A rare level's coefficient is too unsure to gain from the last digits that a number's might.
        slight = np.where(objective.are_indicators(live.size)[live], 1e-3, 1e-6)
        top, bottom = 1e3 * ratios.max(), (slight * ratios).min() if tall else 1e-3 * np.median(ratios)
    if objective.l1_ratio:
        spread, slopes, l1 = np.sqrt(squares[live]), np.abs(gradient[live]), unit.l1[live]
        typical = np.min(spread / l1) if tall else np.median(spread / l1)
        top, own = (
            np.max(slopes / l1) * (1 + 1e-12),
            (1e-4 if tall else 1e-2) * np.max(slopes / spread) * typical,
        )
        bottom = min(own, 1e-2 * top, 100 * bottom)
    return np.geomspace(top, bottom, count)


def lasso_pull(penalty: Penalty, gradient: ndarray, coef: ndarray) -> ndarray:
    """How hard the loss pulls each column away from the fit under an overwhelming penalty."""
    return np.abs(np.atleast_2d(penalty.scaled(0).subgradient(gradient, coef))).max(axis=0)


def path_of(
    alphas: ndarray, losses: ndarray, weights: ndarray, coefs: ndarray, intercepts: ndarray
) -> AlphaPath:
    """`weights` are the folds', of which there may be none."""
    if not weights.size:
        return AlphaPath(alphas=alphas, coefs=coefs, intercepts=intercepts)
    assert weights.all(), "A data set's blocks must number their rows as in the whole."
    loss = losses @ weights / weights.sum()
    return CrossValidation(alphas=alphas, fold_losses=losses, loss=loss, coefs=coefs, intercepts=intercepts)
