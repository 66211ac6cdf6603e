"""Textbook descents, recorded after every update and not only after every pass."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.core.update_rules import Update
from steepest.data import dataset
from steepest.data.arithmetic import arithmetic
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.splits import seeds_from
from steepest.data.variances import survey
from steepest.fitting import fit
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Diagonal
from steepest.solvers.divergence import safe_rate
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.safe_rates import CALM_BATCH

T = TypeVar("T")
SOLVERS = ("gd", "minibatch", "sgd")
UPDATES = 100
"""At a given rate. All three descents take as many, so that the rate alone differs between rows."""


class Walk(NamedTuple):
    solver: str
    rate: float
    batch_size: int
    points: ndarray
    """The coefficients and then the intercept, at the start and after each update."""
    gaps: ndarray
    """J − J* at each point."""
    verdict: str = ""
    update: str = ""


class _Trickle(Arrays):
    """Rows whose every sweep hands out only the next batch of a pass."""

    def __init__(self, rows: Block, batch_size: int, settings: Settings) -> None:
        super().__init__(rows, 1)
        self.batches = self._batches(batch_size, settings)

    def _batches(self, size: int, settings: Settings) -> Iterator[ndarray]:
        random, rows = np.random.default_rng(settings.seed), len(self.whole)
        while True:
            yield from np.split(
                random.permutation(rows) if settings.shuffle else np.arange(rows), range(size, rows, size)
            )

    def sweep(self, walk: Callable[..., T], seed: int, in_sequence: bool = False) -> list[T]:
        batch = next(self.batches)
        return [walk(iter([dataset.Visit(self.whole, batch)]), batch.size)]


class Course:
    """Some rows with their optimum, over which descents can be sent."""

    def __init__(self, rows: Block, drawn_from: int, objective: Objective, settings: Settings) -> None:
        self.rows, self.drawn_from = arithmetic(rows).row_major(), drawn_from
        self.objective, self.settings, self.z_scores = objective, settings, settings.z_scores
        data = Arrays(self.rows, 1)
        with warnings.catch_warnings(action="ignore"):
            best = fit(data, objective, Settings())
        self.has_optimum = best.converged
        self.problem = Problem.of(data, objective, survey(data))
        self.optimum = np.append(best.coef[0], best.intercept[0])
        self.least = self.problem.evaluate(self.problem.from_user(best.coef[0], best.intercept[0])).value
        given = settings.batch_size
        self.batch_size = min(len(rows), given if isinstance(given, int) else max(2, min(16, len(rows) // 8)))

    def _method(self, solver: str, rate: float, update: Update | str = "auto") -> GivenRate:
        own: dict[str, Any] = {"learning_rate": rate, "update": update, "batch_size": self.batch_size}
        settings = replace(self.settings, solver=solver, shuffle=True, **own)
        data = _Trickle(self.rows, 1 if solver == "sgd" else self.batch_size, self.settings)
        problem = self.problem.on(data)
        return GivenRate(problem, ConvergenceTest(), Diagonal(), seeds_from(0), settings)

    def _updates(self, method: GivenRate) -> Iterator[tuple[ndarray, float]]:
        """Unlike the driver, this goes on past the first sign of divergence, which is worth seeing."""
        point = method.problem.evaluate(method.begin(None).x)
        ceiling = 1e30 * point.value
        while point.value <= ceiling:
            yield method.problem.to_user(point.x)[0], point.value
            point = method.advance(point)[0]
        yield np.nan_to_num(method.problem.to_user(point.x)[0]).clip(-1e100, 1e100), np.inf

    @np.errstate(all="ignore")
    def _walk(self, solver: str, rate: float, updates: int, update: Update | None = None) -> Walk:
        steps = islice(self._updates(self._method(solver, rate, update or "auto")), updates + 1)
        points, losses = map(np.array, zip(*steps, strict=True))
        return Walk(solver, rate, self.batch_size, points, losses - self.least, update=str(update or ""))

    def of(self, solver: str, update: Update | None, rate: float | None) -> Walk:
        """Any solver or rule from zero. With no rate, a rule takes one that shows its character."""
        if solver not in SOLVERS:
            start, settings = np.zeros((1, self.optimum.size)), Settings(solver=solver, max_iter=UPDATES)
            path = [start[0]]
            with warnings.catch_warnings(action="ignore"):
                settings = replace(settings, callback=lambda now: path.append(now.parameters))
                fit(Arrays(self.rows, 1), self.objective, settings, start=start)
            losses = [self.problem.evaluate(self.problem.from_user(x[:-1], x[-1])).value for x in path]
            return Walk(solver, 0.0, 0, np.array(path), np.array(losses) - self.least)
        if rate is None:
            method = self._method(solver, 1.0, update or "auto")
            smooth = solver == "gd" and not method.updater.constants.share
            rate = _rounded(
                0.1 * self._safe_rate("gd") if smooth else safe_rate(method)[0] / (3 if solver == "gd" else 1)
            )
        walk = self._walk(solver, rate, UPDATES, update)
        return walk._replace(verdict="" if walk.gaps[-1] <= 2 * walk.gaps[0] else "diverges")

    def _safe_rate(self, solver: str) -> float:
        return safe_rate(self._method(solver, 1.0))[0]

    def at_rate(self, rate: float) -> list[Walk]:
        walks = [self._walk(solver, rate, UPDATES) for solver in SOLVERS]
        return [walk._replace(verdict=self._verdict(walk, walks[0])) for walk in walks]

    def _verdict(self, walk: Walk, batch: Walk) -> str:
        """Batch descent is the others without their noise, so it tells slowness from jitter."""
        start, late = walk.gaps[0], walk.gaps[-UPDATES // 4 :]
        if (
            late[-1] == np.inf
            or late.min() > 2 * start
            or (walk is batch and late[-1] > max(late[-2], start))
        ):
            return "diverges"
        noise = late.mean() - batch.gaps[-late.size :].mean()
        bearable = np.clip(start, self.least / 20, self.least / 2)  # Jitter should not undo the progress.
        if noise > max(bearable, 1e-3 * start, batch.gaps[-1]) or batch.gaps[-1] > start:
            return "too large"
        featureless = self.problem.evaluate(self.problem.null_model()).value - self.least
        if batch.gaps[-1] <= max(0.01 * min(start, featureless), 1e-3 * self.least):
            return "about right"
        if _zigzags(batch.points):
            return "too large"
        near_the_limit = walk.rate > 0.3 * self._safe_rate("gd") and self.problem.family.is_quadratic
        return "slow, in a narrow valley" if near_the_limit else "too small"

    def at_suitable_rates(self) -> list[Walk]:
        """Small enough for a smooth line, and with as much ground to cover for each descent."""
        problem, batch, single = self.problem, self._safe_rate("gd"), CALM_BATCH * self._safe_rate("sgd")
        batch *= 0.2 if problem.family.is_quadratic else 0.5
        # Its safe rates allow for the largest target; the mean will do here.
        if problem.family.max_curvature == np.inf:
            slack = max(1.0, self.rows.y.max()) / max(1.0, problem.moments.mean[-1])
            batch, single = batch * slack / 2, single * min(slack, 3)
        first = self._walk("gd", _rounded(batch), 150)
        left = np.linalg.norm(
            (first.points - self.optimum)[:, :-1] * self.problem.moments.deviations(), axis=1
        )
        arrived = (left <= 0.02 * left[0]) & (first.gaps <= 1e-3 * first.gaps[0])
        count = max(10, int(arrived.argmax())) if arrived.any() else 150
        walks = [first._replace(points=first.points[: count + 1], gaps=first.gaps[: count + 1])]
        for solver, share, rows in (("minibatch", 1 / 2, self.batch_size), ("sgd", 1 / 6, 1)):
            rate = _rounded(min(share * batch, rows * single))
            walks.append(self._walk(solver, rate, min(2000, round(count * first.rate / rate))))
        return walks


def _zigzags(points: ndarray) -> bool:
    """Whether each of the last steps all but undoes the one before."""
    steps = np.diff(points[-10:], axis=0)
    return bool((np.abs(steps[1:] + steps[:-1]).sum(axis=1) < 0.2 * np.abs(steps[1:]).sum(axis=1)).all())


def _rounded(rate: float) -> float:
    return float(f"{rate:.1g}")
