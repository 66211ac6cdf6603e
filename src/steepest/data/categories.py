"""Large categories held in two ways: as indicator columns, which losses sum over, and as codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset, Shape
from steepest.data.level_sums import LEVELS, codes_of, first_codes
from steepest.data.pieces import held


@dataclass(frozen=True, eq=False, kw_only=True)
class Categories:
    """Some runs of a data set's indicators, the largest first."""

    shape: Shape
    runs: tuple[range, ...]
    baselines: bool = True
    """Whether each has one more level, its last, for the rows that are in none of its columns."""

    @classmethod
    def after(cls, shape: Shape, sizes: Sequence[int]) -> Categories:
        """Of rows that have codes, once `widened` has put an indicator for each level after their columns."""
        runs = tuple(
            range(shape.columns + first, shape.columns + first + size)
            for first, size in zip(first_codes(sizes), sizes, strict=False)
        )
        entries = shape.entries + shape.rows * len(sizes)
        wide = shape._replace(
            sparse=shape.sparse + sum(sizes), entries=entries, categories=shape.categories + runs
        )
        return cls(shape=wide, runs=runs, baselines=False)

    @lazy
    def sizes(self) -> list[int]:
        return [len(run) + self.baselines for run in self.runs]

    @lazy
    def columns(self) -> ndarray:
        """Of each level, or −1 for a baseline."""
        return np.concatenate(
            [
                np.append(np.arange(run.start, run.stop), [-1])[:size]
                for run, size in zip(self.runs, self.sizes, strict=True)
            ]
        )

    @lazy
    def others(self) -> ndarray:
        """The columns that are not levels."""
        return np.delete(np.arange(self.shape.columns), self.columns[self.columns >= 0])

    def of_levels(self, coef: ndarray) -> ndarray:
        """Each level's coefficient; 0 for a baseline."""
        return np.append(coef, 0.0)[self.columns]

    def widened(self, block: Block) -> Block:
        (rows, count), own = (codes := codes_of(block)).shape, block.sparse
        starts = np.arange(0, codes.size + 1, count, dtype=np.int32)
        sparse = Sparse(np.ones(codes.size), codes.ravel(), starts, sum(self.sizes))
        if own and rows:
            from scipy.sparse import hstack

            sparse = Sparse.of(hstack([own.to_scipy(), sparse.to_scipy()], format="csr"))
        return replace(block, sparse=sparse)

    def split(self, data: Dataset) -> Dataset:
        """The other columns, with the levels as codes."""
        shape, others = data.shape, self.others
        entries = max(0, shape.entries - shape.rows * len(self.runs)) * (others.size > shape.dense)
        narrow = shape._replace(sparse=others.size - shape.dense, entries=entries, categories=())

        def split(block: Block) -> Block:
            extras = {**block.extras, LEVELS: self._codes(block)} if self.baselines else block.extras
            sparse = block.with_columns(others[shape.dense :]).sparse if narrow.sparse else None
            return replace(block, sparse=sparse, extras=extras)

        return held(data.view(split, narrow))

    @lazy
    def _meanings(self) -> ndarray:
        """For each sparse column, its category and its code. Other columns have a category of their own."""
        meanings, levels = (
            np.full((2, self.shape.columns), len(self.runs), np.int32),
            np.flatnonzero(self.columns >= 0),
        )
        meanings[:, self.columns[levels]] = np.repeat(np.arange(len(self.runs)), self.sizes)[levels], levels
        return meanings[:, self.shape.dense :]

    def _codes(self, block: Block) -> ndarray:
        assert block.sparse is not None
        (owners, codes), (values, columns, starts, _) = self._meanings, block.sparse.trimmed()
        table = np.empty((len(block), len(self.runs) + 1), np.int32)
        table[:, :-1] = np.array(first_codes(self.sizes)[1:]) - 1
        places = np.repeat(np.arange(0, table.size, table.shape[1]), np.diff(starts))
        table.ravel()[places + np.where(values != 0, owners.take(columns), len(self.runs))] = codes.take(
            columns
        )
        return np.ascontiguousarray(table[:, :-1])
