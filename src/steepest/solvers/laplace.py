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
from steepest.linalg.classwise import transformed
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
    couplings: ndarray | None = None
    """As `Hessian.couplings`."""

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

    @lazy
    def _joint(self) -> ndarray | None:
        """The past's Hessian of several predictors, measured from the present centre, if it was kept."""
        if self.past is None or self.past.couplings is None or self.past.couplings.shape[1] == 1:
            return None
        axes = np.eye(self.size + 1)
        axes[-1, :-1] = self.past.centre - self.centre
        return transformed(self.past.couplings, axes)

    @lazy
    def _classes(self) -> ndarray:
        """Otherwise it is taken as this ⊗ the Hessian that they share."""
        assert self.past is not None
        count, known = len(self.past.x), self.past.couplings
        classes = np.eye(count) - 1 / count if known is None else known[:, 0, :, 0]
        return classes / max(classes.diagonal().mean(), 1e-300)

    def _shared_times(self, step: ndarray) -> ndarray:
        assert self.past is not None
        curvature, coef = self.past.curvature, step[:, :-1]
        covariance, apart = curvature.covariance, curvature.mean[:-1] - self.centre
        spread = covariance[:-1] * coef if covariance.ndim == 1 else coef @ covariance[:-1, :-1]
        lift = step[:, -1:] + coef @ apart[:, None]
        return curvature.weight * np.hstack([spread + apart * lift, lift * self.intercept])

    def class_curvature(self, x: ndarray, damping: float, axes: ndarray | None = None) -> ndarray:
        own = super().class_curvature(x, damping, axes)
        if self.past is None:
            return own
        axes = np.eye(self.size + 1, 1, -self.size) if axes is None else axes
        if self._joint is not None:
            return own + transformed(self._joint, axes) / self.weight
        return own + np.einsum("kl,ij->kilj", self._classes, self._shared_times(axes.T) @ axes) / self.weight

    def mean_loss(self, x: ndarray, untargeted: bool = False) -> Evaluation:
        point, past = super().mean_loss(x, untargeted), self.past
        if past is None:
            return point
        anchor, slope = self._anchor
        step = x if untargeted else x - anchor
        if self._joint is not None:
            change = np.tensordot(self._joint, step)
            change[:, -1] *= self.intercept
        else:
            change = self._shared_times(self._classes @ step if len(step) > 1 else step)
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


def past_of(
    problem: Problem, point: Evaluation, curvature: Moments, couplings: ndarray | None = None
) -> Past:
    """Everything so far, as the past of the next chunk."""
    plain = replace(problem, penalty=problem.penalty.scaled(0)).revalued(point, problem.penalty)
    return Past(
        x=point.x,
        centre=problem.centre,
        level=problem.level,
        loss=max(plain.value, 0) * problem.weight,
        gradient=plain.gradient * problem.weight,
        curvature=curvature,
        couplings=None if couplings is None else couplings * problem.weight,
    )
