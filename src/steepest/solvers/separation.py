"""Tells whether a loss with a link has no optimum: whether some direction helps some rows and harms none.

The fit itself points out the rows that may be escaping. Such a direction must then leave all the others
exactly as they are, so it is sought where their columns are dependent (Albert and Anderson, 1984).
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.sums import moments_of
from steepest.linalg.factor import factor_of
from steepest.solvers.problem import Evaluation, Problem

FAR = 0.1
"""A predictor that moves less than this leaves its row's curvature about as it was."""


class Trace(NamedTuple):
    """How a step would move the rows' predictors."""

    forward: float = 0.0
    """The largest move towards a target at a bound of the loss."""
    backward: float = 0.0
    """The largest other move."""
    unsettled: bool = False
    """Whether the rows that move far have any of the curvature."""


def trace(problem: Problem, point: Evaluation, step: ndarray) -> Trace:
    if problem.largest_move(step) <= FAR:
        return Trace()
    loss, centre, x = problem.loss, problem.centre, point.x

    def summarise(block: Block) -> ndarray:
        moves = block.moves(step, centre)
        sizes, y, gain = np.abs(moves), block.y[:, 0], 0.0
        forward, far = loss.is_bound_for(y, moves), sizes > FAR
        if far.any():
            gain = (block.row_weights() * sizes**2)[far] @ loss.terms(y[far], _eta(block, x, centre)[far])[2]
        return np.array([(sizes * forward).max(), (sizes * ~forward).max(), gain])

    forward, backward, gain = problem.data.reduce(
        summarise, lambda a, b: np.append(np.maximum(a, b)[:2], a[2] + b[2])
    )
    return Trace(forward, backward, gain > 1e-9 * problem.weight * abs(point.gradient @ step))


def escapes(problem: Problem, point: Evaluation, step: ndarray, least: float) -> bool:
    """Whether the rows that the step moves forward by over `least`, or that are already far out, can."""
    loss, centre, x, flat = problem.loss, problem.centre, point.x, 1e-9 * point.curvature

    def stays(block: Block) -> ndarray:
        y, moves = block.y[:, 0], block.moves(step, centre)
        gone = ((y == loss.lowest) | (y == loss.highest)) & (loss.terms(y, _eta(block, x, centre))[0] < flat)
        return ~(gone | (loss.is_bound_for(y, moves) & (np.abs(moves) > least)))

    rest = problem.data.reweighted(stays)
    if rest.reduce(lambda block: np.count_nonzero(block.row_weights())) == problem.moments.rows:
        return False
    moments = moments_of(rest)
    if not moments.weight:
        return False
    factor, varies = factor_of(rest, moments, problem.intercept), moments.squares(problem.intercept)[:-1] > 0
    for coef in (step[:-1], x[:-1]):
        unseen = coef - factor.least_norm(coef * varies)
        direction = np.append(unseen, (centre - moments.centre(problem.intercept)[:-1]) @ unseen)
        if unseen.any() and (moved := trace(problem, point, direction)).backward < 1e-6 * moved.forward:
            return True
    return False


def _eta(block: Block, x: ndarray, centre: ndarray) -> ndarray:
    return block.moves(x, centre) + (0 if block.offset is None else block.offset)
