"""Each row's score and information, with its weight, at one point."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.pointwise import Predictor
from steepest.families.common.family import Family


@dataclass(frozen=True, eq=False)
class Derivatives:
    family: Family
    predictor: Predictor

    @classmethod
    def at(
        cls, family: Family, coef: ndarray, intercept: float, centre: ndarray, noise: float = 1.0
    ) -> Derivatives:
        """`centre` is near the mean of the first few columns, and `noise` is the size of a residual."""
        own = coef[: centre.size]
        # Centring copies the rows, so it is left out unless their offsets would cost the residuals digits.
        if np.abs(centre) @ np.abs(own) < 1e4 * noise:
            return cls(family, Predictor(coef[None], np.array([intercept])))
        return cls(family, Predictor(coef[None], np.array([intercept + centre @ own]), centre))

    def slopes(self, block: Block) -> ndarray:
        with np.errstate(all="ignore"):
            y, (eta,) = block.y[:, 0], linear_predictor(block, self.predictor)
            return _weighted(block, eta - y if self.family.is_quadratic else self.family.terms(y, eta).slope)

    def information(self, block: Block) -> ndarray:
        if self.family.is_quadratic:
            return block.row_weights()
        with np.errstate(all="ignore"):
            return _weighted(
                block, self.family.information(block.y[:, 0], linear_predictor(block, self.predictor)[0])
            )

    def informed(self, block: Block) -> Block:
        return replace(block, weights=self.information(block))


def _weighted(block: Block, values: ndarray) -> ndarray:
    return values if block.weights is None else np.where(block.weights > 0, block.weights * values, 0)
