"""Each row's weighted slope and curvature of the loss, at one point."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.core.losses import LOSSES
from steepest.data.blocks import Block


@dataclass(frozen=True, eq=False)
class Terms:
    loss: str
    coef: ndarray
    level: float
    """The predictor at the centre."""
    centre: ndarray | None

    @classmethod
    def at(cls, loss: str, coef: ndarray, intercept: float, centre: ndarray, noise: float = 1.0) -> Terms:
        """`centre` is near the mean of the first few columns, and `noise` is the size of a residual."""
        # Centring copies the rows, so it is left out unless their offsets would cost the residuals digits.
        if np.abs(centre) @ np.abs(coef[: centre.size]) < 1e4 * noise:
            return cls(loss, coef, intercept, None)
        centre = np.pad(centre, (0, coef.size - centre.size))
        return cls(loss, coef, intercept + centre @ coef, centre)

    def slopes(self, block: Block) -> ndarray:
        if self.loss != "squared":
            return self._derivative(block, 1)
        residuals = block.times(self.coef, self.centre) + (self.level - block.y[:, 0])
        return residuals if block.weights is None else block.weights * residuals

    def curvatures(self, block: Block) -> ndarray:
        return block.row_weights() if self.loss == "squared" else self._derivative(block, 2)

    def _derivative(self, block: Block, order: int) -> ndarray:
        eta = block.times(self.coef, self.centre)
        eta += self.level if block.offset is None else self.level + block.offset
        if block.weights is None:
            return LOSSES[self.loss].terms(block.y[:, 0], eta)[order]
        return (
            block.weights * LOSSES[self.loss].terms(block.y[:, 0], np.where(block.weights > 0, eta, 0))[order]
        )
