"""Cross-validation by descent, for the paths that no summary can give."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from steepest.core.result import CrossValidation
from steepest.core.settings import Settings
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.fitting import checks, planner
from steepest.fitting.descents import descend_each
from steepest.fitting.folds import check_folds, grid, part_of
from steepest.fitting.methods import make_method
from steepest.fitting.planner import Route
from steepest.solvers import kernelled, resident
from steepest.solvers.automatic import Automatic
from steepest.solvers.driver import Limits, Stop, descend
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.resident import Resident


def by_refitting(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments
) -> CrossValidation:
    """Fit each fold down the path, each fit starting from the one before."""
    count, seed = settings.folds, settings.seed
    plain = Problem(data, replace(objective, alpha=0.0), moments.diagonal())
    if plain.loss.name == "huber" and objective.threshold is None:
        plain.threshold = plain.robust_threshold(plain.null_model()) or 1.0
    null = plain.evaluate(plain.null_model())
    alphas = grid(moments, objective, null.gradient[:-1], null.curvature or 1.0, 30)

    options = planner.iterative(data, objective)
    if not (objective.has_l1 or kernelled.suits(replace(objective, alpha=alphas[-1]), moments)):
        options = [route for route in options if route.name != "dual-newton"]
    # A path's fits are short, so ridge does without the routes that take long to set up.
    route = options[-1 if objective.has_l1 else 0]._replace(polished=False, budget=np.inf)

    def path(rows: Dataset, own: Moments) -> ndarray:
        return _descend_along(rows, objective, alphas, route, own, seed)

    part = partial(part_of, data, settings)
    if plain.loss.name == "huber" and objective.threshold is None:
        # Losses compare only at one threshold: that of a fit with a light penalty.
        light = alphas[-1 if moments.rows > 2 * moments.columns else alphas.size // 2]
        quick = Settings(seed=seed, max_iter=200)
        pilot = descend_each(data, replace(objective, alpha=float(light)), quick, route, moments, None)
        assert pilot is not None
        objective = replace(objective, threshold=float(pilot.threshold))
        plain.threshold = objective.threshold or np.inf
    weights = check_folds(np.array([part(fold, True).total_weight() for fold in range(count)]))
    losses = np.empty((alphas.size, count))
    for fold in range(count):
        train, held_out = part(fold, False).compact(), plain.on(part(fold, True).compact())
        losses[:, fold] = [
            held_out.evaluate(plain.from_user(x[:-1], x[-1])).value for x in path(train, survey(train))
        ]
    parameters = path(data, moments)
    return CrossValidation(
        alphas, losses, losses @ weights / weights.sum(), parameters[:, :-1], parameters[:, -1]
    )


def _descend_along(
    data: Dataset, objective: Objective, alphas: ndarray, route: Route, moments: Moments, seed: int
) -> ndarray:
    """The coefficients and intercept at each alpha, each fit going on from the one before."""
    kind = Resident if route.name == "newton" and resident.suits(data) else Problem
    problem = kind(data, replace(objective, alpha=float(alphas[0])), moments.diagonal())
    method = make_method(problem, Settings(seed=seed), route._replace(polished=False))
    assert isinstance(method, Automatic)
    method.judge.rigorous = False
    point, found = method.begin(None), []
    for alpha in alphas.tolist():
        point = method.repenalise(alpha, point)
        if method.judge.metric is None or method.judge.excess(point) > 1:
            reached, stop, history = descend(method, point, Limits(200))
            if stop is Stop.DIVERGED:
                raise checks.Unusable(method, route.name, len(history))
            assert isinstance(reached, Evaluation)
            point = reached
        found.append(problem.to_user(point.x))
    return np.array(found)
