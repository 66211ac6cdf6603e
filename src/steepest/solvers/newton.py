"""Newton's method, with any way of solving with the Hessian. It is also every descent that needs no rate.

Each pass asks for an approximate Newton direction: from the Hessian alone, or from a sweep of stochastic
steps that it preconditions. L-BFGS corrects it by recent steps, and a line search sets its length.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.linalg.hessian import Hessian, Quadratic
from steepest.penalties.elastic_net import Penalty
from steepest.solvers import orthants
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Diagonal, Whole
from steepest.solvers.driver import Limits, Point, Stop, descend
from steepest.solvers.lbfgs import LBFGS
from steepest.solvers.line_search import search
from steepest.solvers.model_method import LEAST_DAMPING, ModelMethod
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.svrg import SVRG

_MOST_FAILURES = 8
_NO_RECORDS = np.inf, np.inf, np.nan


class Newton(ModelMethod):
    def __init__(
        self,
        problem: Problem,
        test: ConvergenceTest,
        measure: Diagonal,
        seeds: Iterator[int],
        sweeps: SVRG | None = None,
    ) -> None:
        super().__init__(problem, test, measure, seeds)
        self.sweeps = sweeps
        # Its pairs take a fiftieth of the room of the data, or of two million cells.
        room = max(problem.data.shape.cells, 2_000_000) // (
            100 * (problem.size + 1) * problem.family.predictors
        )
        self.memory = LBFGS(min(max(room, 3), 20))
        self._face: tuple[Hessian, ndarray, Hessian] | None = None
        self._doubtful = self._reweighed = False
        self.passes = self._inferred = 0
        self._failures, self._records, self._evaluated = 0.0, _NO_RECORDS, np.inf

    def begin(self, x: ndarray | None) -> Evaluation:
        if x is None:
            return super().begin(x)
        if len(x) > 1 and self.problem.penalty.is_smooth:  # What all classes share can only add to J.
            x = x - x.mean(axis=0)
        point = super().begin(x * np.append(self.problem.squares > 0, 1))
        # An exponential that starts far too high comes down by only one unit per pass.
        hopeless = self.problem.family.max_curvature == np.inf and not point.value <= 10 * self.null.value
        return self.featureless if hopeless else point

    def begin_on(self, few: Dataset) -> Evaluation:
        """Take the first, long steps on a few of the rows."""
        problem = self.problem.on(few).with_ridge(1 / few.shape.rows)
        whole = type(self.measure)()
        pilot = Newton(problem, ConvergenceTest(tol=1e-3, margin=4.0, rigorous=False), whole, self.seeds)
        # The fit with no features only sets scales, for which the sample's will do.
        first = pilot.begin(None)
        self.null = null = pilot.null
        point = self.begin(descend(pilot, first, Limits(max_iter=12)).point.x)
        if point is not null and point.value < null.value:
            return point
        del self.null
        return self.begin(None)

    def adopt(self, point: Evaluation, hessian: Hessian | None) -> None:
        """Begin at a point that is all but optimal, which then sets the scale in place of the null model."""
        self.null, self.hessian, self.measured_at, self.passes = point, hessian, point if hessian else None, 2

    def under(self, penalty: Penalty, point: Evaluation) -> Evaluation:
        """Go on from this point under another penalty, with what is known of the loss's curvature."""
        before, self.problem = self.problem.penalty, replace(self.problem, penalty=penalty)
        self.hessian = self.hessian and replace(self.hessian, penalty=penalty)
        self.measured_at = self.problem.revalued(self.measured_at or point, before)
        self.memory.clear()
        self.passes, self._records = 0, _NO_RECORDS
        return self.problem.revalued(point, before)

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        """Where there is no optimum, go on to that under a faint ridge, which depends on the data alone."""
        stop, measure = super().verdict(point, stalled), self.measure
        if stop is not Stop.NO_OPTIMUM or stalled or self.has_no_optimum or not isinstance(measure, Whole):
            return stop
        # The gap between the classes narrows as 1/rows, and must still be resolved.
        faint = float(np.clip(1e-2 / min(max(self.problem.weight, 1.0), 1e6) ** 3, 1e-18, 1e-8))
        self.problem = self.problem.with_ridge(faint * self.null.curvature)
        self.test = replace(
            self.test, polish=min(self.test.polish, 1.0 if measure.is_sampled(self.problem) else 1e-6)
        )
        self.has_no_optimum = self._reweighed = True
        self._records = _NO_RECORDS
        return None

    def advance(self, point: Evaluation) -> tuple[Evaluation, float] | None:
        if self._reweighed:
            point, self._reweighed, self._doubtful = self.problem.evaluate(point.x), False, True
        self.passes += 1
        self._refresh(point)
        model = self.expand(point)
        moved = (
            self._move(point, model, self._direction(point, model)) if model.gap > 0 and point.value else None
        )
        there, length = moved or (point, 0.0)
        if self.sweeps:
            self.sweeps.learn(length)
        if self._is_stuck(there, failed=moved is None):
            return None
        gain = self.expand(there).gap / max(model.gap, 1e-300)
        self._doubtful = model.hessian.is_full and (not 0.5 <= length <= 2 or gain > 0.05)
        if self.problem.family.is_piecewise:
            # Steps that the line search had to cut call for more damping, and full ones for less.
            factor = 0.2 if length > 0.7 else 1 / max(length, 0.1)
            self.damping = min(max(self.damping * factor, LEAST_DAMPING), 1.0)
        if moved:
            self.memory.record(there.x - point.x, there.gradient - point.gradient)
        else:
            self.memory.clear()
        return there, length

    def _is_stuck(self, point: Evaluation, failed: bool) -> bool:
        """Whether passes have stopped setting records for either the value or the gap."""
        model, parameter = self.expand(point), self.problem.family.parameter
        gap, (value, least_gap, then) = model.gap, self._records
        if then != parameter:
            self._records, self._failures = (point.value, gap, parameter), 0
        elif point.value < value - 1e-12 * abs(value) or gap < 0.5 * least_gap:
            self._records, self._failures = (min(value, point.value), min(gap, least_gap), parameter), 0
        else:
            # Without the whole matrix, the gap rises and falls for many passes on its way down.
            self._failures += 1 if model.hessian.is_full or failed else 0.05
        return (failed and gap == 0) or self._failures >= (2 if self.excess(point) <= 1 else _MOST_FAILURES)

    def _refresh(self, point: Evaluation) -> None:
        """Measure the Hessian again if the curvature has changed."""
        old = self.hessian
        due = old is None or (not old.is_to_scale and self.measure.is_due(self.passes))
        stale = due or self._doubtful or self.drift(point) > self.measure.drift
        if stale and self.remeasure(point).is_to_scale and not self.problem.family.is_quadratic:
            self.memory.clear()

    def _direction(self, point: Evaluation, model: Quadratic) -> ndarray:
        hessian, smooth = model.hessian, self.problem.penalty.is_smooth
        if (
            not (smooth or self.sweeps)
            and hessian.settles(point.x)
            and (hessian.is_full or not self._failures)
        ):
            return model.step
        if self._failures or not smooth:
            hessian = hessian.fallback()
        if smooth:
            return self._solve(point, hessian, -point.gradient)

        def solve_on(face: ndarray, downhill: ndarray, free: ndarray) -> ndarray:
            known = self._face
            if known is None or known[0] is not model.hessian or not np.array_equal(known[1], face):
                self._face = known = model.hessian, face, hessian.on(face)
                if hessian.is_full:
                    self.memory.clear()
            return self._solve(point, known[2], downhill, free)

        return orthants.direction(
            model if hessian is model.hessian else replace(model, hessian=hessian), solve_on
        )

    def _solve(
        self, point: Evaluation, hessian: Hessian, downhill: ndarray, free: ndarray | None = None
    ) -> ndarray:
        stretch, sweeps = 1.0 if hessian.is_to_scale else self.memory.stretch(hessian.solve), self.sweeps

        def inverse(own: ndarray) -> ndarray:
            if sweeps is None:
                return stretch * hessian.solve(own)
            return sweeps.solve(self.problem, point, hessian, self.damping, own, stretch)

        return self.memory.solve(downhill, inverse, free)

    def _move(self, point: Evaluation, model: Quadratic, step: ndarray) -> tuple[Evaluation, float] | None:
        problem, smooth = self.problem, self.problem.penalty.is_smooth
        if not np.isfinite(step).all():
            return None
        if problem.family.is_quadratic and smooth:
            return self._move_exactly(point, step)
        if not (slope := model.slope(step)) < 0:
            return None
        coef, kink = point.x[:, :-1], problem.penalty.rise(point.x[:, :-1], step[:, :-1])

        def trial(length: float) -> tuple[Evaluation, float]:
            there = problem.evaluate(problem.moved(point.x, length * step))
            return there, float(np.vdot(there.gradient, step) + kink)

        # Only a full step puts a coefficient exactly at a kink, and the face ends there.
        longest = 1e6 if smooth else 1.0 if problem.penalty.is_crossed(coef, 3 * step[:, :-1]) else 2.5
        # Newton's first steps fall well short, and a trial costs less than another Hessian.
        early = self.passes <= 2 and self.sweeps is None and model.hessian.is_full
        return search(trial, point.value, slope, longest, 0.15 if early else 0.7)

    def _move_exactly(self, point: Evaluation, step: ndarray) -> tuple[Evaluation, float] | None:
        """On a quadratic, one pass gives the best length, and the value and gradient there."""
        change = self.problem.hessian_times(step)
        slope, curvature = float(np.vdot(point.gradient, step)), float(np.vdot(step, change))
        if not 0 < curvature < np.inf:
            return None
        length = -slope / curvature
        value = point.value + 0.5 * length * slope
        there = replace(
            point, x=point.x + length * step, value=value, gradient=point.gradient + length * change
        )
        self._evaluated = point.value if self._inferred == 0 else self._evaluated
        self._inferred += 1
        # Updates gather rounding errors, so after many, or a great fall, the data has the last word.
        if value < 1e-8 * self._evaluated or (self._inferred > 12 and self.excess(there) <= self.test.polish):
            there, self._inferred = self.problem.evaluate(there.x), 0
        return there, length
