"""Sparse columns that are in fact full and far from 0, such as timestamps.

Only dense columns are centred exactly, so for inference these are moved among them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.result import Result
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset
from steepest.data.variances import far_from_zero
from steepest.inference.uncertainty import Inference


@dataclass(frozen=True, eq=False)
class Move:
    order: ndarray
    """The columns' old places, in their new order."""
    dense: int
    count: int
    """How many columns were dense before, and how many join them."""

    @classmethod
    def needed_by(cls, result: Result, dense: int) -> Move | None:
        if result.moments is None or result.moments.columns == dense:
            return None
        far = far_from_zero(result.moments, dense)
        far = far[result.moments.squares(intercept=True)[far] > 0]
        rest = np.setdiff1d(np.arange(dense, result.moments.columns), far)
        return cls(np.r_[:dense, far, rest], dense, far.size) if far.size else None

    def data(self, data: Dataset) -> Dataset:
        far, rest = np.split(self.order[self.dense :] - self.dense, [self.count])

        def change(block: Block) -> Block:
            assert block.sparse
            matrix = block.sparse.to_scipy()
            dense = np.hstack([block.dense, matrix[:, far].toarray()])
            return replace(block, dense=dense, sparse=Sparse.of(matrix[:, rest]) if rest.size else None)

        return data.view(change, data.shape._replace(dense=self.dense + self.count, sparse=rest.size))

    def result(self, result: Result) -> Result:
        moments = result.moments and result.moments.diagonal().select(self.order)
        return replace(result, coef=result.coef[:, self.order], moments=moments, curvature=None, factor=None)

    def back(self, found: Inference) -> Inference:
        places, spread = np.append(np.argsort(self.order), -1), found.spread
        if spread:
            spread = spread.split_at(self.dense)
            spread = replace(spread, root=spread.root[places], probe=spread.probe[places])
        return replace(found, std_errors=found.std_errors[places], spread=spread)
