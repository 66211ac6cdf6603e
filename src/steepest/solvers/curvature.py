"""The ways to measure a problem's Hessian at a point. The planner picks one, and any method can use any."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steepest.data.categories import Categories
from steepest.data.level_sums import LevelSums
from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.eliminated import EliminatedHessian, curvature_of
from steepest.linalg.hessian import Hessian
from steepest.linalg.one_hot import OneHotHessian, complete_categories
from steepest.linalg.row_gram import RowHessian, ScaledRows
from steepest.linalg.working_set import WorkingSetHessian
from steepest.solvers.problem import Evaluation, Problem


@dataclass(frozen=True, kw_only=True)
class Diagonal:
    drift: float = 0.2
    """How much the curvature may change, relatively, before it is worth measuring again."""

    def is_due(self, passes: int) -> bool:
        """Whether to measure a mere preconditioner again at this pass, however little has changed."""
        return passes.bit_count() == 1

    def prepared(self, problem: Problem) -> Diagonal:
        """With whatever all of this problem's Hessians share."""
        return self

    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        parts, runs = self._diagonal(problem, point, damping), tuple[range, ...]()
        if (
            problem.intercept
            and problem.penalty.is_smooth
            and problem.penalty.l2.all()
            and problem.data.shape.sparse
        ):
            runs = problem.data.shape.categories or complete_categories(problem.moments)
        return OneHotHessian(**parts, runs=runs) if runs else Hessian(**parts)

    def _diagonal(self, problem: Problem, point: Evaluation, damping: float) -> dict[str, Any]:
        curvature = problem.curvature(
            problem.hessian_weighted(point.x, damping, point.curvature), whole=False
        )
        return {"scaling": problem.scaling, "penalty": problem.penalty, "curvature": curvature}


@dataclass(frozen=True, kw_only=True)
class Whole(Diagonal):
    sample: float = math.inf
    """About how many rows to measure it on."""

    def is_sampled(self, problem: Problem) -> bool:
        return problem.moments.rows > 1.5 * self.sample

    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        weighted, sampled = (
            partial(problem.hessian_weighted, point.x, damping, point.curvature),
            self.is_sampled(problem),
        )
        every = weighted()
        curvature = problem.curvature(weighted(self.sample, seed) if sampled else every, whole=True)
        return CholeskyHessian(
            scaling=problem.scaling,
            penalty=problem.penalty,
            curvature=curvature,
            project=problem.projector(every, curvature),
            sampled=sampled,
        )


@dataclass(frozen=True, kw_only=True)
class Eliminating(Diagonal):
    categories: Categories
    factored: bool = False
    """As in `LevelSystem`, if that is known already."""

    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        categories, weighted = self.categories, problem.hessian_weighted(point.x, damping, point.curvature)
        rows = categories.split(weighted.view(lambda block: replace(block, y=np.ones((len(block), 1)))))
        sums = LevelSums.over(rows, categories.sizes, np.append(problem.centre[categories.others], 0.0))
        return EliminatedHessian(
            scaling=problem.scaling,
            penalty=problem.penalty,
            curvature=curvature_of(categories, sums, problem.moments.rows),
            categories=categories,
            rows=rows,
            sums=sums,
            factored=self.factored,
        )


@dataclass(frozen=True, kw_only=True)
class WorkingSet(Diagonal):
    most_columns: int

    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        return WorkingSetHessian(
            **self._diagonal(problem, point, damping),
            rows_at=partial(problem.hessian_weighted, damping=damping, typical=point.curvature),
            most_columns=self.most_columns,
        )


@dataclass(frozen=True, kw_only=True)
class ThroughRows(Diagonal):
    drift: float = 0.05
    rows: ScaledRows | None = None
    """With their Gram matrix, which no point and no strength of the penalty changes."""

    def prepared(self, problem: Problem) -> Diagonal:
        data, unit = problem.data, np.where(problem.squares > 0, problem.penalty.l2, np.inf) ** -0.5
        blocks = data.reduce(lambda block: [block])
        return replace(self, rows=ScaledRows(blocks, problem.centre, unit, problem.weight, data.threads))

    def __call__(self, problem: Problem, point: Evaluation, damping: float, seed: int) -> Hessian:
        assert self.rows is not None
        weighted = problem.hessian_weighted(point.x, damping, point.curvature)
        weights = np.concatenate(weighted.reduce(lambda block: [block.row_weights()]))
        return RowHessian(**self._diagonal(problem, point, damping), rows=self.rows, weights=weights)
