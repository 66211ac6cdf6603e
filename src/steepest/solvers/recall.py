"""What a fit remembers of rows that it will not see again: a quadratic model of their loss.

For the squared loss this is recursive least squares; for the others, Laplace's approximation. Its weight
grows with the rows seen, so each new chunk moves the fit less: the schedule needs no tuning.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.variances import with_sparse_constants
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem


@dataclass(frozen=True)
class Recall:
    """Sums over the past rows, at the parameters `x`, which are measured from `centre` and `level`."""

    x: ndarray
    centre: ndarray
    level: float
    loss: float
    gradient: ndarray
    curvature: Moments


class Recalling(Problem):
    """The objective on a new chunk and the recalled past together. `moments` are of both."""

    def __init__(self, data: Dataset, objective: Objective, moments: Moments, past: Recall | None) -> None:
        super().__init__(data, objective, moments)
        if past is not None:
            apart, x, gradient = self.centre - past.centre, past.x.copy(), past.gradient.copy()
            x[-1] += apart @ x[:-1] + (past.level - self.level)
            gradient[:-1] -= apart * gradient[-1]
            past = replace(past, x=x, gradient=gradient)
        self.past = past

    def _mean_loss(self, x: ndarray, untargeted: bool = False) -> Evaluation:
        point, past = super()._mean_loss(x, untargeted), self.past
        if past is None:
            return point
        step, covariance = x if untargeted else x - past.x, past.curvature.covariance
        apart = past.curvature.mean[:-1] - self.centre
        spread = covariance[:-1] * step[:-1] if covariance.ndim == 1 else covariance[:-1, :-1] @ step[:-1]
        lift = step[-1] + apart @ step[:-1]
        change = past.curvature.weight * np.append(spread + apart * lift, lift * self.intercept)
        value = past.loss + (past.gradient + 0.5 * change) @ step
        gradient = point.gradient + (change if untargeted else change + past.gradient) / self.weight
        curvature = point.curvature + past.curvature.weight / self.weight
        return Evaluation(x, point.value + value / self.weight, gradient, curvature)

    def curvature(self, point: Evaluation, sample: float | None, seed: int) -> Moments:
        own = super().curvature(point, sample, seed)
        if self.past is None or own is self.moments:
            return own
        return with_sparse_constants(own + self.past.curvature, self.data.shape.dense)

    def projector(self, point: Evaluation, centre: ndarray, weight: float) -> None:
        """Past rows cannot be read again."""

    def recall(self, point: Evaluation, curvature: Moments) -> Recall:
        """Everything so far, as the past of the next chunk."""
        coef = point.x[:-1]
        loss, gradient = (
            point.value - self.penalty.of(coef),
            point.gradient - np.append(self.penalty.l2 * coef, 0),
        )
        return Recall(
            point.x, self.centre, self.level, max(loss, 0) * self.weight, gradient * self.weight, curvature
        )
