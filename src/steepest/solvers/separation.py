"""Tells whether a loss with a link has no optimum: whether some direction helps some rows and harms none.

The fit itself points out the rows that may be escaping. Such a direction must then leave all the others
exactly as they are, so it is sought where their columns are dependent (Albert and Anderson, 1984).
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.class_products import against_own, by_slab
from steepest.data.sums import moments_of
from steepest.linalg.factor import factor_of
from steepest.linalg.hessian import Quadratic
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


def is_possible(problem: Problem) -> bool:
    return bool(problem.family.no_optimum) and bool(problem.penalty.is_open.any())


def is_evident(problem: Problem, point: Evaluation) -> bool:
    """Without a pass: whether all targets are at one limit, or every row is on its own side already."""
    lowest, highest = problem.family.limits
    one_sided = problem.intercept and not lowest < problem.moments.mean[-1] < highest
    apart = point.worst < problem.family.separated_below and is_possible(problem)
    return one_sided or (apart and problem.is_flat_along(point.x[:, :-1]))


def is_shown(problem: Problem, point: Evaluation, model: Quadratic, moved: Trace, stalled: bool) -> bool:
    """Given how Newton's step would move the rows, at a point whose gap looks small."""
    (forward, backward, unsettled), hessian = moved, model.hessian
    if not problem.is_flat_along(model.step[:, :-1]):
        return False
    if backward < 1e-14 * forward or (unsettled and not hessian.is_full):
        return True
    ended = (unsettled and stalled) or point.value < 1e-12 * point.curvature
    if ended and backward < 1e-4 * forward:
        return True
    # Rows that have gone very far have no curvature left, and no longer show in the step.
    suspect = backward < 0.05 * forward or hessian.condition > 1e8
    least = max(10 * backward, 1e-3 * forward, 1e-3)
    if len(point.x) > 1:
        return unsettled and backward < 1e-4 * forward
    return hessian.is_full and suspect and _escapes(problem, point, model.step, least)


def _is_bound_for(limits: tuple[float, float], y: ndarray, moves: ndarray) -> ndarray:
    """Whether each predictor could move this way without end, and only gain."""
    return y == np.where(moves > 0, limits[1], limits[0])


def trace(problem: Problem, point: Evaluation, step: ndarray) -> Trace:
    if problem.largest_move(step) <= FAR:
        return Trace()
    family, mover, predictor = problem.family, problem.mover(step), problem.predictor(point.x)

    def summarise(block: Block) -> ndarray:
        moves, y, gain = mover(block), block.y[:, 0], 0.0
        if len(moves) > 1:  # What counts is how each class moves against the row's own.
            moves = against_own(block, moves) * (True if block.offset is None else block.offset.T == 0)
        sizes, forward = (
            np.abs(moves),
            moves < 0 if len(moves) > 1 else _is_bound_for(family.limits, y, moves),
        )
        if (far := (sizes > FAR).any(axis=0)).any():
            with np.errstate(all="ignore"):
                curvature = family.terms(y[far], linear_predictor(block, predictor)[:, far]).curvature
                gain = (curvature * sizes[:, far] ** 2 @ block.row_weights()[far]).sum()
        return np.array([(sizes * forward).max(), (sizes * ~forward).max(), gain])

    def merge(left: ndarray, right: ndarray) -> ndarray:
        return np.append(np.maximum(left, right)[:2], left[2] + right[2])

    forward, backward, gain = problem.data.reduce(
        lambda block: reduce(merge, map(summarise, by_slab(block, len(step)))), merge
    )
    return Trace(forward, backward, gain > 1e-9 * problem.weight * abs(np.vdot(point.gradient, step)))


def _escapes(problem: Problem, point: Evaluation, step: ndarray, least: float) -> bool:
    """Whether the rows that the step moves forward by over `least`, or that are already far out, can."""
    family, flat = problem.family, 1e-9 * point.curvature
    mover, predictor = problem.mover(step), problem.predictor(point.x)

    def stays(block: Block) -> ndarray:
        y, (moves,) = block.y[:, 0], mover(block)
        with np.errstate(all="ignore"):
            gone = np.isin(y, family.limits) & (
                family.terms(y, linear_predictor(block, predictor)[0]).value < flat
            )
        return ~(gone | (_is_bound_for(family.limits, y, moves) & (np.abs(moves) > least)))

    rest = problem.data.reweighted(stays)
    if rest.reduce(lambda block: np.count_nonzero(block.row_weights())) == problem.moments.rows:
        return False
    moments = moments_of(rest)
    if not moments.weight:
        return False
    factor, varies = factor_of(rest, moments, problem.intercept), moments.squares(problem.intercept)[:-1] > 0
    for coef in (step[0, :-1], point.x[0, :-1]):
        unseen = coef - factor.least_norm(coef * varies)
        direction = np.append(unseen, (problem.centre - moments.centre(problem.intercept)[:-1]) @ unseen)[
            None
        ]
        if unseen.any() and (moved := trace(problem, point, direction)).backward < 1e-6 * moved.forward:
            return True
    return False
