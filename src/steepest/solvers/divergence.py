"""What to tell a user whose learning rate diverged."""

import numpy as np
from numpy import ndarray
from scipy.sparse.linalg import LinearOperator, eigsh

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.errors import DivergenceError
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem

CALM_BATCH = 10
"""At the rate that just satisfies the largest row, smaller batches are stable but as noisy as no fit."""


def explain(method: GivenRate, solver: str, passes: int) -> DivergenceError:
    problem = method.problem
    bounded, curvature = problem.family.max_curvature < np.inf, problem.family.max_curvature
    if not bounded:  # At a start from 0, or at a perfect fit, it is 1 or the target.
        curvature = max(1.0, problem.data.reduce(lambda block: float(block.y.max()), max))
    ridge = float((problem.penalty.l2 * method.scale).max())
    if method.batch_size:
        safe = min(1.0, method.batch_size / CALM_BATCH) / (curvature * _largest_row(method) + ridge)
        advice = f"A rate of {safe:.4g} or less is safe."
    elif problem.family.is_quadratic:
        safe = 2 / _largest_eigenvalue(method, problem)
        advice = f"The largest stable rate is {safe:.4g} (2/λmax)."
    else:
        plain = Problem.of(problem.data, Objective(intercept=problem.intercept), problem.moments)
        safe = 1 / (curvature * _largest_eigenvalue(method, plain) + ridge)
        advice = f"A rate of {safe:.4g} or less is safe."
    if not bounded:
        safe /= 10
        advice = f"No rate is sure to be safe for this loss; try {safe:.4g} or less."
    rate = "on this schedule" if callable(method.rate) else f"at the learning rate {method.rate:g}"
    ways = (
        "leave the rate out"
        if method.z_scores
        else "standardise the columns (the option standardize), or leave the rate out"
    )
    return DivergenceError(
        f"{solver} diverged {rate}, by pass {passes}. {advice} Or {ways}, and it is chosen for you.", safe
    )


def _largest_eigenvalue(method: GivenRate, problem: Problem) -> float:
    """Of the Hessian in the coordinates in which the steps are taken."""
    apart, unit, size = problem.centre - method.centre, np.sqrt(method.scale), problem.size + 1

    def times(vector: ndarray) -> ndarray:
        coef = unit * vector.ravel()[:-1]
        product = problem.hessian_times(
            np.append(coef, problem.intercept * vector.ravel()[-1] + apart @ coef)[None]
        )[0]
        return np.append(unit * (product[:-1] + apart * product[-1]), product[-1])

    start = np.random.default_rng(0).normal(size=size)
    return float(eigsh(LinearOperator((size, size), times, dtype=float), 1, v0=start, tol=1e-7)[0][0])


def _largest_row(method: GivenRate) -> float:
    """The largest weighted squared norm of a row, as the steps see it."""
    problem, scale, centre = method.problem, method.scale, method.centre
    unit_weight, intercept = problem.moments.rows / problem.weight, problem.intercept

    def largest(block: Block) -> float:
        return float(
            ((arithmetic(block).squared_norms(centre, scale) + intercept) * block.row_weights()).max()
        )

    return unit_weight * problem.data.reduce(largest, max)
