"""The elastic net, with a strength and bounds for each column."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.moments import EPS
from steepest.kernels.proximal import soft_threshold


@dataclass(frozen=True, eq=False, kw_only=True)
class Penalty:
    """Σ l1ⱼ·|θⱼ| + l2ⱼ·θⱼ²/2, over a vector of coefficients or over each row of a matrix.

    The L2 term is smooth, so it counts as part of every gradient and Hessian. The L1 term never does.
    It and the bounds give a coefficient *kinks*, between which J is smooth.
    """

    l1: ndarray
    l2: ndarray
    bounds: ndarray | None = None
    """A row of lower ones and a row of upper ones. `value` takes it on trust that they are kept."""

    @lazy
    def is_smooth(self) -> bool:
        return self.bounds is None and not self.l1.any()

    @lazy
    def is_zero(self) -> bool:
        return self.is_smooth and not self.l2.any()

    @lazy
    def box(self) -> ndarray:
        """The bounds, which may be infinite."""
        return np.repeat([[-np.inf], [np.inf]], self.l1.size, axis=1) if self.bounds is None else self.bounds

    @lazy
    def is_open(self) -> ndarray:
        """Whether each coefficient may fall, and in a second row whether it may rise, without end or cost."""
        return np.isinf(self.box) & (self.l1 == 0) & (self.l2 == 0)

    def is_flat_along(self, direction: ndarray) -> bool:
        """Whether the coefficients could go this way for ever. Its elements are in comparable units."""
        slight = 1e-3 * np.abs(direction).max(initial=0)
        falls, rises = self.is_open
        return bool((((direction >= -slight) | falls) & ((direction <= slight) | rises)).all())

    def clip(self, coef: ndarray) -> ndarray:
        return coef if self.bounds is None else np.clip(coef, *self.bounds)

    def is_at_bound(self, coef: ndarray) -> ndarray:
        return (coef <= self.box[0]) | (coef >= self.box[1])

    def is_held(self, coef: ndarray) -> ndarray:
        """Whether each coefficient is at a kink."""
        held = (coef == 0) & (self.l1 > 0)
        return held if self.bounds is None else held | self.is_at_bound(coef)

    def stretch(self, coef: ndarray) -> tuple[ndarray, ndarray]:
        """The kinks below and above each coefficient. One that is at a kink has that for both."""
        (lower, upper), held, kinked = self.box, self.is_held(coef), self.l1 > 0
        lower = np.where(kinked & (coef > 0), np.maximum(lower, 0), lower)
        upper = np.where(kinked & (coef < 0), np.minimum(upper, 0), upper)
        return np.where(held, coef, lower), np.where(held, coef, upper)

    def is_crossed(self, coef: ndarray, step: ndarray) -> bool:
        """Whether the step would take any coefficient past a kink."""
        there = coef + step
        return bool((((coef * there < 0) & (self.l1 > 0)) | (self.clip(there) != there)).any())

    def moved(self, coef: ndarray, step: ndarray) -> ndarray:
        """coef + step, which lands exactly on any bound that it was meant to reach."""
        there = coef + step
        if self.bounds is None:
            return there
        (lower, upper), rounding = self.bounds, 2 * EPS * np.abs(step)
        return np.where(there <= lower + rounding, lower, np.where(there >= upper - rounding, upper, there))

    def value(self, coef: ndarray) -> float:
        if self.is_zero:
            return 0.0
        return float((np.abs(coef) @ self.l1 + 0.5 * (coef * coef) @ self.l2).sum())

    def rise(self, coef: ndarray, step: ndarray) -> float:
        """How much a step adds to the L1 term, without the rounding of a difference of sums."""
        if self.is_smooth:
            return 0.0
        moved = coef + step
        change = np.where(coef * moved > 0, np.sign(coef) * step, np.abs(moved) - np.abs(coef))
        return float((change @ self.l1).sum())

    def proximal(self, coef: ndarray, rate: ndarray | float) -> ndarray:
        """The θ with the least L1 term plus ‖θ − coef‖² / (2·rate), within the bounds."""
        return coef if self.is_smooth else self.clip(soft_threshold(coef, rate * self.l1))

    def subgradient(self, gradient: ndarray, coef: ndarray) -> ndarray:
        """The least one, given the gradient of the smooth terms. It is 0 at the optimum, and only there."""
        if self.is_smooth:
            return gradient
        least = np.where(coef != 0, gradient + self.l1 * np.sign(coef), soft_threshold(gradient, self.l1))
        if self.bounds is None:
            return least
        return np.where(np.where(least > 0, coef <= self.bounds[0], coef >= self.bounds[1]), 0.0, least)

    def duality_gap(self, gradient: ndarray, coef: ndarray, value: float) -> float:
        """Frank and Wolfe's bound on J − J*, given that no optimum can have an L1 term above J."""
        gap, pull = np.vdot(gradient, coef) + (np.abs(coef) @ self.l1).sum(), np.abs(gradient)
        if self.bounds is not None:
            # Short of infinity, what a coefficient could gain is greatest at one of its kinks.
            nearest = self.clip(np.zeros(self.l1.size))
            kinks = nearest, *np.where(np.isinf(self.bounds), nearest, self.bounds)
            gap += np.max([-gradient * own - self.l1 * np.abs(own) for own in kinks], axis=0).sum()
            pull = pull * np.isinf(np.where(gradient > 0, *self.bounds))
        with np.errstate(divide="ignore", invalid="ignore"):
            excess = np.fmax.reduce(pull / self.l1, axis=None, initial=1.0) - 1
        return float(gap + excess * value) if excess < np.inf else np.inf

    def of_columns(self, columns: ndarray) -> Penalty:
        bounds = None if self.bounds is None else self.bounds.take(columns, axis=1)
        return Penalty(l1=self.l1[columns], l2=self.l2[columns], bounds=bounds)

    def scaled(self, factor: float) -> Penalty:
        return replace(self, l1=factor * self.l1, l2=factor * self.l2)

    def overwhelming(self) -> Penalty:
        """Its limit as the strength grows: every penalised coefficient is held as near 0 as it may be."""
        zeros = np.zeros(self.l1.size)
        return Penalty(l1=zeros, l2=zeros, bounds=np.where(self.l1 + self.l2 > 0, self.clip(zeros), self.box))

    def with_ridge(self, more: ndarray) -> Penalty:
        return replace(self, l2=self.l2 + more)
