"""The ways to measure the Hessian where there is a predictor for each class."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.classwise import ClassDiagonal, JointHessian, KroneckerHessian, whitening
from steepest.linalg.hessian import Hessian
from steepest.solvers.curvature import Diagonal, Whole
from steepest.solvers.problem import Evaluation, Problem


def _parts(shared: Hessian) -> dict[str, Any]:
    return {own.name: getattr(shared, own.name) for own in fields(shared)}


@dataclass(frozen=True, kw_only=True)
class _Seldom(Diagonal):
    """For preconditioners that take several passes' time, and whose error is mostly in their form."""

    drift: float = 10.0

    def is_due(self, passes: int) -> bool:
        return passes in (4, 16, 64, 256)


@dataclass(frozen=True, kw_only=True)
class DiagonalByClass(_Seldom):
    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        classes = problem.class_curvature(point.x, damping)[:, 0, :, 0]
        return ClassDiagonal(**self._diagonal(problem, point, damping), classes=classes)


@dataclass(frozen=True, kw_only=True)
class Kronecker(_Seldom, Whole):
    checked_on: int = 0
    """On how many rows the joint Hessian can be had to measure the flatness by, or 0 if it is too large."""

    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        classes = problem.class_curvature(point.x, damping)[:, 0, :, 0]
        found = KroneckerHessian(**_parts(super().__call__(problem, point, damping, seed)), classes=classes)
        # With whitened columns and no ridge to wait for, it pays to measure the flatness early.
        return replace(found, flattest=1e-3) if problem.penalty.is_zero else found


@dataclass(frozen=True, kw_only=True)
class Joint(Whole):
    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> JointHessian:
        shared = super().__call__(problem, point, damping, seed)
        assert isinstance(shared, CholeskyHessian)
        axes = whitening(shared)
        level = shared.typical * (axes[-1] + shared.shift @ axes[:-1])
        back = (
            shared.gram @ axes[:-1] + shared.penalty.l2[:, None] * axes[:-1] + np.outer(shared.shift, level)
        )
        matrix = problem.class_curvature(point.x, damping, axes)
        return JointHessian(**_parts(shared), axes=axes, matrix=matrix, back=np.vstack([back, level]))
