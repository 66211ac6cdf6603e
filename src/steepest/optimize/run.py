"""One descent from one start, and an honest account of how it ended."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.history import History, Progress
from steepest.core.schedules import Rate
from steepest.core.update_rules import Update
from steepest.optimize import probes
from steepest.optimize.function import Function, scale_of
from steepest.optimize.outcome import MESSAGES, Outcome
from steepest.optimize.rules import Move, Textbook, make_rule
from steepest.solvers.driver import Limits, Method, Point, Stop, descend

TOLERANCE = 1e-7
_FAR = 1e30
"""A path that has gone this many times the start's size is not coming back."""
_PATIENCE = 20
"""Searched steps that may pass without a new low in either f or the gradient."""


def _largest(vector: ndarray) -> float:
    """NaN if any part is. On few variables `argmax` takes a third of the time of `max`."""
    sizes = np.abs(vector)
    return sizes.item(sizes.argmax())


@dataclass(frozen=True)
class Plan:
    method: str
    rate: Rate | None
    update: Update | None
    max_iter: int
    tol: float | None
    callback: Callable[[Progress], object] | None


class Run(Method):
    def __init__(self, function: Function, x0: ndarray, plan: Plan) -> None:
        self.function, self.plan, self.status = function, plan, ""
        self.rule = make_rule(plan.update, function, plan.rate)
        self.searches = not isinstance(self.rule, Textbook)
        function.frugal = self.searches
        self.start = function.at(x0)
        function.forgiving = True
        if function.grad is None and math.isfinite(self.start.value) and (np.abs(x0[x0 != 0]) < 1e-2).any():
            self.start = replace(self.start, gradient=function.careful_gradient(x0, self.start.value)[0])
            function.shorten_steps()
        steepness = _largest(self.start.gradient)
        self.tol = TOLERANCE if plan.tol is None else plan.tol
        self.threshold = self.tol * min(1.0, steepness)
        self._size = abs(self.start.value) + steepness * float(scale_of(x0).max())
        self._steepness, self._far = steepness, _FAR * float(scale_of(x0).max())
        """The largest part of the latest gradient, and the size of an x that is not coming back."""
        self._lows, self._idle = (math.inf, math.inf), 0
        self._creeping = False
        self._steps = self._retunings = self._escapes = 0
        self._milestones = x0, x0
        """Where it stood at the last two steps whose numbers are powers of 2."""

    def step(self, point: Point) -> Move:
        """None ends the run, and `status` then says why."""
        exact_count = self.plan.tol is None and not self.searches
        moved, self._steps = None, self._steps + 1
        if self._steps.bit_count() == 1:
            self._milestones = self._milestones[1], point.x
        if exact_count or not (self._steepness <= self.threshold or self._is_idle(point)):
            moved = self.rule.step(point)
        moved = moved or self._examine(point, may_go_on=True)
        if moved:
            self._steepness = _largest(moved[0].gradient)
            self._creeping = self.function.creeps(point.x, moved[0].x) and self.plan.method == "lbfgs"
            self.status = self._mishap(point, moved[0])
        return None if self.status else moved

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        return Stop.CONVERGED if self.status == "converged" else None

    def _is_idle(self, point: Point) -> bool:
        steepness = self._steepness
        lows = (
            min(self._lows[0], point.value),
            steepness if steepness < 0.99 * self._lows[1] else self._lows[1],
        )
        # Steps at a given rate may rise for long; they are idle only where f no longer changes.
        waiting = lows == self._lows and (self.searches or math.isclose(point.value, lows[0], rel_tol=1e-14))
        waiting |= self._creeping
        self._lows, self._idle = lows, self._idle + 1 if waiting else 0
        return self._idle > _PATIENCE and not callable(self.plan.rate)

    def _mishap(self, before: Point, point: Point) -> str:
        far = _largest(point.x) > self._far
        depth = max(self._size, 1.0)  # On a far plateau, f and its gradient say nothing of a well's depth.
        deep = self.start.value - point.value > _FAR**3 * depth
        if point.value == -math.inf or ((far or deep) and point.value < min(before.value, self.start.value)):
            return "unbounded"
        if not (math.isfinite(point.value) and math.isfinite(self._steepness)):
            if self.start.value - before.value > 1e12 * depth:
                return "unbounded"
            rising = point.value == math.inf or before.value > self.start.value
            return "diverged" if rising and self.plan.rate is not None else "nan"
        soaring = point.value - self.start.value > 1e12 * self._size and not callable(self.plan.rate)
        return "diverged" if soaring and self.plan.rate is not None else ""

    def _examine(self, point: Point, may_go_on: bool) -> Move:
        """Where the steps have ended, set the status, or find a way on."""
        function, errors, cut_short = self.function, np.zeros(1), not may_go_on
        may_go_on = may_go_on and self.searches
        if function.grad is None:
            gradient, errors = function.careful_gradient(point.x, point.value, 0.3 * self.threshold)
            point = Point(point.x, point.value, gradient)
        self.end, self._idle = point, 0
        level = _largest(point.gradient) <= self.threshold or (
            (not cut_short or _largest(point.gradient) <= self.tol)
            and probes.within_rounding(function, self.start.x, point, errors)
        )
        lately = point.x - self._milestones[0]
        drifts = point.x - self.start.x, lately * (np.abs(lately) > 0.01 * np.abs(lately).max())
        if fall := max(probes.endless_fall(function, point, drift) or "" for drift in drifts):
            self.status = fall
        elif not level:
            self._retunings += 1
            if may_go_on and function.grad is None and self._retunings <= 3:
                self.rule.restart()
                if moved := self.rule.step(point):
                    return moved
            self.status = "nan" if self._is_at_edge(point) else "stalled"
        elif (lower := probes.lower_ground(function, point, self._slack(point))) is None:
            self.status = "converged"
        elif may_go_on and self._escapes < _PATIENCE:
            function.shorten_steps()
            self._escapes, self.threshold = self._escapes + 1, self.threshold / 100
            return function.at(lower), 0.0
        else:
            self.status = "saddle"
        return None

    def _slack(self, point: Point) -> float:
        """The gain that the tolerance leaves: searches take all but rounding, given steps far less."""
        return self.threshold * (self.tol if self.searches else 1.0)

    def _is_at_edge(self, point: Point) -> bool:
        beyond = point.x - 1e-6 * scale_of(point.x) * np.sign(point.gradient)
        return not math.isfinite(self.function.value(beyond))

    def finish(self) -> tuple[Outcome, Point]:
        point = self.end = self.start
        if not (math.isfinite(point.value) and np.isfinite(point.gradient).all()):
            self.status = "unbounded" if point.value == -math.inf else "nan"
            return self._outcome(point, History(path=point.x[None]), 0), point
        limits = Limits(max_iter=self.plan.max_iter, callback=self.plan.callback and self._tell)
        point, stop, history = descend(self, point, limits)
        steps = len(history) - bool(self.status)
        if not self.status:
            self._examine(point, may_go_on=False)
            if stop is Stop.CALLBACK and self.status != "converged":
                self.status = "stopped"
            elif self.status in ("stalled", "nan") or (self.status == "saddle" and self.searches):
                self.status = "limit"
        point = self.end if self.end.x is point.x else point
        return self._outcome(point, history, steps), point

    def _tell(self, progress: Progress) -> object:
        assert self.plan.callback is not None
        value, x = self.function.sign * progress.loss, self.function.shaped(progress.parameters)
        return not self.status and self.plan.callback(progress._replace(loss=value, parameters=x))

    def _outcome(self, point: Point, history: History, steps: int) -> Outcome:
        function, sign = self.function, self.function.sign
        message = MESSAGES[self.status].format(
            falls="falls" if sign > 0 else "rises",
            minimum="minimum" if sign > 0 else "maximum",
            place="one step on from x" if len(history) else "at the start",
        )
        if self.status == "stalled" and not self.searches:
            message += " Or the learning rate may be too large or too small."
        if self.status in ("stalled", "saddle") and function.grad:
            message += " Or grad may be wrong: try check_gradient."
        if self.status in ("nan", "stalled") and function.complaint:
            message += f" The last error from f or grad, which counted as NaN: {function.complaint}."
        if self.status == "limit" and point.value > self.start.value:
            message += " f is worse than at the start, so the learning rate is probably too large."
        columns = sign * history.loss, history.gradient_norm, history.step, history.seconds
        loss, norms, sizes, seconds = (column[:steps] for column in columns)
        path = None if history.path is None else history.path[: steps + 1]
        return Outcome(
            x=function.shaped(point.x),
            fun=sign * point.value,
            jac=function.shaped(sign * point.gradient),
            status=self.status,
            message=message,
            method=self.plan.method,
            nit=steps,
            nfev=function.calls,
            history=History(loss=loss, gradient_norm=norms, step=sizes, seconds=seconds, path=path),
            maximized=sign < 0,
        )
