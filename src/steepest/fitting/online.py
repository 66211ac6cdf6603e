"""Fits that go on as chunks of rows arrive, in memory that does not grow with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.core.frozen import altered
from steepest.core.settings import Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, own_threads
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.fitting import checks, forgetting, notes, planner
from steepest.fitting.chunk_descent import by_descent
from steepest.fitting.seen import Seen
from steepest.fitting.solve import solve
from steepest.solvers import incremental_qr, unmonitored
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result

_ROUGH = 1e7
"""Moments with more roundings' worth of error than this come from a fit in float32, and prove nothing."""


def partial_fit(
    data: Dataset,
    objective: Objective,
    settings: Settings,
    seen: Seen | None,
    names: Sequence[str] | None = None,
) -> Seen | None:
    """Learn from one more chunk. A chunk whose weights are all zero changes nothing."""
    checks.check_request(data.shape, objective, settings)
    if objective.has_path or settings.validation:
        raise InputError(
            "partial_fit cannot hold rows out or go back to them, as alpha='cv', alpha='path' and early "
            "stopping must: use fit."
        )
    checks.check_targets(data, objective.family)
    data, fading = data.for_many_passes(), 1.0
    if settings.half_life is not None:
        if settings.rate is not None:
            raise InputError(
                "A given learning rate keeps no past for half_life to forget. Leave out learning_rate, or "
                "leave out half_life: a constant rate forgets by itself."
            )
        data, fading = forgetting.aged(data, settings.half_life)
    # Steps at a given rate, on the data as given, need no column's mean or variance.
    brief = planner.goes_unmonitored(data, objective, altered(settings, tol=None)) if settings.rate else False
    if (chunk := unmonitored.counted(data) if brief else survey(data)).weight == 0:
        return seen
    rows, weight = seen.unsurveyed if seen else (0, 0.0)
    chosen = seen.result.chosen if seen and settings.may_penalise else None
    if seen and seen.rows is not None and settings.rate is None and not settings.rule:
        seen = _as_first_chunk(seen, chosen or objective, settings)
    past = seen.result.moments if seen else None
    past = replace(past, weight=fading * past.weight) if past and fading < 1 else past
    try:
        checks.check_moments(chunk)
        total = past.diagonal() + chunk if past else chunk
        if chosen and seen and (before := seen.result.moments):
            # The penalty that a fit chose is worth a fixed number of rows, which more rows outweigh.
            objective = chosen = replace(chosen, alpha=float(chosen.alpha) * before.weight / total.weight)
        with own_threads(data):
            if _is_exact(data, objective, settings, seen):
                seen = _exactly(data, objective, seen, chunk, total, fading)
            else:
                seen = by_descent(data, objective, settings, seen, chunk, total, fading)
    except checks.Unusable as symptom:
        raise checks.diagnose(data, names, symptom) from None
    result = altered(
        seen.result, alpha=float(objective.alpha), moments=None if brief else total, chosen=chosen
    )
    unsurveyed = (rows + total.rows, weight + total.weight) if brief else (rows, weight)
    return altered(seen, result=notes.annotate(result, objective, settings, names), unsurveyed=unsurveyed)


def _as_first_chunk(seen: Seen, objective: Objective, settings: Settings) -> Seen | None:
    """What `partial_fit` would have kept of the rows of a `fit`. A descent starts at that fit."""
    assert seen.rows is not None
    data, settings = Arrays(seen.rows), replace(settings, half_life=None, callback=None, may_penalise=False)
    start = Seen(result=replace(seen.result, moments=None))
    return partial_fit(
        data, objective, settings, None if _is_exact(data, objective, settings, None) else start
    )


def _is_exact(data: Dataset, objective: Objective, settings: Settings, seen: Seen | None) -> bool:
    past = seen and seen.result.moments
    possible = seen is None or seen.root is not None or bool(past and past.covariance.ndim == 2)
    if settings.solver != "exact":
        small = objective.family.is_quadratic and data.shape.columns <= planner.HESSIAN_COLUMNS
        return settings.solver == "auto" and small and possible
    if data.shape.columns > planner.GRAM_COLUMNS:
        raise InputError(
            f"The exact partial_fit takes up to {planner.GRAM_COLUMNS:,} columns; "
            "the solver 'auto' has no limit."
        )
    if not possible:
        raise InputError(
            "The fit so far, or its pickle, kept no Gram matrix for an exact partial_fit: choose the solver "
            "'auto', or start afresh with partial_fit."
        )
    return True


def _exactly(
    data: Dataset, objective: Objective, seen: Seen | None, chunk: Moments, total: Moments, fading: float
) -> Seen:
    root = incremental_qr.root_of(data, chunk)
    if seen and (past := seen.result.moments):
        before = incremental_qr.root_from_fit(seen.result, objective) if seen.root is None else seen.root
        root = incremental_qr.join(
            before * fading**0.5, replace(past, weight=fading * past.weight), root, chunk
        )
    rows = incremental_qr.stand_in(root, total, objective.intercept)
    result = (incremental_qr.solve if objective.has_smooth_penalty else _with_kinks)(rows, total, objective)
    if total.blur > _ROUGH:
        result = replace(result, converged=False)
    return Seen(result=result, chunks=seen.chunks + 1 if seen else 1, root=root)


def _with_kinks(rows: Block, moments: Moments, objective: Objective) -> Result:
    """An ordinary fit to the stand-in rows, in the units that the penalty is stated in."""
    unit, size = moments.deviations() if objective.standardize else 1.0, np.sqrt(len(rows))
    data = Arrays(Block(rows.dense * (size / unit), rows.y * size), 1)
    penalty = objective.penalty(moments)
    bounds = None if penalty.bounds is None else penalty.bounds * unit
    own = replace(objective, intercept=False, standardize=False, bounds=bounds)
    result = solve(data, own, Settings(), None, None)
    coef, centre = penalty.moved(np.zeros(1), result.coef / unit), moments.centre(objective.intercept)
    bias = centre[moments.columns :] - coef @ centre[: moments.columns]
    return Result(
        coef=coef,
        intercept=bias,
        solver=result.solver,
        converged=result.converged,
        stop=result.stop,
    )
