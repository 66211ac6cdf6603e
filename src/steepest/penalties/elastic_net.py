"""The elastic net, with a strength for each column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.kernels.proximal import soft_threshold


@dataclass(frozen=True, eq=False, kw_only=True)
class Penalty:
    """Σ l1ⱼ·|θⱼ| + l2ⱼ·θⱼ²/2, over a vector of coefficients or over each row of a matrix.

    The L2 term is smooth, so it counts as part of every gradient and Hessian. The L1 term never does.
    """

    l1: ndarray
    l2: ndarray

    @lazy
    def is_smooth(self) -> bool:
        return not self.l1.any()

    @lazy
    def is_zero(self) -> bool:
        return self.is_smooth and not self.l2.any()

    def value(self, coef: ndarray) -> float:
        return float((np.abs(coef) @ self.l1 + 0.5 * (coef * coef) @ self.l2).sum())

    def rise(self, coef: ndarray, step: ndarray) -> float:
        """How much a step adds to the L1 term, without the rounding of a difference of sums."""
        if self.is_smooth:
            return 0.0
        moved = coef + step
        change = np.where(coef * moved > 0, np.sign(coef) * step, np.abs(moved) - np.abs(coef))
        return float((change @ self.l1).sum())

    def proximal(self, coef: ndarray, rate: ndarray | float) -> ndarray:
        """The θ with the least L1 term plus ‖θ − coef‖² / (2·rate)."""
        return coef if self.is_smooth else soft_threshold(coef, rate * self.l1)

    def subgradient(self, gradient: ndarray, coef: ndarray) -> ndarray:
        """The least one, given the gradient of the smooth terms. It is 0 at the optimum, and only there."""
        if self.is_smooth:
            return gradient
        return np.where(coef != 0, gradient + self.l1 * np.sign(coef), soft_threshold(gradient, self.l1))

    def duality_gap(self, gradient: ndarray, coef: ndarray, value: float) -> float:
        """Frank and Wolfe's bound on J − J*, given that no optimum can have an L1 term above J."""
        if not self.l1.all():
            return np.inf
        excess = max(0.0, (np.abs(gradient) / self.l1).max(initial=0) - 1)
        return float(np.vdot(gradient, coef) + (np.abs(coef) @ self.l1).sum() + excess * value)

    def of_columns(self, columns: ndarray) -> Penalty:
        return Penalty(l1=self.l1[columns], l2=self.l2[columns])

    def scaled(self, factor: float) -> Penalty:
        return Penalty(l1=factor * self.l1, l2=factor * self.l2)

    def with_ridge(self, more: ndarray) -> Penalty:
        return Penalty(l1=self.l1, l2=self.l2 + more)
