"""The steps of `gd`, of `coordinate`, and of an update rule that was given no rate."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.settings import Settings
from steepest.core.update_rules import AdaGrad
from steepest.data.arrays import Arrays
from steepest.kernels.memory import padded
from steepest.linalg.cholesky import CholeskyHessian
from steepest.solvers import safe_rates
from steepest.solvers.line_search import search
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.relay import Opening
from steepest.solvers.rule_state import RuleState
from steepest.solvers.updater import Updater

_GROWTH = 1.2
"""Each line search starts from this multiple of the last rate, so that the rate can rise as well as fall."""
_MOST_TRIALS = 60
_LEAST_RATE = 1e-3
"""At this share of its first rate, a rule has all but stopped."""


def _reciprocal(squares: ndarray) -> ndarray:
    """0 for a constant column, which takes no steps."""
    return np.divide(1, squares, out=np.zeros(squares.size), where=squares > 0)


class Accelerated(Opening):
    """Nesterov's method on z-scores, with Beck and Teboulle's backtracking and proximal step (2009).

    The momentum builds up, and is dropped whenever it would raise the loss (O'Donoghue and Candès, 2015).
    """

    account = "gradient steps on z-scores, with a line search and momentum"

    def __init__(self, problem: Problem) -> None:
        self.scale = np.append(_reciprocal(problem.squares), 1)
        self.rate, self.run = 0.0, 0
        self.last: Evaluation | None = None

    def advance(self, method: ModelMethod, point: Evaluation) -> tuple[Evaluation, float] | None:
        problem, there = method.problem, None
        if not self.rate:  # Half of what any one column would allow by itself.
            ridge = (problem.penalty.l2 * self.scale[:-1]).max(initial=0)
            self.rate = (
                0.5 / (min(max(point.curvature, 1e-8), problem.family.max_curvature) + ridge) / _GROWTH
            )
        if self.last is not None:
            self.run += 1
            there = self._downhill(problem, _beyond(problem, self.last, point, self.run / (self.run + 3)))
        if there is None or not there.value < point.value:
            self.run, there = 0, self._downhill(problem, point)
        self.last = point
        return (there, self.rate) if there is not None and there.value < point.value else None

    def _downhill(self, problem: Problem, point: Evaluation) -> Evaluation | None:
        """Shorten the step until the loss is under the parabola that its rate assumes."""
        rate, moving = self.rate * _GROWTH, self.scale > 0
        for _ in range(_MOST_TRIALS if math.isfinite(point.value) else 0):
            x = point.x - rate * self.scale * point.gradient
            x[:, :-1] = problem.penalty.proximal(x[:, :-1], rate * self.scale[:-1])
            there, step = problem.evaluate(x), x - point.x
            slope = np.vdot(point.gradient, step) + problem.penalty.rise(point.x[:, :-1], step[:, :-1])
            length = float((step[:, moving] ** 2 / self.scale[moving]).sum())
            bend = 2 * (there.value - point.value - slope)
            if rate * bend <= length:
                self.rate = rate
                return there
            if -slope <= 1e-15 * point.value:
                break
            rate = max(0.1 * rate, min(0.7 * rate, length / bend))
        return None


def _beyond(problem: Problem, last: Evaluation, point: Evaluation, share: float) -> Evaluation:
    """The point after a further share of the last step. On a quadratic that takes no pass."""
    step = share * (point.x - last.x)
    if not problem.family.is_quadratic:
        return problem.evaluate(point.x + step)
    change = share * (point.gradient - last.gradient)
    rise = np.vdot(point.gradient + change / 2, step) + problem.penalty.rise(point.x[:, :-1], step[:, :-1])
    return replace(point, x=point.x + step, value=point.value + rise, gradient=point.gradient + change)


class Cyclic(Opening):
    """Each coefficient in turn goes to its best on the quadratic model, as in glmnet."""

    account = "one coefficient at a time"

    def advance(self, method: ModelMethod, point: Evaluation) -> tuple[Evaluation, float] | None:
        problem, hessian = method.problem, method.remeasure(point)
        assert isinstance(hessian, CholeskyHessian)
        penalty, before, coef = problem.penalty, point.x[:, :-1], point.x[:, :-1].copy()
        for own, gradient in zip(coef, hessian.separate(point.gradient) - penalty.l2 * before, strict=True):
            kernels.coordinates.descend(
                hessian.gram, penalty.l1, penalty.l2, penalty.box, own, padded(gradient), 1
            )
        step = hessian.rejoin(coef - before, -point.gradient)
        kink = penalty.rise(before, step[:, :-1])

        def trial(length: float) -> tuple[Evaluation, float]:
            there = problem.evaluate(problem.moved(point.x, length * step))
            return there, float(np.vdot(there.gradient, step) + kink)

        slope = method.expand(point).slope(step)
        return search(trial, point.value, slope, longest=1.0) if slope < 0 else None


class ChosenRate(Opening):
    """The published updates on z-scores, from a safe rate that is lowered whenever a pass raises the loss.

    In a stream, the rule goes on from `state`, at a rate that falls as 1/√chunks, as AdaGrad's steps do.
    """

    def __init__(self, problem: Problem, settings: Settings, seeds: Iterator[int]) -> None:
        centre = problem.centre.copy()
        if isinstance(settings.rule, AdaGrad) and settings.solver != "gd":
            centre[problem.data.shape.dense :] = 0  # Centred, every sparse column would be in every row.
        squares = (problem.squares + (problem.centre - centre) ** 2) * (problem.squares > 0)
        self.updater, self.seeds = Updater(problem, settings, 0.0, centre, _reciprocal(squares) ** 0.5), seeds
        self.rate, self.share = 0.0, 1.0

    def resume(self, state: RuleState | None, chunks: float, fading: float) -> None:
        """`chunks` is the weight of all the rows over that of these, and `fading` scales the past's."""
        state, shrinks = state or self.updater.state, isinstance(self.updater.rule, AdaGrad)
        self.updater.state = state._replace(squares=fading * state.squares) if shrinks else state
        self.share = 1.0 if shrinks else chunks**-0.5

    @property
    def account(self) -> str:
        first, last = self.updater.first_rate, self.updater.last_rate
        lowered = f", lowered to {last:.3g}" if last != first else ""
        return f"{self.updater.rule} updates on z-scores at the rate {first:.3g}{lowered}"

    def _choose(self, method: ModelMethod, point: Evaluation) -> float:
        problem, updater = method.problem, self.updater
        few = problem.data.sample(safe_rates.SAMPLE) if problem.data.shape.rows > safe_rates.SAMPLE else None
        sample = problem if few is None else problem.on(Arrays(few, 1))
        if not updater.constants.share:
            bound = problem.family.max_curvature
            return safe_rates.for_gradients(
                updater, sample, bound if bound < np.inf else 3 * point.curvature, 1e-3
            )
        # Epsilon is compared with gradients, so it must have their unit.
        unit = safe_rates.distance_to_go(problem, point) * max(point.curvature, 1e-100)
        updater.constants = updater.constants._replace(epsilon=updater.constants.epsilon * unit)
        return safe_rates.for_signs(updater, sample, point)

    def advance(self, method: ModelMethod, point: Evaluation) -> tuple[Evaluation, float] | None:
        problem, updater, rule = method.problem, self.updater, self.updater.constants
        self.rate = self.rate or self.share * self._choose(method, point)
        for _ in range(_MOST_TRIALS):
            updater.rate, before = self.rate, updater.state
            x = updater.advance(problem, point, next(self.seeds)).x
            if len(x) > 1 and problem.penalty.is_smooth:
                # What all classes share changes no probability, and a ridge wants it 0.
                x = x - x.mean(axis=0)
            there = problem.evaluate(x)
            if there.value <= max(point.value, 1.5 * method.null.value):
                break
            updater.take_back(before)
            self.rate /= 4
        else:
            return None
        updater.first_rate, made = updater.first_rate or self.rate, updater.state.updates - before.updates
        is_stable = not (updater.batch_size or rule.share) and problem.family.max_curvature < np.inf
        if there.value >= point.value and not is_stable:  # Momentum overshoots for some updates by design.
            self.rate = max(
                self.rate * 0.5 ** min(1, made * (1 - rule.momentum)), _LEAST_RATE * updater.first_rate
            )
            self.is_spent = self.rate == _LEAST_RATE * updater.first_rate
        return there, updater.last_rate
