"""The objective on one target of a data set, and the passes that measure it.

Parameters are a matrix with a row for each of the family's predictors: its coefficients, and then its value
at the columns' means, which, unlike the intercept, does not interact with them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import ndarray

from steepest.core.frozen import altered
from steepest.core.lazy import lazy
from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.blocks import Block
from steepest.data.class_products import by_slab, class_hessian
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.pointwise import LossSums, Predictor
from steepest.data.splits import uniform
from steepest.data.sums import Sums
from steepest.data.variances import survey
from steepest.families.common.family import Family
from steepest.linalg.factor import Projector, projector
from steepest.linalg.hessian import Scaling
from steepest.penalties.elastic_net import Penalty
from steepest.solvers.driver import Point
from steepest.solvers.objective import Objective

_FAR = 100.0
"""A mean whose square is over so many times the variance costs a digit, unless it is taken off first."""


@dataclass(frozen=True, eq=False)
class Evaluation(Point):
    """`value` is J, and `gradient` is that of J without its L1 term."""

    curvature: float = 1.0
    """The loss's mean second derivative."""
    worst: float = np.inf
    """The largest loss on any row."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    data: Dataset
    family: Family
    penalty: Penalty
    intercept: bool
    moments: Moments
    """They fix what the parameters mean, and may be those of other rows."""
    weight: float

    @classmethod
    def of(cls, data: Dataset, objective: Objective, moments: Moments, **more: Any) -> Self:
        own: dict[str, Any] = {
            "family": objective.family,
            "penalty": objective.penalty(moments),
            "weight": moments.weight,
        }
        return cls(data=data, intercept=objective.intercept, moments=moments, **own | more)

    def on(self, data: Dataset) -> Self:
        """The same objective and parameters, on other rows."""
        return altered(self, data=data, weight=data.total_weight())

    def with_ridge(self, strength: float) -> Self:
        """With a further penalty on the coefficients of standardised columns."""
        return replace(self, penalty=self.penalty.with_ridge(strength * self.squares))

    def with_parameter(self, value: float | None) -> Self:
        return replace(self, family=self.family.with_parameter(value))

    @property
    def size(self) -> int:
        return self.moments.columns

    @lazy
    def centre(self) -> ndarray:
        return self.moments.centre(self.intercept)[:-1]

    @lazy
    def squares(self) -> ndarray:
        return self.moments.squares(self.intercept)[:-1]

    @property
    def scaling(self) -> Scaling:
        return Scaling(centre=self.centre, squares=self.squares, intercept=self.intercept, weight=self.weight)

    @lazy
    def level(self) -> float:
        """Targets far from 0 are measured from their mean, unless outliers may be what put it there."""
        mean, family = float(self.moments.centre(self.intercept)[-1]), self.family
        return mean * (
            family.is_quadratic or (family.is_location and mean**2 > _FAR * self.moments.variance[-1])
        )

    @lazy
    def unit(self) -> float:
        """Of the predictor, in which its moves are measured."""
        return self.family.unit(float(self.moments.mean[-1]), float(np.sqrt(abs(self.moments.variance[-1]))))

    def from_user(self, coef: ndarray, intercept: Any) -> ndarray:
        coef = np.atleast_2d(coef)
        return np.column_stack([coef, ((intercept - self.level) + coef @ self.centre) * self.intercept])

    def within_bounds(self, x: ndarray) -> ndarray:
        if self.penalty.bounds is None:
            return x
        return np.column_stack([self.penalty.clip(x[:, :-1]), x[:, -1]])

    def moved(self, x: ndarray, step: ndarray) -> ndarray:
        if self.penalty.bounds is None:
            return x + step
        return np.column_stack([self.penalty.moved(x[:, :-1], step[:, :-1]), x[:, -1] + step[:, -1]])

    def is_flat_along(self, coef: ndarray) -> bool:
        """Whether the penalty and the bounds let the coefficients go this way for ever."""
        return self.penalty.is_flat_along(coef * np.sqrt(self.squares))

    def to_user(self, x: ndarray) -> ndarray:
        """The same matrix with the intercepts last."""
        parameters = x.copy()
        parameters[:, -1] = self.level + (x[:, -1] - x[:, :-1] @ self.centre)
        return parameters

    @lazy
    def _origins(self) -> tuple[ndarray | None, ndarray]:
        """What passes take from the dense columns, if they must, and the rest of the centre."""
        split = self.data.shape.dense
        if not (self.centre[:split] ** 2 > _FAR * self.squares[:split]).any():
            return None, self.centre
        return self.centre[:split], np.append(np.zeros(split), self.centre[split:])

    def predictor(self, x: ndarray, origin: ndarray | None = None) -> Predictor:
        """As passes take it, with the dense columns measured from this origin or from one that suits."""
        if origin is None:
            origin, rest = self._origins
        else:
            rest = self.centre.copy()
            rest[: origin.size] -= origin
        return Predictor(x[:, :-1], x[:, -1] - x[:, :-1] @ rest, origin, self.level)

    def null_model(self) -> ndarray:
        """The best fit with no features, or near it."""
        x = np.zeros((self.family.predictors, self.size + 1))
        if self.intercept:
            x[:, -1] = self.family.null_predictor(self.data, self.moments) - self.level
        elif self.family.is_bounded:  # At 0 no mean is possible, so the columns stand in for an intercept.
            mean = self.moments.mean[:-1]
            coef = np.divide(mean, self.squares, out=np.zeros(self.size), where=self.squares > 0)
            x[:, :-1] = coef * (self.family.null_predictor(self.data, self.moments) / (coef @ mean or 1.0))
        return x

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, x: ndarray, penalised: bool = True) -> Evaluation:
        point = self.mean_loss(x)
        if not penalised or self.penalty.is_zero:
            return point
        point.gradient[:, :-1] += self.penalty.l2 * x[:, :-1]
        return altered(point, value=point.value + self.penalty.value(x[:, :-1]))

    def revalued(self, point: Evaluation, before: Penalty) -> Evaluation:
        """A point that was evaluated under another penalty, without a pass."""
        coef, gradient = point.x[:, :-1], point.gradient.copy()
        gradient[:, :-1] += (self.penalty.l2 - before.l2) * coef
        value = point.value + (self.penalty.value(coef) - before.value(coef))
        return altered(point, value=value, gradient=gradient)

    def hessian_times(self, direction: ndarray) -> ndarray:
        """For a quadratic loss: the gradient at `direction` if every target were 0."""
        product = self.mean_loss(direction, untargeted=True).gradient
        product[:, :-1] += self.penalty.l2 * direction[:, :-1]
        return product

    def mean_loss(self, x: ndarray, untargeted: bool = False) -> Evaluation:
        family, predictor = self.family, self.predictor(x)
        predictor = predictor._replace(level=0.0) if untargeted else predictor

        def summarise(block: Block) -> LossSums:
            block = replace(block, y=np.zeros((len(block), 1)), offset=None) if untargeted else block
            with np.errstate(all="ignore"):
                return arithmetic(block).loss_sums(family, predictor)

        value, gradient, curvature, worst = self.data.reduce(summarise, LossSums.merge)
        gradient = gradient / self.weight
        gradient[:, :-1] -= gradient[:, -1:] * self._origins[1]
        gradient[:, -1] *= self.intercept
        return Evaluation(x, value / self.weight, gradient, curvature / self.weight, worst)

    def hessian_weighted(
        self, x: ndarray, damping: float, typical: float, sample: float = np.inf, seed: int = 0
    ) -> Dataset:
        """The rows weighted by the loss's curvature: all of them, or an importance sample of about this size.

        A row is drawn in proportion to its squared norm in standard units, so rare columns are not missed.
        `typical` is the mean curvature, a sliver of which every row is given.
        """
        family, predictor, centre, typical = self.family, self.predictor(x), self.centre, max(typical, 1e-100)
        if family.is_quadratic and sample == np.inf:
            return self.data
        scale = np.divide(1, self.squares, out=np.zeros(self.size), where=self.squares > 0)
        density = sample / (2 * typical * self.weight * (self.size + 1))

        def weigh(block: Block) -> Block:
            with np.errstate(all="ignore"):
                found = np.maximum(arithmetic(block).curvatures(family, predictor, damping), 1e-16 * typical)
                weights = block.weights
                return replace(
                    block, weights=found if weights is None else np.where(weights > 0, weights * found, 0)
                )

        def draw(block: Block) -> Block:
            with np.errstate(all="ignore"):
                curvature, chance = arithmetic(block).curvatures_and_norms(
                    family, predictor, damping, centre, scale
                )
                chance += 1
                chance *= curvature + typical
                chance *= density if block.weights is None else density * block.weights
                drawn, found = np.flatnonzero(uniform(block.row_ids(), seed) < chance), np.zeros(len(block))
            found[drawn] = np.maximum(curvature[drawn], 1e-16 * typical) / np.minimum(chance[drawn], 1)
            return replace(block, weights=found if block.weights is None else found * block.weights)

        return self.data.view(weigh if sample == np.inf else draw)

    def curvature(self, weighted: Dataset, whole: bool) -> Moments:
        """Of rows from `hessian_weighted`: their covariances, or only their variances."""
        if whole:
            return weighted.reduce(Sums.of).moments()
        return self.moments if self.family.is_quadratic else survey(weighted)

    def class_curvature(self, x: ndarray, damping: float, axes: ndarray | None = None) -> ndarray:
        """The loss's Hessian for several predictors, along these axes or else for the intercepts alone."""
        couplings = partial(self.family.couplings, damping=damping)
        own: dict[str, Any] = {"couplings": couplings, "centre": self.centre, "axes": axes}
        return self.data.reduce(partial(class_hessian, predictor=self.predictor(x), **own)) / self.weight

    def projector(self, weighted: Dataset, curvature: Moments) -> Projector | None:
        return projector(weighted, curvature.centre(self.intercept)[:-1], self.weight)

    def mover(self, step: ndarray) -> Callable[[Block], ndarray]:
        """Gives how far this step moves each live row's predictors, as a multiple of their `unit`."""
        predictor = self.predictor(step / self.unit)

        def moves(block: Block) -> ndarray:
            with np.errstate(all="ignore"):
                found = linear_predictor(
                    block if block.offset is None else replace(block, offset=None), predictor
                )
            return found if block.weights is None else np.where(block.weights > 0, found, 0)

        return moves

    def rows_at_edge(self, x: ndarray) -> int:
        """How many rows have a mean that is pressed against the edge of what the link allows."""
        if not self.family.is_bounded:
            return 0
        family, predictor, near = self.family, self.predictor(x), 1e-6 * self.unit

        def count(block: Block) -> int:
            with np.errstate(all="ignore"):
                pressed = np.abs(linear_predictor(block, predictor)[0]) < near
                # Any other row's loss would grow without bound there.
                pressed &= family.link.of(block.y[:, 0]) <= 0 if family.span[0] == 0 else block.y[:, 0] == 1
            return int(np.count_nonzero(pressed & (block.row_weights() > 0)))

        return self.data.reduce(count)

    def largest_move(self, step: ndarray) -> float:
        moves = self.mover(step)
        return self.data.reduce(
            lambda block: max(float(np.abs(moves(own)).max()) for own in by_slab(block, len(step))), max
        )
