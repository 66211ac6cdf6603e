"""Errors for a loss with a kink. Its expected curvature at a row is the density of that row's residual at 0.

That is taken from a normal kernel on the residuals (Powell, 1991), whose bandwidth is Hall and Sheather's
(1988), as in R's quantreg. So the spread may differ from row to row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy.special import ndtri

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.medians import signed_quantile
from steepest.data.moments import Moments
from steepest.inference.derivatives import Derivatives

_ON_THE_FIT = 1e-5
"""A residual under this share of the bandwidth counts as 0."""


@dataclass(frozen=True, eq=False)
class Density(Derivatives):
    """Its family's kink is rounded by a hair, so that a row on the fit has a slope of 0."""

    bandwidth: float = 1.0
    usual: float | None = None
    """The mean density, for the rows that the fit was drawn through.

    Their own residuals say nothing, and would make the errors of a rare level far too small.
    """
    tied: int = 0
    """How many rows are on the fit, if that is many more than its coefficients explain."""

    @classmethod
    def of(cls, at: Derivatives, data: Dataset, moments: Moments) -> Density | None:
        """None if all residuals are alike."""
        found, share = cls(at.family, at.predictor), -at.family.slopes[0]

        def powers(block: Block) -> ndarray:
            residuals, weights = found.residuals(block), block.row_weights()
            return np.array([weights @ residuals, weights @ residuals**2]) / moments.weight

        mean, square = data.reduce(powers)
        low, high = (signed_quantile(data, found.residuals, moments.weight, own) for own in (0.25, 0.75))
        if not (deviation := math.sqrt(max(square - mean * mean, 0.0))):
            return None
        # With ties, the quartiles may be a rounding apart.
        tight = high - low < 1e-9 * min(deviation, math.sqrt(moments.variance[-1]))
        spread = deviation if tight else min(deviation, (high - low) / 1.34)
        bandwidth = spread * _normal_bandwidth(share, moments.rows)
        found = cls(at.family.with_parameter(_ON_THE_FIT * bandwidth), at.predictor, bandwidth)

        def count(block: Block) -> ndarray:
            on = (np.abs(found.residuals(block)) < _ON_THE_FIT * bandwidth) & (block.row_weights() > 0)
            return np.array([on.sum(), found.information(block) @ ~on, block.row_weights() @ ~on])

        on, density, weight = data.reduce(count)
        if on > 2 * (moments.columns + 1) + 1e-3 * moments.rows or not density:
            return replace(found, tied=int(on))
        return replace(found, usual=density / weight)

    def residuals(self, block: Block) -> ndarray:
        with np.errstate(all="ignore"):
            found = block.y[:, 0] - linear_predictor(block, self.predictor)[0]
        return found if block.weights is None else np.where(block.weights > 0, found, 0)

    def information(self, block: Block) -> ndarray:
        z = self.residuals(block) / self.bandwidth
        with np.errstate(over="ignore"):
            density = np.exp(-0.5 * z * z) / (self.bandwidth * math.sqrt(2 * math.pi))
        if self.usual is not None:
            density[np.abs(z) < _ON_THE_FIT] = self.usual
        # A level whose median falls in a wide gap between its rows still has a little.
        return np.maximum(density, 1e-6 / self.bandwidth) * block.row_weights()

    def doubts(self) -> list[str]:
        note = (
            f"The fit passes exactly through {self.tied:,} rows, so the target has many ties. Errors assume "
            "one that varies smoothly, and are only a rough guide."
        )
        return [note] * bool(self.tied)


def _normal_bandwidth(share: float, rows: int) -> float:
    """For residuals of unit spread."""
    z = ndtri(share)
    reach = (1.5 * ndtri(0.975) ** 2 * math.exp(-z * z) / (2 * math.pi * (2 * z * z + 1) * rows)) ** (1 / 3)
    while reach >= min(share, 1 - share):
        reach /= 2
    return float(ndtri(share + reach) - ndtri(share - reach))
