"""Absorbed effects under a loss with a link: Newton's method, less the rows that have no optimum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.settings import TOLERANCE, Settings
from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.categories import Categories
from steepest.data.dataset import Dataset, add_each
from steepest.data.level_sums import LevelSums, demeaned, origin_of
from steepest.data.pieces import held
from steepest.data.pointwise import Predictor
from steepest.data.splits import seeds_from
from steepest.data.variances import survey
from steepest.families.common.family import Family
from steepest.fitting import separating
from steepest.fitting.aliasing import leave_out
from steepest.fitting.demeaning import ALLOWED, Demeaned, demean
from steepest.fitting.descents import conclude
from steepest.fitting.planner import Route
from steepest.fitting.pruning import Pruned, prune
from steepest.fitting.solve import fit
from steepest.linalg.level_system import LevelSystem
from steepest.solvers import exact
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Eliminating
from steepest.solvers.driver import Limits, Stop, descend
from steepest.solvers.newton import Newton
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.result import Result
from steepest.solvers.separated import Separation

_POLISH = 1e-7
"""How far inside the tolerance to go, so that even a level of few rows has its digits."""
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
        within = demean(held(rows.view(_first_step(rows, family))), sizes, dispensable)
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
    informed = _demeaned(rows, wide, categories, fitted, result, within)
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


def _first_step(rows: Dataset, family: Family) -> Callable[[Block], Block]:
    """Fisher scoring's, from means halfway between each target and the average one."""
    total, weight = rows.reduce(
        lambda own: (own.row_weights() @ own.y[:, 0], own.row_weights().sum()), add_each
    )
    family = family if family.is_settled else family.with_parameter(1.0)

    def working(block: Block) -> Block:
        y = block.y[:, 0]
        eta = family.link.of((y + total / weight) / 2)
        information = family.information(y, eta)
        goal = eta - family.terms(y, eta).slope / information - (0 if block.offset is None else block.offset)
        return replace(block, y=goal[:, None], offset=None).reweighted(information)

    return working


def _widened(rows: Dataset, categories: Categories, emptied: tuple[int, ...]) -> Dataset:
    """With an indicator for each level, and with the `emptied` columns set to 0."""
    kept, dense = ~np.isin(np.arange(rows.shape.columns), emptied), rows.shape.dense

    def change(block: Block) -> Block:
        if emptied:
            sparse = block.sparse and block.sparse.trimmed()
            sparse = sparse and sparse._replace(values=sparse.values * kept[dense:].take(sparse.columns))
            block = replace(block, dense=block.dense * kept[:dense], sparse=sparse)
        return categories.widened(block)

    return held(rows.for_many_passes().view(change, categories.shape))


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
    test = ConvergenceTest(tol=_POLISH * min(settings.tol or TOLERANCE, TOLERANCE), rigorous=False)
    measure = Eliminating(categories=categories, factored=first.connectivity.system.factored)
    method, start = Newton(problem, test, measure, seeds_from(settings.seed)), _least_squares(first)
    limits = Limits(max_iter=settings.max_iter, callback=settings.callback)
    descent = descend(method, method.begin(problem.from_user(start.coef, start.intercept)), limits)
    point = descent.point
    assert isinstance(point, Evaluation)
    if descent.stop is not Stop.DIVERGED and method.excess(point) * _POLISH <= 1:
        # The step that measured the gap is still to be had.
        there = method.problem.evaluate(point.x + method.expand(point).step)
        point = there if there.value <= point.value * (1 + 1e-14) else point
        descent = descent._replace(point=point, stop=Stop.CONVERGED)
    most_loss = 1e-7 + 100 * test.tol * point.value * problem.moments.rows
    return conclude(method, descent, Route(name="newton", reason="")), most_loss


def _rays(wide: Dataset, categories: Categories, objective: Objective, fit: Result, most_loss: float) -> list:
    def copy(rows: Dataset, _: Objective) -> Result:
        return _least_squares(demean(categories.split(rows), categories.sizes))

    return separating.by_projection(wide, objective, fit, most_loss, copy)


def _demeaned(
    rows: Dataset, wide: Dataset, categories: Categories, family: Family, found: Result, first: Demeaned
) -> Dataset:
    """By each row's information at the optimum. The offset takes the effects, and what the columns lose."""
    predictor, sizes, size = Predictor(found.coef, found.intercept), categories.sizes, rows.shape.columns

    def inform(block: Block) -> Block:
        with np.errstate(all="ignore"):
            information = family.information(block.y[:, 0], linear_predictor(block, predictor)[0])
        return block.reweighted(np.where(block.row_weights() > 0, information, 0))

    informed = categories.split(wide.view(inform))
    sums = LevelSums.over(informed, sizes, origin_of(informed))
    system = LevelSystem(sizes, sums, threads=rows.threads)
    system.factored, allowed = first.connectivity.system.factored, ALLOWED * sums.squares
    allowed[size:] = np.inf
    effects = system.solve(sums.sums, allowed)
    effects[:, size] = found.coef[0, size:] + effects[:, :size] @ found.coef[0, :size]
    return demeaned(rows, sizes, effects, first.emptied, linked=True)


def moderated(stage: Stage, sizes: list[int], objective: Objective, fit_of_others: Result) -> Predictor:
    """The fit, with the effects as coefficients, moved so that the separated rows have half an event."""
    assert stage.separation is not None
    rows = stage.pruned.data
    wide = _widened(rows, Categories.after(rows.shape, sizes), ())
    others = replace(fit_of_others, moments=survey(wide))
    return separating.moderated(
        wide, objective, stage.separation, others, lambda own, faint: fit(own, faint, Settings())
    )
