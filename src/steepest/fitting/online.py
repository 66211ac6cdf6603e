"""Fits that go on as chunks of rows arrive, in memory that does not grow with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.settings import DESCENTS, Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, own_threads
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.fitting import checks, notes, planner
from steepest.fitting.descents import combine, conclude, one_target
from steepest.fitting.methods import make_method
from steepest.fitting.planner import Route
from steepest.fitting.solve import solve
from steepest.solvers import incremental_qr, nuisance, unmonitored
from steepest.solvers.curvature import Diagonal, Whole
from steepest.solvers.driver import Limits, descend
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.laplace import Past, Streaming, past_of
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.result import Result

_ROUGH = 1e7
"""Moments with more roundings' worth of error than this come from a fit in float32, and prove nothing."""


@dataclass(frozen=True, kw_only=True)
class Seen:
    """All that is kept of the rows so far. A finished `fit` starts as its result alone."""

    result: Result
    chunks: int = 1
    root: ndarray | None = None
    pasts: tuple[Past, ...] = ()
    unfitted: float = 0.0
    """For given rates: the loss up to which a chunk shows no divergence."""


def partial_fit(
    data: Dataset,
    objective: Objective,
    settings: Settings,
    seen: Seen | None,
    names: Sequence[str] | None = None,
) -> Seen | None:
    """Learn from one more chunk. A chunk whose weights are all zero changes nothing."""
    checks.check_request(data.shape, objective, settings)
    if objective.cross_validated or settings.validation:
        raise InputError("partial_fit cannot hold rows out, as alpha='cv' and early stopping must: use fit.")
    checks.check_targets(data, objective.family)
    chunk = survey(data := data.for_many_passes())
    if chunk.weight == 0:
        return seen
    past = seen.result.moments if seen else None
    try:
        checks.check_moments(chunk)
        total = past.diagonal() + chunk if past else chunk
        with own_threads(data):
            if _is_exact(data, objective, settings, seen):
                seen = _exactly(data, objective, seen, chunk, total)
            else:
                seen = _by_descent(data, objective, settings, seen, chunk, total)
    except checks.Unusable as symptom:
        raise checks.diagnose(data, names, symptom) from None
    result = replace(seen.result, alpha=float(objective.alpha), moments=total)
    return replace(seen, result=notes.annotate(result, objective, settings, names))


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
            "The fit so far kept no Gram matrix for an exact partial_fit: start afresh with partial_fit."
        )
    return True


def _exactly(data: Dataset, objective: Objective, seen: Seen | None, chunk: Moments, total: Moments) -> Seen:
    root = incremental_qr.root_of(data, chunk)
    if seen and (past := seen.result.moments):
        before = incremental_qr.root_from_fit(seen.result, objective) if seen.root is None else seen.root
        root = incremental_qr.join(before, past, root, chunk)
    rows = incremental_qr.stand_in(root, total, objective.intercept)
    result = (_with_l1 if objective.has_l1 else incremental_qr.solve)(rows, total, objective)
    if total.blur > _ROUGH:
        result = replace(result, converged=False)
    return Seen(result=result, chunks=seen.chunks + 1 if seen else 1, root=root)


def _with_l1(rows: Block, moments: Moments, objective: Objective) -> Result:
    """An ordinary fit to the stand-in rows, in the units that the penalty is stated in."""
    unit, size = moments.deviations() if objective.standardize else 1.0, np.sqrt(len(rows))
    data = Arrays(Block(rows.dense * (size / unit), rows.y * size), 1)
    result = solve(data, replace(objective, intercept=False, standardize=False), Settings(), None, None)
    coef, centre = result.coef / unit, moments.centre(objective.intercept)
    bias = centre[moments.columns :] - coef @ centre[: moments.columns]
    return Result(
        coef=coef,
        intercept=bias,
        solver=result.solver,
        converged=result.converged,
        stop=result.stop,
    )


def _by_descent(
    data: Dataset, objective: Objective, settings: Settings, seen: Seen | None, chunk: Moments, total: Moments
) -> Seen:
    chunks, size = seen.chunks if seen else 0, total.columns
    settings = replace(settings, seed=settings.seed + (chunks << 32), tol=None)
    name = settings.solver if settings.solver in DESCENTS else "minibatch"
    results, pasts, unfitted, count = [], [], seen.unfitted if seen else 0.0, objective.family.predictors
    for target in range(total.targets):
        rows, moments, own = (
            one_target(data, target),
            total.of_target(target),
            slice(target * count, (target + 1) * count),
        )
        past = _past(seen, rows, objective, target, own) if settings.rate is None else None
        problem = Streaming.of(rows, objective, moments, past=past)
        start = problem.from_user(seen.result.coef[own], seen.result.intercept[own]) if seen else None
        hessian = planner.hessian_for(rows.shape)
        whole = size <= planner.RECALLED_COLUMNS and (past is None or past.curvature.covariance.ndim == 2)
        if whole and isinstance(hessian, Whole):
            hessian = replace(hessian, sample=hessian.sample * total.weight / chunk.weight)
        route = Route(name=name, reason="rows arrive in chunks", hessian=hessian if whole else Diagonal())
        if seen and start is not None and not objective.family.is_settled:
            # One chunk says little about a nuisance parameter, so it is averaged with the past's.
            known = seen.result.parameter
            before = problem.on(rows).with_parameter(None if known is None else np.atleast_1d(known)[target])
            problem = problem.with_parameter(nuisance.revised(before, start, chunk.weight / total.weight))
        if settings.rate is not None:
            sample = (
                unmonitored.sample_of(rows) if planner.goes_unmonitored(rows, objective, settings) else None
            )
            method = make_method(replace(problem, weight=chunk.weight), settings, route, sample)
            assert isinstance(method, GivenRate)
            method.resume(seen.result.updates if seen else 0, unfitted)
            limits = Limits(max_iter=1, judged=False, callback=settings.callback)
        else:
            if not (objective.family.is_quadratic and whole):
                # One imaginary row against each column keeps the first few chunks from being fitted exactly.
                problem = problem.with_ridge(_typical_curvature(problem.family, moments) / total.rows)
            # Going on is pointless once the gap is a small part of what sampling alone leaves.
            tol = 1e-3 * min(1.0, size / total.rows)
            method = make_method(problem, settings, route, tol=tol, margin=1.0, rigorous=False)
            limits = Limits(max_iter=40 if whole else 3, callback=settings.callback)
        descent = descend(method, method.begin(start), limits)
        results.append(conclude(method, descent, route, final=False))
        if isinstance(method, GivenRate):
            unfitted = method.floor or 0.0
        elif isinstance(point := descent.point, Evaluation):
            pasts.append(past_of(method.problem, point, method.remeasure(point).curvature))
    return Seen(result=combine(results), chunks=chunks + 1, pasts=tuple(pasts), unfitted=unfitted)


def _typical_curvature(family: Family, moments: Moments) -> float:
    if family.max_curvature < np.inf:
        return family.max_curvature
    mean = np.clip(moments.mean[-1:], 1e-300, family.limits[1] * (1 - 0.5 / moments.rows))
    family = family if family.is_settled else family.with_parameter(0.0)
    return float(family.terms(mean, family.link.of(mean)).curvature[0])


def _past(seen: Seen | None, rows: Dataset, objective: Objective, target: int, own: slice) -> Past | None:
    """Of one target. After a finished fit, the loss's gradient is what the penalty's balances."""
    if seen is None or seen.pasts:
        return seen.pasts[target] if seen else None
    if (result := seen.result).moments is None:
        return None
    then = Problem.of(rows, replace(objective, alpha=result.alpha), result.moments.of_target(target))
    x, curvature = then.from_user(result.coef[own], result.intercept[own]), result.curvature or then.moments
    gradient = np.zeros(x.shape)
    gradient[:, :-1] = -then.penalty.l1 * np.sign(x[:, :-1])
    point = Evaluation(x, 0.0 if result.objective is None else result.objective[target], gradient)
    return past_of(then, point, curvature.diagonal() if then.size > planner.RECALLED_COLUMNS else curvature)
