"""Where a data set's classes and groups lie among its rows, which is all that dealing them out needs."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.keys import GROUP, distinct


class Extents(NamedTuple):
    """For each key, the positions of its first and last row, and how many rows it has."""

    keys: ndarray
    first: ndarray
    last: ndarray
    size: ndarray

    def united(self) -> Extents:
        """With each key once, in order."""
        keys, places = distinct(self.keys)
        first, last = np.full(keys.size, np.iinfo(np.int64).max), np.zeros(keys.size, np.int64)
        np.minimum.at(first, places, self.first)
        np.maximum.at(last, places, self.last)
        return Extents(keys, first, last, np.bincount(places, self.size, keys.size).astype(np.int64))


Pile = tuple[Extents, ...]
"""Parts are united only when the later ones outgrow the first, so that merging takes linear time."""


def united(pile: Pile) -> Extents:
    return pile[0] if len(pile) == 1 else Extents(*map(np.concatenate, zip(*pile, strict=True))).united()


@dataclass(frozen=True)
class Layout:
    rows: int = 0
    classes: Pile = ()
    groups: Pile = ()

    @classmethod
    def of(cls, rows: int, classes: ndarray | None, groups: ndarray | None) -> Layout:
        """From a key for each row."""

        def pile(keys: ndarray | None) -> Pile:
            if keys is None or not rows:
                return ()
            positions = np.arange(rows)
            return (Extents(keys, positions, positions, np.ones(rows)).united(),)

        return cls(rows, pile(classes), pile(groups))

    def __add__(self, later: Layout) -> Layout:
        def joined(left: Pile, right: Pile) -> Pile:
            moved = (own._replace(first=own.first + self.rows, last=own.last + self.rows) for own in right)
            pile = (*left, *moved)
            outgrown = pile and sum(own.keys.size for own in pile) >= 2 * pile[0].keys.size
            return (united(pile),) if outgrown else pile

        classes, groups = joined(self.classes, later.classes), joined(self.groups, later.groups)
        return Layout(self.rows + later.rows, classes, groups)


def live_rows(block: Block) -> ndarray | slice:
    return slice(None) if block.weights is None else np.flatnonzero(block.weights)


def layout_of(data: Dataset, has_classes: bool) -> Layout:
    """Of the rows whose weight is not 0. The pass reads no features."""

    def summarise(block: Block) -> Layout:
        y, groups = block.y[live := live_rows(block), 0], block.extras.get(GROUP)
        classes = np.rint(y).astype(np.int64) if has_classes else None
        return Layout.of(y.size, classes, None if groups is None else groups[live])

    return data.reduce(summarise)


def ids_at(data: Dataset, positions: ndarray) -> ndarray:
    """The numbers of the rows at these ascending positions among those whose weight is not 0."""
    counts = data.reduce(lambda block: [(int(block.row_ids()[0]), block.y[live_rows(block)].shape[0])])
    firsts, sizes = zip(*counts, strict=True)
    before = dict(zip(firsts, accumulate(sizes, initial=0), strict=False))

    def find(block: Block) -> list[ndarray]:
        ids = block.row_ids()
        own, live = positions - before[int(ids[0])], ids[live_rows(block)]
        return [live[own[(own >= 0) & (own < live.size)]]]

    return np.concatenate(data.reduce(find))
