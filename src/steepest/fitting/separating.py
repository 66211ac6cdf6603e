"""Finds the rows that leave a fit without an optimum, at any width.

What is found is proved by a ray that moves those rows alone. That none is missed is proved by the optimum
that the other rows then have.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.pointwise import Predictor
from steepest.families.common.family import Family
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result
from steepest.solvers.separated import Ray, Separation

Solve = Callable[[Dataset, Objective], Result]

_MOST_ROUNDS = 12
_FORWARD = 0.01
"""A fit that is running away has moved its separated rows by many units, and this is far below them all."""


def extended(found: Separation, data: Dataset, rays: list[Ray]) -> Separation:
    found = replace(found, rays=(*found.rays, *rays))

    def count(block: Block) -> tuple[int, float, float]:
        weights = block.row_weights()
        own = weights[found.holds(block)]
        return int(np.count_nonzero(own)), own.sum(), weights.sum()

    rows, weight, total = data.reduce(count, add_each)
    return replace(found, rows=rows, share=float(weight / total))


def by_columns(data: Dataset, objective: Objective, dense: bool) -> list[Ray]:
    """In one pass: the columns, and categories' baselines, whose rows all have the target at one limit."""
    (lowest, highest), shape = objective.family.limits, data.shape

    def summarise(block: Block) -> tuple[ndarray, ndarray]:
        y, live, sums = block.y[:, 0], block.row_weights() > 0, np.zeros((2, shape.columns))
        objectors = np.array([live & (y != highest), live & (y != lowest)], float)
        own = sums if dense else sums[:, shape.dense :]
        for sign, rows, at in by_sign(block if dense else replace(block, dense=block.dense[:, :0])):
            for way, factors in enumerate(objectors[::sign]):
                own[way] += arithmetic(rows).transposed_times(factors[at])
        return sums, objectors.sum(axis=1)

    # How much the rows object to a rise of each coefficient, and to a fall.
    against, everyone = data.reduce(summarise, add_each)
    coef, rays = np.sign(against[1]) - np.sign(against[0]), []
    if not everyone.all():  # All targets are at one limit.
        return []
    if coef.any():
        rays.append(Ray(direction=Predictor(coef[None], np.zeros(1)), by_column=True))
    for levels in shape.categories if objective.intercept else ():
        rise, fall = np.sign(everyone - against[:, levels.start : levels.stop].sum(axis=1))
        if rise != fall:
            coef = np.zeros((1, shape.columns))
            coef[0, levels.start : levels.stop] = rise - fall
            rays.append(Ray(direction=Predictor(coef, np.array([fall - rise]))))
    return rays


def by_sign(block: Block) -> Iterator[tuple[int, Block, slice]]:
    """The sizes of the positive values, and of the negative ones, in pieces with their places."""
    for at in block.spans(0 if block.dense.size else len(block)):
        rows = block.slice(at.start, at.stop)
        sparse = rows.sparse and rows.sparse.trimmed()
        if rows.dense.min(initial=0) >= 0 and (not sparse or sparse.values.min(initial=0) >= 0):
            yield 1, rows, at
            continue
        for sign in (1, -1):
            own = sparse and sparse._replace(values=np.maximum(sign * sparse.values, 0))
            yield sign, replace(rows, dense=np.maximum(float(sign) * rows.dense, 0), sparse=own), at


def by_projection(
    data: Dataset, objective: Objective, fit: Result, most_loss: float, solve: Solve
) -> list[Ray]:
    """The part of a runaway fit that only the rows whose loss has all but vanished can see.

    That is the fit, less the least-squares copy of it on the other rows. Any row that this part would harm
    joins those, until none does.
    """
    family, whole = objective.settled(0.0, fit.parameter).family, Predictor(fit.coef, fit.intercept)
    tried = list[Ray]()

    def is_suspect(block: Block) -> ndarray:
        y = block.y[:, 0]
        with np.errstate(all="ignore"):
            found = np.isin(y, family.limits) & (
                family.terms(y, linear_predictor(block, whole)[0]).value < most_loss
            )
        for ray in tried:
            found &= ~_is_harmed(family, y, ray.moves(block))
        return found

    def copying(block: Block) -> Block:
        plain = replace(
            block, offset=None, weights=None if block.weights is None else 1.0 * (block.weights > 0)
        )
        return replace(plain, y=linear_predictor(plain, whole).T).reweighted(~is_suspect(block))

    def count(block: Block) -> ndarray:
        live, suspect = block.row_weights() > 0, is_suspect(block)
        return np.array([np.count_nonzero(live & suspect), np.count_nonzero(live & ~suspect)])

    for _ in range(_MOST_ROUNDS):
        suspects, others = data.reduce(count)
        if not suspects:
            break
        direction = whole
        if others:
            copy = solve(data.view(copying), Objective(intercept=objective.intercept))
            direction = Predictor(fit.coef - copy.coef, fit.intercept - copy.intercept)
        ray = Ray(direction=direction, least=_FORWARD if others else 0.0)

        def judge(block: Block, ray: Ray = ray) -> ndarray:
            moves, suspect = ray.moves(block) * (block.row_weights() > 0), is_suspect(block)
            harmed = _is_harmed(family, block.y[:, 0], moves)
            return np.count_nonzero([moves, harmed & suspect, moves * ~suspect], axis=1)

        moved, harmed, strayed = data.reduce(judge)
        if strayed or not moved:
            break
        if not harmed:
            return [_shortest(data, ray, objective, solve) if others else ray]
        tried.append(ray)
    return []


def _shortest(data: Dataset, ray: Ray, objective: Objective, solve: Solve) -> Ray:
    """The same moves, without the part that dependent columns cancel, which would name them as culprits."""

    def copying(block: Block) -> Block:
        plain = replace(block, offset=None)
        return replace(plain, y=linear_predictor(plain, ray.direction).T)

    copy = solve(data.view(copying), Objective(intercept=objective.intercept))
    return replace(ray, direction=Predictor(copy.coef, copy.intercept))


def _is_harmed(family: Family, y: ndarray, moves: ndarray) -> ndarray:
    return (moves != 0) & (y != np.where(moves > 0, family.limits[1], family.limits[0]))


def moderated(
    data: Dataset, objective: Objective, found: Separation, others: Result, solve: Solve
) -> Predictor:
    """The fit of the other rows, moved along the rays as if each had half an event against it."""
    fit, shape, (lowest, highest) = (
        Predictor(others.coef, others.intercept),
        data.shape,
        objective.family.limits,
    )
    rays = [ray for ray in found.rays if not ray.by_column]
    columns = np.flatnonzero(sum(np.abs(ray.direction.coef[0]) for ray in found.rays if ray.by_column))
    split = int(np.count_nonzero(columns < shape.dense))

    def features(block: Block) -> Block:
        own, (eta,) = block.with_columns(columns), linear_predictor(block, fit)
        return replace(
            own, dense=np.column_stack([*(ray.moves(block) for ray in rays), own.dense]), offset=eta
        )

    rows = data.reweighted(found.holds).compact()
    sparse = columns.size - split
    narrow = rows.shape._replace(
        dense=len(rays) + split, sparse=sparse, entries=found.rows * bool(sparse), categories=()
    )
    rows = rows.view(features, narrow)
    sizes = rows.reduce(lambda block: arithmetic(block.pattern()).transposed_times(block.row_weights()))
    assert others.moments is not None
    halves, mean = 0.5 / np.where(sizes > 0, sizes, np.inf), others.moments.mean[-1]

    def with_half_events(block: Block) -> Block:
        y, gap = block.y[:, 0], arithmetic(block.pattern()).times(halves)
        # A row at a limit is no reason to predict further from that limit than the average row is.
        gap = np.minimum(gap / (1 + gap / (highest - lowest)), np.abs(mean - y))
        return replace(block, y=np.where(y == lowest, y + gap, y - gap)[:, None])

    faint = replace(
        objective.unrestricted().settled(1e-9, others.parameter),
        l1_ratio=0.0,
        intercept=False,
        standardize=True,
    )
    (amounts,) = solve(rows.view(with_half_events), faint).coef
    coef, intercept = fit.coef.copy(), fit.intercept.copy()
    coef[0, columns] += amounts[len(rays) :]
    for amount, ray in zip(amounts, rays, strict=False):
        coef, intercept = coef + amount * ray.direction.coef, intercept + amount * ray.direction.intercept
    return Predictor(coef, intercept)
