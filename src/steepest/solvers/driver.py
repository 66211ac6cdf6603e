"""The one descent loop. It owns stopping, divergence and history; a method supplies only its step."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.history import PATH_SIZE, History, Progress


@dataclass(frozen=True, eq=False)
class Point:
    x: ndarray
    value: float
    gradient: ndarray


class Stop(Enum):
    CONVERGED = auto()
    NO_OPTIMUM = auto()
    DIVERGED = auto()
    STALLED = auto()
    AT_EDGE = auto()
    UNPROVEN = auto()
    LIMIT = auto()
    CALLBACK = auto()
    VALIDATION = auto()


class Method(ABC):
    may_overshoot = False
    """Whether a huge value can still recover, as under a decaying rate."""
    monotone = False
    """Whether any rise in the value proves divergence."""
    aftermath = 0
    """Passes that go on after such a rise, so that the history shows the blow-up."""

    @abstractmethod
    def step(self, point: Point) -> tuple[Point, float] | None:
        """The next point and the step size that led to it, or None if nothing is better."""

    @abstractmethod
    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        """CONVERGED or NO_OPTIMUM, if either can be told at this point."""

    def growth(self, point: Point) -> float:
        """The value as a multiple of what no fit at all would give, for methods that can go uphill."""
        return 0.0

    def growth_so_far(self, point: Point) -> float:
        """The same after each pass, where a method may leave what is costly to see until the next one."""
        return self.growth(point)

    def describe(self, point: Point) -> tuple[ndarray, float]:
        """The parameters and the gradient's norm, as the user knows them."""
        return point.x, float(np.linalg.norm(point.gradient))


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_iter: int
    judged: bool = True
    """Whether to stop on convergence, or run exactly `max_iter` passes."""
    callback: Callable[[Progress], object] | None = None
    validate: Callable[[Point], float] | None = None
    """For early stopping: the loss on rows that the method does not see."""
    patience: int = 5


class Descent(NamedTuple):
    point: Point
    stop: Stop
    history: History


@np.errstate(over="ignore", invalid="ignore")
def descend(method: Method, point: Point, limits: Limits) -> Descent:
    began, records, held_out = time.perf_counter(), [], list[float]()
    path = [method.describe(point)[0]] if point.x.size <= PATH_SIZE else None
    best, stop, doomed = point, None, 0
    while stop is None:
        before, moved = point, method.step(point)
        point, step = moved or (point, 0.0)
        parameters, norm = method.describe(point)
        records.append((point.value, norm, step, time.perf_counter() - began))
        if path is not None:
            path.append(parameters)
        if doomed or _ran_away(method, before, point):
            doomed += 1
            shown = doomed > method.aftermath or not method.growth(point) < 1e6
            stop = Stop.DIVERGED if shown or len(records) == limits.max_iter else None
            continue
        if limits.judged:
            stop = method.verdict(point, moved is None) or (None if moved else Stop.STALLED)
        if limits.validate:
            held_out.append(limits.validate(point))
            best = point if held_out[-1] == min(held_out) else best
            if len(held_out) - 1 - int(np.argmin(held_out)) >= limits.patience:
                stop = stop or Stop.VALIDATION
        if limits.callback and limits.callback(Progress(len(records), point.value, norm, parameters)):
            stop = stop or Stop.CALLBACK
        if len(records) == limits.max_iter:
            stop = stop or Stop.LIMIT
    if limits.validate and best is not point and stop is not Stop.DIVERGED:
        point, stop = best, Stop.VALIDATION
    if stop is not Stop.CONVERGED and method.growth(point) > 2:
        stop = Stop.DIVERGED
    loss, norms, steps, seconds = np.array(records).T
    kept, watched = (np.array(entries) if entries else None for entries in (path, held_out))
    history = History(
        loss=loss, gradient_norm=norms, step=steps, seconds=seconds, path=kept, validation_loss=watched
    )
    return Descent(point, stop, history)


def _ran_away(method: Method, before: Point, point: Point) -> bool:
    if not (math.isfinite(point.value) and np.isfinite(point.x).all()):
        return True
    growth = method.growth_so_far(point)
    if method.monotone and growth > 1e-12 and point.value > before.value * (1 + 1e-6):
        return True
    return growth > 1e12 and not method.may_overshoot
