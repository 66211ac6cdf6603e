"""The step rules. A rate that the user gives is obeyed to the letter."""

import math

import numpy as np
from numpy import ndarray

from steepest.core.schedules import Rate, rates
from steepest.optimize.function import Function, scale_of
from steepest.solvers.driver import Point
from steepest.solvers.lbfgs import LBFGS
from steepest.solvers.line_search import search

_MEMORY_CELLS = 1 << 13
"""More pairs save steps, and cost little while they stay in cache."""
Move = tuple[Point, float] | None
"""The next point and the step size that led to it, or None if nothing is better."""


class Rule:
    """Steepest descent with a line search."""

    def __init__(self, function: Function, rate: Rate | None, momentum: float) -> None:
        self.function, self.rate, self.momentum = function, rate, momentum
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
            ahead = self.function.at(point.x + self.momentum * self.velocity)
            moved = super().step(ahead) if np.isfinite(ahead.gradient).all() else None
        if moved is None or not moved[0].value < point.value:
            moved = super().step(point)
        self.velocity = moved[0].x - point.x if moved else None
        return moved


class HeavyBall(Rule):
    """v ← momentum·v + g, then x ← x − rate·v (Polyak, 1964). With no momentum, plain descent."""

    def restart(self) -> None:
        self.updates, self.mean = 0, np.zeros(self.function.steps.size)

    def step(self, point: Point) -> Move:
        rate = self._rate(point)
        self.updates += 1
        return self.function.at(point.x - rate * self._direction(point.gradient)), rate

    def _rate(self, point: Point) -> float:
        assert self.rate is not None
        return float(rates(self.rate, self.updates, 1)[0])

    def _direction(self, gradient: ndarray) -> ndarray:
        self.mean = self.momentum * self.mean + gradient
        return self.mean


class Adam(HeavyBall):
    """Kingma and Ba (2015), with β₁ = momentum, β₂ = 0.999 and ε = 1e-8."""

    def restart(self) -> None:
        super().restart()
        self.square = np.zeros(self.mean.size)
        self.last_rate, self.best, self.waited = 0.0, math.inf, 0

    def _rate(self, point: Point) -> float:
        """If none is given: a tenth of the start's size, halved whenever 50 steps bring no new low."""
        if self.rate is not None:
            return super()._rate(point)
        self.waited = 0 if point.value < self.best else self.waited + 1
        self.best = min(self.best, point.value)
        self.last_rate = self.last_rate or 0.1 * float(scale_of(point.x).max())
        self.last_rate /= 2 if self.waited % 50 == 49 else 1
        return self.last_rate

    def _direction(self, gradient: ndarray) -> ndarray:
        self.mean += (1 - self.momentum) * (gradient - self.mean)
        self.square += 0.001 * (gradient * gradient - self.square)
        mean, square = self.mean / (1 - self.momentum**self.updates), self.square / (1 - 0.999**self.updates)
        return mean / (np.sqrt(square) + 1e-8)


METHODS = ("auto", "lbfgs", "gd", "momentum", "adam")


def make_rule(method: str, function: Function, rate: Rate | None, momentum: float) -> Rule:
    searched = {"lbfgs": QuasiNewton, "gd": Rule, "momentum": SearchedMomentum}
    kind = Adam if method == "adam" else searched[method] if rate is None else HeavyBall
    return kind(function, rate, 0.0 if method == "gd" else momentum)
