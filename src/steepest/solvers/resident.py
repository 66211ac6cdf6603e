"""Newton's method as the textbooks state it, on rows so few that passes would be mostly overhead.

It serves while the Hessian is well conditioned and its steps succeed. Then the general method takes over.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest.core.lazy import lazy
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.solvers.automatic import Automatic
from steepest.solvers.driver import Point, Stop
from steepest.solvers.judge import Judge
from steepest.solvers.metric import Metric
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem

_CELLS = 100_000
_CONDITION = 1e7
_MOST_PASSES = 25


def suits(data: Dataset) -> bool:
    return data.in_memory and data.shape.rows * (data.shape.columns + 1) <= _CELLS


@dataclass
class Expansion(Evaluation):
    bends: ndarray = field(kw_only=True)
    """Each row's curvature times its share of the weight."""


class Resident(Problem):
    """Holds z, the centred columns followed by the intercept's, one to a row."""

    def __init__(self, data: Dataset, objective: Objective, moments: Moments) -> None:
        super().__init__(data, objective, moments)
        block, split = data.reduce(lambda block: block.live()), data.shape.dense
        self.z = np.empty((self.size + 1, len(block)))
        self.z[:split], self.z[-1] = block.dense.T, self.intercept
        if block.sparse:
            self.z[split:-1] = block.sparse.to_scipy().T.toarray()
        self.z[:-1] -= self.centre[:, None]
        self.spreads = np.append(self.squares, self.intercept)
        self.z[self.spreads == 0] = 0
        self.y, self.offset, weights = block.y[:, 0] - self.level, block.offset, block.row_weights()
        self.shares = weights / weights.sum()

    def _mean_loss(self, x: ndarray, untargeted: bool = False) -> Evaluation:
        if untargeted:
            return super()._mean_loss(x, untargeted)
        eta = x @ self.z if self.offset is None else x @ self.z + self.offset
        terms = self.loss.terms(self.y, eta, self.threshold)
        (value, _, curvature), weighted = (terms @ self.shares).tolist(), terms * self.shares
        return Expansion(x, value, self.z @ weighted[1], curvature, terms[0].max(), bends=weighted[2])

    def largest_move(self, step: ndarray) -> float:
        return float(np.abs(step @ self.z).max())


class Hessian(Metric):
    """All second derivatives, the intercept's included, and their Cholesky factor."""

    is_full, dependent = True, ()

    def __init__(self, problem: Resident, point: Expansion) -> None:
        self.problem, self.typical = problem, point.curvature
        bent = problem.z * np.sqrt(point.bends)
        self.matrix = bent @ bent.T
        # A coefficient that cannot move gets a ridge of its own, and has no pull to answer.
        ridge = (problem.spreads == 0) + 0.0
        ridge[:-1] += problem.penalty.l2
        self.units = (self.typical * problem.spreads + ridge) ** -0.5
        scaled = self.matrix * self.units
        scaled.flat[:: ridge.size + 1] += ridge * self.units
        self.triangle, failed = lapack.dpotrf(scaled.T * self.units, overwrite_a=True)
        self.condition = np.inf if failed else 1 / max(lapack.dpocon(self.triangle, 1.0)[0], 1e-300)
        # A ridge can hide a column with no curvature of its own, which an L1 step would never move.
        if (
            problem.objective.has_l1
            and (self.gram.diagonal() < self.typical * problem.squares / _CONDITION).any()
        ):
            self.condition = np.inf

    def repenalised(self) -> None:
        """Measuring afresh costs as little."""

    def solve(self, pull: ndarray) -> ndarray:
        return lapack.dpotrs(self.triangle, pull * self.units)[0] * self.units

    @lazy
    def shift(self) -> ndarray:
        return self.matrix[-1, :-1] / self.typical

    @lazy
    def gram(self) -> ndarray:
        return self.matrix[:-1, :-1] - self.matrix[-1, :-1, None] * self.shift

    @lazy
    def curvature(self) -> Moments:
        problem, size = self.problem, self.problem.size
        (origin, shift), covariance = np.zeros((2, size + 1)), np.zeros((size + 1, size + 1))
        origin[:-1], shift[:-1], covariance[:-1, :-1] = problem.centre, self.shift, self.gram / self.typical
        return Moments(problem.moments.rows, self.typical * problem.weight, 1, origin, shift, covariance)


class Newton(Automatic):
    problem: Resident
    _close = False

    def __init__(self, problem: Resident, judge: Judge) -> None:
        super().__init__(problem, judge)
        # Columns that are rounded coarsely can be dependent without the Hessian's showing it.
        self.plain = bool((problem.centre**2 * (problem.squares > 0) <= 1e16 * problem.squares).all())

    def _hessian(self, point: Point) -> Metric | None:
        judge = self.judge
        if self.plain and (judge.metric is None or judge.measured_at is not point):
            assert isinstance(point, Expansion)
            if self.passes == _MOST_PASSES or not point.curvature > 1e-100:
                self._hand_over()
            elif not (judge.metric and self._close and judge.still_holds(point, 1e-4)):
                judge.metric, judge.measured_at = (hessian := Hessian(self.problem, point)), point
                if not hessian.condition < _CONDITION:
                    self._hand_over()
        return judge.metric if self.plain else None

    def _hand_over(self) -> None:
        self.plain, self.judge.metric, self.judge.measured_at = False, None, None

    def verdict(self, point: Point, stalled: bool) -> Stop | None:
        if not self.retuning and self._hessian(point) is None:
            assert isinstance(point, Evaluation)
            self.judge.metric = self.judge.metric or self.judge.measure(point)
        stop = super().verdict(point, stalled)
        if self.plain and self.escaping:
            self._hand_over()
        return stop

    def advance(self, point: Evaluation) -> tuple[Evaluation, float] | None:
        if (hessian := self._hessian(point)) is not None:
            self.passes, self._close = self.passes + 1, hessian.gap(point) < 1e-9 * point.curvature
            if moved := self.move(point, hessian.newton_step(point)):
                return moved
            self._hand_over()
        return super().advance(point)
