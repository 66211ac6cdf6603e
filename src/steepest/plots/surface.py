"""The objective of a linear model over a plane through its parameters."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray

from steepest.core.losses import LOSSES
from steepest.data.blocks import Block
from steepest.plots.sampling import Pool
from steepest.solvers.objective import Objective, Penalty

Surface = Callable[[ndarray], ndarray]
"""From points × 2 to a height for each."""
_ROWS = 2000


def loss_surface(
    blocks: Iterator[Block], objective: Objective, penalty: Penalty, anchor: ndarray, axes: ndarray
) -> Surface:
    """J(anchor + axes · step), up to a constant, where `anchor` is the coefficients and then the intercept.

    Least squares is a quadratic, known exactly from one pass. Other losses are summed over a sample, which
    is then tilted to have the whole data's gradient at the anchor, so that the lowest point is the true one.
    """
    loss, slope, bend = LOSSES[objective.loss], np.zeros(2), np.zeros((2, 2))

    pool, weight = Pool(_ROWS, _ROWS // 10), 0.0
    for block in blocks:
        eta, y, weights = block.predict(anchor[:-1], anchor[-1]), block.y[:, 0], block.row_weights()
        moves = (block.times(axes[:-1]) + axes[-1]).T
        slope += moves @ (weights * loss.terms(y, eta, objective.threshold)[1])
        bend += (moves * weights) @ moves.T
        weight += weights.sum()
        pool = pool.with_rows(
            [y, eta, *moves], weights, moves[0] + np.pi * moves[1], pool.rows + np.arange(y.size)
        )
    sample = pool.sample()
    (y, eta), moves = sample.columns[:2], sample.columns[2:]
    tilt = slope - moves @ (sample.weights * loss.terms(y, eta, objective.threshold)[1])
    moved = np.flatnonzero(axes[:-1].any(axis=1))

    def height(steps: ndarray) -> ndarray:
        if objective.loss == "squared":
            total = steps @ slope + ((steps @ bend) * steps).sum(axis=1) / 2
        else:
            each = (loss.terms(y, eta + step @ moves, objective.threshold)[0] for step in steps)
            total = np.array([sample.weights @ losses for losses in each]) + steps @ tilt
        own = Penalty(penalty.l1[moved], penalty.l2[moved])
        coefs = anchor[moved] + steps @ axes[moved].T if objective.alpha else ()
        return total / weight + (np.array([own.of(coef) for coef in coefs]) if objective.alpha else 0)

    return height
