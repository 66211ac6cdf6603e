"""Rows that some change of the coefficients fits ever better, while it leaves all other rows as they are."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.class_products import against_own
from steepest.data.dataset import Dataset
from steepest.data.pointwise import Predictor

NEVER = 1000.0
"""A predictor so far below the other classes' has a chance of exactly 0, and is still a finite number."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Ray:
    """Such a change, once the rows of earlier rays are gone (Albert and Anderson, 1984)."""

    direction: Predictor
    least: float = 0.0
    """A smaller move is rounding."""
    by_column: bool = False
    """Whether each of its columns is such a change by itself."""

    def contrasts(self) -> list[tuple[ndarray, float]]:
        """Its coefficients and intercept or, for several classes, each's less the first's."""
        coef, intercept = self.direction[:2]
        return list(
            zip(*(own[1:] - own[0] if len(own) > 1 else own for own in (coef, intercept)), strict=True)
        )

    def moves(self, block: Block) -> ndarray:
        """Of each row's linear predictor, or 0. Of several, a row for each, against that of its own class."""
        moves = linear_predictor(replace(block, offset=None), self.direction)
        moves = moves[0] if len(moves) == 1 else against_own(block, moves)
        return np.where(np.abs(moves) > self.least, moves, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Separation:
    rays: tuple[Ray, ...] = ()
    rows: int = 0
    share: float = 0.0
    """Of the weight."""

    def _moved(self, block: Block) -> ndarray:
        return reduce(
            operator.or_, (ray.moves(block) != 0 for ray in self.rays), np.zeros((1, len(block)), bool)
        )

    def holds(self, block: Block) -> ndarray:
        return np.logical_or.reduce(self._moved(block))

    def others(self, data: Dataset) -> Dataset:
        """Among several classes such a row stays, with an offset against those that the rays rule out."""
        if not self.rays:
            return data
        if len(self.rays[0].direction.coef) == 1:
            return data.reweighted(lambda block: ~self.holds(block))
        return data.view(lambda block: replace(block, offset=-NEVER * self._moved(block).T.copy()))
