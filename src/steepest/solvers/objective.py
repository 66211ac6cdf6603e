"""What is minimised:

J = Σ wᵢ·loss(yᵢ, xᵢ·θ + b) / Σ wᵢ + alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.core.losses import LOSSES
from steepest.data.moments import Moments


class Penalty(NamedTuple):
    """Σ l1ⱼ·|θⱼ| + l2ⱼ·θⱼ²/2."""

    l1: ndarray
    l2: ndarray

    def of(self, coef: ndarray) -> float:
        return float(self.l1 @ np.abs(coef) + 0.5 * (self.l2 * coef) @ coef)


@dataclass(frozen=True)
class Objective:
    loss: str = "squared"
    alpha: float | str = 0.0
    """The penalty's strength, or "cv" to choose it by cross-validation."""
    l1_ratio: float = 0.0
    intercept: bool = True
    standardize: bool = False
    """Whether the penalty is on the coefficients of z-scores."""
    threshold: float | None = None
    """Huber's threshold. None takes it from the residuals."""

    def __post_init__(self) -> None:
        options.one_of("loss", self.loss, LOSSES)
        if not self.cross_validated:
            options.number("alpha", self.alpha, or_else="'cv' or ")
        options.number("l1_ratio", self.l1_ratio, 0, 1)
        options.flag("fit_intercept", self.intercept)
        options.flag("standardize", self.standardize)
        if self.threshold is not None:
            options.number("threshold", self.threshold, strict=True, or_else="None or ")

    @property
    def cross_validated(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "cv"

    @property
    def has_l1(self) -> bool:
        return bool(self.l1_ratio and self.alpha)

    def penalty(self, moments: Moments) -> Penalty:
        """The penalty on each column's coefficient, in the user's units."""
        if not self.alpha:
            return Penalty(*np.zeros((2, moments.columns)))
        unit = deviations(moments) if self.standardize else np.ones(moments.columns)
        alpha = float(self.alpha)
        return Penalty(alpha * self.l1_ratio * unit, alpha * (1 - self.l1_ratio) * unit * unit)


def deviations(moments: Moments) -> ndarray:
    """What z-scores divide by: the population standard deviation, or 1 for a constant column."""
    variance = moments.squares(intercept=True)[: moments.columns]
    return np.sqrt(np.where(variance > 0, variance, 1.0))
