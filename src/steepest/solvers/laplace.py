"""What a fit remembers of rows that it will not see again: a quadratic model of their loss.

For the squared loss this is recursive least squares; for the others, Laplace's approximation. Its weight
grows with the rows seen, so each new chunk moves the fit less: the schedule needs no tuning.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.variances import with_sparse_constants
from steepest.solvers.problem import Evaluation, Problem


@dataclass(frozen=True, kw_only=True)
class Past:
    """Sums over the past rows, at the parameters `x`, which are measured from `centre` and `level`."""

    x: ndarray
    centre: ndarray
    level: float
    loss: float
    gradient: ndarray
    curvature: Moments

    def faded(self, factor: float) -> Past:
        """With every row's weight multiplied by this."""
        curvature = replace(self.curvature, weight=factor * self.curvature.weight)
        return replace(self, loss=factor * self.loss, gradient=factor * self.gradient, curvature=curvature)


@dataclass(frozen=True, eq=False, kw_only=True)
class Streaming(Problem):
    """The objective on a new chunk and the past together. `moments` are of both."""

    past: Past | None

    @lazy
    def _anchor(self) -> tuple[ndarray, ndarray]:
        """The past's parameters and gradient, measured from the present centre."""
        assert self.past is not None
        apart, x, gradient = self.centre - self.past.centre, self.past.x.copy(), self.past.gradient.copy()
        x[:, -1] += x[:, :-1] @ apart + (self.past.level - self.level)
        gradient[:, :-1] -= apart * gradient[:, -1:]
        return x, gradient

    def mean_loss(self, x: ndarray, untargeted: bool = False) -> Evaluation:
        point, past = super().mean_loss(x, untargeted), self.past
        if past is None:
            return point
        (anchor, slope), covariance = self._anchor, past.curvature.covariance
        step, apart = x if untargeted else x - anchor, past.curvature.mean[:-1] - self.centre
        coef = step[:, :-1]
        spread = covariance[:-1] * coef if covariance.ndim == 1 else coef @ covariance[:-1, :-1]
        lift = step[:, -1:] + coef @ apart[:, None]
        change = past.curvature.weight * np.hstack([spread + apart * lift, lift * self.intercept])
        value = past.loss + np.vdot(slope + 0.5 * change, step)
        gradient = point.gradient + (change if untargeted else change + slope) / self.weight
        curvature = point.curvature + past.curvature.weight / self.weight
        return Evaluation(x, float(point.value + value / self.weight), gradient, curvature)

    def curvature(self, weighted: Dataset, whole: bool) -> Moments:
        own = super().curvature(weighted, whole)
        if self.past is None or own is self.moments:
            return own
        return with_sparse_constants(own + self.past.curvature, self.data.shape.dense)

    def projector(self, weighted: Dataset, curvature: Moments) -> None:
        """Past rows cannot be read again."""


def past_of(problem: Problem, point: Evaluation, curvature: Moments) -> Past:
    """Everything so far, as the past of the next chunk."""
    plain = replace(problem, penalty=problem.penalty.scaled(0)).revalued(point, problem.penalty)
    return Past(
        x=point.x,
        centre=problem.centre,
        level=problem.level,
        loss=max(plain.value, 0) * problem.weight,
        gradient=plain.gradient * problem.weight,
        curvature=curvature,
    )
