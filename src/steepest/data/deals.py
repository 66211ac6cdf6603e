"""Which rows are held out together. It depends on the seed and the rows' order and groups, never on blocks.

Neighbouring rows are often near copies: one patient's visits, one sensor's minutes. Dealt out singly, each
held-out row would have a twin in training. So the table is cut into a few stretches, and each stretch gives
one long run to each part. A sorted table is then still sampled from end to end.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.extents import Layout, ids_at, layout_of, united
from steepest.data.keys import GROUP
from steepest.data.splits import uniform

_RUNS = 2.0
"""Times the cube root of the rows. Each edge of a run may part twins, and each run may hide a sorted level:
1,000 rows make 20 runs of 50, and a million make 200 of 5,000."""
_UNEVEN = 0.25
"""If runs of whole groups miss a part's share by more than this share of it, groups are dealt by size."""


@dataclass(frozen=True, eq=False)
class Deal:
    """Each row's part."""

    edges: ndarray
    """Ascending: the number of each run's first row or, `by_group`, each group's key."""
    parts: ndarray
    by_group: bool = False

    def at(self, places: ndarray) -> ndarray:
        """For rows' numbers or their groups' keys."""
        return self.parts[np.searchsorted(self.edges[1:], places, "right")]

    def of(self, block: Block) -> ndarray:
        return self.at(block.extras[GROUP] if self.by_group else block.row_ids())


@dataclass(frozen=True)
class Equally:
    """Parts of one size: folds."""

    count: int

    @property
    def shares(self) -> ndarray:
        return np.full(self.count, 1 / self.count)

    def stretches(self, runs: float) -> int:
        return max(2, round(runs / self.count))

    def runs(self, edges: ndarray, seed: int) -> tuple[ndarray, ndarray]:
        """Stretches × runs: their lengths and their parts."""
        lengths = np.diff((edges[:, None] + np.arange(self.count)) // self.count, axis=0)
        parts = uniform(np.arange(lengths.size), seed).reshape(lengths.shape).argsort(axis=1)
        return np.take_along_axis(lengths, parts, axis=1), parts


@dataclass(frozen=True)
class HoldingOut:
    """Part 1 has this share of the rows, and part 0 the rest."""

    share: float

    @property
    def shares(self) -> ndarray:
        return np.array([1 - self.share, self.share])

    def stretches(self, runs: float) -> int:
        return max(3, round(runs / 5))

    def runs(self, edges: ndarray, seed: int) -> tuple[ndarray, ndarray]:
        held = np.diff(np.floor(edges * self.share + 0.5).astype(np.int64))
        rest = np.diff(edges) - held
        before = (uniform(np.arange(held.size), seed) * (rest + 1)).astype(np.int64)
        return np.column_stack([before, held, rest - before]), np.tile([0, 1, 0], (held.size, 1))


Plan = Equally | HoldingOut


def deal(layout: Layout, plan: Plan, seed: int) -> Deal:
    """Of rows that are numbered by their positions in the layout. Groups go where their first rows lie."""
    lengths, parts = (own.ravel() for own in plan.runs(_stretches(layout, plan), seed))
    runs = Deal((lengths.cumsum() - lengths)[lengths > 0], parts[lengths > 0])
    if not layout.groups:
        return runs
    groups = united(layout.groups)
    order = groups.first.argsort()
    sizes, shares = groups.size[order], plan.shares
    dealt = runs.at(sizes.cumsum() - (sizes + 1) // 2)
    if np.abs(np.bincount(dealt, sizes, shares.size) / (shares * layout.rows) - 1).max() > _UNEVEN:
        dealt = _by_size(sizes, shares, seed)
    return Deal(groups.keys, dealt[order.argsort()], by_group=True)


def _stretches(layout: Layout, plan: Plan) -> ndarray:
    """Their edges.

    A class that keeps to one end or one region has stretches of its own, so all parts get it.
    """
    rows, breaks = layout.rows, [0, layout.rows]
    if layout.classes:
        _, first, last, size = united(layout.classes)
        local = (size > 1) & (2 * (last - first) < rows)
        breaks += [*first[local].tolist(), *(last[local] + 1).tolist()]
    wanted, edges = plan.stretches(_RUNS * rows ** (1 / 3)), [0]
    for begin, end in pairwise(sorted(set(breaks))):
        count = max(1, round(wanted * (end - begin) / rows))
        edges += [begin + (end - begin) * (at + 1) // count for at in range(count)]
    return np.array(edges)


def _by_size(sizes: ndarray, shares: ndarray, seed: int) -> ndarray:
    """The largest group first, each to the part that lacks most. The last ones go to parts that have none."""
    order = np.lexsort((uniform(np.arange(sizes.size), seed), -sizes))
    surplus = sorted((-share, part) for part, share in enumerate((shares * sizes.sum()).tolist()))
    dealt, empty = np.empty(sizes.size, np.int64), [part for _, part in surplus]
    for done, (group, size) in enumerate(zip(order.tolist(), sizes[order].tolist(), strict=True)):
        if sizes.size - done <= len(empty):
            dealt[group] = empty.pop(0)
            continue
        own, dealt[group] = surplus[0]
        if surplus[0][1] in empty:
            empty.remove(surplus[0][1])
        heapq.heapreplace(surplus, (own + size, surplus[0][1]))
    return dealt


def deal_rows(data: Dataset, layout: Layout, plan: Plan, seed: int) -> Deal:
    """As if the rows of weight 0 were not there."""
    found = deal(layout, plan, seed)
    return found if found.by_group else replace(found, edges=ids_at(data, found.edges))


def split(data: Dataset, share: float, seed: int, has_classes: bool) -> tuple[Dataset, Dataset]:
    """Views of the rows to train on and the rows held out."""
    if not (layout := layout_of(data, has_classes)).rows:
        return data, data
    side = deal_rows(data, layout, HoldingOut(share), seed).of
    return data.reweighted(lambda block: side(block) == 0), data.reweighted(lambda block: side(block) == 1)


def numbered(blocks: Iterable[Block], first: int = 0) -> Iterator[Block]:
    """The same rows, numbered without gaps, so that folds can be dealt before any pass."""
    for block in blocks:
        yield replace(block, ids=first)
        first += len(block)
