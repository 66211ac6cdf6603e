"""A fit with absorbed effects: an unpenalised coefficient for each level, without a column for it.

Least squares is fitted to demeaned rows. A loss with a link goes to Newton's method, which eliminates the
levels from each step. Either way, inference gets demeaned rows.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, own_threads
from steepest.data.level_sums import first_codes
from steepest.data.moments import Moments
from steepest.data.pointwise import Predictor
from steepest.errors import ConvergenceWarning, InputError
from steepest.families.common.family import Family
from steepest.fitting import checks, notes, planner
from steepest.fitting.demeaning import Demeaned, demean
from steepest.fitting.linked_effects import Solved, Stage, fit_linked, moderated
from steepest.fitting.pruning import Pruned, completed, level_weights, prune
from steepest.fitting.solve import fit
from steepest.linalg.connectivity import Connectivity
from steepest.readers.names import listing
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result

_MOST_GROUPS = 10
Solve = Callable[[Dataset, Moments], Result]
"""Fits demeaned rows, with an intercept. Its coefficients may be of any or all of their columns."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Absorbed:
    result: Result
    """Of `data`."""
    data: Dataset
    """Demeaned rows. Those that were dropped have weight 0."""
    used: Dataset
    """The same rows as they came."""
    demeaned: Demeaned
    coef: ndarray
    """For predictions: unlike the result's, a column that singles out separated rows has a moderate one."""
    intercept: float
    effects: ndarray
    weights: ndarray
    separated: ndarray
    """These three are by level."""
    sets: tuple[ndarray, ...]
    """For the levels of the first two effects, if those are not all joined."""
    single_rows: int
    separated_rows: int
    combined: int
    """How many of the separated rows are not those of a level."""
    first_combined: tuple[int, ...]
    """The ids of the first few."""
    culprits: tuple[int, ...]


def check_request(objective: Objective, settings: Settings) -> None:
    family = objective.family
    if family.is_quadratic:
        return
    if family.is_location or family.predictors > 1:
        raise InputError(
            "Effects can be absorbed in least squares and in losses with one link, but not with the "
            f"{objective.loss} loss. Make the columns categories instead, with --categorical."
        )
    if not objective.has_smooth_penalty or objective.has_path or settings.solver not in ("auto", "newton"):
        raise InputError(
            f"With absorbed effects, the {objective.loss} loss takes the solver 'auto' and, as a penalty, "
            "only a ridge with a given alpha and no bounds. "
            "For more, make the columns categories, with --categorical."
        )


def fit_absorbed(
    data: Dataset,
    sizes: list[int],
    objective: Objective,
    settings: Settings,
    names: Sequence[str],
    dispensable: ndarray,
    solve: Solve | None = None,
) -> Absorbed:
    """The blocks have the effects' codes. `solve` stands in for least squares on the demeaned rows."""
    family, order = objective.family, None if objective.alpha or solve else dispensable
    planner.check_absorbable(data.shape, sum(sizes))

    def least_squares(rows: Dataset, moments: Moments) -> Result:
        return fit(rows, objective, settings, moments=moments, names=names, dispensable=dispensable)

    try:
        with own_threads(data):
            checks.check_targets(data, family)
            if family.is_quadratic:
                pruned = prune(data, sizes, family)
                within = demean(pruned.data, sizes, order)
                result = (solve or least_squares)(within.data, within.moments)
                effects = within.effects_at(result.coef[0])
                found = Solved(
                    result=result, data=within.data, demeaned=within, effects=effects, stages=(Stage(pruned),)
                )
            else:
                found = fit_linked(data, sizes, objective, settings, order)
            finished = _finished(found, sizes, objective, settings, names)
    except checks.Unusable as symptom:
        raise checks.diagnose(data, names, symptom) from None
    if finished.result.shortfall != found.result.shortfall:  # Least squares has given its own warning.
        warnings.warn(finished.result.shortfall, ConvergenceWarning, stacklevel=6)
    return finished


def _finished(
    found: Solved, sizes: list[int], objective: Objective, settings: Settings, names: Sequence[str]
) -> Absorbed:
    within, result, stages = found.demeaned, found.result, [stage.pruned for stage in found.stages]
    levels, used, source = within.connectivity, stages[-1].data, stages[0].source
    weights = levels.system.weights if objective.family.is_quadratic else level_weights(used, sum(sizes))
    sets, coef, settled = _sets(levels), result.coef[0], objective.settled(0.0, result.parameter)
    effects, level = _centred(found.effects, weights, sizes, sets)
    intercept, separated = float(result.intercept[0] + level), weights == 0
    for stage in reversed(found.stages):
        if stage.separation:
            whole = replace(result, coef=np.append(coef, effects)[None], intercept=np.array([intercept]))
            moved = moderated(stage, sizes, settled, whole)
            (coef, effects), intercept = np.split(moved.coef[0], [coef.size]), float(moved.intercept[0])
        predictor = Predictor(coef[None], np.array([intercept]))
        effects = _completed(effects, stage.pruned, settled.family, predictor)
        separated[stage.pruned.partners] = False
    for pruned in stages:
        separated |= pruned.separated != 0
    told = notes.annotate(replace(result, moments=None, dependent=(), notes=()), objective, settings, names)
    said = [*_column_notes(within, found.culprits, names), *told.notes]
    if not levels.system.converged:
        said.append("The effects did not converge: rows join their levels too weakly. Absorb fewer of them.")
        told = replace(told, shortfall=said[-1])
    converged, single = result.converged and levels.system.converged, sum(own.single.size for own in stages)
    return Absorbed(
        result=replace(result, notes=tuple(said), shortfall=told.shortfall, converged=converged),
        data=found.data,
        used=used,
        demeaned=within,
        coef=coef,
        intercept=intercept,
        effects=effects,
        weights=weights if used is source else level_weights(source, sum(sizes)),
        separated=separated,
        sets=sets,
        single_rows=single,
        separated_rows=source.shape.rows - single - within.moments.rows,
        combined=sum(stage.separation.rows for stage in found.stages if stage.separation),
        first_combined=next((stage.first_rows for stage in found.stages), ()),
        culprits=found.culprits,
    )


def _column_notes(within: Demeaned, culprits: tuple[int, ...], names: Sequence[str]) -> list[str]:
    def listed(columns: Iterable[int]) -> str:
        return listing(names[at] for at in columns)

    said, emptied = [], set(within.emptied) - set(culprits)
    if absorbed := sorted(emptied.intersection(within.absorbed)):
        said.append(f"Left out as absorbed, for varying only as the effects do: {listed(absorbed)}.")
    for group in within.dependent[:_MOST_GROUPS]:
        if gone := sorted(emptied.intersection(group)):
            said.append(
                f"Beside the absorbed effects, {listed(group)} are linearly dependent. "
                f"Left out {listed(gone)}, whose effect the others include."
            )
    if culprits:
        said.append(f"No estimate for columns that single out separated rows: {listed(culprits)}.")
    return said


def _completed(effects: ndarray, stage: Pruned, family: Family, predictor: Predictor) -> ndarray:
    def eta(block: Block) -> ndarray:
        return linear_predictor(block, predictor)[0]

    return completed(effects, stage, family, eta)


def _sets(levels: Connectivity) -> tuple[ndarray, ...]:
    if len(levels.counts) < 2 or levels.count(0, 1) < 2:
        return ()
    known = np.unique(np.append(levels.sets(0, 1)[1], -1))
    return tuple((np.searchsorted(known, own) - 1).astype(np.int32) for own in levels.sets(0, 1))


def _centred(
    effects: ndarray, weights: ndarray, sizes: list[int], sets: tuple[ndarray, ...]
) -> tuple[ndarray, float]:
    """Effects with a mean of 0, the second one's in each connected set; and the sum of the means taken."""
    parts, shares = (np.split(own, first_codes(sizes)[1:-1]) for own in (effects.copy(), weights))
    if sets:
        totals = [np.bincount(sets[1] + 1, own) for own in (shares[1] * parts[1], shares[1])]
        means = totals[0] / np.where(totals[1] > 0, totals[1], 1)
        parts[0] += means[sets[0] + 1]
        parts[1] -= means[sets[1] + 1]
    levels = [np.average(own, weights=share) for own, share in zip(parts, shares, strict=True)]
    return np.where(weights > 0, np.concatenate(parts) - np.repeat(levels, sizes), 0), float(sum(levels))
