"""A descent on one chunk, beside a quadratic model and a sample of the rows before it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.core.frozen import altered
from steepest.core.settings import Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.sums import moments_of
from steepest.families.common.family import Family
from steepest.fitting import forgetting, planner
from steepest.fitting.descents import combine, conclude, one_target
from steepest.fitting.methods import make_method
from steepest.fitting.planner import Route
from steepest.fitting.seen import Seen
from steepest.solvers import nuisance, unmonitored
from steepest.solvers.class_curvature import DiagonalByClass
from steepest.solvers.curvature import Diagonal, Whole
from steepest.solvers.driver import Descent, Limits, Stop, descend
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.laplace import Past, Streaming, past_of
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.objective import Objective
from steepest.solvers.openings import ChosenRate
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.relay import Relay
from steepest.solvers.reservoir import Reservoir, draw

_MOST_PASSES = 40


def by_descent(
    data: Dataset,
    objective: Objective,
    settings: Settings,
    seen: Seen | None,
    chunk: Moments,
    total: Moments,
    fading: float,
) -> Seen:
    chunks, size = seen.chunks if seen else 0, total.columns
    settings = altered(settings, seed=settings.seed + (chunks << 32), tol=None)
    name = "minibatch" if settings.solver == "auto" else settings.solver
    by_rule = settings.rate is not None or bool(settings.rule)
    results, pasts, unfitted, count = [], [], seen.unfitted if seen else 0.0, objective.family.predictors
    reservoirs: list[Reservoir] = []
    for target in range(total.targets):
        rows, moments, own = (
            one_target(data, target),
            total.of_target(target),
            slice(target * count, (target + 1) * count),
        )
        past = _past(seen, rows, objective, target, own) if not by_rule else None
        kept = seen.reservoirs[target] if seen and seen.reservoirs else None
        if fading < 1:
            past, kept = past and past.faded(fading), kept and kept.faded(fading)
        problem = Streaming.of(rows, objective, moments, past=past)
        start = problem.from_user(seen.result.coef[own], seen.result.intercept[own]) if seen else None
        hessian = planner.for_descents(rows.shape, objective, planner.RECALLED_COLUMNS)
        whole = size <= planner.RECALLED_COLUMNS and (past is None or past.curvature.covariance.ndim == 2)
        if whole and isinstance(hessian, Whole):
            hessian = replace(hessian, sample=hessian.sample * total.weight / chunk.weight)
        hessian = hessian if whole else DiagonalByClass() if count > 1 else Diagonal()
        route = Route(name=name, reason="rows arrive in chunks", hessian=hessian)
        if seen and start is not None and not objective.family.is_settled:
            # One chunk says little about a nuisance parameter, so it is averaged with the past's.
            known = seen.result.parameter
            before = problem.on(rows).with_parameter(None if known is None else np.atleast_1d(known)[target])
            problem = problem.with_parameter(nuisance.revised(before, start, chunk.weight / total.weight))
        if objective.family.is_kinked and settings.rate is None:
            problem = problem.with_parameter(_width(problem.on(rows), start, seen, target, chunk))
        if by_rule:
            state = seen.result.rule_states[target] if seen and seen.result.rule_states else None
            problem = altered(problem, weight=chunk.weight)
            if settings.rate is None:
                method = make_method(problem, settings, replace(route, patience=math.inf))
                assert isinstance(method, Relay) and isinstance(method.opening, ChosenRate)
                method.opening.resume(state, total.weight / chunk.weight, fading)
            else:
                unwatched = planner.goes_unmonitored(rows, objective, settings)
                method = make_method(
                    problem, settings, route, unmonitored.sample_of(rows) if unwatched else None
                )
                assert isinstance(method, GivenRate)
                method.resume(state, unfitted)
                earlier = seen.unsurveyed if seen else (0, 0.0)
                method.updater.unit_weight = (total.rows + earlier[0]) / (total.weight + earlier[1])
            limits = Limits(max_iter=1, judged=False, callback=settings.callback)
            descent = descend(method, method.begin(start), limits)
            results.append(conclude(method, descent, route, final=False))
            unfitted = (method.floor or 0.0) if isinstance(method, GivenRate) else 0.0
            continue
        method, descent, kept = _descend_on(problem, objective, settings, route, start, kept, chunk.rows)
        reservoirs += [kept] if kept else []
        results.append(conclude(method, descent, route, final=False))
        point = descent.point
        assert isinstance(point, Evaluation)
        found = method.remeasure(point)
        pasts.append(past_of(method.problem, point, found.curvature, found.couplings))
    return Seen(
        result=combine(results),
        chunks=chunks + 1,
        pasts=tuple(pasts),
        reservoirs=tuple(reservoirs),
        unfitted=unfitted,
    )


def _descend_on(
    problem: Streaming,
    objective: Objective,
    settings: Settings,
    route: Route,
    start: ndarray | None,
    kept: Reservoir | None,
    count: int,
) -> tuple[ModelMethod, Descent, Reservoir | None]:
    """On a chunk of `count` rows and the past's quadratic model; then, if that is stale, on the sample."""
    whole, family = isinstance(route.hessian, Whole), problem.family
    rows = forgetting.remembered(problem.moments.rows, settings.half_life)
    # Going on is pointless once the gap is a small part of what sampling alone leaves.
    tol, modelled_exactly = 1e-3 * min(1.0, problem.size / rows), family.is_quadratic and whole
    if not modelled_exactly:
        # One imaginary row against each column keeps the first few chunks from being fitted exactly.
        squares = _typical_squares(problem, kept)
        lacking = np.maximum(
            _typical_curvature(family, problem.moments) * squares / rows - problem.penalty.l2, 0
        )
        problem = replace(problem, penalty=problem.penalty.with_ridge(lacking))
        # A far row's curvature hides the gap, until its own loss is as much smaller as the row is far.
        tol *= max(np.min(squares[squares > 0] / problem.squares[squares > 0], initial=1.0), 1e-10)
    test = {"tol": tol, "margin": 1.0, "rigorous": False}
    method = make_method(problem, settings, route, None, **test)
    limits = Limits(max_iter=_MOST_PASSES, callback=settings.callback)
    descent = descend(method, method.begin(start), limits if whole else replace(limits, max_iter=3))
    if modelled_exactly or descent.stop is Stop.DIVERGED:
        return method, descent, None

    x, kept = descent.point.x, kept or _after_fit(problem, count, settings.seed)
    tunes = not objective.family.is_settled
    due = kept and ((_has_grown(kept, problem, count) and (tunes or not whole)) or kept.is_stale(problem, x))
    kept = _with_chunk(kept, problem, x, count, settings.seed)
    if not due:
        return method, descent, kept
    family = objective.family if tunes and kept.unsampled is None else family
    problem = replace(problem, data=Arrays(kept.rows), past=kept.unsampled, family=family)
    route = replace(
        route,
        hessian=planner.for_descents(problem.data.shape, objective, planner.RECALLED_COLUMNS)
        if whole
        else route.hessian,
    )
    method = make_method(problem, settings, route, None, **test)
    first = method.begin(x)
    descent = descend(method, min(method.featureless, first, key=lambda own: own.value), limits)
    return method, descent, kept.anchored(problem, descent.point.x)


def _after_fit(problem: Streaming, count: int, seed: int) -> Reservoir | None:
    """A parabola is most wrong for a loss with a link, which may grow exponentially."""
    past, family = problem.past, problem.family
    if past is None or past.curvature.covariance.ndim == 1 or problem.size > planner.IMAGINED_COLUMNS:
        return None
    if (
        family.is_location
        or family.predictors > 1
        or not family.limits[0] < problem.moments.mean[-1] < family.limits[1]
    ):
        return None
    return Reservoir.imagined(
        problem, past, planner.IMAGINED_ROWS, max(1, problem.moments.rows - count), seed
    )


def _has_grown(kept: Reservoir, problem: Streaming, more: int) -> bool:
    """Whether the sample will still hold every row, and have a quarter more of them than it had."""
    grown = int(math.log(kept.count + more, 1.25)) > int(math.log(kept.count, 1.25))
    return (
        grown and kept.is_complete and kept.count + more <= 1.5 * planner.reservoir_rows(problem.data.shape)
    )


def _with_chunk(kept: Reservoir | None, problem: Streaming, x: ndarray, count: int, seed: int) -> Reservoir:
    def thinned(data: Dataset, rows: int, seed: int) -> Block:
        size = planner.reservoir_rows(data.shape)
        return draw(data, problem, x, size if rows > 1.5 * size else None, seed)

    rows = thinned(problem.data, count, seed)
    if kept is None:
        return Reservoir(rows=rows, count=count, unsampled=problem.past)
    kept = kept.joined(rows, count)
    data = Arrays(kept.rows, 1)
    if len(kept.rows) <= 1.5 * planner.reservoir_rows(data.shape):
        return kept
    return replace(kept, rows=thinned(data, len(kept.rows), seed + (1 << 31)))


def _typical_squares(problem: Problem, kept: Reservoir | None) -> ndarray:
    """The columns' variances, but for those that owe theirs to a few far rows."""
    few = kept.rows if kept and len(kept.rows) >= 40 else problem.data.sample(200)
    squares = problem.squares.copy()
    if few is not None and len(few) >= 40 and problem.intercept:
        few = few.take(np.arange(0, len(few), len(few) // 200 + 1))
        rest = (
            [few.sparse.to_scipy().toarray()] if few.sparse and few.width <= planner.RECALLED_COLUMNS else []
        )
        values = np.sort(np.hstack([few.dense, *rest], dtype=np.float64), axis=0)
        tail, own = len(values) // 20, squares[: values.shape[1]]
        np.minimum(own, (ranges := values[-1 - tail] - values[tail]) ** 2, out=own, where=ranges > 0)
    return squares


def _width(problem: Problem, start: ndarray | None, seen: Seen | None, target: int, chunk: Moments) -> float:
    """Past rows are kept as a quadratic, so a kink stays rounded over about the fit's own standard error."""
    total = problem.moments
    start = replace(problem, moments=chunk.of_target(target)).null_model() if start is None else start
    now = nuisance.spread(problem, start) * _rounding(total)
    if seen is not None and seen.result.parameter is not None:
        before = np.atleast_1d(seen.result.parameter)[target] * np.sqrt(1 - chunk.rows / total.rows)
        now = before + chunk.weight / total.weight * (now - before)
    return float(now) or 1e-3 * abs(float(total.mean[-1])) or 1.0


def _rounding(moments: Moments) -> float:
    """As a share of the residuals' spread. A wider kink would make the loss another one."""
    return min(math.sqrt((moments.columns + 1) / moments.rows), 0.1)


def _typical_curvature(family: Family, moments: Moments) -> float:
    if family.is_kinked:
        return float(family.terms(0.0, 0.0).curvature * np.sqrt((moments.columns + 1) / moments.rows))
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
    then = Problem.of(rows, objective.at(result.alpha), result.moments.of_target(target))
    x, curvature = then.from_user(result.coef[own], result.intercept[own]), result.curvature or then.moments
    gradient = np.zeros(x.shape)
    gradient[:, :-1] = -then.penalty.l1 * np.sign(x[:, :-1])
    point = Evaluation(x, 0.0 if result.objective is None else result.objective[target], gradient)
    if then.size > planner.RECALLED_COLUMNS:
        return past_of(then, point, curvature.diagonal())
    return past_of(then, point, curvature if curvature.covariance.ndim == 2 else _correlated(curvature, rows))


def _correlated(variances: Moments, rows: Dataset) -> Moments:
    """Columns of which only the variances were kept are taken to go together as they do in these rows.

    Correlations are shrunk towards 0 by the share of their mean square that is sampling noise.
    """
    chunk, size = moments_of(rows), variances.columns
    scale = chunk.deviations()
    found = chunk.normal_equations(intercept=True)[0] / np.outer(scale, scale)
    np.fill_diagonal(found, 0)
    noise = size * (size - 1) / max(chunk.rows - 1, 1)
    correlations = np.eye(size + 1)
    correlations[:-1, :-1] += found * (1 - noise / max(np.vdot(found, found), noise, 1e-300))
    deviations = np.sqrt(variances.variance)
    return replace(variances, covariance=correlations * np.outer(deviations, deviations))
