"""Huber's loss, which outliers cannot pull far."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.medians import median, signed_quantile
from steepest.data.moments import Moments
from steepest.data.pointwise import Terms
from steepest.families.common.location import Location

_PER_MEDIAN = 1.345 / 0.6744897501960817
"""1.345 standard deviations give 95% efficiency on normal errors, whose median size is 0.6745 of one."""


@dataclass(frozen=True, kw_only=True)
class Huber(Location):
    name, title = "huber", "Huber"
    max_curvature = 1.0
    is_piecewise = True
    weights_are_precisions = False
    no_errors = "they are defined for least squares and for likelihoods, and not for Huber's loss"
    nuisance = "threshold"

    threshold: Any = None

    def terms(self, y: Any, eta: Any) -> Terms:
        """r²/2 up to the threshold δ, and δ·(|r| − δ/2) beyond it."""
        r = eta - y
        slope = np.minimum(np.maximum(r, -self.threshold), self.threshold)
        return Terms(slope * (r - 0.5 * slope), slope, np.where(slope == r, 1.0, 0.0))

    @property
    def reach(self) -> float:
        return self.threshold or math.inf

    def null_predictor(self, data: Dataset, moments: Moments) -> float:
        return signed_quantile(data, lambda block: block.y[:, 0], moments.weight)

    def estimate(
        self, data: Dataset, eta: Callable[[Block], ndarray], weight: float, near: tuple[float, float] | None
    ) -> float:
        near = near and (near[0] / _PER_MEDIAN, near[1] / _PER_MEDIAN)
        return _PER_MEDIAN * median(data, lambda block: np.abs(block.y[:, 0] - eta(block)), weight, near)

    def landmarks(self) -> dict[str, list[float]]:
        return {"Huber's threshold": [-self.threshold, self.threshold]} if self.threshold else {}
