"""The step rules. A rate that the user gives is obeyed to the letter."""

import math

import numpy as np
from numpy import ndarray

from steepest.core.schedules import Rate, rates
from steepest.core.update_rules import RULES, Constants, Update
from steepest.kernels.directions import first_step
from steepest.optimize.function import Function, scale_of
from steepest.solvers.driver import Point
from steepest.solvers.lbfgs import LBFGS
from steepest.solvers.line_search import search
from steepest.solvers.rule_state import RuleState

_MEMORY_CELLS = 1 << 13
"""More pairs save steps, and cost little while they stay in cache."""
Move = tuple[Point, float] | None
"""The next point and the step size that led to it, or None if nothing is better."""


class Rule:
    """Steepest descent with a line search."""

    def __init__(self, function: Function, rate: Rate | None, constants: Constants) -> None:
        self.function, self.rate, self.constants = function, rate, constants
        self.restart()

    def restart(self) -> None:
        """Forget what earlier steps taught."""
        self.last_rate = 0.0

    def step(self, point: Point) -> Move:
        moved = self._downhill(point, self.last_rate) if self.last_rate else None
        moved = moved or self._downhill(point, 0.1 * scale_of(point.x).max() / np.abs(point.gradient).max())
        self.last_rate = moved[1] if moved else 0.0
        return moved

    def _downhill(self, point: Point, rate: float) -> Move:
        moved = self._along(point, -rate * point.gradient)
        return moved and (moved[0], rate * moved[1])

    def _along(self, point: Point, direction: ndarray) -> Move:
        ceiling = point.value + 1e-11 * abs(point.value)

        def trial(length: float) -> tuple[Point, float]:
            there = self.function.at(point.x + (direction if length == 1 else length * direction), ceiling)
            return there, -1.0 if there.value == -math.inf else float(there.gradient.dot(direction))

        slope = float(point.gradient.dot(direction))
        moved = search(trial, point.value, slope) if -math.inf < slope < 0 else None
        return moved if moved and (moved[0].value < point.value or (moved[0].x != point.x).any()) else None


class QuasiNewton(Rule):
    def restart(self) -> None:
        super().restart()
        size = self.function.steps.size
        self.memory = LBFGS(max(10, min(2 * size, 40, _MEMORY_CELLS // size)))

    def step(self, point: Point) -> Move:
        moved = None
        if self.memory.count:
            stretch = self.memory.stretch(lambda pull: pull)
            moved = self._along(point, self.memory.solve(-point.gradient, lambda pull: stretch * pull))
        if moved is None:
            self.restart()
            moved = super().step(point)
        if moved:
            self.memory.record(moved[0].x - point.x, moved[0].gradient - point.gradient)
        return moved


class SearchedMomentum(Rule):
    """Coast on a share of the last step, then search downhill; stop coasting when that loses ground.

    This is Nesterov's method with the restarts of O'Donoghue and Candès (2015).
    """

    def restart(self) -> None:
        super().restart()
        self.velocity: ndarray | None = None

    def step(self, point: Point) -> Move:
        moved = None
        if self.velocity is not None:
            ahead = self.function.at(point.x + self.constants.momentum * self.velocity)
            moved = super().step(ahead) if np.isfinite(ahead.gradient).all() else None
        if moved is None or not moved[0].value < point.value:
            moved = super().step(point)
        self.velocity = moved[0].x - point.x if moved else None
        return moved


class Textbook(Rule):
    """The published update, as linear models take it."""

    def restart(self) -> None:
        self.state = RuleState.fresh((self.function.steps.size,))
        self.last_rate, self.best, self.waited = 0.0, math.inf, 0

    def step(self, point: Point) -> Move:
        rate = self._rate(point)
        along, _, self.state = self.state.after(self.constants, point.gradient)
        return self.function.at(point.x - rate * along), rate

    def _rate(self, point: Point) -> float:
        """If none is given: a first step of a tenth of the start's size, halved when no new low comes."""
        if self.rate is not None:
            return float(rates(self.rate, self.state.updates, 1)[0])
        rule = self.constants
        self.waited = 0 if point.value < self.best else self.waited + 1
        self.best = min(self.best, point.value)
        share = 1.0 if rule.keep == 1 else 0.1  # AdaGrad's steps shrink by themselves.
        self.last_rate = self.last_rate or share * float(scale_of(point.x).max()) / first_step(rule)
        patience = 50 if rule.momentum else 5
        self.last_rate /= 2 if self.waited % patience == patience - 1 else 1
        return self.last_rate


METHODS = ("auto", "lbfgs", "gd", *RULES)


def make_rule(update: Update | None, function: Function, rate: Rate | None) -> Rule:
    """With no `update`, L-BFGS."""
    if update is None:
        return QuasiNewton(function, rate, Constants())
    rule = update.constants
    kind = Textbook if rate is not None or rule.share else SearchedMomentum if rule.momentum else Rule
    return kind(function, rate, rule)
