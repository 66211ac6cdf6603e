"""A pass of stochastic steps at an automatic rate, as a way to approach Hessian⁻¹ · downhill.

Each lane steps through its own rows and averages its iterates; the lanes are then averaged. What sets
the rate is `progress`, rate × rows × curvature: a pass leaves e^−progress of the error in a direction.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from steepest import kernels
from steepest.core.threads import interruptibly
from steepest.data.compiled_arithmetic import CompiledArithmetic, class_model, kernel_model
from steepest.data.dataset import Shape, Visit, add_each
from steepest.kernels.memory import blank, padded
from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.classwise import JointHessian
from steepest.linalg.hessian import Hessian
from steepest.solvers.problem import Evaluation, Problem

_PROGRESS = 16.0
"""Wanted in the flattest direction. More would only add noise."""
_BURN_IN = 0.25


class _Pace(NamedTuple):
    batch_size: int | str | None
    trace: float
    """The mean squared norm of a preconditioned row."""
    flattest: float
    overhead: float
    """What an update of all columns costs, in rows."""
    caution: float

    def for_lane(self, rows: int) -> tuple[float, int]:
        """The rate per row, and the rows in a batch or between the updates of all columns."""
        rate = min(0.5 / self.trace, _PROGRESS / (rows * self.flattest) if self.flattest else np.inf)
        if self.batch_size is None:
            period = min(max(np.clip(2 / (rate * self.trace), 4, 64), 2 * self.overhead), rows / 8)
        elif isinstance(self.batch_size, int):
            period = min(self.batch_size, rows)
        else:
            period = min(max(32, 8 * self.overhead), max(2, rows / 16), rows)
        period = max(1, int(period))
        return min(rate, 0.7 / period) / self.caution, period


class SVRG:
    def __init__(
        self, shape: Shape, batch_size: int | str | None, seeds: Iterator[int], shuffle: bool = True
    ) -> None:
        """`batch_size` is None for single rows."""
        self.shape, self.seeds, self.shuffle = shape, seeds, shuffle
        self.batched, self.batch_size = batch_size is not None, batch_size
        self.row_cells = max(1.0, shape.cells / shape.rows)
        self.lane_rows = shape.rows
        self.caution = 1.0
        self._spectrum: tuple[Hessian, ndarray, ndarray] | None = None
        self._progress = 0.0

    def learn(self, length: float) -> None:
        """A line search that had to shorten the step shows that the rate made too much noise."""
        if length < 0.7 and self._progress > 0.01:
            self.caution *= 4 if length < 0.3 else 2

    def _decompose(self, hessian: CholeskyHessian) -> tuple[ndarray, ndarray]:
        """The scaled Hessian's eigenvalues, flattest first, and a whitening direction for each."""
        if self._spectrum is None or self._spectrum[0] is not hessian:
            diagonal = np.where(hessian.free, hessian.diagonal, 0.0)
            if isinstance(hessian, JointHessian):
                whitener, each = (
                    hessian.whitener(),
                    np.full((len(hessian.matrix), len(hessian.axes)), hessian.typical),
                )
                each[:, :-1] = diagonal
                diagonal = each.ravel()
            else:
                whitener = hessian.factor.whitener()
            if self.batched or not whitener.size:
                self._spectrum = hessian, np.ones(whitener.shape[1]), whitener.T
            else:
                units = np.sqrt(diagonal)
                svd = partial(np.linalg.svd, whitener * units[:, None], full_matrices=False)
                _, sizes, turn = interruptibly(svd) if len(whitener) > 500 else svd()
                self._spectrum = hessian, 1 / np.maximum(sizes, 1e-50) ** 2, turn @ whitener.T
        return self._spectrum[1:]

    def _precondition(self, hessian: Hessian, predictors: int) -> tuple[ndarray, ndarray, float]:
        """M = diag(scale) + VᵀV as scale and V, and the least curvature that it leaves, or 0 if unknown."""
        if not isinstance(hessian, CholeskyHessian):
            return 1 / hessian.diagonal, np.empty((0, self.shape.columns)), 0.0
        curvatures, directions = self._decompose(hessian)
        if self.batched:
            return np.zeros(self.shape.columns), directions, 1.0
        # A direction costs a dot product per row, so lift only those that a pass would barely move.
        progress = curvatures * self.lane_rows / (4 * (curvatures.size + 1) * self.caution)
        affordable = max(4, int(2e8 / (1 + self.shape.cells) / predictors))
        count = max(np.count_nonzero(progress < 0.3), min(affordable, np.count_nonzero(progress < _PROGRESS)))
        count = min(count, np.count_nonzero(curvatures < 0.7))
        lifted = directions[:count] * np.sqrt(1 - curvatures[:count, None])
        return 1 / hessian.diagonal, lifted, float(curvatures[count:].min(initial=1.0))

    def solve(
        self,
        problem: Problem,
        point: Evaluation,
        hessian: Hessian,
        damping: float,
        downhill: ndarray,
        stretch: float,
    ) -> ndarray:
        """`stretch` corrects the hessian's scale, for passes too short to find it themselves."""
        size, split = problem.size + 1, problem.data.shape.dense
        scale, directions, flattest = self._precondition(hessian, len(downhill))
        mean, count = np.where(hessian.free, hessian.centre, 0.0), len(downhill)
        mean[..., :split] = 0
        joint = isinstance(hessian, JointHessian)
        rest = 1 / hessian.typical if problem.intercept and not (joint and self.batched) else 0.0
        parts = (
            (hessian.separate(downhill), downhill[:, -1]),
            (problem.penalty.l2, 0),
            (scale, rest),
            (mean, 0),
            (mean * scale, 0),
        )
        vectors = [blank(size, count) for _ in parts]
        for vector, (columns, last) in zip(vectors, parts, strict=True):
            vector[:, : size - 1], vector[:, size - 1] = columns, last
        if joint:
            lifts = padded(directions.reshape(-1, size)).reshape(-1, count, vectors[0].shape[1])
        else:
            lifts = padded(np.pad(directions, ((0, 0), (0, 1))))[:, None]
        means = (lifts[..., : size - 1] * np.atleast_2d(mean)[: lifts.shape[1]]).sum(axis=2) - lifts[
            ..., size - 1
        ]
        free = 1.0 + np.count_nonzero(hessian.free, axis=-1).max()
        trace = free * (count - 1 if joint else 1) + (0 if self.batched else len(directions))
        unit_weight, predictor = (
            self.shape.rows / problem.weight,
            problem.predictor(point.x, hessian.centre[:split]),
        )
        loss = problem.family
        batched = self.batched
        overhead = size * (1 + len(directions) * batched) / self.row_cells
        pace = _Pace(self.batch_size, trace, flattest, overhead, self.caution)

        def walk(visits: Iterator[Visit], rows: int) -> tuple[ndarray, float, float]:
            steps, (rate, period) = kernels.svrg_steps, pace.for_lane(max(rows, 1))
            burn_in = int(_BURN_IN * rows / period)
            pacing = float(rate), unit_weight, period, burn_in, batched
            plans = steps.Plan(size, *vectors, lifts, means, *pacing)
            (shift, batch, average), counters = (blank(size, count) for _ in range(3)), np.zeros((count, 4))
            lanes = steps.Lane(shift, *np.zeros((2, count, len(lifts))), batch, average, counters)
            step: Callable[..., None] = steps.step_through if count == 1 else steps.step_through_classes
            how: tuple
            if count == 1:
                how = kernel_model(loss, predictor, split, damping=damping), *_for_one(plans, lanes)
            else:
                how = class_model(predictor, split), *_for_classes(plans, lanes, joint)
            for block, order in visits:
                step(CompiledArithmetic(block).rows(), order, *how)
            # What the same steps would have covered of a direction of curvature 1, without noise.
            periods = np.arange(burn_in + 1, counters[0, steps.PERIODS] + 1)
            covered = -np.expm1(np.log1p(-rate * period) * (periods - 0.5 * (not batched))).sum()
            return average[:, :size] * period, covered * period, rate * rows

        data = problem.data
        lanes = (
            data.sweep(walk, next(self.seeds)) if self.shuffle else [walk(data.in_order(), data.shape.rows)]
        )
        moves, covered, progress = reduce(add_each, lanes)
        self.lane_rows, self._progress = problem.data.shape.rows // len(lanes), progress / len(lanes)
        move = moves / covered * stretch ** np.exp(-self._progress)
        coef = move[:, :-1]
        if isinstance(hessian, CholeskyHessian) and not (joint and hessian.face is not None):
            coef = np.array([hessian.factor.least_norm(row) for row in coef])
        return np.column_stack([coef, move[:, -1] - coef @ hessian.shift])


def _for_one(plans: Any, lanes: Any) -> tuple[Any, Any]:
    """The first predictor's plan and lane. In `plans`, V is directions × predictors × columns."""
    lifts = plans.directions[:, 0], plans.direction_means[:, 0].copy()
    plan = plans._make((plans.size, *(own[0] for own in plans[1:6]), *lifts, *plans[8:]))
    return plan, lanes._make(own[0] for own in lanes)


def _for_classes(plans: Any, lanes: Any, joint: bool) -> tuple:
    """As `step_through_classes` takes them. If V is `joint`, the classes share their place along it."""
    (whole, flat), count, (lifts, means) = _for_one(plans, lanes), len(lanes.shift), plans[6:8]
    ends = {name: getattr(plans, name).ravel() for name in ("downhill", "ridge", "scale")}
    directions = lifts.reshape(len(lifts), lifts.shape[1] * lifts.shape[2])
    return (
        plans._replace(
            directions=_by_class(lifts.swapaxes(0, 1), count), direction_means=_by_class(means.T, count)
        ),
        lanes._replace(along=_by_class(lanes.along[: 1 if joint else count], count)),
        np.zeros((4, count)),
        whole._replace(size=lanes.shift.size * joint, directions=directions, **ends),
        flat._replace(shift=lanes.shift.ravel(), batch=lanes.batch.ravel(), average=lanes.average.ravel()),
    )


def _by_class(values: ndarray, count: int) -> ndarray:
    """A row for each class. If there is only one, they all share its memory."""
    step = values.strides[0] * (len(values) > 1)
    return as_strided(values, (count, *values.shape[1:]), (step, *values.strides[1:]))
