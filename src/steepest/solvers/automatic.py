"""Descent that needs no learning rate.

Each pass asks for an approximate Newton direction: from the metric alone in batch descent, or from a
sweep of stochastic steps. Recent steps correct that direction, and a line search sets its length. An L1
penalty is smooth once the signs are fixed, so the direction is sought on that face of the space.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.solvers.driver import Point, Stop
from steepest.solvers.judge import HUBER_SECANT, Judge
from steepest.solvers.line_search import Memory, search
from steepest.solvers.linear import LinearMethod
from steepest.solvers.metric import Metric, least_subgradient
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.svrg import Sweeps

_MOST_FAILURES = 8


class Automatic(LinearMethod):
    def __init__(self, problem: Problem, judge: Judge, sweeps: Sweeps | None = None) -> None:
        super().__init__(problem, judge)
        self.sweeps = sweeps
        cells = max(problem.data.shape.cells, 2_000_000)
        self.memory = Memory(min(max(cells // (100 * (problem.size + 1)), 3), 20))
        self._face: tuple[Metric, Metric] | None = None
        self._doubtful = self._reweighed = False
        self.passes = self._inferred = 0
        self.failures, self._records = 0.0, (np.inf, np.inf, np.nan)
        self._evaluated = np.inf

    def begin(self, x: ndarray | None) -> Evaluation:
        if x is None:
            return super().begin(x)
        point = super().begin(x * np.append(self.problem.squares > 0, 1))
        # An exponential that starts far too high comes down by only one unit per pass.
        hopeless = self.problem.loss.curvature is None and not point.value <= 10 * self.judge.null.value
        return self.judge.null if hopeless else point

    def repenalise(self, alpha: float, point: Evaluation) -> Evaluation:
        """Go on from this point under another penalty, with what is known of the loss's curvature."""
        judge, old = self.judge, self.judge.metric
        point, then = self.problem.repenalise(alpha, point, judge.measured_at or point)
        judge.metric, judge.measured_at = old and old.repenalised(), then
        self.memory.clear()
        self.passes, self._records = 0, (np.inf, np.inf, np.nan)
        return point

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        """Where there is no optimum, go on to that under a faint ridge, which depends on the data alone."""
        stop, judge = super().verdict(point, stalled), self.judge
        if (
            stop is Stop.NO_OPTIMUM
            and not (stalled or self.escaping)
            and judge.metric
            and judge.metric.is_full
        ):
            self.escaping = True
            # The gap between the classes narrows as 1/rows, and must still be resolved.
            faint = float(np.clip(1e-2 / min(max(self.problem.weight, 1.0), 1e6) ** 3, 1e-18, 1e-8))
            self.problem.add_ridge(faint * judge.null.curvature)
            judge.polish = min(judge.polish, 1e-6 if judge.sample == np.inf else 1.0)
            self._reweighed, self._records = True, (np.inf, np.inf, np.nan)
            return None
        return stop

    def advance(self, point: Evaluation) -> tuple[Evaluation, float] | None:
        if self._reweighed:
            point, self._reweighed, self._doubtful = self.problem.evaluate(point.x), False, True
        self.passes += 1
        metric = self._metric(point)
        before = metric.gap(point)
        moved = self.move(point, self.direction(point, metric)) if before > 0 and point.value != 0 else None
        there, length = moved or (point, 0.0)
        if self.sweeps:
            self.sweeps.learn(length)
        if self._is_stuck(there, metric, failed=moved is None):
            return None
        self._doubtful = metric.is_full and (not 0.5 <= length <= 2 or metric.gap(there) > 0.05 * before)
        if self.problem.loss.name == "huber":
            # Steps that the line search had to cut call for more of the secant, and full ones for less.
            factor = 0.2 if length > 0.7 else 1 / max(length, 0.1)
            self.problem.secant = float(np.clip(self.problem.secant * factor, HUBER_SECANT, 1))
        if moved:
            self.memory.record(there.x - point.x, there.gradient - point.gradient)
        else:
            self.memory.clear()
        return there, length

    def _is_stuck(self, point: Evaluation, metric: Metric, failed: bool) -> bool:
        """Whether passes have stopped setting records for either the value or the gap."""
        gap, (value, least_gap, threshold) = metric.gap(point), self._records
        if threshold != self.problem.threshold:
            self._records, self.failures = (point.value, gap, self.problem.threshold), 0
        elif point.value < value - 1e-12 * abs(value) or gap < 0.5 * least_gap:
            self._records, self.failures = (min(value, point.value), min(gap, least_gap), threshold), 0
        else:
            # Without the whole matrix, the gap rises and falls for many passes on its way down.
            self.failures += 1 if metric.is_full or failed else 0.05
        allowed = 2 if self.judge.excess(point) <= 1 else _MOST_FAILURES
        return (failed and gap == 0) or self.failures >= allowed

    def _metric(self, point: Evaluation) -> Metric:
        """The metric, measured again if the curvature has changed."""
        if (old := self.judge.metric) is not None and not self.is_stale(point, old):
            return old
        metric = self.judge.measure(point)
        if metric.is_full and not self.problem.is_quadratic:
            self.memory.clear()
        return metric

    def is_stale(self, point: Evaluation, metric: Metric) -> bool:
        cheap = metric.is_full and self.problem.data.shape.cells < 200_000
        due = not metric.is_full and self.passes.bit_count() == 1
        return due or self._doubtful or self.judge.drift(point) > (0.02 if cheap else 0.2)

    def _inverse(self, point: Evaluation, metric: Metric) -> Callable[[ndarray], ndarray]:
        stretch = 1.0 if metric.is_full else self.memory.stretch(metric.solve)
        if (sweeps := self.sweeps) is None:
            return lambda pull: stretch * metric.solve(pull)
        return lambda pull: sweeps.solve(point, metric, pull, stretch)

    def direction(self, point: Evaluation, metric: Metric) -> ndarray:
        if not self.problem.objective.has_l1:
            return self.memory.solve(-point.gradient, self._inverse(point, metric))
        if metric.is_full and not metric.sampled and self.sweeps is None:
            return metric.newton_step(point)
        coef, l1 = point.x[:-1], self.problem.penalty.l1
        proximal, leaving, pull = metric.newton_step(point), np.zeros(coef.size + 1), -point.gradient
        signs = np.sign(coef + proximal[:-1])
        if metric.is_full:
            leaving[:-1] = np.where(signs == 0, -coef, 0)
            leaving[-1] = -metric.shift @ leaving[:-1]
            pull[:-1] -= metric.gram @ leaving[:-1]
        else:
            signs = np.where(coef != 0, np.sign(coef), signs)
        face, free = self._on(metric, (signs != 0) & metric.free), np.append(signs != 0, True)
        pull[:-1] -= l1 * signs
        smooth = self.memory.solve(pull * free, self._inverse(point, face), free)
        if not metric.is_full:
            steepest = least_subgradient(metric.separate(point.gradient), coef, l1)
            smooth[:-1] *= (coef != 0) | (smooth[:-1] * steepest < 0)
        promised = self._slope(point, proximal) if metric.is_full else -pull @ smooth
        for length in 0.5 ** np.arange(1 if metric.is_full else 30):
            step = leaving + length * smooth
            step[:-1] = np.where((coef + step[:-1]) * signs > 0, step[:-1], -coef)
            if (slope := self._slope(point, step)) < 0.3 * length * promised < 0:
                # On a face that is all but singular, a step can be steep and yet far too long.
                return proximal if metric.is_full and metric.bend(step) > -10 * slope else step
        return proximal

    def _on(self, metric: Metric, free: ndarray) -> Metric:
        if self._face is None or self._face[0] is not metric or not np.array_equal(self._face[1].free, free):
            self._face = metric, metric.on(free)
            if metric.is_full:
                self.memory.clear()
        return self._face[1]

    def _slope(self, point: Evaluation, step: ndarray) -> float:
        """J's slope along a step, with the L1 term's taken over its whole length."""
        if not self.problem.objective.has_l1:
            return float(point.gradient @ step)
        coef, l1 = point.x[:-1], self.problem.penalty.l1
        moved = coef + step[:-1]
        change = np.where(coef * moved > 0, np.sign(coef) * step[:-1], np.abs(moved) - np.abs(coef))
        return float(point.gradient @ step + l1 @ change)

    def move(self, point: Evaluation, step: ndarray) -> tuple[Evaluation, float] | None:
        problem, has_l1 = self.problem, self.problem.objective.has_l1
        if not np.isfinite(step).all():
            return None
        if problem.is_quadratic and not has_l1:
            return self._move_exactly(point, step)
        slope = self._slope(point, step)
        if not slope < 0:
            return None
        kink = slope - point.gradient @ step

        def trial(length: float) -> tuple[Evaluation, float]:
            there = problem.evaluate(point.x + length * step)
            return there, float(there.gradient @ step + kink)

        # Only a full step puts a coefficient exactly at 0, and the face ends there.
        shrinking = has_l1 and (point.x[:-1] * (point.x[:-1] + 3 * step[:-1]) < 0).any()
        longest = 1.0 if shrinking else 2.5 if has_l1 else 1e6
        # Newton's first steps fall well short, and a trial costs less than another Hessian.
        early = self.passes <= 2 and self.sweeps is None and self.judge.sample is not None
        return search(trial, point.value, slope, longest, 0.15 if early else 0.7)

    def _move_exactly(self, point: Evaluation, step: ndarray) -> tuple[Evaluation, float] | None:
        """On a quadratic, one pass gives the best length, and the value and gradient there."""
        change = self.problem.hessian_times(step)
        slope, bend = float(point.gradient @ step), float(step @ change)
        if not 0 < bend < np.inf:
            return None
        length = -slope / bend
        value = point.value + 0.5 * length * slope
        there = replace(
            point, x=point.x + length * step, value=value, gradient=point.gradient + length * change
        )
        self._evaluated = point.value if self._inferred == 0 else self._evaluated
        self._inferred += 1
        # Updates gather rounding errors, so after many, or a great fall, the data has the last word.
        if value < 1e-8 * self._evaluated or (
            self._inferred > 12 and self.judge.excess(there) <= self.judge.polish
        ):
            there, self._inferred = self.problem.evaluate(there.x), 0
        return there, length
