"""Stochastic and mini-batch updates at a given rate η, exactly as the textbooks state them:

    θ ← soft((1 − η·decay)·θ − η·(mean over the batch of w·slope·x), η·shrink)

On sparse rows the decay, the shrinking and the centring would touch every column. They are kept as
running totals instead, and a column catches up when a row next needs it (Bottou, 2012; Langford, Li
and Zhang, 2009): θ = gain·(coef + drift·scale·mean), less the shrinking that is still owed.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.layout import Model, Rows
from steepest.kernels.rows import (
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


class Rule(NamedTuple):
    batch_size: int
    unit_weight: float
    intercept: bool
    scale: ndarray
    """1, or 1/variance for steps on z-scores."""
    mean: ndarray
    """For z-scores, the sparse columns' means. Otherwise empty."""
    decay: ndarray
    shrink: ndarray
    """Empty without an L1 penalty."""
    lazy: bool
    """Whether running totals can stand for the untouched columns."""
    direct: bool
    """Whether a row can be added straight to the coefficients."""


class State(NamedTuple):
    totals: ndarray
    batch: ndarray
    touched: ndarray
    """The sparse columns that the batch has used so far."""
    used_in: ndarray
    """The update that last used each column."""
    paid: ndarray
    """The total of rate/gain up to which each column has been shrunk."""


BIAS, GAIN, DRIFT, OWED, MEAN_COEF, UPDATES, ROWS, TOUCHED, SLOPES, LOSS, RATES = range(TOTALS := 11)


@inline
def soft(value: float, amount: float) -> float:
    """Move towards 0 by `amount`, stopping there. NaN stays NaN."""
    return 0.0 if abs(value) <= amount else value - math.copysign(amount, value)


@inline
def _catch_up(coef: ndarray, j: int, rule: Rule, state: State) -> None:
    coef[j] = soft(coef[j], rule.shrink[j] * (state.totals[OWED] - state.paid[j]))
    state.paid[j] = state.totals[OWED]


@inline
def _settle(coef: ndarray, rule: Rule, state: State) -> None:
    """Apply all running totals, so that `coef` is θ."""
    totals = state.totals
    for j in range(rule.scale.size):
        if rule.mean.size:
            coef[j] += totals[DRIFT] * rule.scale[j] * rule.mean[j]
        if rule.shrink.size:
            _catch_up(coef, j, rule, state)
            state.paid[j] = 0.0
        coef[j] *= totals[GAIN]
    totals[GAIN], totals[DRIFT], totals[OWED] = 1.0, 0.0, 0.0
    totals[MEAN_COEF] = inner(rule.mean, coef, rule.mean.size)


@inline
def _end_batch(width: int, coef: ndarray, rate: float, rule: Rule, state: State) -> None:
    totals = state.totals
    step = rate / (totals[ROWS] * totals[GAIN])
    totals[OWED] += rate / totals[GAIN]
    totals[DRIFT] += step * totals[SLOPES]
    for position in range(width + int(totals[TOUCHED])):
        j = position if position < width else state.touched[position - width]
        change, state.batch[j] = step * rule.scale[j] * state.batch[j], 0.0
        coef[j] -= change
        if rule.mean.size:
            totals[MEAN_COEF] -= change * rule.mean[j]
        if rule.shrink.size and rule.lazy:
            _catch_up(coef, j, rule, state)


@kernel
def step_through(rows: Rows, order: ndarray, rates: ndarray, model: Model, rule: Rule, state: State) -> None:
    """Update `model.coef` on the rows in this order. An empty order ends the pass.

    A batch may go on in the next call; the last of a pass may be short.
    """
    coef, totals, ahead, update, mean_norm = model.coef, state.totals, rows_ahead(rows), 0, 0.0
    for j in range(rule.mean.size):
        mean_norm += rule.scale[j] * rule.mean[j] ** 2
    i = upcoming = 0
    for position in range(max(order.size, 1)):
        if order.size:
            i, upcoming = order[position], look_ahead(rows, order, position, ahead)
            weight = rule.unit_weight * weight_of(rows, i)
            if weight == 0.0:
                continue
            centring = 0.0
            if not rule.direct:
                centring = -totals[MEAN_COEF] - totals[DRIFT] * mean_norm
                for k in entries(rows, i):
                    j = int(column_of(rows, k))
                    if state.used_in[j] != totals[UPDATES]:
                        state.used_in[j], state.touched[int(totals[TOUCHED])] = totals[UPDATES], j
                        totals[TOUCHED] += 1
                        if rule.shrink.size:
                            _catch_up(coef, j, rule, state)
                    if rule.mean.size:
                        centring += totals[DRIFT] * rule.scale[j] * rule.mean[j] * rows.values[k]
            eta = totals[GAIN] * (dot(rows, i, model.centre, coef) + centring) + totals[BIAS]
            loss, slope, _ = loss_at(rows, i, model, eta)
            totals[LOSS] += weight * loss
            totals[SLOPES] += weight * slope
            totals[ROWS] += 1
            if not rule.direct:
                add_row(rows, i, model.centre, weight * slope, state.batch, upcoming)
        if totals[ROWS] == rule.batch_size or (totals[ROWS] and not order.size):
            rate = rates[update]
            keep = 1.0 - rate * rule.decay[0]
            lazy = rule.lazy and keep > 1e-3
            if lazy:
                totals[GAIN] *= keep
            else:
                _settle(coef, rule, state)
                for j in range(rule.scale.size):
                    coef[j] *= 1.0 - rate * rule.decay[j]
                totals[MEAN_COEF] = inner(rule.mean, coef, rule.mean.size)
            if rule.direct:
                add_row(rows, i, model.centre, -rate / totals[GAIN] * totals[SLOPES], coef, upcoming)
            else:
                _end_batch(rows.width, coef, rate, rule, state)
            if rule.intercept:
                totals[BIAS] -= rate * totals[SLOPES] / totals[ROWS]
            totals[RATES] += rate
            totals[UPDATES] += 1
            totals[ROWS] = totals[SLOPES] = totals[TOUCHED] = 0.0
            update += 1
            if not lazy or totals[GAIN] < 1e-6:
                _settle(coef, rule, state)
    if not order.size:
        _settle(coef, rule, state)
