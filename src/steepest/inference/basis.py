"""Coordinates in which the loss's Hessian is the identity, and the parameters that the data identify."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.moments import Moments
from steepest.linalg.dependence import LeftOut, null_mix
from steepest.linalg.factor import Factor


@dataclass(frozen=True, eq=False)
class Basis:
    """With x = [dense − centre, sparse, 1] and u = matrixᵀx, Σ weight·curvature·u·uᵀ = I.

    So matrix·matrixᵀ is the inverse Hessian. With an intercept, the last coordinate is the constant's.
    """

    centre: ndarray
    matrix: ndarray
    curvature: Moments
    factor: Factor
    intercept: bool
    left_out: LeftOut | None = None
    """With these columns' rows of the matrix at 0, the others' parameters are identified."""

    @classmethod
    def of(cls, curvature: Moments, factor: Factor, intercept: bool, dense: int) -> Basis:
        size, rank = curvature.columns, factor.kept.size
        centre = curvature.centre(intercept)[:dense]
        matrix = np.zeros((size + 1, rank + intercept))
        matrix[:size, :rank] = factor.whitener()
        if intercept:
            short = -curvature.origin[:size]  # Of the mean, from the centre.
            short[:dense] += centre
            matrix[size] = (short - curvature.shift[:size]) @ matrix[:size]
            matrix[size, rank] = 1
        matrix /= curvature.weight**0.5
        return cls(centre, matrix, curvature, factor, intercept)

    def without(self, left_out: LeftOut) -> Basis:
        matrix, mean = self.matrix.copy(), self.curvature.centre(self.intercept)[:-1].copy()
        matrix[:-1] = left_out.without(matrix[:-1])
        mean[: self.centre.size] -= self.centre
        matrix[-1] -= mean @ (matrix[:-1] - self.matrix[:-1])
        return replace(self, matrix=matrix, left_out=left_out)

    @property
    def rank(self) -> int:
        return self.matrix.shape[1]

    @property
    def condition(self) -> float:
        """How much these coordinates magnify the rounding of a Gram matrix."""
        return self.factor.inverse_norm * self.curvature.blur

    def norms(self, matrix: ndarray) -> ndarray:
        """Of each coefficient's row of a matrix like `matrix`, then of the intercept's."""
        squares = np.einsum("ij,ij->i", matrix, matrix)
        intercept = matrix[-1] - self.centre @ matrix[: self.centre.size]  # The predictor where all is 0.
        squares[-1] = intercept @ intercept
        return np.sqrt(squares)

    def coordinates(self, coef: ndarray) -> ndarray:
        """Of these coefficients. Their squared norm is the Wald statistic of all being 0, for unit noise."""
        factor = self.factor
        scaled = coef * factor.scale
        if factor.null.size:
            left_out = np.delete(np.arange(coef.size), factor.kept)
            scaled = scaled - factor.null @ np.linalg.lstsq(factor.null[left_out], scaled[left_out])[0]
        return np.sqrt(self.curvature.weight) * (factor.triangle @ scaled[factor.kept])

    @lazy
    def constant(self) -> ndarray:
        """Which columns do not vary."""
        return self.curvature.squares(self.intercept)[: self.curvature.columns] == 0

    @property
    def is_complete(self) -> bool:
        """Whether the data identify every coefficient."""
        return self.factor.kept.size == self.factor.scale.size

    @property
    def spans_constant(self) -> bool:
        """Whether there is an intercept, or the columns add up to one, as all a category's levels do."""
        if self.intercept:
            return True
        mean = self.curvature.mean[: self.curvature.columns] @ self.matrix[:-1]
        return bool(abs(self.curvature.weight * (mean @ mean) - 1) < 1e-10)

    @lazy
    def unidentified(self) -> ndarray:
        """Which coefficients, then whether the intercept, can change without changing the fit."""
        if self.is_complete:
            return np.zeros(len(self.matrix), bool)
        out, factor = np.append(self.constant, False), self.factor
        null, members = factor.null, [column for group in factor.dependent for column in group]
        if self.left_out:
            null = self.left_out.without(null / factor.scale[:, None]) * factor.scale[:, None]
            null[np.abs(null) < 1e-6] = 0
            members, out[self.left_out.columns] = np.flatnonzero(null.any(axis=1)).tolist(), True
        out[members] = True
        reach = (self.curvature.centre(self.intercept)[:-1] / factor.scale)[members]
        null = null[members]
        out[-1] = (np.abs(reach @ null) > 1e-9 * (1 + np.abs(reach) @ np.abs(null))).any()
        return out

    def probe(self, more: ndarray) -> ndarray:
        """As `Covariance.probe`, for the dependences and for `more` directions in these coordinates."""
        if self.is_complete and not more.size:
            return np.empty((len(self.matrix), 0))
        mean = self.curvature.centre(self.intercept)[:-1]
        mix = null_mix(self.factor, self.constant, mean)
        probe = np.append(mix, -mean[self.centre.size :] @ mix[self.centre.size :])
        return (probe + np.sqrt(self.curvature.weight) * (self.matrix @ more.sum(axis=1)))[:, None]
