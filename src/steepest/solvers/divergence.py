"""What to tell a user whose learning rate diverged."""

import numpy as np
from numpy import ndarray
from scipy.sparse.linalg import LinearOperator, eigsh

from steepest.data.blocks import Block
from steepest.errors import DivergenceError
from steepest.solvers.given_rate import Textbook
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem

CALM_BATCH = 10
"""At the rate that just satisfies the largest row, smaller batches are stable but as noisy as no fit."""


def explain(method: Textbook, solver: str, passes: int) -> DivergenceError:
    problem = method.problem
    # Poisson's curvature is the predicted mean, which should not need to pass the largest target.
    curvature = problem.loss.curvature or max(
        1.0, problem.data.reduce(lambda block: float(block.y.max()), max)
    )
    ridge = float((problem.penalty.l2 * method.scale).max())
    if method.batch_size:
        safe = min(1.0, method.batch_size / CALM_BATCH) / (curvature * _largest_row(method) + ridge)
        advice = f"A rate of {safe:.4g} or less is safe."
    elif problem.is_quadratic:
        safe = 2 / _largest_eigenvalue(method, problem)
        advice = f"The largest stable rate is {safe:.4g} (2/λmax)."
    else:
        plain = Problem(problem.data, Objective(intercept=problem.intercept), problem.moments)
        safe = 1 / (curvature * _largest_eigenvalue(method, plain) + ridge)
        advice = f"A rate of {safe:.4g} or less is safe."
    if problem.loss.curvature is None:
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


def _largest_eigenvalue(method: Textbook, problem: Problem) -> float:
    """Of the Hessian in the coordinates in which the steps are taken."""
    apart, unit, size = problem.centre - method.centre, np.sqrt(method.scale), problem.size + 1

    def times(vector: ndarray) -> ndarray:
        coef = unit * vector.ravel()[:-1]
        product = problem.hessian_times(
            np.append(coef, problem.intercept * vector.ravel()[-1] + apart @ coef)
        )
        return np.append(unit * (product[:-1] + apart * product[-1]), product[-1])

    start = np.random.default_rng(0).normal(size=size)
    return float(eigsh(LinearOperator((size, size), times, dtype=float), 1, v0=start, tol=1e-7)[0][0])


def _largest_row(method: Textbook) -> float:
    """The largest weighted squared norm of a row, as the steps see it."""
    problem, scale, centre = method.problem, method.scale, method.centre
    split, unit_weight, intercept = (
        problem.data.shape.dense,
        problem.moments.rows / problem.weight,
        problem.intercept,
    )

    def largest(block: Block) -> float:
        norms = np.concatenate([(slab.dense - centre[:split]) ** 2 @ scale[:split] for slab in block.slabs()])
        if block.sparse:
            matrix, scaled = block.sparse.to_scipy(), (scale * centre)[split:]
            norms += matrix.power(2) @ scale[split:] - 2 * (matrix @ scaled) + scaled @ centre[split:]
        return float(((norms + intercept) * block.row_weights()).max())

    return unit_weight * problem.data.reduce(largest, max)
