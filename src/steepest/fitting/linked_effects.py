"""Absorbed effects under a loss with a link: Newton's method, less the rows that have no optimum."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.categories import Categories
from steepest.data.dataset import Dataset
from steepest.data.pieces import held
from steepest.data.pointwise import Predictor
from steepest.data.variances import survey
from steepest.fitting import eliminating, separating
from steepest.fitting.aliasing import leave_out
from steepest.fitting.demeaning import Demeaned, demean
from steepest.fitting.pruning import Pruned, prune
from steepest.fitting.solve import solve
from steepest.solvers import exact
from steepest.solvers.driver import Stop
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.result import Result
from steepest.solvers.separated import Separation

_MOST_ROUNDS = 20
_NAMED_ROWS = 5


@dataclass(frozen=True, eq=False)
class Stage:
    """Levels were pruned, and then these rows of the others proved to be separated."""

    pruned: Pruned
    separation: Separation | None = None
    first_rows: tuple[int, ...] = ()
    """The ids of a few of them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Solved:
    """The fit of the rows that are left after the last stage."""

    result: Result
    data: Dataset
    """Demeaned, with the same predictors under `result`."""
    demeaned: Demeaned
    effects: ndarray
    stages: tuple[Stage, ...]
    culprits: tuple[int, ...] = ()
    """Columns that the effects account for only once the separated rows are gone."""


def fit_linked(
    data: Dataset, sizes: list[int], objective: Objective, settings: Settings, dispensable: ndarray | None
) -> Solved:
    family, size, stages, emptied = objective.family, data.shape.columns, list[Stage](), set[int]()
    categories = Categories.after(data.shape, sizes)
    for _ in range(_MOST_ROUNDS):
        rows = (pruned := prune(data, sizes, family)).data
        within = demean(eliminating.first_step(rows, family), sizes, dispensable)
        emptied = emptied if stages else set(within.emptied)
        wide = _widened(rows, categories, within.emptied)
        result, most_loss = _by_newton(wide, categories, within, objective, settings)
        rays = []
        if family.no_optimum and result.stop is not Stop.CALLBACK:
            # A penalty holds the coefficients, so that only the effects can run away.
            held_still = tuple(range(size)) if objective.alpha else within.emptied
            rays = _rays(
                _widened(rows, categories, held_still) if objective.alpha else wide,
                categories,
                objective,
                result,
                most_loss,
            )
            for ray in rays:
                ray.direction.coef[:, list(held_still)] = 0
        if not rays:
            stages.append(Stage(pruned))
            break
        found = separating.extended(Separation(), wide, rays)
        stages.append(Stage(pruned, found, _first_rows(wide, found)))
        data = _without(rows, found, categories)
    else:
        result = replace(result, converged=False, stop=Stop.NO_OPTIMUM)
    coef, effects = result.coef[:, :size], result.coef[0, size:]
    fitted = objective.settled(objective.alpha, result.parameter).family
    informed = eliminating.at_optimum(wide, categories, fitted, result, within)[0]
    result = replace(
        result, coef=coef, moments=survey(informed), curvature=None, alpha=float(objective.alpha)
    )
    return Solved(
        result=leave_out(informed, result, True, np.arange(size)),
        data=informed,
        demeaned=within,
        effects=effects,
        stages=tuple(stages),
        culprits=tuple(sorted(set(within.emptied) - emptied)),
    )


def _widened(rows: Dataset, categories: Categories, emptied: tuple[int, ...]) -> Dataset:
    """With an indicator for each level, and with the `emptied` columns set to 0."""
    empty = eliminating.emptying(np.array(emptied), rows.shape.columns)
    return held(rows.for_many_passes().view(lambda block: categories.widened(empty(block)), categories.shape))


def _first_rows(wide: Dataset, found: Separation) -> tuple[int, ...]:
    def ids(block: Block) -> list[int]:
        return block.row_ids()[found.holds(block) & (block.row_weights() > 0)][:_NAMED_ROWS].tolist()

    return tuple(wide.reduce(ids)[:_NAMED_ROWS])


def _without(rows: Dataset, found: Separation, categories: Categories) -> Dataset:
    return rows.reweighted(lambda block: ~found.holds(categories.widened(block)))


def _least_squares(within: Demeaned) -> Result:
    """With the effects as the coefficients of their indicators."""
    found = exact.solve(within.data, within.moments, Objective())
    return replace(found, coef=np.append(found.coef, within.effects_at(found.coef[0]))[None])


def _by_newton(
    wide: Dataset, categories: Categories, first: Demeaned, objective: Objective, settings: Settings
) -> tuple[Result, float]:
    """The fit, and a loss that any row which is running away has fallen below."""
    penalty, levels = objective.penalty(first.moments), (0, sum(categories.sizes))
    penalty = replace(penalty, l1=np.pad(penalty.l1, levels), l2=np.pad(penalty.l2, levels))
    problem = Problem.of(
        wide, replace(objective, alpha=0.0, penalty_weights=None), survey(wide), penalty=penalty
    )
    found = eliminating.by_newton(problem, categories, first, _least_squares(first), settings)
    assert found.objective is not None
    return found, 1e-7 + 100 * eliminating.tolerance(settings) * found.objective[0] * problem.moments.rows


def _rays(wide: Dataset, categories: Categories, objective: Objective, fit: Result, most_loss: float) -> list:
    def copy(rows: Dataset, _: Objective) -> Result:
        return _least_squares(demean(categories.split(rows), categories.sizes))

    return separating.by_projection(wide, objective, fit, most_loss, copy)


def moderated(stage: Stage, sizes: list[int], objective: Objective, fit_of_others: Result) -> Predictor:
    """The fit, with the effects as coefficients, moved so that the separated rows have half an event."""
    assert stage.separation is not None
    rows = stage.pruned.data
    wide = _widened(rows, Categories.after(rows.shape, sizes), ())
    others = replace(fit_of_others, moments=survey(wide))
    return separating.moderated(
        wide,
        objective,
        stage.separation,
        others,
        lambda own, faint: solve(own, faint, Settings(), None, None),
    )
