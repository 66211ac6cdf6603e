"""Builds the method that a route names, and finds it a place to start."""

from typing import Any

from numpy import ndarray

from steepest.core.settings import TOLERANCE, Settings
from steepest.data.arithmetic import arithmetic
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.splits import seeds_from
from steepest.fitting import planner
from steepest.fitting.planner import Route
from steepest.solvers.class_curvature import Kronecker
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Whole
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.narrowing import Narrowing, NarrowingRelay
from steepest.solvers.newton import Newton
from steepest.solvers.openings import Accelerated, ChosenRate, Cyclic
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.relay import Relay
from steepest.solvers.svrg import SVRG
from steepest.solvers.unmonitored import Unmonitored


def make_method(
    problem: Problem, settings: Settings, route: Route, sample: Block | None = None, **test: Any
) -> ModelMethod:
    """A given rate goes unmonitored if there is a `sample`.

    `test` overrides fields of the convergence test.
    """
    whole = isinstance(route.hessian, Whole)
    sampled = isinstance(route.hessian, Whole) and route.hessian.is_sampled(problem)
    doubtful = (sampled or (whole and settings.rate is None)) and not isinstance(route.hessian, Kronecker)
    usual: dict[str, Any] = {
        "tol": TOLERANCE if settings.tol is None else settings.tol,
        "margin": 100.0 if doubtful else 1.0 if problem.family.is_quadratic else 4.0,
        "polish": 1.0 if not route.polished else 1e-5 if sampled else 1e-14,
    }
    seeds = seeds_from(settings.seed)
    parts = problem, ConvergenceTest(**usual | test), route.hessian, seeds
    if settings.rate is not None:
        return Unmonitored(*parts, settings, sample=sample) if sample else GivenRate(*parts, settings)
    sweeps = None
    if route.name in ("sgd", "minibatch"):
        batch_size = settings.batch_size if route.name == "minibatch" else None
        sweeps = SVRG(problem.data.shape, batch_size, seeds, settings.shuffle)
    narrows = problem.family.is_kinked and problem.family.parameter is None
    if not route.patience:
        held = planner.rows_held(route, problem.data.shape)
        return Narrowing(*parts, sweeps, most_held=held) if narrows else Newton(*parts, sweeps)
    relay = NarrowingRelay if narrows else Relay
    if settings.rule:
        chosen = ChosenRate(problem, settings, seeds)
        method = relay(*parts, sweeps, opening=chosen, patience=route.patience)
        method.updater = chosen.updater
        return method
    return relay(
        *parts, opening=Accelerated(problem) if route.name == "gd" else Cyclic(), patience=route.patience
    )


def first_point(method: ModelMethod, route: Route, start: ndarray | None) -> Evaluation:
    """`start` is in the user's units."""
    problem = method.problem
    if start is not None:
        return method.begin(problem.from_user(start[:, :-1], start[:, -1]))
    if (
        isinstance(method, Newton)
        and not problem.family.is_quadratic
        and (size := planner.pilot_rows(route, problem.moments))
    ):
        if sample := problem.data.sample(size):
            return method.begin_on(
                Arrays(sample if sample.is_row_major else arithmetic(sample).row_major(), 1)
            )
        if few := problem.data.thinned(size):
            return method.begin_on(few)
    return method.begin(None)
