"""Learning rates at which an update rule does not run away."""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.sparse.linalg import LinearOperator, eigsh

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.kernels.directions import first_step
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.updater import Updater

CALM_BATCH = 10
"""At the rate that just satisfies the largest row, smaller batches are stable but as noisy as no fit."""
SAMPLE = 4000
"""Rows enough to tell the largest eigenvalue, for a rate that is lowered if it proves too large."""


def for_gradients(updater: Updater, problem: Problem, curvature: float, accuracy: float) -> float:
    """For a rule whose steps grow with the gradient, where no row's loss bends by more than `curvature`."""
    ridge = float((problem.penalty.l2 * updater.unit**2).max(initial=0))
    if not updater.batch_size:
        return 1 / (curvature * largest_eigenvalue(updater, _least_squares(problem), accuracy) + ridge)
    calm = min(1.0, updater.batch_size / CALM_BATCH) * (1 - updater.constants.momentum)
    return calm / (curvature * _largest_row(updater) + ridge)


def for_signs(updater: Updater, problem: Problem, start: Evaluation) -> float:
    """For a rule that divides by the gradient's size, and so moves every coefficient by about the rate."""
    rule, size = updater.constants, problem.size + 1
    # A first step goes a third of the way to a perfect fit, at most.
    share = 0.3 / math.sqrt(size * largest_eigenvalue(updater, _least_squares(problem), 1e-3))
    if rule.keep == 1:  # AdaGrad's steps shrink by themselves.
        share *= 3
    elif updater.batch_size:  # Steps that never shrink must keep their noise small.
        share = min(share / 3, 0.1 * math.sqrt(updater.batch_size) / size, 30 / _updates_in_a_pass(updater))
    return distance_to_go(problem, start) * share / math.sqrt(first_step(rule))


def distance_to_go(problem: Problem, start: Evaluation) -> float:
    """How far a row's predictor is from fitting it. Under the squared loss, the residuals' size."""
    distance = math.sqrt(2 * start.value / max(start.curvature, 1e-100)) or 1.0
    return distance if problem.family.is_location else min(distance, 3.0)


def _updates_in_a_pass(updater: Updater) -> float:
    return updater.problem.data.shape.rows / updater.batch_size


def _least_squares(problem: Problem) -> Problem:
    plain = Problem.of(problem.data, Objective(intercept=problem.intercept), problem.moments)
    return replace(plain, weight=problem.weight)


def largest_eigenvalue(updater: Updater, problem: Problem, accuracy: float) -> float:
    """Of a quadratic problem's Hessian, in the coordinates in which the steps are taken."""
    apart, unit, size = updater.apart, updater.unit, problem.size + 1

    def times(vector: ndarray) -> ndarray:
        coef = unit * vector.ravel()[:-1]
        product = problem.hessian_times(
            np.append(coef, problem.intercept * vector.ravel()[-1] + apart @ coef)[None]
        )[0]
        return np.append(unit * (product[:-1] + apart * product[-1]), product[-1])

    start = np.random.default_rng(0).normal(size=size)
    if size == 1 or not times(start).any():
        return 1.0
    return float(eigsh(LinearOperator((size, size), times, dtype=float), 1, v0=start, tol=accuracy)[0][0])


def _largest_row(updater: Updater) -> float:
    """The largest weighted squared norm of a row, as the steps see it."""
    scale, centre, intercept = updater.unit**2, updater.centre, updater.problem.intercept

    def largest(block: Block) -> float:
        return float(
            ((arithmetic(block).squared_norms(centre, scale) + intercept) * block.row_weights()).max()
        )

    return updater.unit_weight * updater.problem.data.reduce(largest, max) or 1.0
