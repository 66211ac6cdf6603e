"""Hessians for a predictor per class, where a row adds (diag(μ) − μμᵀ) ⊗ x·xᵀ.

Each starts from the Hessian that gives all classes the row's mean curvature, which finds dependent columns
and whitens the others. `JointHessian` is exact. The other two take the classes' part to be alike in all rows,
so they are preconditioners: the penalty bounds the gap, or else a measure of how much flatter the truth is.

The loss is flat along a move of all classes together. No step has a part along it, so it is given the
curvature 1, which keeps every matrix invertible.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.factor import Factor, factorize
from steepest.linalg.hessian import Hessian, Quadratic
from steepest.penalties import coordinate_descent


def whitening(shared: CholeskyHessian) -> ndarray:
    """T, with a row for each column and the intercept, such that Tᵀ·shared·T = I."""
    whitener, intercept = shared.factor.whitener(), shared.scaling.intercept
    axes = np.zeros((len(whitener) + 1, whitener.shape[1] + intercept))
    axes[:-1, : whitener.shape[1]], axes[-1, : whitener.shape[1]] = whitener, -shared.shift @ whitener
    if intercept:
        axes[-1, -1] = shared.typical**-0.5
    return axes


def _spectrum(classes: ndarray) -> tuple[ndarray, ndarray]:
    """Of the classes' part, relative to its mean diagonal."""
    values, vectors = np.linalg.eigh(classes / max(classes.diagonal().mean(), 1e-300) + 1 / len(classes))
    return np.maximum(values, 1e-13), vectors


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassDiagonal(Hessian):
    """The classes' part ⊗ the columns' diagonal, plus the ridge."""

    classes: ndarray
    """The mean of diag(μ) − μμᵀ, which is the intercepts' Hessian."""

    @property
    def couplings(self) -> ndarray:
        return self.classes[:, None, :, None]

    @lazy
    def spectrum(self) -> tuple[ndarray, ndarray]:
        return _spectrum(self.classes)

    def _of_intercepts(self, slope: ndarray) -> ndarray:
        values, vectors = self.spectrum
        return vectors @ (slope @ vectors / values) / self.typical

    def rejoin(self, move: ndarray, downhill: ndarray) -> ndarray:
        step = super().rejoin(move, downhill)
        step[:, -1] += self._of_intercepts(downhill[:, -1]) - downhill[:, -1] / self.typical
        return step

    def fallback(self) -> Hessian:
        return self

    def gap(self, model: Quadratic) -> float:
        slope = model.gradient[:, -1]
        return super().gap(model) + float(slope @ self._of_intercepts(slope))


@dataclass(frozen=True, eq=False, kw_only=True)
class KroneckerHessian(CholeskyHessian):
    """The classes' part ⊗ the columns' Gram matrix, plus the ridge (Martens and Grosse, 2015)."""

    classes: ndarray

    is_full = is_to_scale = False

    @property
    def couplings(self) -> ndarray:
        return self.classes[:, None, :, None]

    @lazy
    def _diagonalised(self) -> tuple[ndarray, ndarray, ndarray, ndarray]:
        """Axes for the classes and for the columns, and along them the loss's curvature and the ridge."""
        (values, vectors), axes = _spectrum(self.classes), whitening(self)
        ridge = np.zeros(axes.shape[1])
        if self.penalty.l2.any():
            ridge, turn = np.linalg.eigh(axes[:-1].T * self.penalty.l2 @ axes[:-1])
            ridge, axes = ridge.clip(0, 1), axes @ turn
        return vectors, axes, np.outer(values, 1 - ridge), ridge

    def solve(self, downhill: ndarray) -> ndarray:
        vectors, axes, loss, ridge = self._diagonalised
        return vectors @ (vectors.T @ downhill @ axes / (loss + ridge)) @ axes.T

    def gap(self, model: Quadratic) -> float:
        """An upper bound on J − J*, given `flattest`, which is here a share of the Kronecker product."""
        vectors, axes, loss, ridge = self._diagonalised
        # Intercepts have no ridge. Columns that mimic them are the most that can flatten them.
        share = max(self.flattest, min(ridge[ridge > 1e-14], default=0.0))
        least = np.maximum(np.where(ridge > 1e-14, ridge + self.flattest * loss, share * loss), 1e-300)
        along = (model.gradient - model.gradient.mean(axis=0)) @ axes
        return 0.5 * float(((vectors.T @ along) ** 2 / least).sum()) + _gain_in_common(self, model)

    def root(self) -> tuple[ndarray, ndarray, ndarray]:
        """Axes for the classes and the columns, and along them the root of the diagonal of this matrix."""
        vectors, axes, loss, ridge = self._diagonalised
        return vectors, axes, np.sqrt(loss + ridge)


@dataclass(frozen=True, eq=False, kw_only=True)
class JointHessian(CholeskyHessian):
    """The whole matrix, of all the rows."""

    axes: ndarray
    matrix: ndarray
    """The loss's Hessian along the axes: classes × axes × classes × axes."""
    back: ndarray
    """Takes a gradient along the axes to that of the columns."""

    @lazy
    def joint_factor(self) -> Factor:
        count, size = self.matrix.shape[:2]
        ridge = self.axes[:-1].T * self.penalty.l2 @ self.axes[:-1]
        whole = self.matrix.reshape(count * size, count * size) + np.kron(np.eye(count), ridge)
        whole += np.kron(np.full((count, count), 1 / count), np.eye(size))
        # Rounding may have left a direction with no curvature. It must still count in the gap.
        return factorize(whole, 1e-14 * whole.diagonal(), whole.diagonal(), limit=np.inf)

    @property
    def condition(self) -> float:
        return max(super().condition, self.joint_factor.inverse_norm)

    def solve(self, downhill: ndarray) -> ndarray:
        if self.face is not None:
            return self._face_factor.solve(downhill.ravel()).reshape(downhill.shape)
        along = downhill @ self.axes
        along = self.joint_factor.solve((along - along.mean(axis=0)).ravel()).reshape(along.shape)
        return (along - along.mean(axis=0)) @ self.axes.T

    def whitener(self) -> ndarray:
        """Times its transpose, the inverse, for columns about this Hessian's centre, then the intercept."""
        count, size = len(self.matrix), len(self.axes)
        if self.face is None:
            found = self.axes @ self.joint_factor.whitener().reshape(count, self.axes.shape[1], -1)
            found -= found.mean(axis=0)
        else:
            found = self._face_factor.whitener().reshape(count, size, -1)
        found[:, -1] += self.shift @ found[:, :-1]
        return found.reshape(count * size, -1)

    @lazy
    def _face_factor(self) -> Factor:
        count, free = len(self.matrix), np.pad(self.free, ((0, 0), (0, 1)), constant_values=True).ravel()
        whole, ridge = self.by_column.reshape(free.size, -1), np.tile(np.append(self.penalty.l2, 0), count)
        return factorize(whole, ridge, whole.diagonal().clip(0) * free, limit=1e13)

    @lazy
    def by_column(self) -> ndarray:
        """`matrix` for the columns themselves, and then the intercept."""
        return transformed(self.matrix, self.back.T)

    @property
    def couplings(self) -> ndarray:
        return self.by_column

    def settles(self, x: ndarray) -> bool:
        return True

    @lazy
    def _without_intercepts(self) -> tuple[ndarray, ndarray, ndarray]:
        """The coefficients' Schur complement, the intercepts' answer to their move, and those's inverse."""
        whole, count = self.by_column, len(self.matrix)
        size = count * (len(self.axes) - 1)
        inverse = np.linalg.pinv(whole[:, -1, :, -1], 1e-13, hermitian=True)
        cross = whole[:, -1, :, :-1].reshape(count, size)
        return whole[:, :-1, :, :-1].reshape(size, size) - cross.T @ inverse @ cross, inverse @ cross, inverse

    def proximal_step(self, x: ndarray, gradient: ndarray) -> ndarray:
        (gram, answer, inverse), coef, slope = self._without_intercepts, x[:, :-1], gradient[:, -1]
        downhill = (self.penalty.l2 * coef - gradient[:, :-1]).ravel() + slope @ answer
        penalty = self.penalty.of_columns(np.tile(np.arange(coef.shape[1]), len(coef)))
        move = coordinate_descent.minimise(gram, downhill, penalty, coef.ravel())[0] - coef.ravel()
        return np.column_stack([move.reshape(coef.shape), -inverse @ slope - answer @ move])

    def on(self, face: ndarray) -> Hessian:
        """Each class has its own."""
        found = replace(self, face=face)
        vars(found)["by_column"] = self.by_column
        return found

    def left_by(self, move: ndarray) -> tuple[ndarray, ndarray]:
        gram, answer, _ = self._without_intercepts
        return -answer @ move.ravel(), (gram @ move.ravel()).reshape(move.shape)

    def curvature_along(self, step: ndarray) -> float:
        return float(
            np.vdot(step, np.tensordot(self.by_column, step)) + (step[:, :-1] ** 2 @ self.penalty.l2).sum()
        )

    def gap(self, model: Quadratic) -> float:
        return super().gap(model) + _gain_in_common(self, model)


def _gain_in_common(hessian: Hessian, model: Quadratic) -> float:
    """What a ridge charges for the part of the coefficients that all classes share."""
    common = model.x[:, :-1].mean(axis=0) * hessian.penalty.is_smooth
    return 0.5 * len(model.x) * float(hessian.penalty.l2 @ common**2)


def transformed(matrix: ndarray, axes: ndarray) -> ndarray:
    """axesᵀ · block · axes, for each pair of classes' block."""
    return np.ascontiguousarray((axes.T @ (matrix @ axes).transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3))
