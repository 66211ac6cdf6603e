"""A family's nuisance parameter, such as Huber's threshold, which is estimated afresh after each pass."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.medians import median
from steepest.solvers.problem import Problem

_MOST_ROUNDS = 60


def _eta(problem: Problem, x: ndarray) -> Callable[[Block], ndarray]:
    predictor = problem.predictor(x, problem.centre[: problem.data.shape.dense])
    predictor = predictor._replace(intercept=predictor.intercept + predictor.level)
    return lambda block: linear_predictor(block, predictor)[0]


def estimate(problem: Problem, x: ndarray, near: tuple[float, float] | None = None) -> float:
    return problem.family.estimate(problem.data, _eta(problem, x), problem.weight, near)


def spread(problem: Problem, x: ndarray) -> float:
    """The residuals' median size or, where most are 0, their mean size."""
    eta = _eta(problem, x)

    def sizes(block: Block) -> ndarray:
        with np.errstate(all="ignore"):
            return np.where(block.row_weights() > 0, np.abs(block.y[:, 0] - eta(block)), 0)

    usual = median(problem.data, sizes, problem.weight)
    return (
        usual or problem.data.reduce(lambda block: float(block.row_weights() @ sizes(block))) / problem.weight
    )


def revised(problem: Problem, x: ndarray, share: float) -> float:
    return problem.family.revised(problem.data, _eta(problem, x), problem.weight, share)


class Tuner:
    """Follows a parameter to its fixed point. That of a loss of the residual has the target's units."""

    def __init__(self, problem: Problem, null: ndarray) -> None:
        self.spread = estimate(problem, null)
        if problem.family.is_location and not self.spread:
            self.spread = math.sqrt(problem.moments.squares(problem.intercept)[-1]) or 1.0
        self.rounds, self._last, self._change = 0, 0.0, math.inf

    def first(self, problem: Problem, x: ndarray | None) -> float:
        return (0.0 if x is None else estimate(problem, x)) or self.spread

    def propose(self, problem: Problem, x: ndarray) -> float:
        if not problem.family.is_location:
            return estimate(problem, x, (problem.family.parameter,) * 2)
        # Estimates close in, so the next is likely to be nearer to the last than that was.
        last = self._last
        reach = min(max(0.5 * self._change, last * 600 / problem.moments.rows), 0.6 * last)
        found = estimate(problem, x, (last - reach, last + reach) if self._change < math.inf else None)
        self.rounds, self._last = self.rounds + 1, found
        self._change = abs(found - (last or self.spread))
        # Once half the rows are fitted exactly the residuals have no scale left to give.
        explained = math.sqrt((x[:, :-1] ** 2 @ problem.squares).sum())
        rounding = 1e-12 * self.spread + 1e-14 * (abs(problem.level) + float(np.abs(x[:, -1]).max()))
        return max(found, 1e-7 * min(explained, self.spread), rounding)

    @property
    def share(self) -> float:
        """Of each proposed change that is taken. Medians can cycle on a few rows; closing in ends that."""
        return 0.8 ** max(0, self.rounds - _MOST_ROUNDS)
