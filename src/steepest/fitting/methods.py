"""Builds the method that a route names, and finds it a good place to start."""

import math

from steepest.core.settings import DESCENTS, Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.splits import seeds_from
from steepest.fitting.planner import Route
from steepest.solvers import resident
from steepest.solvers.automatic import Automatic
from steepest.solvers.driver import Limits, Point, descend
from steepest.solvers.given_rate import Textbook
from steepest.solvers.judge import Judge
from steepest.solvers.kernelled import Kernelled
from steepest.solvers.linear import LinearMethod
from steepest.solvers.problem import Problem
from steepest.solvers.resident import Newton, Resident
from steepest.solvers.svrg import Sweeps
from steepest.solvers.unwatched import Unwatched
from steepest.solvers.working_set import WorkingSet


def make_method(
    problem: Problem, settings: Settings, route: Route, sample: Block | None = None
) -> LinearMethod:
    seeds = seeds_from(settings.seed)
    judge = Judge(problem, settings.tol, route.sample, seeds)
    if settings.rate is not None:
        return Unwatched(problem, judge, settings, sample) if sample else Textbook(problem, judge, settings)
    if route.sample is not None:
        judge.margin = 100.0
    if route.name not in DESCENTS and route.sample is not None and route.polished:
        judge.polish = 1e-14 if judge.sample == math.inf else 1e-5
    if route.name in ("sgd", "minibatch"):
        batch_size = settings.batch_size if route.name == "minibatch" else None
        return Automatic(problem, judge, Sweeps(problem, batch_size, seeds))
    if isinstance(problem, Resident):
        return Newton(problem, judge)
    return {"working-set": WorkingSet, "dual-newton": Kernelled}.get(route.name, Automatic)(problem, judge)


def head_start(method: LinearMethod, route: Route) -> Point | None:
    """Newton's first, long steps are as well taken on a few of the rows."""
    problem = method.problem
    size = min(int(route.sample or 0) // 2, problem.moments.rows // 8)
    if size < max(1000, 20 * problem.size) or problem.is_quadratic or isinstance(problem, Resident):
        return None
    sample, few = problem.data.sample(size), problem.data.thinned(size)
    if sample is not None:
        few = Arrays(sample if sample.is_row_major else sample.row_major(), 1)
    if few is None:
        return None
    pilot = problem.on(few, Resident if resident.suits(few) else Problem)
    pilot.add_ridge(1 / size)
    judge = Judge(pilot, 1e-3, math.inf, method.judge.seeds)
    judge.rigorous = False
    quick = Newton(pilot, judge) if isinstance(pilot, Resident) else Automatic(pilot, judge)
    # The fit with no features only sets scales, for which the sample's will do.
    method.judge.null = null = quick.begin(None)
    point = method.begin(descend(quick, null, Limits(12)).point.x)
    if point is not null and point.value < null.value:
        return point
    method.judge.objective_changed()
    return None
