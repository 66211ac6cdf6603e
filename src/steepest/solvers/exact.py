"""Least squares and ridge by the normal equations, refined where they would lose digits."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.moments import EPS, Moments
from steepest.data.sums import moments_of
from steepest.linalg.factor import Factor, factor_of, factorize
from steepest.linalg.refinement import precise_residuals, refine
from steepest.penalties import coordinate_descent
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.result import Result

_ROUGH_EPS = float(np.finfo(np.float32).eps)


def solve(data: Dataset, moments: Moments, objective: Objective, allowed: float = 0.0) -> Result:
    """Data is read again if the Gram matrix cannot give about ten digits.

    `allowed`, unless it is 0, is the relative error that even the smallest coefficient should be within.
    """
    ridge, size, intercept = objective.penalty(moments).l2, moments.columns, objective.intercept
    small = allowed > 0
    factor = factor_of(data, moments, intercept, ridge, 1e4 if small else 1e8)
    coef, bias, value = _from_moments(factor, moments, intercept)
    centre, error = moments.centre(intercept), EPS * moments.blur * factor.inverse_norm
    for target, square in enumerate(moments.squares(intercept)[size:].tolist() if factor.kept.size else ()):
        sizes = np.abs(coef[target] * factor.scale)[factor.kept]
        reach = max(sizes.max(), square**0.5)
        doubtful = error > 1e-10 or value[target] < (1e-4 if small else 1e-10) * reach**2
        if small and not (doubtful := doubtful or error * reach > allowed * sizes.min()):
            leverage = np.abs(centre[:size] / factor.scale)[factor.kept].sum()
            doubtful = error * reach * leverage + EPS * abs(centre[size + target]) > allowed * abs(
                bias[target]
            )
        if doubtful:
            residuals, own = (
                precise_residuals(data, moments, intercept, target),
                centre[:size] if intercept else None,
            )
            refined = refine(residuals, factor, ridge, own, coef[target], bias[target], min(1.0, 100 * error))
            coef[target], bias[target], value[target] = refined
    kept = None if objective.alpha else factor
    found = Result(coef=coef, intercept=bias, solver="exact", objective=value, moments=moments)
    return replace(found, dependent=factor.dependent, factor=kept)


def solve_with_kinks(moments: Moments, objective: Objective) -> Result | None:
    """By coordinate descent on the Gram matrix. None if that is too coarse to settle the matter."""
    size, penalty, centre = moments.columns, objective.penalty(moments), moments.centre(objective.intercept)
    (gram, cross), squares = (
        moments.normal_equations(objective.intercept),
        moments.squares(objective.intercept),
    )
    start = penalty.clip(np.zeros(size))
    fits = [coordinate_descent.minimise(gram, own - gram @ start, penalty, start) for own in cross]
    coef = np.array([coef for coef, _ in fits])
    loss = 0.5 * squares[size:] + ((0.5 * coef @ gram - cross) * coef).sum(axis=1)
    value = np.maximum(loss, 0) + [penalty.value(own) for own in coef]
    rounding = EPS * moments.blur * (np.abs(coef) @ np.sqrt(gram.diagonal())) ** 2
    if (rounding > 1e-9 * value + 1e-14 * squares[size:]).any() or not all(optimal for _, optimal in fits):
        return None
    bias = centre[size:] - coef @ centre[:size]
    return Result(coef=coef, intercept=bias, solver="coordinate", objective=value, moments=moments)


def solve_from_float32(data: Dataset, objective: Objective) -> Result | None:
    """Precondition by a float32 Gram matrix, which takes half the time, and refine in float64.

    None if the data are too ill-conditioned for it, or outside float32's range.
    """
    rough = moments_of(data, np.float32)
    size, intercept = rough.columns, objective.intercept
    squares = rough.squares(intercept)
    if not ((squares > 1e-25) & (squares < 1e25)).all():
        return None
    ridge = objective.penalty(rough).l2
    factor = factorize(
        rough.products(intercept), ridge, squares[:size], limit=0.01 / _ROUGH_EPS, threads=data.threads
    )
    if factor.kept.size < size:
        return None
    problem, centre = Problem.of(data, objective, rough).on(data), rough.centre(intercept)

    def residuals(coef: ndarray, bias: float) -> tuple[ndarray, float, float]:
        point = problem.evaluate(np.append(coef, bias)[None], penalised=False)
        return -point.gradient[0, :-1], -point.gradient[0, -1], 2 * point.value

    # The intercept is refined at the centre, where it does not interact with the coefficients.
    coef, start = _from_moments(factor, rough, intercept)[0][0], np.zeros(size) if intercept else None
    contraction = max(1e-5, _ROUGH_EPS * factor.inverse_norm)
    coef, bias, value = refine(residuals, factor, ridge, start, coef, 0.0, contraction, goal=1e-8)
    bias = centre[size:] + bias - centre[:size] @ coef
    return Result(
        coef=coef[None],
        intercept=bias,
        solver="exact",
        objective=np.array([value]),
        moments=replace(rough, blur=_ROUGH_EPS / EPS),
    )


def _from_moments(factor: Factor, moments: Moments, intercept: bool) -> tuple[ndarray, ndarray, ndarray]:
    size, centre, products = moments.columns, moments.centre(intercept), moments.products(intercept)
    cross = products[:size, size:]
    coef = factor.solve(cross).T
    value = 0.5 * np.maximum(products.diagonal()[size:] - (coef * cross.T).sum(axis=1), 0)
    return coef, centre[size:] - coef @ centre[:size], value
