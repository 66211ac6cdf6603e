"""Fits that go on as chunks of rows arrive, in memory that does not grow with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.result import Result
from steepest.core.settings import DESCENTS, Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, own_threads
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.fitting import checks, notes
from steepest.fitting.descents import combine, conclude, one_target
from steepest.fitting.methods import make_method
from steepest.fitting.planner import GRAM_LIMIT, Route
from steepest.fitting.solve import solve
from steepest.solvers import incremental_qr, unwatched
from steepest.solvers.driver import Limits, descend
from steepest.solvers.given_rate import Textbook
from steepest.solvers.judge import FULL_METRIC_COLUMNS, sample_size
from steepest.solvers.objective import Objective, deviations
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.recall import Recall, Recalling

_RECALLED_COLUMNS = 1000
"""Up to this many columns, stochastic fits recall the whole curvature of past rows; beyond, its diagonal."""
_ROUGH = 1e7
"""Moments with more roundings' worth of error than this come from a fit in float32, and prove nothing."""


@dataclass(frozen=True)
class Seen:
    """All that is kept of the rows so far. A finished `fit` starts as its result alone."""

    result: Result
    chunks: int = 1
    root: ndarray | None = None
    recalls: tuple[Recall, ...] = ()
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
    checks.check_targets(data, objective.loss)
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
    return replace(seen, result=notes.annotate(result, objective, names))


def _is_exact(data: Dataset, objective: Objective, settings: Settings, seen: Seen | None) -> bool:
    past = seen and seen.result.moments
    possible = seen is None or seen.root is not None or bool(past and past.covariance.ndim == 2)
    if settings.solver != "exact":
        small = objective.loss == "squared" and data.shape.columns <= FULL_METRIC_COLUMNS
        return settings.solver == "auto" and small and possible
    if data.shape.columns > GRAM_LIMIT:
        raise InputError(
            f"The exact partial_fit takes up to {GRAM_LIMIT:,} columns; the solver 'auto' has no limit."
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
    return Seen(result, seen.chunks + 1 if seen else 1, root)


def _with_l1(rows: Block, moments: Moments, objective: Objective) -> Result:
    """An ordinary fit to the stand-in rows, in the units that the penalty is stated in."""
    unit, size = deviations(moments) if objective.standardize else 1.0, np.sqrt(len(rows))
    data = Arrays(Block(rows.dense * (size / unit), rows.y * size), 1)
    result = solve(data, replace(objective, intercept=False, standardize=False), Settings(), None, None)
    coef, centre = result.coef / unit, moments.centre(objective.intercept)
    bias = centre[moments.columns :] - coef @ centre[: moments.columns]
    return Result(coef, bias, result.solver, result.converged, shortfall=result.shortfall)


def _by_descent(
    data: Dataset, objective: Objective, settings: Settings, seen: Seen | None, chunk: Moments, total: Moments
) -> Seen:
    chunks, size = seen.chunks if seen else 0, total.columns
    settings = replace(settings, seed=settings.seed + (chunks << 32), tol=None)
    name = settings.solver if settings.solver in DESCENTS else "minibatch"
    results, recalls, unfitted = [], [], seen.unfitted if seen else 0.0
    for target in range(total.targets):
        rows, moments = one_target(data, target), total.of_target(target)
        problem = Recalling(
            rows,
            objective,
            moments,
            _recall(seen, rows, objective, target) if settings.rate is None else None,
        )
        start = problem.from_user(seen.result.coef[target], seen.result.intercept[target]) if seen else None
        whole = size <= _RECALLED_COLUMNS and (
            problem.past is None or problem.past.curvature.covariance.ndim == 2
        )
        route = Route(name, "rows arrive in chunks", sample_size(size) if whole else None)
        if route.sample:
            route = route._replace(sample=route.sample * total.weight / chunk.weight)
        sample = unwatched.sample_of(rows) if unwatched.suits(rows, objective, settings) else None
        method = make_method(problem, settings, route, sample)
        if method.retuning and seen and start is not None:
            # One chunk says little about the residuals' scale, so it is averaged with the past's.
            share, known = chunk.weight / total.weight, seen.result.threshold
            now = problem.on(rows).robust_threshold(start)
            before = now if known is None else np.atleast_1d(known)[target]
            problem.threshold, method.retuning = (before + share * (now - before)) or 1.0, False
        if isinstance(method, Textbook):
            problem.weight, method.updates = chunk.weight, seen.result.updates if seen else 0
            method.floor = unfitted
            limits = Limits(1, False, settings.callback)
        else:
            if not (problem.is_quadratic and whole):
                # One imaginary row against each column keeps the first few chunks from being fitted exactly.
                problem.add_ridge((problem.loss.curvature or moments.mean[-1]) / total.rows)
            # Going on is pointless once the gap is a small part of what sampling alone leaves.
            method.judge.tol, method.judge.margin = 1e-3 * min(1.0, size / total.rows), 1.0
            method.judge.rigorous = False
            limits = Limits(40 if whole else 3, True, settings.callback)
        descent = descend(method, method.begin(start), limits)
        results.append(conclude(method, descent, settings, route, final=False))
        if isinstance(method, Textbook):
            unfitted = method.floor or 0.0
        elif isinstance(point := descent.point, Evaluation):
            recalls.append(problem.recall(point, method.judge.measure(point).curvature))
    return Seen(combine(results), chunks + 1, None, tuple(recalls), unfitted)


def _recall(seen: Seen | None, rows: Dataset, objective: Objective, target: int) -> Recall | None:
    """The past of one target. After a finished fit, the loss's gradient is what the penalty's balances."""
    if seen is None or seen.recalls:
        return seen.recalls[target] if seen else None
    result = seen.result
    if result.moments is None:
        return None
    then = Problem(rows, replace(objective, alpha=result.alpha), result.moments.of_target(target))
    curvature = result.curvature or then.moments
    coef, (l1, l2) = result.coef[target], then.penalty
    loss = 0.0 if result.objective is None else max(result.objective[target] - then.penalty.of(coef), 0)
    gradient = -np.append(l1 * np.sign(coef) + l2 * coef, 0) * then.weight
    curvature = curvature.diagonal() if then.size > _RECALLED_COLUMNS else curvature
    return Recall(
        then.from_user(coef, result.intercept[target]),
        then.centre,
        then.level,
        loss * then.weight,
        gradient,
        curvature,
    )
