"""Descent at a rate that the user gave: the textbook updates, in sequence, on the data as given."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.lazy import lazy
from steepest.core.schedules import rates
from steepest.core.settings import Settings
from steepest.data.compiled_arithmetic import CompiledArithmetic, kernel_model
from steepest.data.dataset import Visit
from steepest.kernels.memory import PADDING, Rows
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Diagonal
from steepest.solvers.driver import Point
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.problem import Evaluation, Problem

_BATCH_SIZE = 32


class GivenRate(ModelMethod):
    def __init__(
        self,
        problem: Problem,
        test: ConvergenceTest,
        measure: Diagonal,
        seeds: Iterator[int],
        settings: Settings,
    ) -> None:
        super().__init__(problem, test, measure, seeds)
        assert settings.rate is not None
        self.rate, self.updates = settings.rate, 0
        given = settings.batch_size if isinstance(settings.batch_size, int) else _BATCH_SIZE
        self.batch_size = {"gd": 0, "sgd": 1, "minibatch": given}[settings.solver]
        self.may_overshoot = callable(self.rate)
        self.monotone = problem.family.is_quadratic and not (self.batch_size or self.may_overshoot)
        # A step on z-scores is a step about the means, divided by the variances.
        self.z_scores = settings.z_scores
        self.scale = problem.moments.deviations() ** -2 if self.z_scores else np.ones(problem.size)
        self.centre = problem.centre if self.z_scores else np.zeros(problem.size)
        self._start = np.zeros((problem.family.predictors, problem.size + 1))
        self.floor: float | None = None
        """One chunk's rows are too few to judge growth by, so any loss up to this is let pass."""

    def resume(self, updates: int, floor: float) -> None:
        """Go on from earlier chunks of rows."""
        self.updates, self.floor = updates, floor

    def begin(self, x: ndarray | None) -> Evaluation:
        self._start = self.zero if x is None else x
        if (
            self.batch_size and self.problem.family.is_settled
        ):  # Only batch descent steps on the starting gradient.
            return Evaluation(self._start, np.nan, np.full(self._start.shape, np.nan))
        return super().begin(self._start)

    @lazy
    def zero(self) -> ndarray:
        """Or, where that gives no possible mean, the fit with no features."""
        if self.problem.family.is_bounded:
            return self._null_model
        return self.problem.from_user(np.zeros(self._start[:, :-1].shape), 0.0)

    @lazy
    def _unfitted(self) -> tuple[float, float]:
        return self._no_fit(self.problem), self.problem.family.parameter

    def growth(self, point: Point) -> float:
        if self.floor is not None:
            if not point.value < self.floor:
                self.floor = max(self.floor, 100 * self.problem.evaluate(self.zero).value)
            if point.value < self.floor:
                return point.value / self.floor
        if self._unfitted[1] != self.problem.family.parameter:
            del self._unfitted
        return point.value / max(self._unfitted[0], self.floor or 0.0)

    def advance(self, point: Evaluation) -> tuple[Evaluation, float]:
        x = self._sweep(point.x)[0] if self.batch_size else self._batch_step(point)
        there = self.problem.evaluate(x)
        if not self.problem.family.is_quadratic and self.drift(there) > 0.5:
            self.hessian = None
        return there, self._last_rate()

    def _last_rate(self) -> float:
        return float(rates(self.rate, max(self.updates - 1, 0), 1)[0] if callable(self.rate) else self.rate)

    def _batch_step(self, point: Evaluation) -> ndarray:
        self.updates += 1
        rate, apart, slope = self._last_rate(), self.problem.centre - self.centre, point.gradient[:, -1:]
        before, rates = point.x[:, :-1], rate * self.scale
        coef = self.problem.penalty.proximal(before - rates * (point.gradient[:, :-1] + apart * slope), rates)
        return np.hstack([coef, point.x[:, -1:] - rate * slope + (coef - before) @ apart[:, None]])

    @lazy
    def _rule(self) -> Any:
        problem, nothing = self.problem, np.empty(0)
        split, l1, l2 = problem.data.shape.dense, problem.penalty.l1, problem.penalty.l2
        mean = np.append(np.zeros(split), self.centre[split:]) if self.centre[split:].any() else nothing
        decay, shrink = l2 * self.scale, l1 * self.scale if l1.any() else nothing
        uniform = bool(np.ptp(decay) <= 1e-12 * decay[0] and not (mean.size and shrink.size))
        basics = self.batch_size, problem.moments.rows / problem.moments.weight, bool(problem.intercept)
        return kernels.sgd.Rule(*basics, self.scale, mean, decay, shrink, uniform)

    def _sweep(self, x: ndarray) -> tuple[ndarray, float, float]:
        """One shuffled pass. Return where it ends, its mean loss on the way, and the sum of its rates."""
        problem, rule, book = self.problem, self._rule, kernels.sgd
        split, apart, totals = problem.data.shape.dense, problem.centre - self.centre, np.zeros(book.TOTALS)
        model, (x,) = kernel_model(problem.family, problem.predictor(x, self.centre[:split]), split), x
        totals[book.BIAS], totals[book.GAIN] = x[-1] - apart @ x[:-1], 1
        totals[book.MEAN_COEF] = rule.mean @ x[: rule.mean.size]
        plain = self.batch_size == 1 and rule.lazy and not (self.z_scores or rule.shrink.size)
        step, room = (book.step_by_rows, 0) if plain else (book.step_by_batches, problem.size)
        marks = np.zeros(room, np.intp), np.full(room, -1.0), np.zeros(room)
        state = book.State(totals, np.zeros(room + PADDING), *marks)

        def run(rows: Rows, order: ndarray) -> None:
            waiting = int(totals[book.ROWS])
            count = (waiting + order.size) // self.batch_size if order.size else int(waiting > 0)
            own = rates(self.rate, self.updates + int(totals[book.UPDATES]), count)
            step(rows, order, own, model, rule, state)

        def walk(visits: Iterator[Visit], _: int) -> None:
            for block, order in visits:
                run(rows := CompiledArithmetic(block).rows(), order)
            run(rows, order[:0])

        # A single lane runs in this process, so it can update the model where it lies.
        problem.data.sweep(walk, next(self.seeds), in_sequence=True)
        self.updates += int(totals[book.UPDATES])
        coef, loss = model.coef[: problem.size], totals[book.LOSS] / problem.moments.rows
        return np.append(coef, totals[book.BIAS] + apart @ coef)[None], loss, totals[book.RATES]

    def _no_fit(self, problem: Problem) -> float:
        starts = [self.zero] + [self._start] * (self._start is not self.zero)
        return max(1e-300, *(problem.evaluate(x).value for x in starts))
