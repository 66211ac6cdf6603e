"""A lower bound on J* for a loss with a kink, which is the value of a feasible point of the dual programme.

Give each row a multiplier u between the loss's two slopes. Then u·r is under its loss, so the least of
mean(u·r) + penalty is under J*. The slopes of the rounded loss, moved along with Newton's step, are such
multipliers, and that step's own equations say that it ends at the least point.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.blocks import Block
from steepest.linalg.hessian import Quadratic
from steepest.solvers.problem import Problem

DAMPING = 3e-3
"""Enough to give curvature to directions in which J is flat, and too little to push a multiplier out."""


def lower_bound(problem: Problem, model: Quadratic, steps: bool = True) -> float:
    """`model` is of the rounded loss. If it `steps`, by a Hessian of all the rows at this damping."""
    x, step, whole = model.x, model.step * steps, model.hessian.is_full
    family, predictor, mover = problem.family, problem.predictor(x), problem.mover(step)
    # Workers are sent `summarise`, so it must not hold the problem and its rows.
    (least, most), centre, intercept = family.slopes, problem.centre, problem.intercept

    def summarise(block: Block) -> tuple[ndarray, float]:
        with np.errstate(all="ignore"):
            y, weights = block.y[:, 0] - predictor.level, block.row_weights()
            (eta,), (move,) = linear_predictor(block, predictor), mover(block)
            _, slope, curvature = family.damped_terms(y, eta, DAMPING)
            multiplier = np.where(weights > 0, slope + curvature * move, 0)
            weighted = weights * multiplier
            total = weighted @ np.where(weights > 0, eta - y + move, 0)
        gradient = np.empty(0) if whole else arithmetic(block).transposed_times(weighted, centre)
        excess = max(multiplier.max() / most, multiplier.min() / least, 1.0)
        return np.append(gradient, [weighted.sum() * intercept, total]), excess

    sums, excess = problem.data.reduce(summarise, lambda a, b: (a[0] + b[0], max(a[1], b[1])))
    sums, coef = sums / problem.weight, (there := problem.moved(x, step))[:, :-1]
    value = float(sums[-1]) + problem.penalty.value(coef)
    if not whole:  # The step may have left columns out, and the penalty must bound what they could gain.
        gradient = sums[None, :-1] + np.append(problem.penalty.l2 * coef, 0)
        sure = replace(model.hessian.fallback(), flattest=0.0)
        value -= Quadratic(sure, there, max(value, model.value), gradient).gap
    # The dual is concave, and 0 at u = 0. So multipliers that are scaled back inside keep this much of it.
    return value / excess
