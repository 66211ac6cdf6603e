"""Rows that some change of the coefficients fits ever better, while it leaves all other rows as they are."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.pointwise import Predictor


@dataclass(frozen=True, eq=False, kw_only=True)
class Ray:
    """Such a change, once the rows of earlier rays are gone (Albert and Anderson, 1984)."""

    direction: Predictor
    least: float = 0.0
    """A smaller move is rounding."""
    by_column: bool = False
    """Whether each of its columns is such a change by itself."""

    def moves(self, block: Block) -> ndarray:
        """Of each row's linear predictor, or 0."""
        (moves,) = linear_predictor(replace(block, offset=None), self.direction)
        return np.where(np.abs(moves) > self.least, moves, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Separation:
    rays: tuple[Ray, ...] = ()
    rows: int = 0
    share: float = 0.0
    """Of the weight."""

    def holds(self, block: Block) -> ndarray:
        found = np.zeros(len(block), bool)
        for ray in self.rays:
            found |= ray.moves(block) != 0
        return found

    def others(self, data: Dataset) -> Dataset:
        return data.reweighted(lambda block: ~self.holds(block)) if self.rays else data
