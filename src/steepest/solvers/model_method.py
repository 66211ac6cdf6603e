"""What every descent on a linear model shares: the Hessian that it knows, its verdict and its units.

A method owns all that changes. Problems, Hessians and tests are frozen, and it replaces them.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.linalg.hessian import Hessian, Quadratic
from steepest.solvers import class_conditioning, conditioning, nuisance, separation
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Diagonal
from steepest.solvers.driver import Method, Point, Stop
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.updater import Updater

LEAST_DAMPING = 0.01
"""For piecewise losses. Near 0 gives Newton's method, and 1 the slower but surer reweighted least squares."""
_EDGE_PASSES = 25
_MOST_POLISHES = 30
"""Passes that may go on, for the coefficients' digits, once the tolerance is met."""


class ModelMethod(Method):
    updater: Updater | None = None
    """For a method whose steps are textbook updates."""

    def __init__(
        self, problem: Problem, test: ConvergenceTest, measure: Diagonal, seeds: Iterator[int]
    ) -> None:
        self.problem, self.test, self.measure, self.seeds = problem, test, measure.prepared(problem), seeds
        self.damping = 0.3 if problem.family.is_piecewise else 1e-4
        self.hessian: Hessian | None = None
        self.measured_at: Evaluation | None = None
        self.tuner: nuisance.Tuner | None = None
        self.has_no_optimum = False
        self._model: Quadratic | None = None
        self._flattest: float | None = None
        self._steps = 0
        self._verdicts = 0
        self._confirmed, self._polishes, self._null_parameter = False, 0, 0.0

    @abstractmethod
    def advance(self, point: Evaluation) -> tuple[Evaluation, float] | None:
        """One pass."""

    @lazy
    def _null_model(self) -> ndarray:
        return self.problem.null_model()

    @lazy
    def null(self) -> Evaluation:
        """The fit with no features."""
        return self.problem.evaluate(self._null_model)

    def begin(self, x: ndarray | None) -> Evaluation:
        """Evaluate the starting point, which is the fit with no features unless one is given."""
        if not self.problem.family.is_settled:
            self.tuner = nuisance.Tuner(self.problem, self._null_model)
            self.problem = self.problem.with_parameter(self.tuner.first(self.problem, x))
        return self.featureless if x is None else self.problem.evaluate(self.problem.within_bounds(x))

    @property
    def featureless(self) -> Evaluation:
        """The fit with no features, or as near to it as the bounds allow."""
        x = self.problem.within_bounds(self.null.x)
        return self.null if np.array_equal(x, self.null.x) else self.problem.evaluate(x)

    def step(self, point: Point) -> tuple[Evaluation, float] | None:
        assert isinstance(point, Evaluation)
        moved, self._steps = self.advance(point), self._steps + 1
        if (tuner := self.tuner) is None:
            return moved
        (point, step), before = moved or (point, 0.0), self.problem.family.parameter
        change = tuner.propose(self.problem, point.x) - before
        precision = max(1e-9, 0.1 * math.sqrt(self.test.tol * self.test.polish))
        if abs(change) <= precision * before and self.excess(point) <= 1:
            self.tuner = None
            return point, step
        after = before + tuner.share * change
        if tuner.share < 1 and abs(after - before) <= 1e-6 * before and self.excess(point) <= 1e6:
            self.tuner = None
        self.problem = self.problem.with_parameter(after)
        if not 0.7 * after < self._null_parameter < 1.5 * after:
            self._null_parameter, self._confirmed = after, False
            vars(self).pop("null", None)
        return self.problem.evaluate(point.x), step

    def remeasure(self, point: Evaluation) -> Hessian:
        if self.hessian is None or not (self.problem.family.is_quadratic or self.measured_at is point):
            hessian = self.measure(self.problem, point, self.damping, next(self.seeds))
            self.hessian = hessian if self._flattest is None else replace(hessian, flattest=self._flattest)
            self.measured_at = point
        return self.hessian

    def forget_if_stale(self, point: Evaluation) -> None:
        """For a method that needs the Hessian only to tell how far there is to go."""
        if self.hessian and not self.problem.family.is_quadratic and self.drift(point) > 0.5:
            self.hessian = None

    def drift(self, point: Evaluation) -> float:
        """How much the curvature may have changed since it was measured, relatively."""
        if (then := self.measured_at) is None:
            return math.inf
        moved = abs(np.vdot(point.x - then.x, point.gradient - then.gradient)) / max(point.curvature, 1e-100)
        change = abs(point.curvature - then.curvature) / max(then.curvature, 1e-100)
        return math.sqrt(moved) / (self.problem.family.reach * self.problem.unit) + change

    def expand(self, point: Evaluation) -> Quadratic:
        """The quadratic model about this point, by the Hessian at hand."""
        hessian, last = self.hessian or self.remeasure(point), self._model
        if last is None or last.hessian is not hessian or last.gradient is not point.gradient:
            self._model = last = Quadratic(hessian, point.x, point.value, point.gradient)
        return last

    def excess(self, point: Evaluation, strict: bool = True) -> float:
        return self.test.excess(self.problem, point, self.expand(point).gap, self.null.value, strict)

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        """After the line search stalls, accept the point if its gap is within the tolerance."""
        assert isinstance(point, Evaluation)
        problem, test = self.problem, self.test
        self._verdicts += 1
        # Only a mean that stays at the edge counts, and looking takes a pass.
        if self._verdicts % _EDGE_PASSES == 0 and problem.rows_at_edge(point.x):
            return Stop.AT_EDGE
        if self.tuner:
            return None
        if not test.rigorous:
            return Stop.CONVERGED if self.excess(point) <= 1 else None
        if separation.is_evident(problem, point):
            return Stop.NO_OPTIMUM
        if self.excess(point, not stalled) > 1:
            return None
        if not (self._confirmed or problem.family.is_quadratic):
            self.damping = min(self.damping, LEAST_DAMPING)
            if not self._hessian_holds(point):
                self.remeasure(point)
            if self.excess(point, not stalled) > 1:
                return None
            if (stop := test.confirm(problem, point, self.expand(point), stalled)) is not Stop.CONVERGED:
                return stop
            self._confirmed = test.polish < 1
        if self._flattest is None and test.rests_on_a_guess(
            problem, point, self.expand(point), self.null.value
        ):
            hessian, passes = self.expand(point).hessian, 200 + 5 * self._steps
            if len(point.x) > 1:
                self._flattest = class_conditioning.flattest(problem, point.x, hessian, self.measure, passes)
            else:
                weighted = problem.hessian_weighted(point.x, self.damping, point.curvature)
                self._flattest = conditioning.flattest(problem, weighted, hessian, passes)
            self.hessian = replace(hessian, flattest=self._flattest)
            if self.excess(point, not stalled) > 1:
                return None if self._flattest else Stop.UNPROVEN
        self._polishes += 1
        done = stalled or self.excess(point) <= test.polish or self._polishes > _MOST_POLISHES
        return Stop.CONVERGED if done else None

    def last_verdict(self, point: Point) -> Stop | None:
        """On a descent that was stopped from outside, which had no time for digits beyond the tolerance."""
        self.test = replace(self.test, polish=1.0)
        return self.verdict(point, stalled=False)

    @property
    def distance(self) -> float:
        """The last estimate of the gap over the tolerance."""
        return math.inf if self._model is None else self.test.distance(self._model, self.null.value)

    def _hessian_holds(self, point: Evaluation) -> bool:
        """Under a link, a row's curvature changes by at most the factor e^move."""
        then = self.measured_at
        if (
            then is None
            or then is point
            or self.problem.family.is_location
            or self.drift(point) > separation.FAR
        ):
            return False
        return self.problem.largest_move(point.x - then.x) <= separation.FAR

    def describe(self, point: Point) -> tuple[ndarray, float]:
        problem, slope = self.problem, point.gradient[:, -1:]
        gradient = problem.penalty.subgradient(
            point.gradient[:, :-1] + problem.centre * slope, point.x[:, :-1]
        )
        return problem.to_user(point.x).ravel(), math.sqrt(
            np.vdot(gradient, gradient) + np.vdot(slope, slope)
        )
