"""A fixed number of stochastic passes at a given rate, with no second pass to measure each."""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.moments import Moments
from steepest.data.numpy_arithmetic import NumPyArithmetic
from steepest.data.variances import survey
from steepest.solvers.driver import Point
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.problem import Evaluation


class Unmonitored(GivenRate):
    """The value is the mean of the losses met on the way, and the gradient the mean of those followed."""

    def __init__(self, *arguments: Any, sample: Block) -> None:
        super().__init__(*arguments)
        self.sample = sample
        self._judged: tuple[Point, float] | None = None

    def _on_sample(self, x: ndarray) -> float:
        """The objective alone, in half the time that it takes with its gradient."""
        problem, sample, weights = self.problem, self.sample, self.sample.row_weights()
        with np.errstate(all="ignore"):
            eta = NumPyArithmetic(sample).linear_predictor(problem.predictor(x))
            losses = problem.family.terms(sample.y[:, 0] - problem.level, eta).value
            total = np.where(weights > 0, losses * weights, 0).sum()
            return float(total / weights.sum()) + problem.penalty.value(x[:, :-1])

    @lazy
    def _sample_at_zero(self) -> float:
        return max(1e-300, self._on_sample(self.zero))

    def growth_so_far(self, point: Point) -> float:
        """What runs away at the end of a pass shows in the losses of the next."""
        seen = point.value / self._sample_at_zero
        return seen if seen <= 2 else self.growth(point)

    def growth(self, point: Point) -> float:
        """On all the rows only if the losses on the way, or a sample of the rows, give cause for doubt."""
        if self._judged is None or self._judged[0] is not point:
            value = max(point.value, self._on_sample(point.x))
            seen = value / self._sample_at_zero
            seen = seen if seen <= 2 else value / max(self._sample_at_zero, self._on_sample(self._start))
            self._judged = point, seen if seen <= 2 else super().growth(self.problem.evaluate(point.x))
        return self._judged[1]

    def advance(self, point: Evaluation) -> tuple[Evaluation, float]:
        x, loss, gradient = self.updater.advance(self.problem, point, next(self.seeds))
        assert gradient is not None
        return Evaluation(x, loss + self.problem.penalty.value(x[:, :-1]), gradient), self.updater.last_rate


def sample_of(data: Dataset) -> Block | None:
    """Enough rows to show that a fit has run away."""
    return data.sample(min(256, 8 + data.shape.rows // 32))


def counted(data: Dataset) -> Moments:
    """Moments that hold only the count of the rows and their weight. No feature is read."""

    def count(block: Block) -> tuple[int, float]:
        if block.weights is None:
            return len(block), len(block)
        return int(np.count_nonzero(block.weights)), float(block.weights.sum())

    # Threads would take longer to start than this takes.
    rows, weight = count(data.whole) if isinstance(data, Arrays) else data.reduce(count, add_each)
    shape = data.shape
    zeros = np.zeros(shape.columns + shape.targets)
    return Moments(rows, float(weight), shape.targets, zeros, zeros, zeros + 1)


def glance(data: Dataset) -> tuple[Block | None, Moments | None]:
    """A sample and the count, or nothing if that suggests a constant column, which a survey must confirm."""
    if (sample := sample_of(data)) is None:
        return None, None
    seen = survey(Arrays(sample))
    if ((seen.variance == 0) & (seen.mean != 0))[: seen.columns].any():
        return None, None
    return sample, counted(data)
