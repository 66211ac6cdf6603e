"""The optimum to all its digits, with the curvature there.

A descent stops at a tolerance on the objective, which leaves the residuals with about three digits.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray

from steepest.core.result import Result
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.sums import Sums, moments_of
from steepest.data.variances import survey
from steepest.inference.basis import Basis
from steepest.inference.terms import Terms
from steepest.linalg.factor import Factor, factor_of, factorize
from steepest.linalg.refinement import precise_residuals, refine
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem

_SMALL = 300_000
"""Up to this many cells in memory, passes for the last digits cost next to nothing."""
_SETTLED = 2e-8
"""If no row's predictor would move further than this, its curvature has the digits that errors need."""


@dataclass(frozen=True, eq=False)
class Optimum:
    coef: ndarray
    intercept: float
    value: float
    """J."""
    moments: Moments
    basis: Basis
    bent: Terms | None = None
    """Where the basis took its curvatures, if they vary: one tiny step short of the optimum."""


def from_result(result: Result, intercept: bool, dense: int) -> Optimum | None:
    """Without a pass, if an exact fit kept enough."""
    if result.factor is None or result.moments is None:
        return None
    basis, moments = Basis.of(result.moments, result.factor, intercept, dense), result.moments
    if result.objective is None:
        explained = np.sum(basis.coordinates(result.coef[0]) ** 2) / moments.weight
        value = max(0.0, moments.squares(intercept)[-1] - explained) / 2
    else:
        value = result.objective[0]
    return Optimum(result.coef[0], float(result.intercept[0]), float(value), moments, basis)


def locate(data: Dataset, objective: Objective, result: Result) -> Optimum | None:
    """None if Newton's method runs away, as it does where there is no optimum."""
    limit = 1e3 if data.in_memory and data.shape.cells <= _SMALL else 1e7
    if objective.loss == "squared":
        return _least_squares(data, objective, result, limit)
    return _by_newton(data.for_many_passes(), objective, result, limit)


def _least_squares(data: Dataset, objective: Objective, result: Result, limit: float) -> Optimum:
    intercept, moments = objective.intercept, result.moments
    found = from_result(result, intercept, data.shape.dense)
    # The Gram matrix gives the residuals' sum of squares as a difference, so it cancels if they are small.
    if found and found.value > 1e-7 * found.moments.squares(intercept)[-1]:
        return found
    if found:
        moments, basis = found.moments, found.basis
    else:
        if moments is None or moments.covariance.ndim == 1 or moments.blur > 1e8:
            moments = moments_of(data)
        factor = factor_of(data, moments, intercept, limit=limit)
        basis = Basis.of(moments, factor, intercept, data.shape.dense)
    coef, bias, value = result.coef[0], float(result.intercept[0]), 0.0
    residuals, size = precise_residuals(data, moments, intercept, 0), moments.columns
    if basis.factor.kept.size:
        centre, contraction = moments.mean[:size] if intercept else None, min(1.0, 1e-14 * basis.condition)
        coef, bias, value = refine(residuals, basis.factor, np.zeros(size), centre, coef, bias, contraction)
    else:
        value = moments.squares(intercept)[-1] / 2
    return Optimum(coef, bias, value, moments, basis)


def _by_newton(data: Dataset, objective: Objective, result: Result, limit: float) -> Optimum | None:
    problem = Problem(data, objective, result.moments or survey(data))
    point = problem.evaluate(problem.from_user(result.coef[0], result.intercept[0]))
    if (rough := result.curvature) is not None and rough.covariance.ndim == 2:
        # The solver's own Hessian is good enough to walk by, which saves measuring it twice.
        squares = rough.squares(objective.intercept)[:-1]
        factor = factorize(rough.products(objective.intercept), np.zeros(problem.size), squares)
        point = _walk(problem, point, rough, factor)
    last = np.inf
    for _ in range(20):
        before = problem.to_user(point.x)
        terms = Terms.at(objective.loss, before[:-1], before[-1], problem.centre[: data.shape.dense])
        bent = data.view(partial(_bent, terms))
        curvature = bent.reduce(partial(Sums.of, hurry=True)).moments()
        factor = factor_of(bent, curvature, objective.intercept, limit=limit)
        step = _newton_step(problem, point, curvature, factor)
        # A step this short, in standard errors, cannot move far any row that counts.
        length = np.sqrt(abs(step @ point.gradient) * problem.moments.rows / max(point.curvature, 1e-300))
        move = length if 100 * length < _SETTLED else problem.largest_move(step)
        if move < _SETTLED or 0.5 * last < move < 1e-4:
            parameters = problem.to_user(point.x + step)
            basis = Basis.of(curvature, factor, objective.intercept, data.shape.dense)
            return Optimum(parameters[:-1], parameters[-1], point.value, problem.moments, basis, terms)
        point, last = _walk(problem, point, curvature, factor), move
    return None


def _bent(terms: Terms, block: Block) -> Block:
    """Solvers give every row a little curvature, which a far outlier would turn into a lot."""
    return replace(block, weights=terms.curvatures(block))


def _newton_step(problem: Problem, point: Evaluation, curvature: Moments, factor: Factor) -> ndarray:
    gap, gradient = curvature.centre(problem.intercept)[:-1] - problem.centre, point.gradient
    step = factor.solve(gradient[:-1] - gap * gradient[-1])
    return np.append(step, gradient[-1] - gap @ step) * (-problem.weight / curvature.weight)


def _walk(problem: Problem, point: Evaluation, curvature: Moments, factor: Factor) -> Evaluation:
    """Newton steps on one Hessian, for as long as they gain quickly."""
    last = np.inf
    for _ in range(8):
        step = _newton_step(problem, point, curvature, factor)
        gain = -step @ point.gradient
        if not 1e-19 * point.curvature < gain < 0.25 * last:
            break
        trials = (problem.evaluate(point.x + step / 4**shrinks) for shrinks in range(8))
        point, last = next((own for own in trials if own.value <= point.value * (1 + 1e-12)), point), gain
    return point


def null_value(data: Dataset, objective: Objective, moments: Moments, intercept: bool) -> float:
    """The least J with no features, which for a logistic fit with offsets has no closed form."""
    featureless = data.view(
        lambda block: replace(block, dense=block.dense[:, :0], sparse=None),
        data.shape._replace(dense=0, sparse=0, entries=0),
    )
    problem = Problem(featureless, replace(objective, intercept=intercept), moments.select(np.empty(0)))
    point = problem.evaluate(problem.null_model())
    for _ in range(50):
        step = point.gradient[-1] / max(point.curvature, 1e-300)
        if abs(step) < 1e-7:
            break
        point = problem.evaluate(point.x - np.clip(step, -1, 1))
    return point.value
