"""Absorbed effects as a model holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.data.level_sums import first_codes
from steepest.design.effect_levels import EffectLevels, by_size, key_name, labels_in
from steepest.design.encoding import Surprises
from steepest.readers.cells import ABSENT
from steepest.readers.names import counted, listing
from steepest.readers.rows import Rows

if TYPE_CHECKING:
    from steepest.fitting.absorbing import Absorbed


@dataclass(frozen=True, eq=False, kw_only=True)
class Effect:
    levels: EffectLevels
    values: ndarray
    average: float
    """What a level that the fit never saw counts as."""
    separated: ndarray
    """The levels that have no estimate. Their values only serve predictions."""
    sets: ndarray
    """Empty, unless rows fail to join this effect's levels and another's: then each level's set, or −1."""

    @lazy
    def _with_average(self) -> ndarray:
        return np.append(self.values, self.average)

    def of(self, block: Block, place: int) -> ndarray:
        """Each row's value, if this is the effect in that place."""
        return self._with_average.take(self.levels.index.find(block.extras[key_name(place)]))

    def by_level(self) -> dict[str, float | None]:
        found: dict[str, float | None] = dict(zip(self.levels.names(), self.values.tolist(), strict=True))
        return found | dict.fromkeys(self.levels.names(self.separated))


def count_surprises(effects: Sequence[Effect], rows: Rows, block: Block, surprises: Surprises) -> None:
    """Levels that the fit never saw, and pairs of levels that no chain of its rows joins."""
    sets = []
    for at, effect in enumerate(effects):
        codes, columns = effect.levels.index.find(block.extras[key_name(at)]), effect.levels.labels.columns
        if count := int(np.count_nonzero(codes < 0)):
            labels, unseen = [labels_in(rows, column) for column in columns], np.flatnonzero(codes < 0)
            parts = [own.levels.gather(own.codes[unseen]).cast(pl.String) for own in labels]
            levels = reduce(lambda left, right: left + "^" + right, parts)
            if surprises.strict:
                raise rows.fault(int(unseen[0]), columns[0], partial(_unseen, levels[0]))
            surprises.add_unseen(effect.levels.name, count, levels.unique().to_list())
        if effect.sets.size:
            sets.append(np.where(codes < 0, -1, effect.sets.take(codes)))
    if sets:
        surprises.unspanned += int(np.count_nonzero((sets[0] != sets[1]) & (np.minimum(*sets) >= 0)))


def _unseen(level: str, row: int) -> str:
    return f"the fit never saw the level {level!r}."


def effects_from(found: Absorbed, levels: Sequence[EffectLevels]) -> tuple[Effect, ...]:
    """In the user's order. The first includes the intercept."""
    order, effects = by_size(levels), {}
    firsts = first_codes([len(levels[at]) for at in order])
    for place, at in enumerate(order):
        own = slice(*firsts[place : place + 2])
        values, separated = found.effects[own] + found.intercept * (at == 0), found.separated[own]
        effects[at] = Effect(
            levels=levels[at],
            values=values,
            average=float(np.average(values, weights=found.weights[own] * ~separated)),
            separated=np.flatnonzero(separated),
            sets=found.sets[place] if place < len(found.sets) else np.empty(0, np.int32),
        )
    return tuple(effects[at] for at in range(len(levels)))


def effect_notes(found: Absorbed, effects: Sequence[Effect], why: str) -> list[str]:
    """`why` says what separated rows are like."""
    notes = []
    for effect in effects:
        for labels in effect.levels.labels:
            if not labels.dtype.is_integer() and len(blanks := labels.filter(labels.is_in(list(ABSENT)))):
                notes.append(
                    f"Rows where {labels.name!r} is {blanks[0]} count as one level, and are not dropped."
                )
    if found.single_rows:
        notes.append(
            f"Dropped {counted(found.single_rows, 'row')} that an effect fits exactly, as the only one of "
            "a level. Such rows change no coefficient, and would make errors too small."
        )
    if found.separated_rows:
        levels = [
            f"{effect.levels.name} {listing(effect.levels.names(effect.separated[:5]))}"
            + f" and {effect.separated.size - 5:,} more levels" * (effect.separated.size > 5)
            for effect in effects
            if effect.separated.size
        ]
        if found.combined:
            rows = ", ".join(f"{row + 1:,}" for row in found.first_combined)
            levels.append(
                f"{counted(found.combined, 'row')} that the effects and columns single out together "
                f"({'the first: ' * (found.combined > len(found.first_combined))}row {rows} of the data)"
            )
        notes.append(
            f"{why}, so there is no optimum. Dropped {counted(found.separated_rows, 'separated row')}: "
            f"{'; '.join(levels)}. Every coefficient is that of the fit without them, and they are predicted "
            "as if half an event had been added."
        )
    if joined := [effect for effect in effects if effect.sets.size]:
        notes.append(
            f"The levels of {listing(effect.levels.name for effect in joined)} fall into "
            f"{joined[0].sets.max() + 1:,} sets that no row joins. Effects can be compared only within a set."
        )
    return list(dict.fromkeys(notes))
