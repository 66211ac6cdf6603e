"""What `partial_fit` carries from one chunk to the next."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block, one_block
from steepest.data.dataset import Dataset
from steepest.fitting import planner
from steepest.solvers.laplace import Past
from steepest.solvers.reservoir import Reservoir
from steepest.solvers.result import Result


@dataclass(frozen=True, kw_only=True)
class Seen:
    """All that is kept of the rows so far. A finished `fit` starts as its result, and perhaps its `rows`."""

    result: Result
    chunks: int = 1
    root: ndarray | None = None
    rows: Block | None = None
    pasts: tuple[Past, ...] = ()
    reservoirs: tuple[Reservoir, ...] = ()
    unsurveyed: tuple[int, float] = (0, 0.0)
    """For given rates: the count and the weight of the rows that the result's moments leave out."""
    unfitted: float = 0.0
    """For given rates: the loss up to which a chunk shows no divergence."""

    @classmethod
    def after_fit(cls, result: Result, data: Dataset) -> Seen:
        if not planner.rows_are_smaller(data):
            return cls(result=result)
        return cls(result=result, rows=one_block(data.reduce(lambda own: [own.take(np.arange(len(own)))])))
