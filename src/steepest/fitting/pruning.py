"""Finds the levels whose rows can say nothing of the coefficients, and gives them effects afterwards.

An effect fits its level's only row exactly. And if all a level's targets are at a limit of the loss, such as
counts of 0, its effect has no optimum. Taking such rows out may leave other levels in the same state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.level_sums import LevelSums, codes_of
from steepest.errors import InputError
from steepest.families.common.family import Family

_NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False, kw_only=True)
class Pruned:
    source: Dataset
    data: Dataset
    """The rows that were taken out have weight 0."""
    rounds: ndarray
    """When each level was taken out. A row goes with the first of its levels that is."""
    single: ndarray
    """The levels that went with their only row, in order."""
    partners: ndarray
    """Those rows' codes."""
    separated: ndarray
    """For each level whose targets are all at a limit, its rows; negative at the upper limit. Else 0."""


def prune(data: Dataset, sizes: Sequence[int], family: Family) -> Pruned:
    count, levels, (lowest, highest) = len(sizes), sum(sizes), family.limits
    rounds, separated = np.full(levels, _NEVER, np.int32), np.zeros(levels, np.int64)
    single, partners, rows, now = [np.empty(0, np.intp)], [np.empty((0, count), np.intp)], data, 0

    def tally(block: Block) -> Block:
        """The sums of these, for a level with one row, are that row."""
        y = block.y
        values = np.hstack([codes_of(block), y <= lowest], dtype=np.float64)
        return replace(block, dense=values, sparse=None, y=y >= highest, weights=_counts(block))

    again = np.isfinite(family.limits).any() or (level_weights(data, levels, counting=True) == 1).any()
    while again:
        tallied = rows.view(tally, data.shape._replace(dense=count + 1, sparse=0, entries=0))
        sums = LevelSums.over(tallied, sizes, np.zeros(count + 2), paired=False).sums[:, : count + 3]
        low, high, left = sums.T[count:]
        # Peeling needs no pass, however long the chain of levels that it frees.
        suspects, before = np.flatnonzero(left == 1), now
        while (alone := suspects[(left[suspects] == 1) & (low[suspects] + high[suspects] == 0)]).size:
            codes, firsts = np.unique(sums[alone, :count].astype(np.intp), axis=0, return_index=True)
            alone, suspects = alone[firsts], codes.ravel()
            np.subtract.at(sums, suspects, sums[alone].repeat(count, axis=0))
            rounds[alone], now = now, now + 1
            single.append(alone)
            partners.append(codes)
        if again := (stuck := np.flatnonzero((left > 0) & (np.maximum(low, high) == left))).size > 0:
            separated[stuck], rounds[stuck], now = low[stuck] - high[stuck], now, now + 1
        if now > before:
            rows = data.reweighted(_without(rounds < _NEVER))
    if now and not (rounds == _NEVER)[np.flatnonzero(left)].any():
        limits = ", or all its level's targets are at a limit of the loss" * bool(separated.any())
        raise InputError(
            f"The effects fit every row exactly, since each is the only one of some level{limits}. "
            "Absorb columns with fewer levels."
        )
    return Pruned(
        source=data,
        data=rows,
        rounds=rounds,
        single=np.concatenate(single),
        partners=np.concatenate(partners),
        separated=separated,
    )


def _counts(block: Block) -> ndarray | None:
    """A row with copies is not alone in its level."""
    return None if block.weights is None else (block.weights > 0) * block.copies()


def _owners(rounds: ndarray, block: Block) -> tuple[Block, ndarray]:
    """The rows that were taken out, and the level that each went with."""
    own = rounds[codes := codes_of(block)]
    rows = np.flatnonzero((own.min(axis=1) < _NEVER) & (block.row_weights() > 0))
    return block.take(rows), codes[rows, own[rows].argmin(axis=1)]


def _without(gone: ndarray) -> Callable[[Block], ndarray]:
    return lambda block: ~np.logical_or.reduce([gone.take(own) for own in codes_of(block).T])


def level_weights(data: Dataset, levels: int, counting: bool = False) -> ndarray:
    """Of each level's rows or, if `counting`, how many have any weight."""

    def add(totals: ndarray, block: Block) -> ndarray:
        weights = _counts(block) if counting else block.weights
        for codes in codes_of(block).T:
            np.add.at(totals, codes, 1.0 if weights is None else weights)
        return totals

    return data.accumulate(lambda: np.zeros(levels), add)


def completed(
    effects: ndarray, pruned: Pruned, family: Family, predictor: Callable[[Block], ndarray]
) -> ndarray:
    """The effects, with those of the levels that were taken out. `predictor` gives η without any effect.

    A level at a limit is fitted as if half an event had been added, and a single row exactly.
    """
    effects, link, (lowest, highest) = effects.copy(), family.link, family.limits
    rounds = pruned.rounds

    def means(value: Callable[[ndarray, ndarray], ndarray], levels: ndarray) -> ndarray:
        """Of a function of y and η, over the rows that went with each of these levels."""

        def add(sums: ndarray, block: Block) -> ndarray:
            rows, owners = _owners(rounds, block)
            if len(rows):
                eta, weights = predictor(rows) + effects[codes_of(rows)].sum(axis=1), rows.row_weights()
                with np.errstate(all="ignore"):
                    np.add.at(sums[0], owners, weights * value(rows.y[:, 0], eta))
                np.add.at(sums[1], owners, weights)
            return sums

        total, weight = pruned.source.accumulate(lambda: np.zeros((2, effects.size)), add)[:, levels]
        return np.divide(total, weight, out=np.full(levels.size, np.nan), where=weight > 0)

    if (stuck := np.flatnonzero(pruned.separated)).size:
        half = 0.5 / (np.abs(pruned.separated[stuck]) + np.isfinite(highest))
        goal = link.of(np.where(pruned.separated[stuck] > 0, lowest + half, highest - half))
        for _ in range(5):
            with np.errstate(all="ignore"):
                short = goal - link.of(means(lambda _, eta: link.inverse(eta), stuck))
            effects[stuck] += (short := np.nan_to_num(short, posinf=0, neginf=0))
            if np.abs(short).max() < 1e-3:
                break
    if pruned.single.size:
        short, moves = means(lambda y, eta: link.of(y) - eta, pruned.single), np.zeros(effects.size)
        ends = np.flatnonzero(np.diff(pruned.rounds[pruned.single])) + 1
        for own in reversed(np.split(np.arange(short.size), ends)):
            moves[pruned.single[own]] = short[own] - moves[pruned.partners[own]].sum(axis=1)
        effects += moves
    return effects
