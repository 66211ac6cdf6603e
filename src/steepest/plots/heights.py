"""The objective of a linear model over a plane through its parameters."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.blocks import Block
from steepest.data.pointwise import Predictor
from steepest.model.sampling import Pool
from steepest.penalties.elastic_net import Penalty
from steepest.solvers.objective import Objective

Surface = Callable[[ndarray], ndarray]
"""From points × 2 to a height for each."""
_ROWS = 2000


def loss_surface(
    blocks: Iterator[Block], objective: Objective, penalty: Penalty, anchor: ndarray, axes: ndarray
) -> Surface:
    """J(anchor + axes · step), where `anchor` is the coefficients and then the intercept.

    Least squares is a quadratic, known exactly from one pass. Other losses are summed over a sample, which
    is then tilted to have the whole data's gradient at the anchor, so that the lowest point is the true one.
    """
    loss, slope, curvature = objective.family, np.zeros(2), np.zeros((2, 2))

    pool, weight, lowest = Pool(_ROWS, _ROWS // 10), 0.0, 0.0
    for block in blocks:
        eta, y, weights = (
            linear_predictor(block, Predictor(anchor[None, :-1], anchor[-1:]))[0],
            block.y[:, 0],
            block.row_weights(),
        )
        moves = (arithmetic(block).times(axes[:-1]) + axes[-1]).T
        slope += moves @ (weights * loss.terms(y, eta)[1])
        curvature += (moves * weights) @ moves.T
        weight, lowest = weight + weights.sum(), lowest + weights @ loss.terms(y, eta)[0]
        pool = pool.with_rows(
            [y, eta, *moves], weights, moves[0] + np.pi * moves[1], pool.rows + np.arange(y.size)
        )
    sample = pool.sample()
    (y, eta), moves = sample.columns[:2], sample.columns[2:]
    tilt = slope - moves @ (sample.weights * loss.terms(y, eta)[1])
    moved = np.flatnonzero(axes[:-1].any(axis=1))

    def rise(steps: ndarray) -> ndarray:
        if loss.is_quadratic:
            total = steps @ slope + ((steps @ curvature) * steps).sum(axis=1) / 2
        else:
            each = (loss.terms(y, eta + step @ moves)[0] for step in steps)
            total = np.array([sample.weights @ losses for losses in each]) + steps @ tilt
        own = penalty.of_columns(moved)
        coefs = anchor[moved] + steps @ axes[moved].T if objective.alpha else ()
        return total / weight + (np.array([own.value(coef) for coef in coefs]) if objective.alpha else 0)

    base = lowest / weight + penalty.value(anchor[:-1]) - rise(np.zeros((1, 2)))[0]
    return lambda steps: base + rise(steps)
