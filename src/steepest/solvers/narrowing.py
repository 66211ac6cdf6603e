"""Newton's method for a loss with a kink, which is rounded over a width that falls to 0.

The optima at all widths form a path that ends at the linear programme's, and ends straight. Newton's method
settles at one width, and the path's tangent leads to the next or, at last, to its end (Madsen and Nielsen,
1993). The fit has converged only if `duality` then bounds J* from below, within the tolerance.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.moments import EPS
from steepest.linalg.hessian import Hessian, Quadratic
from steepest.penalties.elastic_net import Penalty
from steepest.solvers import duality, nuisance
from steepest.solvers.curvature import Diagonal, Whole
from steepest.solvers.driver import Limits, Point, Stop, descend
from steepest.solvers.globs import globbed
from steepest.solvers.newton import Newton
from steepest.solvers.problem import Evaluation
from steepest.solvers.relay import Relay

_FIRST_FALL, _LEAST_FALL, _MOST_FALL = 6.0, 2.5, 300.0
"""What the width is divided by. That grows while tangents land well, and shrinks when they do not."""
_SETTLED = 0.2
"""A gap of this share of the blur, per coefficient, moves no row by much of the width."""
_NUDGE = 1e-5
"""The relative change of width by which the tangent is measured."""
_POLISH = 1e-3
_MOST_PROOFS = 12
_ROWS_PER_COLUMN = 8
"""So many near the fit hold its coefficients in place, and tell the density of the residuals."""


class Narrowing(Newton):
    def __init__(self, *parts: Any, most_held: int = 0, **more: Any) -> None:
        """The last widths are run on the rows near the fit alone, once those are at most `most_held`."""
        super().__init__(*parts, **more)
        self.most_held, self.lower, self.width = most_held, 0.0, 0.0
        self.stop: Stop | None = None
        self._first, self._fall, self._taken, self._proofs = 0.0, _FIRST_FALL, 0, 0
        self._broad: tuple[Hessian, float] | None = None
        """The last Hessian that many rows had a part in, and its width."""
        self._is_pilot = False

    def begin(self, x: ndarray | None) -> Evaluation:
        _ = self.null  # While the loss is exact.
        x = self.null.x if x is None else x * np.append(self.problem.squares > 0, 1)
        x = self.problem.within_bounds(x)
        return self._at(x, nuisance.spread(self.problem, x))

    def begin_on(self, few: Dataset) -> Evaluation:
        """Follow the path on a few of the rows, for as long as many of those are near the fit."""
        problem = self.problem.on(few)
        problem = replace(
            problem, moments=replace(problem.moments, rows=few.shape.rows, weight=problem.weight)
        )
        pilot = Narrowing(problem, replace(self.test, rigorous=False), Whole(), self.seeds)
        pilot._is_pilot = True
        reached = descend(pilot, pilot.begin(None), Limits(max_iter=25)).point
        self.null, self.damping = pilot.null, pilot.damping
        return self._at(reached.x, pilot.width)

    def under(self, penalty: Penalty, point: Evaluation) -> Evaluation:
        self.problem, self.lower, self.stop = replace(self.problem, penalty=penalty), 0.0, None
        self._fall, self._proofs = _FIRST_FALL, 0
        return self._at(point.x, self._broad[1] / _FIRST_FALL if self._broad else self.width)

    def _at(self, x: ndarray, width: float) -> Evaluation:
        self.width = max(width, self._rounding(x) * 16)
        self.problem, self._first = self.problem.with_parameter(self.width), self._first or self.width
        self.hessian = self.measured_at = None
        self.passes, self._taken = 2, 0
        self.memory.clear()
        return self.problem.evaluate(x)

    def _rounding(self, x: ndarray) -> float:
        """About how far floats leave a residual from its true value."""
        problem = self.problem
        terms = np.abs(x[0, :-1]) @ np.sqrt(problem.squares) + abs(x[0, -1])
        return max(4 * EPS * float(terms), 1e-155)

    def _blur(self, point: Evaluation) -> float:
        """About how much the rounded kink leaves between J and the dual's value."""
        least, most = self.problem.family.slopes
        return -4 * least * most * point.curvature * self.width**2

    def _near(self, point: Evaluation, reach: float) -> float:
        """About how many rows are within reach of the fit: the mean curvature is the residuals' density."""
        return 2 * reach * point.curvature * self.problem.moments.rows

    def excess(self, point: Evaluation, strict: bool = True) -> float:
        """Of the present width's gap, by Newton's decrement."""
        model = self.expand(point)
        gap = model.gap if type(self.measure) is Diagonal else abs(model.slope(model.step)) / 2
        return gap / max(_SETTLED * self._blur(point) / (self.problem.size + 1), 1e-300)

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        return self.stop

    def step(self, point: Point) -> tuple[Evaluation, float] | None:
        assert isinstance(point, Evaluation)
        if self.stop:
            return None
        self._taken += 1
        moved = self.advance(point) if self._taken > 1 or self.excess(point) > 1 else None
        point, length = moved or (point, 0.0)
        if moved and self.excess(point) > 1:
            return moved
        near = self._near(point, self.width) / (self.problem.size + 1)
        if self._broad is None or (near > _ROWS_PER_COLUMN and self._broad[1] > self.width):
            self._broad = self.expand(point).hessian, self.width
        if self._is_pilot and near < 5 * _ROWS_PER_COLUMN:
            self.stop = Stop.CONVERGED
            return point, length
        return self._finish(point) or self._narrow(point), length

    def _allowed(self, x: ndarray, value: float) -> float:
        return self.test.tol * (value + 1e-6 * self.null.value) + self._rounding(x)

    def _aim(self, point: Evaluation) -> float:
        """The blur at which to end. Far outliers swell J, and must not loosen the fit of the other rows."""
        # The path is straight once few rows are near the fit. Where many are tied, they never will be.
        bent = 3 * (self.problem.size + 1) < self._near(point, self.width) < 0.01 * self.problem.moments.rows
        share = 0.3 if self.test.polish >= 1 else _POLISH**2 if bent else _POLISH
        aim = share * self._allowed(point.x, point.value)
        if self._blur(point) > aim:
            return aim
        usual = max(nuisance.spread(self.problem, point.x), 1e-4 * self._first)
        return min(aim, share * (10 * self.test.tol * usual + self._rounding(point.x)))

    def _tangent(self, point: Evaluation, hessian: Hessian, share: float) -> ndarray:
        """The parameters at a width that is less by this share."""
        nudged = self.problem.with_parameter(self.width * (1 - _NUDGE)).evaluate(point.x)
        gradient = point.gradient + (nudged.gradient - point.gradient) * (share / _NUDGE)
        return self.problem.moved(point.x, Quadratic(hessian, point.x, point.value, gradient).step)

    def _narrow(self, point: Evaluation) -> Evaluation:
        if self._taken <= 2 or self._taken > 6:
            self._fall = float(
                np.clip(self._fall * (2.5 if self._taken <= 2 else 0.5), _LEAST_FALL, _MOST_FALL)
            )
        hessian = self.remeasure(point) if self.drift(point) > 0.05 else self.expand(point).hessian
        x, wide = self._tangent(point, hessian, 1 - 1 / self._fall), self.width
        reach = max(wide, _ROWS_PER_COLUMN * (self.problem.size + 1) / max(self._near(point, 1.0), 1e-300))
        if self._near(point, reach) < self.most_held / 2 and (end := self._by_globs(x, reach)):
            return end
        there = self._at(x, wide / self._fall)
        if not there.value <= point.value + 30 * point.curvature * wide**2 or not hessian.is_to_scale:
            return min(self.problem.evaluate(point.x), there, key=lambda own: own.value)
        return there

    def _by_globs(self, x: ndarray, reach: float) -> Evaluation | None:
        """Rows that turn out to have changed sides are let in, a few times.

        A lower bound holds regardless.
        """
        points, exact = [x], self.problem.with_parameter(None)
        while len(points) <= 3 and (few := globbed(self.problem, points, reach, self.most_held)):
            held = few.data.shape.rows // 3 * (few.data.shape.rows > 2000)
            inner = Narrowing(few, self.test, Whole(drift=0.02), self.seeds, most_held=held)
            inner.null, inner.damping = self.null, self.damping
            end, stop, _ = descend(inner, inner._at(x, self.width / self._fall), Limits(max_iter=300))
            if stop is not Stop.CONVERGED:
                break
            self.lower, there = max(self.lower, inner.lower), exact.evaluate(end.x)
            if there.value <= end.value * (1 + 1e-13) + self._rounding(end.x) and self._is_proven(there):
                return self._end(there, Stop.CONVERGED)
            points.append(end.x)
        self.most_held //= 8
        return None

    def _is_proven(self, there: Evaluation) -> bool:
        return not self.test.rigorous or there.value - self.lower <= self._allowed(there.x, self.lower)

    def _finish(self, point: Evaluation) -> Evaluation | None:
        """The path's end, if the width is small enough to go there. Or this point, to settle further."""
        narrowest = self.width <= 32 * self._rounding(point.x)
        if not (narrowest or self._blur(point) <= self._aim(point)):
            return None
        problem, exact = self.problem, self.problem.with_parameter(None)
        measure = Whole() if isinstance(self.measure, Whole) else self.measure
        hessian = measure(problem, point, duality.DAMPING, 0)
        model = Quadratic(hessian, point.x, point.value, point.gradient)
        if self.test.rigorous:
            self.lower = max(self.lower, duality.lower_bound(problem, model, type(measure) is not Diagonal))
        here, there = exact.evaluate(point.x), exact.evaluate(self._tangent(point, hessian, 1.0))
        there, self._proofs = there if there.value <= here.value * (1 + 16 * EPS) else here, self._proofs + 1
        if self._is_proven(there):
            return self._end(there, Stop.CONVERGED)
        if self._proofs >= _MOST_PROOFS:
            return self._end(there, Stop.STALLED if hessian.is_full else Stop.UNPROVEN)
        if not narrowest and self._proofs % 3 == 0:
            return None
        self.hessian, self.measured_at, self._taken = hessian, point, max(self._taken, 1)
        return point

    def _end(self, there: Evaluation, stop: Stop) -> Evaluation:
        assert self._broad
        self.problem, self.stop, self.hessian = self.problem.with_parameter(None), stop, self._broad[0]
        return there


class NarrowingRelay(Narrowing, Relay):
    """The same path, opened by the plain steps that a solver's name promises."""
