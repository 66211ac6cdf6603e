"""Each solver in turn on the same rows, timed and measured against the optimum."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest.core.history import Progress
from steepest.core.settings import Settings
from steepest.core.update_rules import Update
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.variances import survey
from steepest.errors import DivergenceError, InputError
from steepest.fitting import fit, planner
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.result import Result


class Trial(NamedTuple):
    solver: str
    learning_rate: float | None
    outcome: str
    """'converged', 'stopped short' or 'diverged'."""
    passes: int
    seconds: float
    loss_gap: float | None
    """(J − J*) / J*."""
    distance: float | None
    """From the optimal coefficients of z-scores, as a share of their length."""
    update: str | None = None
    reason: str = ""
    """What steps it took, and whether a preconditioner finished for it."""


class Entrant(NamedTuple):
    solver: str
    update: Update | None = None
    rate: float | None = None


def race(
    data: Dataset,
    few: Block,
    names: list[str],
    objective: Objective,
    settings: Settings,
    entrants: Sequence[Entrant],
) -> tuple[list[Trial], Objective, list[str]]:
    """The trials, the objective with its alpha and threshold settled, and notes.

    The exact solver, or its stand-in where the loss has none, sets the optimum for the descents.
    """
    closed = objective.has_closed_form and len(names) <= planner.HESSIAN_COLUMNS
    direct = Settings(solver="exact" if closed else "auto", seed=settings.seed, folds=settings.folds)
    best = fit(data, objective, direct, names=names)
    objective = objective.settled(best.alpha, best.parameter)
    problem, notes = Problem.of(data, objective, survey(data)), list(best.notes)

    def value(result: Result) -> float:
        return problem.evaluate(problem.from_user(result.coef, result.intercept)).value

    least, spread = value(best), problem.moments.deviations()
    # A perfect fit has no loss to measure against, so the floor is that of the fits' own tolerance.
    unit = max(least, 1e-6 * problem.evaluate(problem.null_model()).value, 1e-300)
    length = np.linalg.norm(best.coef * spread) or 1.0

    def trial(own: Settings, entrant: Entrant) -> Trial:
        (solver, update, rate), passes = entrant, list[Progress]()
        own = replace(own, solver=solver, update=update or "auto", learning_rate=rate or "auto")
        rule = str(update) if update else None
        with suppress(DivergenceError, InputError):  # The time to load compiled code is not the solver's.
            fit(Arrays(few), objective, replace(own, max_iter=2))
        began = time.perf_counter()
        try:
            result = fit(data, objective, replace(own, callback=passes.append), names=names)
        except DivergenceError as error:
            notes.append(str(error))
            count = min(len(passes) + 1, own.max_iter)
            return Trial(own.solver, rate, "diverged", count, time.perf_counter() - began, None, None, rule)
        seconds, outcome = time.perf_counter() - began, "converged" if result.converged else "stopped short"
        distance = float(np.linalg.norm((result.coef - best.coef) * spread) / length)
        gap = max(0.0, value(result) - least) / unit
        rate = None if callable(result.learning_rate) else result.learning_rate
        return Trial(result.solver, rate, outcome, result.n_iter, seconds, gap, distance, rule, result.reason)

    trials = [trial(direct, Entrant(direct.solver)), *(trial(settings, own) for own in entrants)]
    return trials, objective, notes
