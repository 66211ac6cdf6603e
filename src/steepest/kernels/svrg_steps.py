"""Variance-reduced stochastic steps, one row or one batch at a time.

This is SVRG (Johnson and Zhang, 2013) on the loss's quadratic model at the start of the pass. For a
displacement δ, row z estimates the gradient as h·(z·δ)·z + ridge·δ − downhill, where −downhill is
the full gradient at δ = 0. Steps are preconditioned by M = diag(scale) + VᵀV.

The terms that touch every column are applied every `period` rows, so a sparse row costs its entries.
"""

from typing import NamedTuple

from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.memory import ClassModel, Model, Rows
from steepest.kernels.row_operations import (
    add_multiple,
    add_row,
    centred,
    column_of,
    dot,
    entries,
    inner,
    look_ahead,
    loss_at,
    rows_ahead,
    squared_norm,
    to_chances,
    weight_of,
)
from steepest.kernels.simd import fma, load, next_vector, splat, store


class Plan(NamedTuple):
    """Vectors have an element per column, one for the intercept, and padding."""

    size: int
    downhill: ndarray
    ridge: ndarray
    scale: ndarray
    mean: ndarray
    """Of the sparse columns, which are centred implicitly. Zero elsewhere."""
    scaled_mean: ndarray
    directions: ndarray
    """V, one direction per row."""
    direction_means: ndarray
    rate: float
    """Per row."""
    unit_weight: float
    period: int
    burn_in: int
    """Periods before averaging starts."""
    batched: bool
    """Whether the rows of a period form one batch, or each makes its own update."""


class Lane(NamedTuple):
    """δ = shift + counters[DRIFT]·scaled_mean + Vᵀ·along."""

    shift: ndarray
    along: ndarray
    row_along: ndarray
    batch: ndarray
    average: ndarray
    counters: ndarray


ROWS, PERIODS, DRIFT, MEAN_SHIFT = range(4)


@inline
def _add_scaled_row(rows: Rows, i: int, centre: ndarray, factor: float, scale: ndarray, out: ndarray) -> None:
    lanes, j = splat(factor), 0
    while j < rows.width:
        store(out, j, fma(centred(rows, i, j, centre) * load(scale, j), lanes, load(out, j)))
        j = next_vector(j)
    for k in entries(rows, i):
        out[column_of(rows, k)] += factor * rows.values[k] * scale[column_of(rows, k)]


@inline
def _add_drift(plan: Plan, lane: Lane) -> None:
    """In a batch the drift is the rows' share of the gradient; otherwise, of the displacement."""
    along, out = (plan.mean, lane.batch) if plan.batched else (plan.scaled_mean, lane.shift)
    add_multiple(lane.counters[DRIFT], along, out, plan.size)


@inline
def _end_period(plan: Plan, lane: Lane, has_sparse: bool) -> None:
    size, shift, force, counters = plan.size, lane.shift, lane.batch, lane.counters
    if has_sparse:
        _add_drift(plan, lane)
    for c in range(0 if plan.batched else lane.along.size):
        add_multiple(lane.along[c], plan.directions[c], shift, size)
    counters[PERIODS] += 1
    # Row updates undo each kick over the next period, so its midpoint stands for the period.
    weight = 1.0 if counters[PERIODS] > plan.burn_in else 0.0
    share = weight if plan.batched else 0.5 * weight
    kick, j = splat(plan.rate * plan.period), 0
    while j < size:
        now = load(shift, j)
        pushed = fma(load(plan.downhill, j) - load(plan.ridge, j) * now, kick, load(force, j))
        move = pushed * load(plan.scale, j)
        store(force, j, pushed if lane.along.size else splat(0.0))
        store(shift, j, now + move)
        store(lane.average, j, fma(move, splat(share), fma(now, splat(weight), load(lane.average, j))))
        j = next_vector(j)
    for c in range(lane.along.size):
        amount, lane.along[c] = inner(plan.directions[c], force, size), 0.0
        add_multiple(amount, plan.directions[c], shift, size)
        add_multiple(amount * share, plan.directions[c], lane.average, size)
    for j in range(size if lane.along.size else 0):
        force[j] = 0.0
    counters[ROWS] = counters[DRIFT] = 0.0
    counters[MEAN_SHIFT] = inner(plan.mean, shift, size) if has_sparse else 0.0


@inline
def _probe(
    rows: Rows, i: int, centre: ndarray, plan: Plan, lane: Lane, mean_norm: float, upcoming: int
) -> tuple[float, float, float]:
    """Row i's product with δ and, for single rows, its squared norm under M and its overlap with the mean."""
    last, counters = plan.size - 1, lane.counters
    move = dot(rows, i, centre, lane.shift, upcoming, 0) + lane.shift[last] - counters[MEAN_SHIFT]
    if plan.batched:
        return move, 0.0, 0.0
    norm, overlap = squared_norm(rows, i, centre, plan.scale, plan.scaled_mean, upcoming, 0)
    norm += mean_norm - 2.0 * overlap + plan.scale[last]
    move += counters[DRIFT] * (overlap - mean_norm)
    for c in range(lane.along.size):
        t = lane.row_along[c] = dot(rows, i, centre, plan.directions[c], i, 0) - plan.direction_means[c]
        move += t * lane.along[c]
        norm += t * t
    return move, norm, overlap


@inline
def _push(
    rows: Rows, i: int, centre: ndarray, plan: Plan, lane: Lane, amount: float, overlap: float, upcoming: int
) -> None:
    """Step by this amount against row i, or add that to the batch."""
    last = plan.size - 1
    if plan.batched:
        add_row(rows, i, centre, -amount, lane.batch, upcoming, 0)
        lane.batch[last] -= amount
    else:
        _add_scaled_row(rows, i, centre, -amount, plan.scale, lane.shift)
        lane.shift[last] -= amount * plan.scale[last]
        for c in range(lane.along.size):
            lane.along[c] -= amount * lane.row_along[c]
        lane.counters[MEAN_SHIFT] -= amount * overlap
    lane.counters[DRIFT] += amount


@inline
def _count_row(rows: Rows, plan: Plan, lane: Lane) -> None:
    lane.counters[ROWS] += 1
    if lane.counters[ROWS] == plan.period:
        _end_period(plan, lane, rows.starts.size > 0)


@kernel
def step_through(rows: Rows, order: ndarray, model: Model, plan: Plan, lane: Lane) -> None:
    """Step on the rows in this order."""
    ahead, mean_norm = rows_ahead(rows), inner(plan.mean, plan.scaled_mean, plan.size)
    for position in range(order.size):
        i, upcoming = order[position], look_ahead(rows, order, position, ahead)
        weight = weight_of(rows, i)
        if weight != 0.0:
            rate = plan.rate * plan.unit_weight * weight
            if model.formula:
                rate *= loss_at(rows, i, model, dot(rows, i, model.centre, model.coef, i, 0) + model.bias)[2]
            move, norm, overlap = _probe(rows, i, model.centre, plan, lane, mean_norm, upcoming)
            # No step goes past the point at which its own row is satisfied.
            amount = move * (rate if rate * norm < 1.0 else 1.0 / norm)
            _push(rows, i, model.centre, plan, lane, amount, overlap, upcoming)
        _count_row(rows, plan, lane)


@inline
def _plan_of(plans: Plan, c: int) -> Plan:
    vectors = plans.downhill[c], plans.ridge[c], plans.scale[c], plans.mean[c], plans.scaled_mean[c]
    return Plan(plans.size, *vectors, plans.directions[c], plans.direction_means[c], *plans[8:])


@inline
def _lane_of(lanes: Lane, c: int) -> Lane:
    return Lane(
        lanes.shift[c],
        lanes.along[c],
        lanes.row_along[c],
        lanes.batch[c],
        lanes.average[c],
        lanes.counters[c],
    )


@inline
def _count_joint_row(rows: Rows, plans: Plan, lanes: Lane, whole: Plan, flat: Lane) -> None:
    flat.counters[ROWS] += 1
    if flat.counters[ROWS] == whole.period:
        for c in range(len(lanes.shift) if rows.starts.size else 0):
            _add_drift(_plan_of(plans, c), _lane_of(lanes, c))
        _end_period(whole, flat, False)
        for c in range(len(lanes.shift)):
            lanes.counters[c, DRIFT] = 0.0
            lanes.counters[c, MEAN_SHIFT] = inner(plans.mean[c], lanes.shift[c], plans.size)


@kernel
def step_through_classes(
    rows: Rows,
    order: ndarray,
    model: ClassModel,
    plans: Plan,
    lanes: Lane,
    room: ndarray,
    whole: Plan,
    flat: Lane,
) -> None:
    """The same where h is diag(μ) − μμᵀ. Each vector has a row per class, and `room` has four rows.

    If V's directions run through all the classes, `whole` and `flat` hold the same memory with the classes
    end to end. Otherwise `whole` has the size 0.
    """
    chances, moves, overlaps, mean_norms = room[0], room[1], room[2], room[3]
    count, ahead, centre = chances.size, rows_ahead(rows), model.centre
    for c in range(count):
        mean_norms[c] = inner(plans.mean[c], plans.scaled_mean[c], plans.size)
    for position in range(order.size):
        i, upcoming = order[position], look_ahead(rows, order, position, ahead)
        rate = plans.rate * plans.unit_weight * weight_of(rows, i)
        common = stiffest = 0.0
        if rate != 0.0:
            for c in range(count):
                chances[c] = dot(rows, i, centre, model.coef[c], i, 0) + model.bias[c]
                chances[c] += rows.offset[i * count + c] if rows.offset.size else 0.0
            to_chances(chances, int(rows.y[i]))
            for c in range(count):
                plan, lane = _plan_of(plans, c), _lane_of(lanes, c)
                moves[c], norm, overlaps[c] = _probe(rows, i, centre, plan, lane, mean_norms[c], upcoming)
                common += chances[c] * moves[c]
                stiffest = max(stiffest, 2.0 * chances[c] * (1.0 - chances[c]) * norm)
        for c in range(count):
            plan, lane = _plan_of(plans, c), _lane_of(lanes, c)
            if rate != 0.0:
                amount = (
                    chances[c] * (moves[c] - common) * (rate if rate * stiffest < 1.0 else 1.0 / stiffest)
                )
                _push(rows, i, centre, plan, lane, amount, overlaps[c], upcoming)
            if not whole.size:
                _count_row(rows, plan, lane)
        if whole.size:
            _count_joint_row(rows, plans, lanes, whole, flat)
