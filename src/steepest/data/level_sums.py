"""One pass over rows whose categories are codes: sums by level, and the weight of each pair of levels.

With D the indicators of all levels, these are DᵀWZ and DᵀWD. They grow with the levels and the pairs that
occur, and not with the rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.threads import map_on_threads
from steepest.data.arithmetic import is_worth_compiling
from steepest.data.blocks import CACHED_CELLS, Block, one_block
from steepest.data.dataset import Dataset, Widened
from steepest.data.pieces import held
from steepest.data.sums import guess_origin
from steepest.kernels.memory import PADDING, aligned_zeros, read_only

LEVELS = "levels"
"""Among a block's extras, rows × categories of int32 codes. Each category's follow on from the last one's."""
_WAITING_ROWS = 1 << 22
"""Joining two lists of pairs costs as much as they are long, so rows wait until there are this many."""


def is_compiled(data: Dataset, sizes: Sequence[int]) -> bool:
    return is_worth_compiling(data.shape.cells + data.shape.rows * len(sizes))


def first_codes(sizes: Sequence[int]) -> list[int]:
    """Of each category, then the number of all levels."""
    return list(accumulate(sizes, initial=0))


def codes_of(block: Block) -> ndarray:
    return read_only(np.ascontiguousarray(block.extras[LEVELS]))


def padded_width(columns: int) -> int:
    """For these features, the target and a constant, in whole vectors."""
    return -(-(columns + 2) // PADDING) * PADDING


def _slabs(block: Block) -> Iterator[Block]:
    return block.slabs(max(256, CACHED_CELLS // padded_width(block.width)))


def side_by_side(block: Block, out: ndarray) -> ndarray:
    """[features, y], into the first columns. Rows that are absent get zeros."""
    dense, size = block.dense.shape[1], block.width
    out[:, :dense], out[:, size] = block.dense, block.y[:, 0]
    if block.sparse:
        out[:, dense:size] = block.sparse.to_scipy().toarray()
    if block.weights is not None and not block.weights.all():
        out[block.weights == 0, : size + 1] = 0
    return out


def _laid_out(block: Block, origin: ndarray, out: ndarray, compiled: bool) -> ndarray:
    """The same with padding, less the origin. Rows that are absent get finite numbers."""
    if compiled and block.dense.flags.c_contiguous and block.is_addressable and not block.sparse:
        y = read_only(np.ascontiguousarray(block.y[:, 0], np.float64))
        kernels.by_level.lay_out(read_only(block.dense), y, origin, out)
        if block.weights is not None and not block.weights.all():
            out[block.weights == 0] = 0
        return out
    out[:, block.width + 1 :] = 0
    return np.subtract(side_by_side(block, out), origin, out=out)


def less_effects(block: Block, effects: ndarray, compiled: bool) -> ndarray:
    """[features, y] and padding, less the effects of each row's levels, which are as wide."""
    out, origin, begin = np.empty((len(block), effects.shape[1])), np.zeros(effects.shape[1]), 0
    for slab in _slabs(block):
        own, codes = (
            _laid_out(slab, origin, out[begin : (begin := begin + len(slab))], compiled),
            codes_of(slab),
        )
        if compiled:
            kernels.by_level.subtract_effects(own, codes, read_only(effects))
        else:
            for column in codes.T:
                own -= effects.take(column, axis=0)
    return out


@dataclass
class LevelSums:
    """Of z = [features, y] − centre, then a 1 and padding. It grows in place, as one lane's total."""

    centre: ndarray
    sums: ndarray
    """Levels × z: Σ w·z."""
    squares: ndarray
    """Σ w·z², over all rows."""
    pairs: Pairs | None
    compiled: bool

    @classmethod
    def over(cls, data: Dataset, sizes: Sequence[int], centre: ndarray, paired: bool = True) -> LevelSums:
        width, compiled = padded_width(data.shape.columns), is_compiled(data, sizes)

        def start() -> LevelSums:
            pairs = Pairs(tuple(sizes), compiled) if paired and len(sizes) > 1 else None
            return cls(centre, aligned_zeros(sum(sizes), width), np.zeros(width), pairs, compiled)

        return data.accumulate(start, cls.add)

    @property
    def weights(self) -> ndarray:
        return self.sums[:, self.centre.size]

    def add(self, block: Block) -> LevelSums:
        size, room = self.centre.size, None
        # Less this, a row of zeros has its constant.
        origin = np.concatenate([self.centre, [-1.0], np.zeros(self.squares.size - size - 1)])
        for slab in _slabs(block) if self.compiled else block.slabs(max(4096, len(self.sums))):
            if room is None:
                room = np.empty((len(slab), origin.size))
            z = _laid_out(slab, origin, room[: len(slab)], self.compiled)
            weights, codes = read_only(np.ascontiguousarray(slab.row_weights())), codes_of(slab)
            if self.compiled:
                kernels.by_level.add_rows(z, weights, codes, self.sums, self.squares)
            else:
                self.squares += weights @ (z * z)
                self.sums += indicators_of(codes, weights, len(self.sums)).T @ z
        if self.pairs:
            self.pairs.add(block)
        return self

    def __add__(self, other: LevelSums) -> LevelSums:
        pairs = self.pairs and other.pairs and self.pairs + other.pairs
        return LevelSums(
            self.centre, self.sums + other.sums, self.squares + other.squares, pairs, self.compiled
        )


def indicators_of(codes: ndarray, weights: ndarray, width: int) -> Any:
    from scipy.sparse import csr_array

    rows, count = codes.shape
    starts = np.arange(rows + 1, dtype=np.int32) * count
    return csr_array((weights.repeat(count), codes.ravel(), starts), shape=(rows, width))


class Pairs:
    """For each category but the last, a sparse matrix: its levels × those of all categories but the first.

    It holds the weight that a level shares with each level of the later categories.
    """

    def __init__(self, sizes: tuple[int, ...], compiled: bool) -> None:
        self.sizes, self.compiled = sizes, compiled
        self._found: list[Any] = []
        self._waiting: list[Block] = []

    def add(self, block: Block) -> None:
        nothing = np.empty((len(block), 0))
        self._waiting.append(
            Block(nothing, nothing, weights=block.row_weights(), extras={LEVELS: codes_of(block)})
        )
        if sum(map(len, self._waiting)) >= _WAITING_ROWS:
            self.matrices()

    def __add__(self, other: Pairs) -> Pairs:
        both = Pairs(self.sizes, self.compiled)
        both._found, both._waiting = _added(self._found, other._found), self._waiting + other._waiting
        return both

    def __getstate__(self) -> dict[str, Any]:
        """Rows do not cross a network."""
        return vars(self) | {"_found": _added(self._found, self._of_waiting(1)), "_waiting": []}

    def matrices(self, threads: int = 1) -> list[Any]:
        self._found, self._waiting = _added(self._found, self._of_waiting(threads)), []
        return self._found

    def _of_waiting(self, threads: int) -> list[Any]:
        return map_on_threads(self._of_category, range(len(self.sizes) - 1), threads) if self._waiting else []

    def _of_category(self, own: int) -> Any:
        from scipy.sparse import csr_array

        firsts, later = first_codes(self.sizes), len(self.sizes) - 1 - own
        height, width = self.sizes[own], firsts[-1] - firsts[1]
        if not self.compiled:
            rows = one_block(self._waiting).live()
            codes, weights = codes_of(rows), rows.row_weights().repeat(later)
            places = codes[:, own].repeat(later) - firsts[own], codes[:, own + 1 :].ravel() - firsts[1]
            return csr_array((weights, places), shape=(height, width))
        starts = np.zeros(height + 1, np.int32 if later * sum(map(len, self._waiting)) < 2**31 else np.int64)
        for rows in self._waiting:
            kernels.by_level.count_rows(codes_of(rows), own, firsts[own], starts[1:])
        starts = later * starts.cumsum(dtype=starts.dtype)
        ends, columns, values = starts.copy(), np.empty(starts[-1], np.int32), np.empty(starts[-1])
        for rows in self._waiting:
            weights = read_only(np.ascontiguousarray(rows.row_weights()))
            kernels.by_level.deal_pairs(codes_of(rows), weights, own, firsts[own], ends, columns, values)
        kernels.by_level.merge_repeats(starts, columns, values, firsts[1], np.full(width, -1, starts.dtype))
        return csr_array((values[: starts[-1]], columns[: starts[-1]], starts), shape=(height, width))


def _added(left: list[Any], right: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)] if left and right else left or right


def origin_of(data: Dataset) -> ndarray:
    """Near the mean of [features, y]."""

    def guess(block: Block) -> ndarray | None:
        if block.weights is not None and not block.weights.any():
            return None
        return np.insert(guess_origin(block), -1, np.zeros(block.width - block.dense.shape[1]))

    found = data.reduce(guess, lambda left, right: right if left is None else left)
    return np.zeros(data.shape.columns + 1) if found is None else found


def demeaned(
    data: Dataset,
    sizes: Sequence[int],
    effects: ndarray,
    emptied: Any = (),
    hold: bool = True,
    linked: bool = False,
) -> Dataset:
    """The rows less the effects, with all their columns dense, and those that are `emptied` set to 0.

    If they are `linked`, their target stays, and what would be taken from it is added to their offset.
    """
    size, compiled, emptied = data.shape.columns, is_compiled(data, sizes), list(emptied)

    def change(block: Block) -> Block:
        found = less_effects(replace(block, y=np.zeros_like(block.y)) if linked else block, effects, compiled)
        found[:, emptied], own = 0, replace(block, dense=found[:, :size], sparse=None)
        if linked:
            return replace(own, offset=(0 if block.offset is None else block.offset) - found[:, size])
        return replace(own, y=found[:, size : size + 1].copy())

    view = Widened(data, change, data.shape._replace(dense=size, sparse=0, entries=0, categories=()))
    return held(view) if hold else view
