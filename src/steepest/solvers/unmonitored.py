"""A fixed number of stochastic passes at a given rate, with no second pass to measure each."""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.moments import Moments
from steepest.data.variances import survey
from steepest.solvers.driver import Point
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.problem import Evaluation


class Unmonitored(GivenRate):
    """The value is the mean of the losses met on the way, and the gradient the mean of those followed."""

    def __init__(self, *arguments: Any, sample: Block) -> None:
        super().__init__(*arguments)
        self.sample = self.problem.on(Arrays(sample, 1))

    def begin(self, x: ndarray | None) -> Evaluation:
        point = super().begin(x)
        self._sample_unfitted = self._no_fit(self.sample)
        return point

    def growth(self, point: Point) -> float:
        """On all the rows only if the losses on the way, or a sample of the rows, give cause for doubt."""
        seen = max(point.value, self.sample.evaluate(point.x).value) / self._sample_unfitted
        return seen if seen <= 2 else super().growth(self.problem.evaluate(point.x))

    def advance(self, point: Evaluation) -> tuple[Evaluation, float]:
        x, loss, gradient = self.updater.advance(self.problem, point, next(self.seeds))
        assert gradient is not None
        return Evaluation(x, loss + self.problem.penalty.value(x[:, :-1]), gradient), self.updater.last_rate


def sample_of(data: Dataset) -> Block | None:
    """Enough rows to show that a fit has run away."""
    return data.sample(min(256, 8 + data.shape.rows // 32))


def glance(data: Dataset) -> tuple[Block | None, Moments | None]:
    """A sample of the rows, and moments that hold only their count and weight. No feature is read twice.

    Nothing, if the sample suggests a constant column, which only a survey can confirm.
    """

    def count(block: Block) -> tuple[int, float]:
        if block.weights is None:
            return len(block), len(block)
        return int(np.count_nonzero(block.weights)), float(block.weights.sum())

    rows, weight = data.reduce(count, add_each)
    sample = sample_of(data)
    if sample is None:
        return None, None
    seen = survey(Arrays(sample))
    if ((seen.variance == 0) & (seen.mean != 0))[: seen.columns].any():
        return None, None
    zeros = np.zeros(seen.origin.size)
    return sample, Moments(rows, float(weight), seen.targets, zeros, zeros, zeros + 1)
