"""Stochastic and mini-batch updates at a given rate η, exactly as the textbooks state them:

    θ ← soft((1 − η·decay)·θ − η·(mean over the batch of w·slope·x), η·shrink)

On sparse rows the decay, the shrinking and the centring would touch every column. They are kept as
running totals instead, and a column catches up when a row next needs it (Bottou, 2012; Langford, Li
and Zhang, 2009): θ = gain·(coef + drift·scale·mean), less the shrinking that is still owed.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.memory import PADDING, ClassModel, Model, Rows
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
    to_chances,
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


def fresh_state(totals: ndarray, columns: int) -> State:
    """With a row for each class, if `totals` has."""
    shape = (*totals.shape[:-1], columns)
    batch = np.zeros((*totals.shape[:-1], columns + PADDING))
    return State(totals, batch, np.zeros(shape, np.intp), np.full(shape, -1.0), np.zeros(shape))


@inline
def _rescale(coef: ndarray, factor: float) -> None:
    for j in range(coef.size):
        coef[j] *= factor


@inline
def _catch_up(coef: ndarray, j: int, rule: Rule, state: State) -> None:
    coef[j] = soft_threshold(coef[j], rule.shrink[j] * (state.totals[OWED] - state.paid[j]))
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
def _end_batch(width: int, coef: ndarray, rate: float, rule: Rule, state: State) -> bool:
    """Make the update, and say whether the running totals must now be settled."""
    totals = state.totals
    keep = 1.0 - rate * rule.decay[0]
    lazy = rule.lazy and keep > 1e-3
    if lazy:
        totals[GAIN] *= keep
    else:
        _settle(coef, rule, state)
        for j in range(rule.scale.size):
            coef[j] *= 1.0 - rate * rule.decay[j]
    step = rate / (totals[ROWS] * totals[GAIN])
    totals[OWED] += rate / totals[GAIN]
    totals[DRIFT] += step * totals[SLOPES]
    for position in range(width + int(totals[TOUCHED])):
        j = position if position < width else state.touched[position - width]
        change, state.batch[j] = step * rule.scale[j] * state.batch[j], 0.0
        coef[j] -= change
        if rule.mean.size:
            totals[MEAN_COEF] -= change * rule.mean[j]
        if rule.shrink.size and lazy:
            _catch_up(coef, j, rule, state)
    totals[BIAS] -= rate * rule.intercept * totals[SLOPES] / totals[ROWS]
    totals[RATES] += rate
    totals[UPDATES] += 1
    totals[ROWS] = totals[SLOPES] = totals[TOUCHED] = 0.0
    return not lazy or totals[GAIN] < 1e-6


@kernel
def step_by_rows(rows: Rows, order: ndarray, rates: ndarray, model: Model, rule: Rule, state: State) -> None:
    """The usual case, for speed: single rows as given, and no L1 term. An empty order ends the pass."""
    coef, totals, ahead, update = model.coef, state.totals, rows_ahead(rows), 0
    bias, gain, decay, losses, travelled = totals[BIAS], totals[GAIN], rule.decay[0], 0.0, 0.0
    for position in range(order.size):
        i, upcoming = order[position], look_ahead(rows, order, position, ahead)
        weight = rule.unit_weight * weight_of(rows, i)
        if weight != 0.0:
            loss, slope, _ = loss_at(
                rows, i, model, gain * dot(rows, i, model.centre, coef, upcoming, 0) + bias
            )
            rate = rates[update]
            gain *= 1.0 - rate * decay
            if gain < 1e-6:
                _rescale(coef, gain)
                gain = 1.0
            add_row(rows, i, model.centre, -rate * weight / gain * slope, coef, upcoming, 0)
            bias -= rate * weight * rule.intercept * slope
            losses, travelled, update = losses + weight * loss, travelled + rate, update + 1
    if not order.size:
        _rescale(coef, gain)
    totals[BIAS], totals[GAIN] = bias, gain
    totals[LOSS] += losses
    totals[RATES] += travelled
    totals[UPDATES] += update


@inline
def _start_row(rows: Rows, i: int, coef: ndarray, rule: Rule, state: State) -> float:
    """Bring row i's sparse columns up to date, and return the row's product with scale·mean."""
    totals, overlap = state.totals, 0.0
    for k in entries(rows, i):
        j = int(column_of(rows, k))
        if state.used_in[j] != totals[UPDATES]:
            state.used_in[j], state.touched[int(totals[TOUCHED])] = totals[UPDATES], j
            totals[TOUCHED] += 1
            if rule.shrink.size:
                _catch_up(coef, j, rule, state)
        if rule.mean.size:
            overlap += rule.scale[j] * rule.mean[j] * rows.values[k]
    return overlap


@inline
def _mean_norm(rule: Rule) -> float:
    norm = 0.0
    for j in range(rule.mean.size):
        norm += rule.scale[j] * rule.mean[j] ** 2
    return norm


@inline
def _predict(
    rows: Rows,
    i: int,
    centre: ndarray,
    coef: ndarray,
    rule: Rule,
    state: State,
    mean_norm: float,
    upcoming: int,
) -> float:
    totals = state.totals
    centring = totals[DRIFT] * (_start_row(rows, i, coef, rule, state) - mean_norm) - totals[MEAN_COEF]
    return totals[GAIN] * (dot(rows, i, centre, coef, upcoming, 0) + centring) + totals[BIAS]


@inline
def _add_to_batch(
    rows: Rows, i: int, centre: ndarray, state: State, loss: float, slope: float, upcoming: int
) -> None:
    add_row(rows, i, centre, slope, state.batch, upcoming, 0)
    state.totals[LOSS] += loss
    state.totals[SLOPES] += slope
    state.totals[ROWS] += 1


@inline
def _update_if_due(
    width: int, coef: ndarray, rates: ndarray, update: int, rule: Rule, state: State, last: bool
) -> int:
    """End the batch if it is full or the `last`. Return how many updates that made."""
    due, eager = state.totals[ROWS] == rule.batch_size or (state.totals[ROWS] != 0 and last), last
    if due:
        eager |= _end_batch(width, coef, rates[update], rule, state)
    if eager:
        _settle(coef, rule, state)
    return int(due)


@kernel
def step_by_batches(
    rows: Rows, order: ndarray, rates: ndarray, model: Model, rule: Rule, state: State
) -> None:
    """Any case. A batch may go on in the next call; an empty order ends it, and the pass."""
    coef, ahead, update, mean_norm = model.coef, rows_ahead(rows), 0, _mean_norm(rule)
    for position in range(max(order.size, 1)):
        if order.size:
            i, upcoming = order[position], look_ahead(rows, order, position, ahead)
            weight = rule.unit_weight * weight_of(rows, i)
            if weight == 0.0:
                continue
            eta = _predict(rows, i, model.centre, coef, rule, state, mean_norm, upcoming)
            loss, slope, _ = loss_at(rows, i, model, eta)
            _add_to_batch(rows, i, model.centre, state, weight * loss, weight * slope, upcoming)
        update += _update_if_due(rows.width, coef, rates, update, rule, state, not order.size)


@inline
def _state_of(states: State, c: int) -> State:
    return State(states.totals[c], states.batch[c], states.touched[c], states.used_in[c], states.paid[c])


@kernel
def step_by_classes(
    rows: Rows, order: ndarray, rates: ndarray, model: ClassModel, rule: Rule, states: State
) -> None:
    """The same under the softmax. The state has a row for each class, and the model's bias is spare room."""
    chances, ahead, update, mean_norm = model.bias, rows_ahead(rows), 0, _mean_norm(rule)
    for position in range(max(order.size, 1)):
        if order.size:
            i, upcoming = order[position], look_ahead(rows, order, position, ahead)
            weight = rule.unit_weight * weight_of(rows, i)
            if weight == 0.0:
                continue
            for c in range(chances.size):
                state = _state_of(states, c)
                chances[c] = _predict(rows, i, model.centre, model.coef[c], rule, state, mean_norm, upcoming)
            loss = to_chances(chances, int(rows.y[i]))
            for c in range(chances.size):
                slope = weight * (chances[c] - (c == rows.y[i]))
                _add_to_batch(rows, i, model.centre, _state_of(states, c), weight * loss, slope, upcoming)
        made = 0
        for c in range(chances.size):
            state = _state_of(states, c)
            made = _update_if_due(rows.width, model.coef[c], rates, update, rule, state, not order.size)
        update += made
