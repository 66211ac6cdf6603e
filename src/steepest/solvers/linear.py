"""What every descent on a linear model shares: its verdict, its units, and Huber's moving threshold."""

import math
from abc import abstractmethod

from numpy import ndarray

from steepest.solvers.driver import Method, Point, Stop
from steepest.solvers.judge import Judge
from steepest.solvers.metric import least_subgradient
from steepest.solvers.problem import Evaluation, Problem

_MOST_RETUNINGS = 60


class LinearMethod(Method):
    escaping = False
    """Whether the objective has been found to have no optimum."""

    def __init__(self, problem: Problem, judge: Judge) -> None:
        self.problem, self.judge = problem, judge
        self.retuning = problem.loss.name == "huber" and problem.objective.threshold is None
        problem.secant = 0.3 if problem.loss.name == "huber" else 1e-4
        self._retunings = 0
        self._spread = self._null_threshold = 0.0

    @abstractmethod
    def advance(self, point: Evaluation) -> tuple[Evaluation, float] | None:
        """One pass."""

    def begin(self, x: ndarray | None) -> Evaluation:
        """Evaluate the starting point, which is the fit with no features unless one is given."""
        problem = self.problem
        if self.retuning:
            self._spread = problem.robust_threshold(problem.null_model())
            self._spread = self._spread or math.sqrt(problem.moments.squares(problem.intercept)[-1]) or 1.0
            problem.threshold = self._spread if x is None else problem.robust_threshold(x) or self._spread
        return self.judge.null if x is None else problem.evaluate(x)

    def step(self, point: Point) -> tuple[Evaluation, float] | None:
        assert isinstance(point, Evaluation)
        moved = self.advance(point)
        if not self.retuning:
            return moved
        point, step = moved or (point, 0.0)
        before = self.problem.threshold
        after = max(self.problem.robust_threshold(point.x), self._least_threshold(point.x))
        change, self._retunings = abs(after - before) / before, self._retunings + 1
        precision = max(1e-9, 0.1 * math.sqrt(self.judge.tol * self.judge.polish))
        if change <= precision and self.judge.excess(point) <= 1:
            self.retuning = False
            return point, step
        if self._retunings > _MOST_RETUNINGS:  # Medians can cycle on a few rows; closing in ends that.
            after = before + (after - before) * 0.8 ** (self._retunings - _MOST_RETUNINGS)
            self.retuning = abs(after - before) > 1e-6 * before or self.judge.excess(point) > 1e6
        self.problem.threshold = after
        if not 0.7 * after < self._null_threshold < 1.5 * after:
            self._null_threshold = after
            self.judge.objective_changed()
        return self.problem.evaluate(point.x), step

    def _least_threshold(self, x: ndarray) -> float:
        """Once half the rows are fitted exactly the residuals have no scale left to give."""
        explained = math.sqrt(self.problem.squares @ x[:-1] ** 2)
        rounding = 1e-12 * self._spread + 1e-14 * (abs(self.problem.level) + abs(x[-1]))
        return max(1e-7 * min(explained, self._spread), rounding)

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        assert isinstance(point, Evaluation)
        return None if self.retuning else self.judge.verdict(point, stalled)

    def describe(self, point: Point) -> tuple[ndarray, float]:
        problem, slope = self.problem, point.gradient[-1]
        gradient = point.gradient[:-1] + problem.centre * slope
        if problem.objective.has_l1:
            gradient = least_subgradient(gradient, point.x[:-1], problem.penalty.l1)
        return problem.to_user(point.x), math.sqrt(gradient @ gradient + slope * slope)
