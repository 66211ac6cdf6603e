"""An estimate of the Hessian: the preconditioner for steps, and the yardstick for what is left to gain."""

from __future__ import annotations

from copy import copy

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.moments import Moments
from steepest.linalg import coordinate_descent
from steepest.linalg.factor import Factor, Projector, factorize
from steepest.solvers.driver import Point
from steepest.solvers.objective import Penalty
from steepest.solvers.problem import Problem

_FLATTEST = 1e-20
"""Knowing only the diagonal, take every direction to have at least this share of its curvature."""
_ROUNDING = 1e-14
"""A gradient this small, relatively, cannot fall further; the square root of that share must then do."""


class Metric:
    """From the moments of curvature-weighted rows: all their covariances, or only the variances.

    Taking the coefficients about those rows' mean separates them from the intercept.
    """

    _last: tuple[Point, ndarray] | None = None
    _last_gap: tuple[Point, float] | None = None

    def __init__(
        self, problem: Problem, curvature: Moments, project: Projector | None = None, sampled: bool = False
    ) -> None:
        self.problem, self.curvature, self.sampled, self._project = problem, curvature, sampled, project
        self.typical = curvature.weight / problem.weight
        """The loss's mean second derivative."""
        self.centre = curvature.centre(problem.intercept)[:-1]
        self.free = problem.squares > 0
        self.shift = (self.centre - problem.centre) * self.free
        self.is_full = curvature.covariance.ndim == 2
        squares = np.maximum(curvature.squares(problem.intercept)[:-1], 1e-12 * problem.squares)
        self.diagonal = np.where(self.free, self.typical * squares + problem.penalty.l2, np.inf)

    @lazy
    def gram(self) -> ndarray:
        gram = self.typical * self.curvature.products(self.problem.intercept)[:-1, :-1]
        gram[~self.free] = gram[:, ~self.free] = 0
        return gram

    @lazy
    def factor(self) -> Factor:
        problem, limit = self.problem, 1e9 if self._project else 1e13
        squares, mean = self.typical * problem.squares * self.free, np.sqrt(self.typical) * problem.centre
        limit /= self.curvature.blur
        # A ridge below the gradient's rounding would only magnify it along dependent columns.
        ridge = np.where(problem.penalty.l2 > 1e-18 * squares, problem.penalty.l2, 0.0)
        return factorize(self.gram, ridge, squares, self._project, mean, limit, self.sampled)

    @lazy
    def dependent(self) -> tuple[tuple[int, ...], ...]:
        return self.factor.dependent if self.is_full else ()

    @lazy
    def condition(self) -> float:
        """How much flatter than a standardised column the flattest known direction is."""
        return 1.0 if not self.is_full else np.inf if self.factor.null.size else self.factor.inverse_norm

    def repenalised(self) -> Metric | None:
        """The same curvature under the problem's present penalty."""
        return Metric(self.problem, self.curvature, self._project, self.sampled)

    def on(self, free: ndarray) -> Metric:
        """The metric with all other coefficients held still."""
        face = copy(self)
        face.free, face.diagonal, face._project = free, np.where(free, self.diagonal, np.inf), None
        for name in ("gram", "factor"):
            vars(face).pop(name, None)
        return face

    def separate(self, pull: ndarray) -> ndarray:
        """The pull on the coefficients once the intercept has answered its own."""
        return pull[:-1] - self.shift * pull[-1]

    def rejoin(self, move: ndarray, pull: ndarray) -> ndarray:
        """A move of the coefficients, with the intercept's answer to it and to the pull."""
        return np.append(move, pull[-1] / self.typical - self.shift @ move)

    def solve(self, pull: ndarray) -> ndarray:
        """Hessian⁻¹ · pull."""
        own = self.separate(pull)
        return self.rejoin(self.factor.solve(own) if self.is_full else own / self.diagonal, pull)

    def bend(self, step: ndarray) -> float:
        """stepᵀ · Hessian · step, from the whole matrix."""
        coef, level = step[:-1], step[-1] + self.shift @ step[:-1]
        return float(coef @ (self.gram @ coef + self.problem.penalty.l2 * coef) + self.typical * level**2)

    def newton_step(self, point: Point) -> ndarray:
        """The step to the minimum of the quadratic model, plus the L1 term if there is one."""
        if self._last is None or self._last[0] is not point:
            pull, coef, (l1, l2) = -point.gradient, point.x[:-1], self.problem.penalty
            if not self.problem.objective.has_l1:
                step = self.solve(pull)
            elif self.is_full:
                target = coordinate_descent.minimise(
                    self.gram, self.separate(pull) + l2 * coef, Penalty(l1, l2), coef
                )[0]
                step = self.rejoin(target - coef, pull)
            else:
                target = coef + self.separate(pull) / self.diagonal
                step = self.rejoin(
                    np.sign(target) * np.maximum(np.abs(target) - l1 / self.diagonal, 0) - coef, pull
                )
            self._last = point, step
        return self._last[1]

    def gap(self, point: Point) -> float:
        """J − J*: an estimate from the whole matrix, or an upper bound from its diagonal."""
        if self._last_gap is None or self._last_gap[0] is not point:
            self._last_gap = point, self._gap(point)
        return self._last_gap[1]

    def _gap(self, point: Point) -> float:
        coef, (l1, l2) = point.x[:-1], self.problem.penalty
        if self.is_full:
            step = self.newton_step(point)
            if not self.problem.objective.has_l1:
                return 0.5 * abs(float(point.gradient @ step))
            return abs(float(point.gradient @ step + l1 @ (np.abs(coef + step[:-1]) - np.abs(coef))))
        gradient = self.separate(point.gradient) * self.free
        steepest = least_subgradient(gradient, coef, l1)
        size = self.typical * self.problem.squares @ coef**2 + point.value
        flattest = _FLATTEST if steepest**2 @ (1 / self.diagonal) > _ROUNDING**2 * size else _FLATTEST**0.5
        gap = 0.5 * steepest**2 @ (1 / (l2 + flattest * self.diagonal))
        if self.problem.objective.has_l1:
            # The Frank-Wolfe gap, given that no optimum can have a penalty above J.
            excess = max(0.0, (np.abs(gradient) / l1).max() - 1)
            gap = min(gap, gradient @ coef + l1 @ np.abs(coef) + excess * point.value)
        return float(gap + point.gradient[-1] ** 2 / self.typical)


def least_subgradient(gradient: ndarray, coef: ndarray, l1: ndarray) -> ndarray:
    """The gradient with an L1 term: its negative is the direction of steepest descent."""
    if not l1.any():
        return gradient
    return np.where(coef != 0, gradient + l1 * np.sign(coef), gradient - np.clip(gradient, -l1, l1))
