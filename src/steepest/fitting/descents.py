"""Runs a descent on each target and turns the outcomes into a result."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.core.frozen import altered
from steepest.core.history import Progress
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.deals import split
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.fitting import checks, planner
from steepest.fitting.methods import first_point, make_method
from steepest.fitting.planner import Route
from steepest.solvers import unmonitored
from steepest.solvers.curvature import ThroughRows
from steepest.solvers.driver import Descent, Limits, Point, Stop, descend
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.relay import Relay
from steepest.solvers.result import Result
from steepest.solvers.unmonitored import Unmonitored


def descend_each(
    data: Dataset,
    objective: Objective,
    settings: Settings,
    route: Route,
    moments: Moments | None,
    start: ndarray | None,
) -> Result | None:
    """None if the route does not suit the data, or ran out of its budget."""
    data, held_out, sample = data.for_many_passes(), None, None
    if settings.validation:
        (data, held_out), moments = (
            split(data, settings.validation, settings.seed, objective.family.has_classes),
            None,
        )
    elif moments is None and planner.goes_unmonitored(data, objective, settings):
        sample, moments = unmonitored.glance(data)
    moments = (moments or checks.check_moments(survey(data))).diagonal()
    if isinstance(route.hessian, ThroughRows) and not planner.resolves_penalty(objective, moments):
        return None
    results, count = [], objective.family.predictors
    for target in range(data.shape.targets):
        problem = Problem.of(one_target(data, target), objective, moments.of_target(target))
        method = make_method(problem, settings, route, sample and _keep(target)(sample))
        limits = Limits(
            max_iter=settings.max_iter,
            judged=settings.tol is not None,
            callback=(watch := _Budget(method, route.budget, settings.callback)),
            validate=_validator(method, one_target(held_out, target)) if held_out else None,
            patience=settings.patience,
        )
        own = None if start is None else start[target * count :][:count]
        descent = descend(method, first_point(method, route, own), limits)
        if watch.spent:
            return None
        results.append(conclude(method, descent, route))
    return altered(combine(results), moments=moments if sample is None else None)


def one_target(data: Dataset, target: int) -> Dataset:
    return data if data.shape.targets == 1 else data.view(_keep(target), data.shape._replace(targets=1))


def _keep(target: int) -> Callable[[Block], Block]:
    return lambda block: replace(block, y=np.ascontiguousarray(block.y[:, target : target + 1]))


def conclude(method: ModelMethod, descent: Descent, route: Route, final: bool = True) -> Result:
    """What a descent found. One that is not `final` has more rows to come, so there is no verdict."""
    point, stop, history = descent
    if stop is Stop.DIVERGED:
        raise checks.Unusable(method, route.name, history)
    if final and stop in (Stop.LIMIT, Stop.CALLBACK) and not isinstance(method, Unmonitored):
        stop = method.last_verdict(point) or stop
    stop, problem, hessian = (
        Stop.NO_OPTIMUM if method.has_no_optimum else stop,
        method.problem,
        method.hessian,
    )
    parameters, updater = problem.to_user(point.x), method.updater
    if problem.intercept and final:
        constant = np.flatnonzero(problem.squares == 0)
        nearest = problem.penalty.clip(np.zeros(problem.size))[constant]
        parameters[:, -1] += (parameters[:, constant] - nearest) @ problem.centre[constant]
        parameters[:, constant] = nearest
    unpenalised = problem.penalty.is_zero or method.has_no_optimum
    stop = Stop.AT_EDGE if final and problem.rows_at_edge(point.x) else stop
    return Result(
        coef=parameters[:, :-1],
        intercept=parameters[:, -1],
        solver=route.name,
        converged=final and stop is Stop.CONVERGED,
        n_iter=len(history),
        history=(updater.with_every_update(history) if updater else history,),
        reason=f"{route.reason}: {method.account}" if isinstance(method, Relay) else "",
        objective=np.array([point.value - unpenalised * problem.penalty.value(point.x[:, :-1])]),
        dependent=hessian.dependent if hessian and (unpenalised or not final) else (),
        stop=stop if final else None,
        parameter=problem.family.parameter,
        curvature=hessian.curvature if hessian else None,
        rule_states=(updater.state,) if updater else (),
        learning_rate=(updater.first_rate or updater.rate) if updater else None,
    )


def combine(results: list[Result]) -> Result:
    """One result from each target's."""
    if len(results) == 1:
        return results[0]
    return replace(
        results[0],
        coef=np.vstack([result.coef for result in results]),
        intercept=np.hstack([result.intercept for result in results]),
        converged=all(result.converged for result in results),
        n_iter=max(result.n_iter for result in results),
        history=tuple(own for result in results for own in result.history),
        paths=tuple(own for result in results for own in result.paths),
        alpha=max(result.alpha for result in results),
        rule_states=tuple(state for result in results for state in result.rule_states),
        objective=np.array([result.objective for result in results]).ravel(),
        stop=next((result for result in results if not result.converged), results[0]).stop,
        parameter=results[0].parameter and np.array([result.parameter for result in results]),
    )


def _validator(method: ModelMethod, rows: Dataset) -> Callable[[Point], float]:
    held_out = method.problem.on(rows)
    if not held_out.weight:
        raise InputError(
            "Early stopping has no rows to watch: raise validation_fraction, or give more rows or groups."
        )

    def validate(point: Point) -> float:
        family = held_out.family if held_out.family.is_kinked else method.problem.family
        return replace(held_out, family=family).evaluate(point.x, penalised=False).value

    return validate


class _Budget:
    """A callback that stops a descent which, at its present pace, would overrun its budget of passes."""

    def __init__(
        self, method: ModelMethod, passes: float, callback: Callable[[Progress], object] | None
    ) -> None:
        self.method, self.passes, self.callback = method, passes, callback
        self.logs: list[float] = []
        self.spent = False

    def __call__(self, progress: Progress) -> object:
        method, logs = self.method, self.logs
        if self.passes < math.inf and (distance := method.distance) > 1:
            logs.append(min([math.log(min(distance, 1e300)), *logs[-1:]]))
            half = len(logs) // 2
            # Only on a quadratic is the early pace a fair guide to the later one.
            if len(logs) >= max(4, (0.1 if method.problem.family.is_quadratic else 0.5) * self.passes):
                self.spent = (
                    logs[-1] * half > (logs[-1 - half] - logs[-1]) * self.passes
                    or len(logs) > 2 * self.passes
                )
        return self.spent or (self.callback and self.callback(progress))
