"""Descent at a rate that the user gave: the textbook updates, in sequence, on the data as given."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.core.settings import Settings
from steepest.core.update_rules import Plain
from steepest.data.arithmetic import is_worth_compiling
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Diagonal
from steepest.solvers.driver import Point
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.rule_state import RuleState
from steepest.solvers.updater import Updater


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
        self.z_scores = settings.z_scores
        unit = 1 / problem.moments.deviations() if self.z_scores else np.ones(problem.size)
        centre = problem.centre if self.z_scores else np.zeros(problem.size)
        self.updater: Updater = Updater(problem, settings, settings.rate, centre, unit)
        self.may_overshoot = callable(settings.rate)
        steady = isinstance(self.updater.rule, Plain) and not (self.updater.batch_size or self.may_overshoot)
        self.monotone = problem.family.is_quadratic and steady
        self.aftermath = 30 * (self.monotone and not is_worth_compiling(problem.data.shape.cells))
        self._start = np.zeros((problem.family.predictors, problem.size + 1))
        self.floor: float | None = None
        """One chunk's rows are too few to judge growth by, so any loss up to this is let pass."""

    def resume(self, state: RuleState | None, floor: float) -> None:
        """Go on from earlier chunks of rows."""
        self.updater.state, self.floor = state or self.updater.state, floor

    def begin(self, x: ndarray | None) -> Evaluation:
        self._start = self.problem.within_bounds(self.zero if x is None else x)
        # Only batch descent steps on the starting gradient.
        if self.updater.batch_size and self.problem.family.is_settled:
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
        there = self.problem.evaluate(self.updater.advance(self.problem, point, next(self.seeds)).x)
        self.forget_if_stale(there)
        return there, self.updater.last_rate

    def _no_fit(self, problem: Problem) -> float:
        starts = [self.zero] + [self._start] * (self._start is not self.zero)
        return max(1e-300, *(problem.evaluate(x).value for x in starts))
