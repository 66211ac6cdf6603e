"""Runs a descent on each target and turns the outcomes into a result."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.core.result import Progress, Result
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.splits import split
from steepest.data.sums import moments_of
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.fitting import checks, notes
from steepest.fitting.methods import head_start, make_method
from steepest.fitting.planner import Route
from steepest.solvers import kernelled, resident, unwatched
from steepest.solvers.driver import Descent, Limits, Point, Stop, descend
from steepest.solvers.given_rate import Textbook
from steepest.solvers.linear import LinearMethod
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.resident import Resident
from steepest.solvers.unwatched import Unwatched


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
        (data, held_out), moments = split(data, settings.validation, settings.seed), None
    elif moments is None and unwatched.suits(data, objective, settings):
        sample, moments = unwatched.glance(data)
    small = route.name == "newton" and resident.suits(data)
    if moments is None:
        quick = small and not data.shape.sparse and data.shape.columns < 64
        moments = checks.check_moments(moments_of(data) if quick else survey(data))
    if route.name == "dual-newton" and not kernelled.suits(objective, moments):
        return None
    moments = moments.diagonal()
    results = []
    for target in range(data.shape.targets):
        problem = (Resident if small else Problem)(
            one_target(data, target), objective, moments.of_target(target)
        )
        method = make_method(problem, settings, route, sample and _keep(target)(sample))
        limits = Limits(
            settings.max_iter, settings.tol is not None, settings.callback, None, settings.patience
        )
        if held_out:
            limits = limits._replace(validate=_validator(problem, one_target(held_out, target)))
        watch = _Budget(method, route.budget, settings.callback)
        begin = None if start is None else problem.from_user(start[target, :-1], start[target, -1])
        point = head_start(method, route) if begin is None and route.name == "newton" else None
        descent = descend(method, point or method.begin(begin), limits._replace(callback=watch))
        if watch.spent:
            return None
        results.append(conclude(method, descent, settings, route))
    return replace(combine(results), moments=moments if sample is None else None)


def one_target(data: Dataset, target: int) -> Dataset:
    return data if data.shape.targets == 1 else data.view(_keep(target), data.shape._replace(targets=1))


def _keep(target: int) -> Callable[[Block], Block]:
    return lambda block: replace(block, y=np.ascontiguousarray(block.y[:, target : target + 1]))


def conclude(
    method: LinearMethod, descent: Descent, settings: Settings, route: Route, final: bool = True
) -> Result:
    """What a descent found. One that is not `final` has more rows to come, so there is no verdict."""
    problem, judge, (point, stop, history) = method.problem, method.judge, descent
    if stop is Stop.DIVERGED:
        raise checks.Unusable(method, route.name, len(history))
    if final and stop in (Stop.LIMIT, Stop.CALLBACK) and not isinstance(method, Unwatched):
        judge.polish = 1.0
        stop = method.verdict(point, stalled=False) or stop
    stop = Stop.NO_OPTIMUM if method.escaping else stop
    parameters = problem.to_user(point.x)
    if problem.intercept and final:
        constant = np.flatnonzero(problem.squares == 0)
        parameters[-1] += problem.centre[constant] @ parameters[constant]
        parameters[constant] = 0
    metric = judge.metric
    dependent = metric.dependent if metric and not problem.objective.alpha else ()
    return Result(
        parameters[None, :-1],
        parameters[-1:],
        route.name,
        converged=final and stop is Stop.CONVERGED,
        n_iter=len(history),
        history=(history,),
        objective=np.array([point.value - method.escaping * problem.penalty.of(point.x[:-1])]),
        dependent=dependent,
        shortfall=notes.shortfall(stop, route.name, len(history), problem.loss.name, settings) * final,
        threshold=problem.threshold if problem.loss.name == "huber" else None,
        curvature=metric.curvature if metric else None,
        updates=method.updates if isinstance(method, Textbook) else 0,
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
        history=tuple(result.history[0] for result in results),
        objective=np.array([result.objective for result in results]).ravel(),
        shortfall=max(result.shortfall for result in results),
        threshold=results[0].threshold and np.array([result.threshold for result in results]),
    )


def _validator(problem: Problem, rows: Dataset) -> Callable[[Point], float]:
    held_out = problem.on(rows)
    if not held_out.weight:
        raise InputError(
            "Early stopping was left no rows to watch: raise validation_fraction, or give more rows."
        )

    def validate(point: Point) -> float:
        held_out.threshold = problem.threshold
        return held_out.evaluate(point.x, penalised=False).value

    return validate


class _Budget:
    """A callback that stops a descent which, at its present pace, would overrun its budget of passes."""

    def __init__(
        self, method: LinearMethod, passes: float, callback: Callable[[Progress], object] | None
    ) -> None:
        self.method, self.passes, self.callback = method, passes, callback
        self.logs: list[float] = []
        self.spent = False

    def __call__(self, progress: Progress) -> object:
        if self.passes < math.inf and self.method.judge.distance > 1:
            logs = self.logs
            logs.append(min([math.log(min(self.method.judge.distance, 1e300)), *logs[-1:]]))
            half = len(logs) // 2
            # Only on a quadratic is the early pace a fair guide to the later one.
            if len(logs) >= max(4, (0.1 if self.method.problem.is_quadratic else 0.5) * self.passes):
                self.spent = (
                    logs[-1] * half > (logs[-1 - half] - logs[-1]) * self.passes
                    or len(logs) > 2 * self.passes
                )
        return self.spent or (self.callback and self.callback(progress))
