"""Cross-validation by descent, for the paths that no summary can give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.fitting import checks, planner
from steepest.fitting.descents import descend_each
from steepest.fitting.folds import grid, lasso_pull, path_of
from steepest.fitting.methods import make_method
from steepest.fitting.planner import Route
from steepest.fitting.sides import Folds
from steepest.fitting.wide_paths import descend_together
from steepest.solvers import nuisance
from steepest.solvers.curvature import ThroughRows
from steepest.solvers.driver import Limits, Stop, descend
from steepest.solvers.newton import Newton
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.result import AlphaPath

_PATIENCE = 2
"""Alphas in a row that are clearly worse than an earlier one."""


def by_refitting(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments, folds: Folds
) -> AlphaPath:
    """Fit each fold down the path, each fit starting from the one before."""
    count, seed, settled = folds.count, settings.seed, objective.family.is_settled
    plain = Problem.of(data, objective.at(0.0), moments.diagonal())
    start = plain.within_bounds(plain.null_model())
    if objective.has_l1 and not objective.penalises_all:
        spared = replace(objective.at(0.0), bounds=objective.penalty(moments, 1.0).overwhelming().bounds)
        route = planner.iterative(data, spared)[-1]
        found = descend_each(data, spared, Settings(seed=seed, max_iter=50), route, moments, None)
        assert found is not None
        start = plain.from_user(found.coef, found.intercept)
    null = (plain if settled else plain.with_parameter(nuisance.estimate(plain, start) or 1.0)).evaluate(
        start
    )
    gradient = null.gradient
    if objective.family.is_kinked:  # Its curvature shows only on average, and its slope only to each side.
        spread = nuisance.spread(plain, start) or 1.0
        sides = [
            plain.evaluate(start + np.append(np.zeros(plain.size), own * spread)) for own in (-1e-9, 1e-9)
        ]
        curvature = plain.with_parameter(spread).evaluate(start).curvature
        # At just the penalty that matches the slope, a whole edge of the linear programme would be optimal.
        gradient, null = 1.01 * np.vstack([own.gradient for own in sides]), replace(null, curvature=curvature)
    alphas = grid(
        moments,
        objective,
        lasso_pull(plain.penalty, gradient[:, :-1], start[:, :-1]),
        null.curvature or 1.0,
        30,
    )
    options = planner.iterative(data, objective)
    if objective.is_plain_ridge and not planner.resolves_penalty(objective, moments, alphas[-1]):
        options = [route for route in options if not isinstance(route.hessian, ThroughRows)]
    # A path's fits are short, so ridge does without the routes that take long to set up.
    route = replace(options[-1 if objective.has_l1 else 0], polished=False, budget=np.inf)
    if not settled:  # Losses compare only at one nuisance parameter: that of a fit with a light penalty.
        light = objective.at(alphas[-1 if moments.rows > 2 * moments.columns else alphas.size // 2])
        pilot = descend_each(data, light, Settings(seed=seed, max_iter=200), route, moments, None)
        assert pilot is not None
        objective, plain = (
            objective.settled(objective.alpha, pilot.parameter),
            plain.with_parameter(pilot.parameter),
        )

    part, path = partial(folds.part, data), partial(_descend_along, objective, alphas, route, seed)
    weights = np.array([part(fold, True).total_weight() for fold in range(count)])
    if planner.shares_passes(data, objective):
        held_out, fitted = descend_together(plain, objective, alphas, folds, start)
        return path_of(alphas, held_out, weights, fitted[:, :-1], fitted[:, -1])
    trains = [part(fold, False).compact() for fold in range(count)]
    tests, losses = [plain.on(part(fold, True).compact()) for fold in range(count)], []
    for fits in zip(*(path(train, survey(train)) for train in trains), strict=True):
        points = (plain.from_user(x[:, :-1], x[:, -1]) for x in fits)
        losses.append([test.evaluate(x).value for test, x in zip(tests, points, strict=True)])
        # Weak penalties are the slow ones, and a large fit or one that asked for none needs only the best.
        means = np.array(losses) @ weights
        if (
            (settings.may_penalise or planner.cuts_path_short(data, objective))
            and len(means) > _PATIENCE
            and (means[-_PATIENCE:] > 1.001 * means[:-_PATIENCE].min()).all()
        ):
            break
    alphas = alphas[: len(losses) or None]
    whole = np.array(list(islice(path(data, moments), alphas.size)))
    whole = whole[:, 0] if objective.family.predictors == 1 else whole
    return path_of(alphas, np.array(losses), weights, whole[..., :-1], whole[..., -1])


def _descend_along(
    objective: Objective, alphas: ndarray, route: Route, seed: int, data: Dataset, moments: Moments
) -> Iterator[ndarray]:
    """The parameters at each alpha, each fit going on from the one before."""
    problem = Problem.of(data, objective.at(alphas[0]), moments.diagonal())
    method = make_method(problem, Settings(seed=seed), route, rigorous=False)
    assert isinstance(method, Newton)
    point = method.begin(None)
    for alpha in alphas.tolist():
        point = method.under(objective.penalty(moments, alpha), point)
        if method.hessian is None or method.excess(point) > 1:
            reached, stop, history = descend(method, point, Limits(max_iter=200))
            if stop is Stop.DIVERGED:
                raise checks.Unusable(method, route.name, history)
            assert isinstance(reached, Evaluation)
            point = reached
        yield problem.to_user(point.x)
