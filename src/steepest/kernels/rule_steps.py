"""Stochastic and mini-batch updates by any rule of `directions`.

A rule with a memory moves every coefficient at each update, whether or not the batch uses its column. AdaGrad
alone does not, so on sparse rows it is `lazy`: a column pays its penalty when a row next needs it.
"""

import math
from typing import Any, NamedTuple

from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.directions import corrections, direction, pace_of
from steepest.kernels.memory import Model, Rows
from steepest.kernels.proximal import soft_threshold
from steepest.kernels.row_operations import (
    add_row,
    column_of,
    dot,
    entries,
    inner,
    look_ahead,
    loss_at,
    rows_ahead,
    weight_of,
)
from steepest.kernels.sgd import BIAS, LOSS, MEAN_COEF, RATES, ROWS, SLOPES, TOUCHED, UPDATES

_STEADY = 1e-4
"""Missed steps of a ridge penalty are taken together while they add under this share to AdaGrad's v."""


class Plan(NamedTuple):
    rule: Any
    batch_size: int
    unit_weight: float
    intercept: bool
    unit: ndarray
    """1, or 1/deviation for steps on z-scores."""
    mean: ndarray
    """For z-scores, the sparse columns' means. Otherwise 0."""
    l2: ndarray
    l1: ndarray
    centred: bool
    """Whether any of `mean` is not 0."""
    lazy: bool
    rate: float
    """For a lazy ridge penalty, which needs a constant one."""


class Memory(NamedTuple):
    totals: ndarray
    batch: ndarray
    means: ndarray
    squares: ndarray
    """The rule's m and v, with the intercept's last."""
    followed: ndarray
    """The sum of the gradients."""
    touched: ndarray
    """The sparse columns that the batch has used so far."""
    due: ndarray
    """The first update that each column has not had, or −1 while the batch holds it."""
    paid: ndarray
    """The total of the rates up to which each column has been shrunk."""


@inline
def _move(j: int, coef: ndarray, slopes: float, step: tuple, plan: Plan, memory: Memory) -> None:
    (rate, share, factors), unit = step, plan.unit[j]
    gradient = unit * (share * (memory.batch[j] - plan.mean[j] * slopes) + plan.l2[j] * coef[j])
    along, steady, memory.means[j], memory.squares[j] = direction(
        plan.rule, factors, gradient, memory.means[j], memory.squares[j]
    )
    coef[j] = soft_threshold(coef[j] - rate * unit * along, rate * unit * unit * steady * plan.l1[j])
    memory.batch[j] = 0.0
    memory.followed[j] += gradient


@inline
def _catch_up(j: int, coef: ndarray, plan: Plan, memory: Memory) -> None:
    """Give a column the AdaGrad updates that it missed, in which only the penalty had a gradient."""
    unit, missed = plan.unit[j], memory.totals[UPDATES] - memory.due[j]
    if plan.l1[j]:
        owed = (memory.totals[RATES] - memory.paid[j]) * pace_of(plan.rule, memory.squares[j])
        coef[j] = soft_threshold(coef[j], owed * unit * unit * plan.l1[j])
    while plan.l2[j] and coef[j] and missed > 0:
        added, decay = (unit * plan.l2[j] * coef[j]) ** 2, plan.rate * unit * unit * plan.l2[j]
        count, cut = min(missed, _STEADY * memory.squares[j] / added // 1), 1.0
        if count > 4:
            cut = decay * pace_of(plan.rule, memory.squares[j])
        if 0 < cut < 1:  # A geometric series, at the pace of its middle.
            added *= -math.expm1(2 * count * math.log1p(-cut)) / (cut * (2 - cut))
            cut = decay * pace_of(plan.rule, memory.squares[j] + added * (count + 1) / (2 * count))
            coef[j] *= math.exp(count * math.log1p(-cut))
        else:
            count = 1.0
            coef[j] *= 1.0 - decay * pace_of(plan.rule, memory.squares[j] + added)
        memory.squares[j] += added
        missed -= count


@inline
def _end_batch(width: int, coef: ndarray, rate: float, plan: Plan, memory: Memory) -> None:
    totals, size = memory.totals, plan.unit.size
    totals[UPDATES] += 1
    totals[RATES] += rate
    slopes, share, factors = totals[SLOPES], 1.0 / totals[ROWS], corrections(plan.rule, totals[UPDATES])
    for j in range(width if plan.lazy else size):
        _move(j, coef, slopes, (rate, share, factors), plan, memory)
    for position in range(int(totals[TOUCHED])):
        j = memory.touched[position]
        _move(j, coef, slopes, (rate, share, factors), plan, memory)
        memory.due[j], memory.paid[j] = totals[UPDATES], totals[RATES]
    if plan.intercept:
        along, _, memory.means[size], memory.squares[size] = direction(
            plan.rule, factors, share * slopes, memory.means[size], memory.squares[size]
        )
        totals[BIAS] -= rate * along
        memory.followed[size] += share * slopes
    totals[MEAN_COEF] = inner(plan.mean, coef, size * plan.centred)
    totals[ROWS] = totals[SLOPES] = totals[TOUCHED] = 0.0


@kernel
def step_by_rule(
    rows: Rows, order: ndarray, rates: ndarray, model: Model, plan: Plan, memory: Memory, trail: ndarray
) -> int:
    """A batch may go on in the next call; an empty order ends it, and the pass. Return the count of updates.

    If `trail` has rows, they receive the coefficients and the bias after each update.
    """
    coef, totals, ahead, update, size = model.coef, memory.totals, rows_ahead(rows), 0, plan.unit.size
    for position in range(max(order.size, 1)):
        if order.size:
            i, upcoming = order[position], look_ahead(rows, order, position, ahead)
            weight = plan.unit_weight * weight_of(rows, i)
            if weight == 0.0:
                continue
            if plan.lazy:
                for k in entries(rows, i):
                    j = int(column_of(rows, k))
                    if memory.due[j] >= 0:
                        _catch_up(j, coef, plan, memory)
                        memory.due[j], memory.touched[int(totals[TOUCHED])] = -1.0, j
                        totals[TOUCHED] += 1
            eta = dot(rows, i, model.centre, coef, upcoming, 0) - totals[MEAN_COEF] + totals[BIAS]
            loss, slope, _ = loss_at(rows, i, model, eta)
            add_row(rows, i, model.centre, weight * slope, memory.batch, upcoming, 0)
            totals[LOSS] += weight * loss
            totals[SLOPES] += weight * slope
            totals[ROWS] += 1
        if totals[ROWS] == plan.batch_size or (totals[ROWS] and not order.size):
            _end_batch(rows.width, coef, rates[update], plan, memory)
            if len(trail):
                for j in range(size):
                    trail[update, j] = coef[j]
                trail[update, size] = totals[BIAS]
            update += 1
    if plan.lazy and not order.size:
        for j in range(rows.width, size):
            _catch_up(j, coef, plan, memory)
    return update
