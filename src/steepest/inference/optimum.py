"""The optimum to all its digits, with the curvature there.

A descent stops at a tolerance on the objective, which leaves the residuals with about three digits.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.moments import EPS, Moments
from steepest.data.splits import seeds_from
from steepest.data.sums import Sums, moments_of
from steepest.data.variances import survey
from steepest.fitting import planner
from steepest.inference.basis import Basis
from steepest.inference.density import Density
from steepest.inference.derivatives import Derivatives
from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.factor import factor_of
from steepest.linalg.refinement import precise_residuals, refine
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Whole
from steepest.solvers.driver import Limits, descend
from steepest.solvers.newton import Newton
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.result import Result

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
    informed_at: Derivatives | None = None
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
    limit = 1e3 if planner.is_worth_care(data) else 1e7
    if objective.family.is_quadratic:
        return _least_squares(data, objective, result, limit)
    if objective.family.is_kinked:
        return _at_a_kink(data.for_many_passes(), objective, result, limit)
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


def _at_a_kink(data: Dataset, objective: Objective, result: Result, limit: float) -> Optimum | None:
    """The fit is there already. None if it leaves no residuals."""
    problem, dense = Problem.of(data, objective, result.moments or survey(data)), data.shape.dense
    (coef,), (intercept,), moments = result.coef, result.intercept, problem.moments
    value = problem.evaluate(problem.from_user(coef, intercept)).value
    if value <= 1e-11 * np.sqrt(moments.variance[-1]) + 4 * EPS * abs(moments.mean[-1]):
        return None
    at = Derivatives.at(objective.family, coef, intercept, problem.centre[:dense], value)
    if (density := Density.of(at, data, moments)) is None:
        return None
    information = (informed := data.view(density.informed)).reduce(Sums.of).moments()
    factor = factor_of(informed, information, objective.intercept, limit=limit)
    basis = Basis.of(information, factor, objective.intercept, dense)
    return Optimum(coef, float(intercept), value, moments, basis, density)


def _by_newton(data: Dataset, objective: Objective, result: Result, limit: float) -> Optimum | None:
    problem = Problem.of(data, objective, result.moments or survey(data))
    point, dense = problem.evaluate(problem.from_user(result.coef, result.intercept)), data.shape.dense
    # The solver's own Hessian is good enough to step by, which saves measuring the information twice.
    if (rough := result.curvature) is not None and rough.covariance.ndim == 2:
        point = _polished(problem, point, rough)
    last = np.inf
    for _ in range(20):
        (before,) = problem.to_user(point.x)
        at = Derivatives.at(problem.family, before[:-1], before[-1], problem.centre[:dense])
        informed = data.view(at.informed)
        information = informed.reduce(Sums.of).moments()
        factor = factor_of(informed, information, objective.intercept, limit=limit)
        hessian, downhill = _hessian(problem, information), -point.gradient
        step = hessian.rejoin(factor.solve(hessian.separate(downhill).T).T / hessian.typical, downhill)
        # A step this short, in standard errors, cannot move far any row that counts.
        length = np.sqrt(abs(np.vdot(step, downhill)) * problem.moments.rows / max(point.curvature, 1e-300))
        length /= problem.unit
        move = length if 100 * length < _SETTLED else problem.largest_move(step)
        if move < _SETTLED or 0.5 * last < move < 1e-4:
            (found,), basis = (
                problem.to_user(point.x + step),
                Basis.of(information, factor, objective.intercept, dense),
            )
            return Optimum(found[:-1], found[-1], point.value, problem.moments, basis, at)
        point, last = _polished(problem, point, information), move
    return None


def _hessian(problem: Problem, curvature: Moments) -> CholeskyHessian:
    return CholeskyHessian(
        scaling=problem.scaling, penalty=problem.penalty, curvature=curvature, project=None, sampled=True
    )


def _polished(problem: Problem, point: Evaluation, curvature: Moments | None = None) -> Evaluation:
    """Newton's method down to the rounding of the gradient, beginning with this curvature if one is known."""
    method = Newton(problem, ConvergenceTest(tol=1e-19, rigorous=False), Whole(), seeds_from(0))
    method.adopt(point, _hessian(problem, curvature) if curvature else None)
    if method.excess(point) <= 1:
        return point
    reached = descend(method, point, Limits(max_iter=12)).point
    assert isinstance(reached, Evaluation)
    return reached


def null_value(data: Dataset, objective: Objective, moments: Moments, intercept: bool) -> float:
    """The least J with no features, which with offsets may have no closed form."""
    featureless = data.view(
        lambda block: replace(block, dense=block.dense[:, :0], sparse=None),
        data.shape._replace(dense=0, sparse=0, entries=0, categories=()),
    )
    problem = Problem.of(featureless, replace(objective, intercept=intercept), moments.select(np.empty(0)))
    point = problem.evaluate(problem.null_model())
    if objective.family.is_kinked:
        return point.value
    moves = abs(point.gradient[0, -1]) >= 1e-7 * point.curvature * problem.unit
    return (_polished(problem, point) if moves else point).value
