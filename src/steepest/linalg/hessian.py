"""The Hessian of J as Newton's method uses it: to solve with, and to tell what is left to gain.

Parameters, gradients and steps are predictors × (columns + 1), with the intercept last. `Hessian` knows only
the diagonal. `cholesky`, `row_gram` and `working_set` hold the other ways to solve.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.moments import Moments
from steepest.penalties.elastic_net import Penalty


class Scaling(NamedTuple):
    """Of the columns, before any weighting by curvature."""

    centre: ndarray
    squares: ndarray
    """Mean squares about the centre; 0 for a constant column."""
    intercept: bool
    weight: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Hessian:
    """From the moments of rows weighted by their curvature. About their mean, the intercept stands apart."""

    scaling: Scaling
    penalty: Penalty
    curvature: Moments
    face: ndarray | None = None
    """The coefficients that may move, if an L1 penalty holds others still."""
    flattest: float = 1e-8
    """The share of the diagonal's curvature that every direction has. It is a guess until it is measured."""

    is_full: ClassVar[bool] = False
    """Whether `gap` rests on the whole matrix."""
    is_to_scale: ClassVar[bool] = False
    """Whether `solve` gives steps of about the right length."""

    @lazy
    def typical(self) -> float:
        """The loss's mean second derivative."""
        return self.curvature.weight / self.scaling.weight

    @lazy
    def centre(self) -> ndarray:
        return self.curvature.centre(self.scaling.intercept)[:-1]

    @lazy
    def shift(self) -> ndarray:
        return (self.centre - self.scaling.centre) * (self.scaling.squares > 0)

    @lazy
    def free(self) -> ndarray:
        return self.scaling.squares > 0 if self.face is None else self.face

    @lazy
    def diagonal(self) -> ndarray:
        squares = np.maximum(
            self.curvature.squares(self.scaling.intercept)[:-1], 1e-12 * self.scaling.squares
        )
        return np.where(self.free, self.typical * squares + self.penalty.l2, np.inf)

    @property
    def dependent(self) -> tuple[tuple[int, ...], ...]:
        return ()

    @property
    def couplings(self) -> ndarray | None:
        """For several predictors: the loss's Hessian for every column, or for the intercepts alone."""
        return None

    @property
    def condition(self) -> float:
        """How much flatter than a standardised column the flattest known direction is."""
        return 1.0

    @lazy
    def _least(self) -> ndarray:
        return np.maximum(self.flattest * np.where(self.free, self.diagonal, 0), 1e-300)

    def fallback(self) -> Hessian:
        """What to solve with once steps have failed."""
        return Hessian(**{own.name: getattr(self, own.name) for own in fields(Hessian)})

    def on(self, face: ndarray) -> Hessian:
        return replace(self, face=face)

    def separate(self, downhill: ndarray) -> ndarray:
        """The negative gradient of the coefficients, once the intercept has answered its own."""
        return downhill[:, :-1] - self.shift * downhill[:, -1:]

    def rejoin(self, move: ndarray, downhill: ndarray) -> ndarray:
        """A move of the coefficients, with the intercept's answer to it and to its own gradient."""
        step = np.empty(downhill.shape)
        step[:, :-1], step[:, -1] = move, downhill[:, -1] / self.typical - move @ self.shift
        return step

    def solve(self, downhill: ndarray) -> ndarray:
        """About Hessian⁻¹ · downhill."""
        return self.rejoin(self.separate(downhill) / self.diagonal, downhill)

    def proximal_step(self, x: ndarray, gradient: ndarray) -> ndarray:
        """To the minimum of the quadratic model plus the L1 term."""
        coef, downhill = x[:, :-1], -gradient
        target = self.penalty.proximal(coef + self.separate(downhill) / self.diagonal, 1 / self.diagonal)
        return self.rejoin(target - coef, downhill)

    def settles(self, x: ndarray) -> bool:
        """Whether `proximal_step` is so good here that earlier steps could add nothing to it."""
        return False

    def gap(self, model: Quadratic) -> float:
        """An upper bound on J − J*, given `flattest`."""
        coef, slope, penalty = model.x[:, :-1], model.gradient[:, -1], self.penalty
        gradient = self.separate(model.gradient) * self.free
        squares = (penalty.subgradient(gradient, coef) ** 2).sum(axis=0)
        gap = 0.5 * squares @ (1 / np.where(self.free, np.maximum(penalty.l2, self._least), np.inf))
        if not penalty.is_smooth:
            gap = min(gap, penalty.duality_gap(gradient, coef, model.value))
        return float(gap + slope @ slope / self.typical)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The model of J about a point, with the L1 term whole."""

    hessian: Hessian
    x: ndarray
    value: float
    gradient: ndarray

    @lazy
    def step(self) -> ndarray:
        """Newton's: to the model's minimum."""
        if self.hessian.penalty.is_smooth:
            return self.hessian.solve(-self.gradient)
        return self.hessian.proximal_step(self.x, self.gradient)

    @lazy
    def gap(self) -> float:
        return self.hessian.gap(self)

    def slope(self, step: ndarray) -> float:
        """J's along a step, with the L1 term's taken over its whole length."""
        return float(np.vdot(self.gradient, step)) + self.hessian.penalty.rise(self.x[:, :-1], step[:, :-1])
