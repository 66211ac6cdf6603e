"""First passes over neighbouring shares, joined into the one that a single machine would have made."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from steepest.data.sums import Sums
from steepest.design.survey import Survey


@np.errstate(over="ignore", invalid="ignore")
def joined(left: Survey, right: Survey) -> Survey:
    """The right one's levels take the left one's provisional columns, or new ones."""
    if not (left.weight and right.weight):
        return left if left.weight else right
    both = deepcopy(left)
    both.outcomes.absorb(right.outcomes)
    both.effects = [own + more for own, more in zip(left.effects, right.effects, strict=True)]
    both.stretch(right.least, right.greatest)
    places = _place_levels(both, right)
    if right.indices.size:
        both.width = max(left.width, right.width)
        both.indices = np.pad(left.indices, (0, both.width - left.indices.size))
        both.indices[: right.indices.size] |= right.indices
    both.totals += right.totals + (right.stand_ins - left.stand_ins) * (right.weight - right.absent)
    both.weight, both.absent = left.weight + right.weight, left.absent + right.absent
    # Sums over gaps that were filled with other stand-ins do not add up, so the solver makes its own.
    alike = not (right.absent * (right.stand_ins - left.stand_ins)).any()
    both.summing &= right.summing and alike and both.width <= both.most_summed
    if both.summing and left.sums and right.sums:
        both.sums = left.sums + (_moved(right.sums, places, both.width) if right.levels else right.sums)
    else:
        both.sums = None
    return both


def _place_levels(both: Survey, right: Survey) -> np.ndarray:
    """Where each of the right one's provisional columns goes, or −1."""
    places, flags = np.full(right.width, -1), np.arange(len(right.roles.dense) * right.fill)
    places[flags] = flags
    for column, levels in both.levels.items():
        codes = levels.absorb(right.levels[column])
        if codes is None or column not in right.columns:
            both.columns.pop(column, None)
        elif column in both.columns:
            places[right.columns[column]] = both.widen(column)[codes]
    return places


def _moved(sums: Sums, places: np.ndarray, width: int) -> Sums:
    kept = np.flatnonzero(places >= 0)
    move = csr_array((np.ones(kept.size), (places[kept], kept)), shape=(width, places.size))
    return replace(sums, cross=move @ sums.cross, pairs=move @ sums.pairs @ move.T)
