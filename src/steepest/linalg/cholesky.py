"""The whole Hessian, of all the rows or of a sample, and its Cholesky factor."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.linalg.factor import Factor, Projector, factorize
from steepest.linalg.hessian import Hessian, Quadratic
from steepest.penalties import coordinate_descent


@dataclass(frozen=True, eq=False, kw_only=True)
class CholeskyHessian(Hessian):
    project: Projector | None
    """Measures on all the rows whether columns that look dependent are."""
    sampled: bool

    is_full = is_to_scale = True

    @lazy
    def gram(self) -> ndarray:
        gram = self.typical * self.curvature.products(self.scaling.intercept)[:-1, :-1]
        gram[~self.free] = gram[:, ~self.free] = 0
        return gram

    @lazy
    def factor(self) -> Factor:
        squares, l2 = self.typical * self.scaling.squares * self.free, self.penalty.l2
        mean, limit = np.sqrt(self.typical) * self.scaling.centre, 1e9 if self.project else 1e13
        # A ridge below the gradient's rounding would only magnify it along dependent columns.
        ridge = np.where(l2 > 1e-18 * squares, l2, 0.0)
        return factorize(
            self.gram, ridge, squares, self.project, mean, limit / self.curvature.blur, self.sampled
        )

    @property
    def dependent(self) -> tuple[tuple[int, ...], ...]:
        return self.factor.dependent

    @property
    def condition(self) -> float:
        return np.inf if self.factor.null.size else self.factor.inverse_norm

    def fallback(self) -> Hessian:
        return self

    def on(self, face: ndarray) -> Hessian:
        return replace(self, face=np.logical_or.reduce(face), project=None)

    def solve(self, downhill: ndarray) -> ndarray:
        return self.rejoin(self.factor.solve(self.separate(downhill).T).T, downhill)

    def left_by(self, move: ndarray) -> tuple[ndarray, ndarray]:
        """The intercept's answer to a move of the coefficients, and what both add to those's gradient."""
        return -move @ self.shift, move @ self.gram

    def curvature_along(self, step: ndarray) -> float:
        """stepᵀ · Hessian · step."""
        coef, level = step[:, :-1], step[:, -1] + step[:, :-1] @ self.shift
        return float(np.vdot(coef, coef @ self.gram + self.penalty.l2 * coef) + self.typical * level @ level)

    def proximal_step(self, x: ndarray, gradient: ndarray) -> ndarray:
        coef, penalty = x[:, :-1], self.penalty
        rows = zip(self.separate(-gradient) + penalty.l2 * coef, coef, strict=True)
        target = [coordinate_descent.minimise(self.gram, own, penalty, start)[0] for own, start in rows]
        return self.rejoin(target - coef, -gradient)

    def settles(self, x: ndarray) -> bool:
        return not self.sampled

    def gap(self, model: Quadratic) -> float:
        """An estimate of J − J*: half the square of Newton's decrement."""
        return abs(model.slope(model.step)) * (0.5 if self.penalty.is_smooth else 1.0)
