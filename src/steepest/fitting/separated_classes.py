"""Separation among three or more classes, where a ray rules out some of a row's classes and leaves the rest.

The functions answer to those of `separating`, which serve a single predictor.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.class_products import class_hessian, in_slabs, own_cells
from steepest.data.dataset import Dataset, add_each
from steepest.data.pointwise import Predictor
from steepest.data.sums import moments_of
from steepest.families.common.softmax import chances, class_weights
from steepest.fitting import planner
from steepest.fitting.separating import by_sign
from steepest.linalg.factor import factor_of
from steepest.solvers.driver import Stop
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result
from steepest.solvers.separated import Ray, Separation

_MOST_ROUNDS = 12
_FORWARD = 0.01
_MOST_SCALINGS = 100


def _open(block: Block, count: int) -> ndarray:
    """Classes × rows: those of live rows that no earlier ray has ruled out."""
    live = np.broadcast_to(block.row_weights() > 0, (count, len(block)))
    return live if block.offset is None else live & (block.offset.T == 0)


def by_columns(data: Dataset, objective: Objective, dense: bool) -> list[Ray]:
    """In one pass: the columns of one sign, and the baselines, in whose rows some class never occurs."""
    shape, count = data.shape, objective.family.predictors

    def summarise(block: Block) -> tuple[ndarray, ndarray]:
        sums, cells = np.zeros((2, shape.columns, 2 * count)), _open(block, count)
        tallies = np.vstack([cells & own_cells(block, count), cells]).T * 1.0
        own = sums if dense else sums[:, shape.dense :]
        for sign, rows, at in by_sign(block if dense else replace(block, dense=block.dense[:, :0])):
            own[int(sign < 0)] += arithmetic(rows).transposed_times(tallies[at])
        return sums, tallies.sum(axis=0)

    def is_missed(tallies: ndarray) -> ndarray:
        """Whether a class could have occurred, and never did."""
        return (tallies[..., :count] == 0) & (tallies[..., count:] > 0)

    (above, below), everyone = in_slabs(data, 2 * count).reduce(summarise, add_each)
    coef, rays = 1.0 * (is_missed(below) & ~above.any(axis=1, keepdims=True)), []
    coef -= is_missed(above) & ~below.any(axis=1, keepdims=True)
    if coef.any():
        rays.append(Ray(direction=Predictor(coef.T, np.zeros(count)), by_column=True))
    for levels in shape.categories if objective.intercept else ():
        for missed in np.flatnonzero(is_missed(everyone - above[levels.start : levels.stop].sum(axis=0))):
            coef = np.zeros((count, shape.columns))
            coef[missed, levels.start : levels.stop] = 1
            rays.append(Ray(direction=Predictor(coef, -np.eye(count)[missed])))
    return rays


def rays_of(data: Dataset, objective: Objective, fit: Result, vanished: Sequence[float]) -> list[Ray]:
    """Some classes may have run away unnoticed while the others converged, so every fit is examined."""
    suspicious = fit.stop is not Stop.CONVERGED
    rays = by_columns(data, objective, dense=True) if suspicious and data.shape.dense else []
    for chance in vanished if suspicious else vanished[:1]:
        rays = rays or by_projection(data, objective, fit, chance)
    return rays


def by_projection(data: Dataset, objective: Objective, fit: Result, most_loss: float) -> list[Ray]:
    """The part of a runaway fit that only the chances which have all but vanished can see.

    It lies in the null space of a Hessian that counts all the others alike. Any chance that this part would
    raise joins those, until none does.
    """
    count, whole, tried = objective.family.predictors, Predictor(fit.coef, fit.intercept), list[Ray]()

    def is_suspect(block: Block) -> ndarray:
        with np.errstate(all="ignore"):
            found = chances(linear_predictor(block, whole)) < most_loss
        for ray in tried:
            found &= ray.moves(block) <= 0
        return found & _open(block, count) & ~own_cells(block, count)

    def judge(block: Block, ray: Ray) -> ndarray:
        moves, suspect = ray.moves(block) * _open(block, count), is_suspect(block)
        return np.count_nonzero([moves, moves > 0, moves * ~suspect, suspect], axis=(1, 2))

    def unseen(rows: Dataset) -> Predictor | None:
        """What these rows leave free of the fit, or None if that is surely nothing."""

        def summarise(block: Block) -> ndarray:
            kept = (_open(block, count) & ~is_suspect(block))[:, block.row_weights() > 0] * 1.0
            # As an offset, it reaches each slab of rows in place of their predictors.
            marked = replace(block.live(), weights=None, offset=kept.T)
            return class_hessian(marked, nothing, lambda _, eta: eta, centre, axes)

        matrix = in_slabs(rows, count).reduce(summarise)[1:, :, 1:].reshape(place.size, -1)
        values, vectors = np.linalg.eigh(matrix)
        if not (null := vectors[:, values <= 1e-11 * values[-1]]).size:
            return None
        part = (null @ (place.ravel() @ null)).reshape(place.shape)
        part[np.abs(part).max(axis=1) < 1e-7 * np.abs(part).max()] = 0  # Such a class has only rounding.
        found = np.vstack([np.zeros(len(axes)), part @ axes.T])
        return Predictor(found[:, :-1], found[:, -1] - found[:, :-1] @ centre)

    slabs, nothing = in_slabs(data, count), Predictor(0 * fit.coef, 0 * fit.intercept)
    moved, harmed, strayed, suspects = slabs.reduce(lambda block: judge(block, Ray(direction=whole)))
    if moved and not harmed:  # Every row's own class is ahead.
        return [Ray(direction=whole)]
    if not suspects or count * (data.shape.columns + 1) > planner.JOINT_PARAMETERS:
        return []
    centre, axes, place = _coordinates(data, objective.intercept, fit)
    size = planner.joint_sample(data.shape)
    if 4 * size < data.shape.rows and (sample := data.sample(size)) and unseen(Arrays(sample, 1)) is None:
        return []
    for _ in range(_MOST_ROUNDS):
        if (direction := unseen(data)) is None:
            break
        ray = Ray(direction=direction, least=_FORWARD)
        moved, harmed, strayed, _ = slabs.reduce(partial(judge, ray=ray))
        if strayed or not moved:
            break
        if not harmed:
            return [ray]
        tried.append(ray)
    return []


def _coordinates(data: Dataset, intercept: bool, fit: Result) -> tuple[ndarray, ndarray, ndarray]:
    """A centre and axes that whiten the rows, and along them each class's parameters less the first's."""
    moments = moments_of(data)
    centre, whitener = moments.centre(intercept)[:-1], factor_of(data, moments, intercept).whitener()
    axes = np.pad(whitener, ((0, 1), (0, int(intercept))))
    place = fit.coef @ moments.products(intercept)[:-1, :-1] @ axes[:-1]
    if intercept:
        axes[-1, -1], place[:, -1] = 1, fit.intercept + fit.coef @ centre
    return centre, axes, place[1:] - place[0]


def moderated(data: Dataset, found: Separation, others: Result) -> Predictor:
    """The fit, moved along the rays until each class that one rules out is expected half a time.

    That is iterative scaling (Darroch and Ratcliff, 1972). No class is made likelier than in the average row.
    """
    count, fit = len(others.coef), Predictor(others.coef, others.intercept)
    shares, rows = class_weights(data, count), in_slabs(data.reweighted(found.holds).compact(), count)
    rays = [ray for ray in found.rays if not ray.by_column]
    signs = sum((ray.direction.coef for ray in found.rays if ray.by_column), 0 * fit.coef)
    chosen, shares = signs != 0, shares / shares.sum()

    def summarise(block: Block, fit: Predictor) -> ndarray:
        """For each amount: the weight of its chances, their usual and present totals, and those's pace."""
        weights, now = block.row_weights(), chances(linear_predictor(block, fit))
        each = np.array([np.ones(now.shape), shares[:, None] + 0 * now, now]) * weights
        sums = [arithmetic(block.pattern()).transposed_times(own.T).T[chosen] for own in each]
        sums.append(np.abs(arithmetic(block).transposed_times(each[2].T)).T[chosen])
        moves = [np.abs(ray.moves(block)) for ray in rays]
        more = [[*(each * (own > 0)).sum(axis=(1, 2)), np.vdot(each[2], own)] for own in moves]
        return np.hstack([sums, np.reshape(more, (-1, 4)).T])

    for _ in range(_MOST_SCALINGS):
        weight, usual, now, pace = np.maximum(rows.reduce(partial(summarise, fit=fit)), 1e-300)
        excess = np.log(now / np.minimum(0.5 * weight / (weight + 0.5), usual))
        if np.abs(excess).max() < 1e-6:
            break
        # Amounts may share rows, so each takes only part of its own step.
        amounts, coef = 0.6 * excess.clip(-20, 20) * now / pace, fit.coef.copy()
        coef[chosen] += signs[chosen] * amounts[: chosen.sum()]
        fit = reduce(_along, zip(rays, amounts[chosen.sum() :], strict=True), Predictor(coef, fit.intercept))
    return fit


def _along(fit: Predictor, move: tuple[Ray, float]) -> Predictor:
    ray, amount = move
    return Predictor(fit.coef + amount * ray.direction.coef, fit.intercept + amount * ray.direction.intercept)
