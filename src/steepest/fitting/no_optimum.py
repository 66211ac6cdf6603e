"""What a fit does where larger coefficients would always fit better.

If few rows are to blame, the others are fitted without them. If many are, a penalty is chosen.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import one_block
from steepest.data.dataset import Dataset
from steepest.data.keys import GROUP
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.fitting import checks, planner, separated_classes, separating
from steepest.penalties.elastic_net import Penalty
from steepest.solvers.driver import Stop
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result
from steepest.solvers.separated import Ray, Separation

Solve = Callable[[Dataset, Objective, Settings, Moments | None, ndarray | None], Result]

_MOST_SHARE = 0.1 + 1e-12
_MOST_ROUNDS = 50
_VANISHED = 1e-7, 1e-4, 0.1
"""Losses under which a row may be one of those that run away, in the order in which they are tried."""


def is_possible(objective: Objective, settings: Settings) -> bool:
    """A given rate, or a stop that the user set, is obeyed wherever it leads."""
    free = settings.rate is None and settings.tol is not None and not settings.validation
    plain = objective.family.predictors == 1 or not (objective.alpha or objective.bounds is not None)
    return free and plain and bool(objective.family.no_optimum) and not objective.penalises_all


def solve_around(
    solve: Solve,
    data: Dataset,
    objective: Objective,
    settings: Settings,
    moments: Moments | None,
    start: ndarray | None,
) -> Result:
    def aside(rows: Dataset, own: Objective) -> Result:
        return solve(rows, own, Settings(seed=settings.seed), None, None)

    found, first, moments = Separation(), None, moments or checks.check_moments(survey(data))
    finder = separating if objective.family.predictors == 1 else separated_classes
    penalty = objective.penalty(moments, float(bool(objective.alpha)))
    allowed = partial(_allowed, penalty, moments.deviations())
    for _ in range(_MOST_ROUNDS):
        others = found.others(data)
        # Sparse columns are the usual culprits, and one pass finds them. Dense ones wait for a sign.
        if not (
            rays := allowed(finder.by_columns(others, objective, dense=False) if data.shape.sparse else [])
        ):
            result = solve(others, objective, settings, None if found.rays else moments, start)
            first = first if found.rays else result
            if not (rays := _rays(others, objective, result, aside, allowed)):
                # No penalty helps where every target is the same.
                if result.stop is Stop.NO_OPTIMUM and (
                    found.rays or moments.mean[-1] not in objective.family.limits
                ):
                    break
                if not found.rays:
                    return result
                coef, intercept, *_ = (
                    separating.moderated(data, objective, found, result, aside)
                    if finder is separating
                    else separated_classes.moderated(data, found, result)
                )
                return replace(
                    result,
                    coef=penalty.clip(coef),
                    intercept=intercept,
                    moments=moments,
                    separation=found,
                    others=result,
                )
        if (found := separating.extended(found, data, rays)).share > _MOST_SHARE:
            break
    if settings.may_penalise and not objective.alpha:
        ridge = replace(objective, alpha="cv", l1_ratio=0.0, penalty_weights=None)
        ridge = (
            ridge if ridge.standardize else replace(ridge, penalty_weights=_typical_sizes(data, moments) ** 2)
        )
        if isinstance(settings.folds, int) and planner.is_tiny(data):
            settings = replace(settings, folds=_stratified(data, moments, settings.folds) or settings.folds)
        result = solve(data, ridge, settings, moments, None)
        return replace(result, separation=found, chosen=replace(ridge, alpha=result.alpha))
    result = first or solve(data, objective, settings, moments, start)
    return replace(result, separation=found, converged=False, stop=Stop.NO_OPTIMUM)


def _allowed(penalty: Penalty, deviations: ndarray, rays: list[Ray]) -> list[Ray]:
    """As much of each as no penalty or bound stands in the way of."""
    if penalty.is_zero:
        return rays
    (falls, rises), kept = penalty.is_open, []
    for ray in rays:
        coef = ray.direction.coef
        if ray.by_column:
            coef = coef * np.where(coef > 0, rises, falls)
        if coef.any() and penalty.is_flat_along(coef * deviations):
            kept.append(replace(ray, direction=ray.direction._replace(coef=coef)))
    return kept


def _rays(
    data: Dataset,
    objective: Objective,
    result: Result,
    solve: separating.Solve,
    allowed: Callable[[list[Ray]], list[Ray]],
) -> list[Ray]:
    """Rows that have run very far have no curvature left, which only a whole Hessian would notice."""
    if objective.family.predictors > 1:
        return (
            []
            if result.stop is Stop.CALLBACK
            else separated_classes.rays_of(data, objective, result, _VANISHED)
        )
    whole = result.curvature is not None and result.curvature.covariance.ndim == 2
    if result.stop is Stop.CALLBACK or (whole and result.stop is not Stop.NO_OPTIMUM):
        return []
    rays = allowed(separating.by_columns(data, objective, dense=True)) if data.shape.dense else []
    for loss in _VANISHED if result.stop is Stop.NO_OPTIMUM else _VANISHED[:1]:
        rays = rays or allowed(separating.by_projection(data, objective, result, loss, solve))
    return rays


def _typical_sizes(data: Dataset, moments: Moments) -> ndarray:
    """Each column's standard deviation over the root of the share of rows in which it is not 0.

    A penalty that nobody asked for must not depend on units. This standardises numbers, and leaves indicators
    and rare words about as they are.
    """
    filled = data.reduce(
        lambda block: sum(
            arithmetic(own.pattern()).transposed_times(own.row_weights())
            for own in block.slabs(0 if block.dense.size else len(block))
        )
    )
    return moments.deviations() / np.sqrt(np.where(filled > 0, filled / moments.weight, 1))


def _stratified(data: Dataset, moments: Moments, count: int) -> list[tuple[ndarray, ndarray]]:
    """Folds that each get every class, keep equal rows together, and ignore the order of the rows."""
    rows = one_block(data.reduce(lambda block: [block]))
    if GROUP in rows.extras:
        return []
    spread, live = moments.deviations(), np.flatnonzero(rows.row_weights())
    mix = np.random.default_rng(0).normal(size=spread.size) / spread
    places = arithmetic(rows).times(mix, moments.mean[: spread.size]).round(9)
    distinct, ranks = np.unique(np.column_stack([rows.y, places])[live], axis=0, return_inverse=True)
    folds = ranks.ravel() % count
    return [(live[folds != fold], live[folds == fold]) for fold in range(min(count, len(distinct)))]


def culprits(result: Result) -> tuple[int, ...]:
    """The columns whose coefficients would grow without end. The intercept comes after the last of them."""
    if result.separation is None or result.moments is None:
        return ()
    spread, mean = result.moments.deviations(), result.moments.mean[: result.moments.columns]
    found, left_out = np.zeros(spread.size + 1, bool), result.left_out
    for ray, own, intercept in (
        (each, *part) for each in result.separation.rays for part in each.contrasts()
    ):
        own = own / spread if ray.by_column else own
        coef = left_out.without(own) if left_out else own
        sizes = np.append(np.abs(coef) * spread, abs(intercept - (coef - own) @ mean))
        found |= sizes > 1e-5 * np.append(
            np.full(spread.size, sizes[:-1].max()), np.abs(coef) @ (np.abs(mean) + spread)
        )
    found[:-1] &= result.moments.squares(intercept=False)[: spread.size] > 0
    found[left_out.columns if left_out else []] = False
    return tuple(np.flatnonzero(found).tolist())
