"""Descent at a rate that the user gave: the textbook updates, in sequence, on the data as given."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.arrays import Arrays
from steepest.core.blocks import Block
from steepest.core.dataset import Visit
from steepest.core.lazy import lazy
from steepest.core.objective import deviations
from steepest.core.schedules import rates
from steepest.core.settings import Settings
from steepest.kernels.layout import PADDING, padded
from steepest.solvers.driver import Point
from steepest.solvers.judge import Judge
from steepest.solvers.linear import LinearMethod
from steepest.solvers.problem import Evaluation, Problem

_BATCH_SIZE = 32


class Textbook(LinearMethod):
    def __init__(self, problem: Problem, judge: Judge, settings: Settings) -> None:
        super().__init__(problem, judge)
        assert settings.rate is not None
        self.rate, self.updates = settings.rate, 0
        given = settings.batch_size if isinstance(settings.batch_size, int) else _BATCH_SIZE
        self.batch_size = {"gd": 0, "sgd": 1, "minibatch": given}[settings.solver]
        self.may_overshoot = callable(self.rate)
        self.monotone = problem.is_quadratic and not (self.batch_size or self.may_overshoot)
        # A step on z-scores is a step about the means, divided by the variances.
        self.z_scores = settings.z_scores
        self.scale = deviations(problem.moments) ** -2 if self.z_scores else np.ones(problem.size)
        self.centre = problem.centre if self.z_scores else np.zeros(problem.size)
        self._start = np.zeros(problem.size + 1)
        self.least_unfitted = 0.0
        """A floor under the loss against which growth is judged, for when the rows at hand are too few."""

    def begin(self, x: ndarray | None) -> Evaluation:
        self._start = self.zero if x is None else x
        return super().begin(self._start)

    @property
    def zero(self) -> ndarray:
        return self.problem.from_user(np.zeros(self.problem.size), 0.0)

    @lazy
    def _unfitted(self) -> tuple[float, float]:
        return _no_fit(self.problem, self._start, self.zero), self.problem.threshold

    def growth(self, point: Point) -> float:
        if self._unfitted[1] != self.problem.threshold:
            del self._unfitted
        return point.value / max(self._unfitted[0], self.least_unfitted)

    def advance(self, point: Evaluation) -> tuple[Evaluation, float]:
        x = self._sweep(point.x)[0] if self.batch_size else self._batch_step(point)
        there = self.problem.evaluate(x)
        if not self.problem.is_quadratic and self.judge.drift(there) > 0.5:
            self.judge.metric = None
        return there, self._last_rate()

    def _last_rate(self) -> float:
        return float(rates(self.rate, max(self.updates - 1, 0), 1)[0])

    def _batch_step(self, point: Evaluation) -> ndarray:
        self.updates += 1
        rate, apart, slope = self._last_rate(), self.problem.centre - self.centre, point.gradient[-1]
        coef = point.x[:-1] - rate * self.scale * (point.gradient[:-1] + apart * slope)
        coef = np.sign(coef) * np.maximum(np.abs(coef) - rate * self.scale * self.problem.penalty.l1, 0)
        return np.append(coef, point.x[-1] - rate * slope + apart @ (coef - point.x[:-1]))

    def _sweep(self, x: ndarray) -> tuple[ndarray, float, float]:
        """One shuffled pass. Return where it ends, its mean loss on the way, and the sum of its rates."""
        problem, rate, first = self.problem, self.rate, self.updates
        size, split, (l1, l2) = problem.size, problem.data.shape.dense, problem.penalty
        apart, decay, nothing = problem.centre - self.centre, l2 * self.scale, np.empty(0)
        mean = np.append(np.zeros(split), self.centre[split:]) if self.centre[split:].any() else nothing
        shrink = l1 * self.scale if l1.any() else nothing
        lazy = bool(np.ptp(decay) <= 1e-12 * decay[0] and not (mean.size and shrink.size))
        direct = self.batch_size == 1 and lazy and not (self.z_scores or shrink.size)
        unit_weight = problem.moments.rows / problem.moments.weight
        rule = kernels.textbook.Rule(
            self.batch_size,
            unit_weight,
            bool(problem.intercept),
            self.scale,
            mean,
            decay,
            shrink,
            lazy,
        )
        step = "step_by_rows" if direct else "step_by_batches"
        start, bias = problem.model(x, self.centre), x[-1] - apart @ x[:-1]

        def walk(visits: Iterator[Visit], _: int) -> tuple[ndarray, ndarray]:
            textbook = kernels.textbook
            model, totals, room = (
                start._replace(coef=padded(start.coef[:size])),
                np.zeros(textbook.TOTALS),
                0 if direct else size,
            )
            totals[[textbook.BIAS, textbook.GAIN, textbook.MEAN_COEF]] = (
                bias,
                1,
                mean @ model.coef[: mean.size],
            )
            state = textbook.State(
                totals, np.zeros(room + PADDING), np.zeros(room, np.intp), np.full(room, -1.0), np.zeros(room)
            )

            def run(block: Block, order: ndarray) -> None:
                count = (int(totals[textbook.ROWS]) + order.size) // rule.batch_size
                count = count if order.size else int(totals[textbook.ROWS] > 0)
                own = rates(rate, first + int(totals[textbook.UPDATES]), count)
                getattr(textbook, step)(block.rows(), order, own, model, rule, state)

            for block, order in visits:
                run(block, order)
            run(block, order[:0])
            return model.coef[:size], totals

        ((coef, totals),) = problem.data.sweep(
            walk, int(self.judge.random.integers(1 << 62)), in_sequence=True
        )
        textbook = kernels.textbook
        self.updates += int(totals[textbook.UPDATES])
        loss = totals[textbook.LOSS] / problem.moments.rows
        return np.append(coef, totals[textbook.BIAS] + apart @ coef), loss, totals[textbook.RATES]


class Unwatched(Textbook):
    """A fixed number of stochastic passes, with no second pass to measure each.

    The value is the mean of the losses met on the way and the gradient is the mean of those followed.
    Divergence is judged on a sample of the rows.
    """

    def __init__(self, problem: Problem, judge: Judge, settings: Settings, sample: Block) -> None:
        super().__init__(problem, judge, settings)
        self.sample = problem.on(Arrays(sample, 1))

    def begin(self, x: ndarray | None) -> Evaluation:
        self._start = self.zero if x is None else x
        self._unfitted = _no_fit(self.sample, self._start, self.zero), self.problem.threshold
        return Evaluation(self._start, np.nan, np.full(self._start.size, np.nan))

    def growth(self, point: Point) -> float:
        return self.sample.evaluate(point.x).value / self._unfitted[0]

    def advance(self, point: Evaluation) -> tuple[Evaluation, float]:
        x, loss, total_rate = self._sweep(point.x)
        gradient = (point.x - x) / np.append(self.scale, 1) / max(total_rate, 1e-300)
        return Evaluation(x, loss + self.problem.penalty.of(x[:-1]), gradient), self._last_rate()


def _no_fit(problem: Problem, *starts: ndarray) -> float:
    return max(1e-300, *(problem.evaluate(x).value for x in starts))
