"""Check a request, take the route that suits it, and say what was found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from steepest.core.frozen import altered
from steepest.core.settings import MAX_ITER, Settings
from steepest.core.warning import warn_unconverged
from steepest.data.dataset import Dataset, own_threads
from steepest.data.moments import Moments
from steepest.data.sums import moments_of
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.fitting import checks, classes, large_categories, no_optimum, notes, planner
from steepest.fitting.aliasing import leave_out
from steepest.fitting.cross_validation import paths_over_alpha
from steepest.fitting.descents import combine, descend_each, one_target
from steepest.fitting.far_columns import Reordering
from steepest.solvers import dual, exact
from steepest.solvers.curvature import Eliminating
from steepest.solvers.driver import Stop
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result


def fit(
    data: Dataset,
    objective: Objective,
    settings: Settings,
    moments: Moments | None = None,
    names: Sequence[str] | None = None,
    start: ndarray | None = None,
    dispensable: ndarray | None = None,
) -> Result:
    """Minimise the objective.

    `moments` saves a pass if the caller has them, `names` label the columns in messages, and `start`
    holds each target's coefficients followed by its intercept. Dependent columns share their effect, unless
    `dispensable` lists all the columns in the order in which to leave them out.
    """
    checks.check_request(data.shape, objective, settings)
    settings = altered(settings, dispensable=dispensable)
    try:
        with own_threads(data):
            checks.check_targets(data, objective.family)
            if moments is not None:
                checks.check_moments(moments)
            elif data.shape.sparse and objective.intercept and settings.rate is None:
                moments = checks.check_moments(survey(data))
            run = partial(_solve_any, moments=moments)
            if no_optimum.is_possible(objective, settings):
                run = partial(no_optimum.solve_around, _solve_any, moments=moments)
            result = classes.fit_present(run, data, objective, settings, start)
            if dispensable is not None:
                result = leave_out(data, result, objective.intercept, dispensable, objective.bounds)
    except checks.Unusable as symptom:
        raise checks.diagnose(data, names, symptom) from None
    result = notes.annotate(altered(result, culprits=no_optimum.culprits(result)), objective, settings, names)
    if result.shortfall:
        warn_unconverged(result.shortfall, stacklevel=4)
    return result


def _solve_any(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments | None, start: ndarray | None
) -> Result:
    """With any sparse columns that are far from 0 moved among the dense ones."""
    if data.shape.sparse and objective.intercept and settings.rate is None:
        moments = moments or survey(data)
    unsummed = (
        moments is not None and moments.covariance.ndim == 1 and objective.intercept and settings.rate is None
    )
    unsummed &= not planner.large_categories(data.shape)  # Their other columns all become dense.
    if not (unsummed and moments and (move := Reordering.needed_by(moments, data.shape.dense))):
        return _tune_and_solve(data, objective, settings, moments, start)
    objective = objective.of_columns(move.order, data.shape.columns)
    back, tell = move.inverse, settings.callback
    if tell:
        settings = replace(
            settings, callback=lambda now: tell(now._replace(parameters=back.parameters(now.parameters)))
        )
    return back.result(
        _tune_and_solve(
            move.data(data), objective, settings, moments.select(move.order), move.parameters(start)
        )
    )


def _tune_and_solve(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments | None, start: ndarray | None
) -> Result:
    if not objective.has_path:
        return solve(data, objective, settings, moments, start)
    (paths, moments), results = paths_over_alpha(data, objective, settings, moments), []
    units = np.where(objective.are_indicators(moments.columns), 1.0, moments.deviations())
    for target, path in enumerate(paths):
        first = start if start is None or len(paths) == 1 else start[target : target + 1]
        if first is None and settings.solver in ("auto", "exact"):
            first = np.column_stack([np.atleast_2d(path.coefs[path.chosen]), path.intercepts[path.chosen]])
        chosen = objective.at(path.alphas[path.chosen])
        result = solve(one_target(data, target), chosen, settings, moments.of_target(target), first)
        results.append(replace(result, paths=(replace(path, units=units),)))
    return results[0] if len(results) == 1 else replace(combine(results), moments=moments)


def solve(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments | None, start: ndarray | None
) -> Result:
    """Try each route in turn. All but the last may give up."""
    known = moments if moments is not None and moments.covariance.ndim == 2 else None
    routes = planner.choose(data, objective, settings, has_gram=known is not None)
    for route in routes:
        if route.name == "eliminated":
            assert isinstance(route.hessian, Eliminating)
            result = large_categories.solve(data, route.hessian.categories, objective, settings, moments)
            if result:
                return replace(result, reason=route.reason)
        elif route.name == "float32":
            result = exact.solve_from_float32(data, objective)
        elif route.name == "dual":
            moments = moments or checks.check_moments(survey(data))
            result = dual.solve(data, moments, objective)
        elif route.name in ("exact", "coordinate") and settings.solver != "coordinate":
            moments = known = known or checks.check_moments(moments_of(data))
            if not objective.has_smooth_penalty:
                result = exact.solve_with_kinks(known, objective)
            else:
                result = exact.solve(data, known, objective, planner.refined_to(data))
        else:
            result = descend_each(data, objective, settings, route, moments, start)
        if result is not None and (route is routes[-1] or not _fell_short(result, settings)):
            return altered(result, alpha=float(objective.alpha), reason=result.reason or route.reason)
    raise InputError(
        "The columns differ too much in scale for so weak a penalty: set standardize, or raise alpha."
    )


def _fell_short(result: Result, settings: Settings) -> bool:
    """Whether another route may do better. Fewer passes than usual are the user's own wish."""
    spent = result.stop is Stop.LIMIT and settings.tol is not None and settings.max_iter >= MAX_ITER
    return spent or result.stop in (Stop.STALLED, Stop.UNPROVEN)
