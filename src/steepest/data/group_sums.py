"""One pass that gives the moments of every group of rows.

They grow with the groups, and not with the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.data.arithmetic import is_worth_compiling
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.data.dataset import Dataset
from steepest.data.level_sums import indicators_of, padded_width, side_by_side
from steepest.kernels.memory import aligned_zeros, read_only

Codes = Callable[[Block], ndarray]
"""The number of each row's group."""


class GroupMoments(NamedTuple):
    """Of the features and then the target. The last axis runs over groups, so that NumPy's loops do."""

    rows: ndarray
    weight: ndarray
    mean: ndarray
    scatter: ndarray
    """Σ w·(z − mean)·(z − mean)ᵀ. It is exactly 0 for a column that is constant in its group."""

    def products(self, centred: bool) -> ndarray:
        return self.scatter if centred else self.scatter + self.weight * self.mean * self.mean[:, None]


@dataclass
class GroupSums:
    """Σ w·d·dᵀ by group, where d is [features, y] less the group's first row, and then a 1.

    So neither large offsets nor groups far from each other cost digits. It grows in place.
    """

    counts: ndarray
    sums: ndarray
    """Groups × (a row for each of d, then the origin) × d with padding. The lower triangle counts."""
    log_weights: ndarray
    compiled: bool

    @classmethod
    def over(cls, data: Dataset, groups: int, codes: Codes) -> GroupSums:
        size, compiled = data.shape.columns, is_worth_compiling(data.shape.cells)

        def start() -> GroupSums:
            sums = aligned_zeros(groups * (size + 3), padded_width(size)).reshape(groups, size + 3, -1)
            return cls(np.zeros(groups, np.int64), sums, np.zeros(groups), compiled)

        return data.accumulate(start, lambda total, block: total.add(block, codes(block)))

    def add(self, block: Block, codes: ndarray) -> GroupSums:
        (groups, height, width), codes = self.sums.shape, codes.astype(np.intp, copy=False)
        step = max(256, CACHED_CELLS // width) if self.compiled else max(4096, groups)
        room = np.zeros((min(step, len(block)), width))
        room[:, height - 2] = 1
        for span, slab in zip(block.spans(step), block.slabs(step), strict=True):
            values, weights = side_by_side(slab, room[: len(slab)]), np.ascontiguousarray(slab.row_weights())
            if self.compiled:
                own = read_only(weights), read_only(codes[span])
                kernels.by_group.add_products(values, *own, self.counts, self.sums)
            else:
                live = weights > 0
                self._add_products(values[live], weights[live], codes[span][live])
        if block.weights is not None:
            np.add.at(self.log_weights, codes, np.log(np.where(block.weights > 0, block.weights, 1)))
        return self

    def _add_products(self, values: ndarray, weights: ndarray, codes: ndarray) -> None:
        sums, size = self.sums, self.sums.shape[1] - 2
        new = np.flatnonzero(self.counts[codes] == 0)[::-1]
        sums[codes[new], -1, :size] = values[new, :size]
        self.counts += np.bincount(codes, minlength=len(sums))
        gaps, adder = values - sums[codes, -1], indicators_of(codes[:, None], weights, len(sums)).T
        for column in range(size + 1):
            sums[:, column] += adder @ (gaps * gaps[:, column, None])

    @np.errstate(all="ignore")
    def __add__(self, other: GroupSums) -> GroupSums:
        """Moving an origin by m adds m·hᵀ + h·mᵀ to the products, where h = Σ w·d + Σ w·m/2."""
        sums, size = self.sums + other.sums, self.sums.shape[1] - 1
        both = np.flatnonzero((self.counts > 0) & (other.counts > 0))
        for part in np.array_split(both, both.size * sums[0].size // CACHED_CELLS + 1):
            origin, first = self.sums[part, -1], other.sums[part, -2]
            move = other.sums[part, -1] - origin
            half = first + 0.5 * first[:, size - 1, None] * move
            sums[part, :-1] += np.stack([move, half], axis=2)[:, :size] @ np.stack([half, move], axis=1)
            sums[part, -1] = origin
        return GroupSums(
            self.counts + other.counts, sums, self.log_weights + other.log_weights, self.compiled
        )

    @np.errstate(all="ignore")
    def moments(self, groups: slice = slice(None)) -> GroupMoments:
        size = self.sums.shape[1] - 2
        sums = self.sums[groups, :, : size + 1].transpose(1, 2, 0).copy()
        rows, columns = np.triu_indices(size, 1)
        sums[rows, columns] = sums[columns, rows]
        weight, first = sums[size, size], sums[size, :size]
        shift = first / np.where(weight > 0, weight, 1)
        scatter = sums[:size, :size] - shift * first[:, None]
        return GroupMoments(self.counts[groups], weight, sums[-1, :size] + shift, scatter)
