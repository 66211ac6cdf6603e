"""The objective on one target of a data set, and the passes that measure it.

Its parameters are the coefficients followed by the predictor at the columns' means, which, unlike the
intercept, does not interact with them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.lazy import lazy
from steepest.core.losses import LOSSES
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.medians import median, median_target
from steepest.data.moments import Moments
from steepest.data.sums import Sums
from steepest.data.variances import survey
from steepest.kernels.memory import Model, blank, padded
from steepest.linalg.factor import Projector, projector
from steepest.solvers.driver import Point
from steepest.solvers.objective import Objective

_NORMAL_MAD = 0.6744897501960817


@dataclass
class Evaluation(Point):
    """`value` is J, and `gradient` is that of J without its L1 term."""

    curvature: float = 1.0
    """The loss's mean second derivative."""
    worst: float = np.inf
    """The largest loss on any row."""


class Problem:
    def __init__(self, data: Dataset, objective: Objective, moments: Moments) -> None:
        self.data, self.objective, self.moments = data, objective, moments
        self.loss, self.intercept = LOSSES[objective.loss], objective.intercept
        self.weight, self.size = moments.weight, moments.columns
        self.penalty = objective.penalty(moments)
        self.threshold = objective.threshold or np.inf
        self.penalised = bool(objective.alpha)
        self.secant = 0.0
        self._last_median = 0.0, np.inf
        """Of the residuals, and how far it was from the one before."""
        self.squares = moments.squares(self.intercept)[:-1]
        centre = moments.centre(self.intercept)
        # Targets far from 0 are measured from their mean, unless outliers may be what put it there.
        far = self.is_quadratic or (self.loss.on_residuals and centre[-1] ** 2 > 100 * moments.variance[-1])
        self.centre, self.level = centre[:-1], float(centre[-1]) * far

    @property
    def is_quadratic(self) -> bool:
        return self.loss.name == "squared"

    def on(self, data: Dataset, kind: type[Problem] | None = None) -> Problem:
        """The same objective and parameters, on other rows."""
        other = (kind or Problem)(data, self.objective, self.moments)
        other.weight, other.threshold = data.total_weight(), self.threshold
        return other

    def add_ridge(self, strength: float) -> None:
        """Also penalise the coefficients of standardised columns."""
        self.penalty = self.penalty._replace(l2=self.penalty.l2 + strength * self.squares)
        self.penalised = True

    def repenalise(self, alpha: float, *points: Evaluation) -> list[Evaluation]:
        """Change the penalty's strength. Return these points as it values them, without a pass."""
        old, self.objective = self.penalty, replace(self.objective, alpha=alpha)
        self.penalty = new = self.objective.penalty(self.moments)
        return [
            replace(
                point,
                value=point.value + (new.of(point.x[:-1]) - old.of(point.x[:-1])),
                gradient=point.gradient + np.append(new.l2 - old.l2, 0) * point.x,
            )
            for point in points
        ]

    def from_user(self, coef: ndarray, intercept: float) -> ndarray:
        return np.append(coef, (intercept - self.level) + self.centre @ coef if self.intercept else 0.0)

    def to_user(self, x: ndarray) -> ndarray:
        parameters = x.copy()
        parameters[-1] = self.level + (x[-1] - self.centre @ x[:-1])
        return parameters

    def model(self, x: ndarray, centre: ndarray | None = None) -> Model:
        """The predictor as kernels take it, with dense columns measured from this centre."""
        split, coef = self.data.shape.dense, x[:-1]
        bias = x[-1] - self.centre[split:] @ coef[split:] if split < self.size else x[-1]
        if centre is not None:
            bias += (centre - self.centre)[:split] @ coef[:split]
        dense = self._dense_centre if centre is None else padded(centre[:split])
        constants = self.level, self.loss.code, float(self.threshold), self.secant
        return Model(padded(coef), dense, float(bias), *constants)

    @lazy
    def _dense_centre(self) -> ndarray:
        return padded(self.centre[: self.data.shape.dense])

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, x: ndarray, penalised: bool = True) -> Evaluation:
        point = self._mean_loss(x)
        if penalised and self.penalised:
            point.gradient[:-1] += self.penalty.l2 * x[:-1]
            point.value += self.penalty.of(x[:-1])
        return point

    def hessian_times(self, direction: ndarray) -> ndarray:
        """For the squared loss: the gradient at `direction` if every target were 0."""
        product = self._mean_loss(direction, untargeted=True).gradient
        product[:-1] += self.penalty.l2 * direction[:-1]
        return product

    def _mean_loss(self, x: ndarray, untargeted: bool = False) -> Evaluation:
        size, split, model = self.size, self.data.shape.dense, self.model(x)
        model = model._replace(level=0.0) if untargeted else model

        def summarise(block: Block) -> tuple:
            gradient = blank(size)
            block = replace(block, y=np.zeros((len(block), 1)), offset=None) if untargeted else block
            parts = (kernels.passes.evaluate(rows, model, gradient) for _, rows in block.walkable())
            return gradient, *reduce(_add_but_last, parts)

        gradient, value, slope, curvature, worst = self.data.reduce(summarise, _add_but_last)
        gradient, slope = gradient[: size + 1] / self.weight, slope / self.weight
        if split < size:
            gradient[split:-1] -= slope * self.centre[split:]
        gradient[-1] = slope * self.intercept
        return Evaluation(x, value / self.weight, gradient, curvature / self.weight, worst)

    def null_model(self) -> ndarray:
        """The best fit with no features, or near it."""
        x = np.zeros(self.size + 1)
        if self.intercept and not self.loss.on_residuals:
            mean, edge = self.moments.mean[-1], 0.5 / (self.moments.rows + 1)
            if not self.loss.lowest < mean < self.loss.highest:
                mean = np.clip(mean, self.loss.lowest + edge, self.loss.highest - edge)
            x[-1] = self.loss.link(mean) - self._typical_offset
        elif self.intercept and not self.is_quadratic:
            x[-1] = self._median - self.level
        return x

    @lazy
    def _median(self) -> float:
        return median_target(self.data, self.weight)

    def robust_threshold(self, x: ndarray) -> float:
        """Huber's 1.345 standard deviations, for 95% efficiency on normal errors, by the median residual."""
        centre, level = self.centre, self.level + x[-1]

        def sizes(block: Block) -> ndarray:
            return np.abs(block.y[:, 0] - level - block.dot(x[:-1], centre))

        # A descent's medians close in, so the next is likely to be nearer to the last than that was.
        last, change = self._last_median
        reach = min(max(0.5 * change, last * 600 / self.moments.rows), 0.6 * last)
        found = median(
            self.data, sizes, self.weight, (last - reach, last + reach) if change < np.inf else None
        )
        self._last_median = found, abs(found - last) if last else np.inf
        return 1.345 * found / _NORMAL_MAD

    @lazy
    def _typical_offset(self) -> float:
        """The logarithm of the mean exposure."""

        def summarise(block: Block) -> float:
            if block.offset is None:
                return -np.inf
            from scipy.special import logsumexp

            return float(logsumexp(block.offset, b=block.weights))

        total = self.data.reduce(summarise, lambda a, b: float(np.logaddexp(a, b)))
        return 0.0 if total == -np.inf else total - float(np.log(self.weight))

    def bent(self, point: Evaluation, sample: float = np.inf, seed: int = 0) -> Dataset:
        """The rows weighted by the loss's curvature: all of them, or an importance sample of about this size.

        Rows are drawn in proportion to their squared norm in standard units, so rare columns are not missed.
        """
        if self.is_quadratic and sample == np.inf:
            return self.data
        model, split, typical = self.model(point.x), self.data.shape.dense, max(point.curvature, 1e-100)
        units = np.zeros((2, self.size))
        np.divide(1, self.squares, out=units[0], where=self.squares > 0)
        units[1, split:] = units[0, split:] * self.centre[split:]
        draw = (
            sample / (2 * typical * self.weight * (self.size + 1)),
            typical,
            1 + units[1] @ self.centre,
            seed,
        )

        def weigh(block: Block) -> Block:
            weights, ids = np.empty(len(block)), block.row_ids().astype(np.int64, copy=False)
            own = tuple(padded(units))
            for place, rows in block.walkable():
                kernels.passes.weigh(rows, model, draw, own, ids[place], weights[place])
            return replace(block, weights=weights)

        return self.data.view(weigh)

    def curvature(self, point: Evaluation, sample: float | None, seed: int) -> Moments:
        """Moments of the curvature-weighted rows, from a sample of this size or, for None, only variances."""
        if sample is None:
            return self.moments if self.is_quadratic else survey(self.bent(point))
        hurry = bool(self.data.shape.sparse) or min(sample, self.moments.rows) * self.size > 60_000
        return self.bent(point, sample, seed).reduce(lambda block: Sums.of(block, hurry=hurry)).moments()

    def projector(self, point: Evaluation, centre: ndarray, weight: float) -> Projector | None:
        return projector(self.bent(point), centre, weight)

    def largest_move(self, step: ndarray) -> float:
        """Of any row's predictor."""
        centre = self.centre
        return self.data.reduce(lambda block: float(np.abs(block.moves(step, centre)).max()), max)


def _add_but_last(left: tuple, right: tuple) -> tuple:
    """Merge sums that are followed by a maximum."""
    return *add_each(left[:-1], right[:-1]), max(left[-1], right[-1])
