"""Decides when a descent is done, without knowing the optimum.

The gap to the optimum is about gᵀH⁻¹g/2, where H is the Hessian of a sample of the rows.
"""

import math
from collections.abc import Iterator

from steepest.core.lazy import lazy
from steepest.core.settings import TOLERANCE
from steepest.solvers.driver import Stop
from steepest.solvers.metric import Metric
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.separation import FAR, Trace, escapes, trace

FULL_METRIC_COLUMNS = 2000
"""Past this many columns only the Hessian's diagonal is kept."""
HUBER_SECANT = 0.01
"""Near 0 gives Newton's method, and 1 the slower but surer reweighted least squares."""
_MOST_POLISHES = 30
"""Passes that may go on, for the coefficients' digits, once the tolerance is met."""


def sample_size(columns: int, generous: bool = False) -> float | None:
    """Rows from which to estimate the Hessian, or None for its diagonal."""
    if columns > FULL_METRIC_COLUMNS:
        return None
    return max(20_000, 40 * columns) if generous else max(4000, 10 * columns)


class Judge:
    def __init__(
        self, problem: Problem, tol: float | None, sample: float | None, seeds: Iterator[int]
    ) -> None:
        self.problem, self.seeds, self.tol = problem, seeds, TOLERANCE if tol is None else tol
        self.sample = math.inf if sample is not None and problem.moments.rows <= 1.5 * sample else sample
        self.margin = 100.0 if self.sample not in (None, math.inf) else 1.0 if problem.is_quadratic else 4.0
        """What the estimate of the gap is multiplied by, for safety."""
        self.polish = 1.0
        """How far inside the tolerance to go, where rounding allows."""
        self.rigorous = True
        """Whether a verdict is checked against the rows."""
        self.metric: Metric | None = None
        self.measured_at: Evaluation | None = None
        self._settled, self._polishes = False, 0
        self.distance = math.inf
        """The last estimate of the gap over the tolerance, which shows progress even while it exceeds J."""

    @lazy
    def null(self) -> Evaluation:
        """The fit with no features."""
        return self.problem.evaluate(self.problem.null_model())

    def objective_changed(self) -> None:
        vars(self).pop("null", None)
        self._settled = False

    def measure(self, point: Evaluation) -> Metric:
        """Estimate the Hessian at this point."""
        problem = self.problem
        if self.metric is None or not (problem.is_quadratic or self.measured_at is point):
            curvature = problem.curvature(point, self.sample, next(self.seeds))
            project = problem.projector(point, curvature.centre(problem.intercept)[:-1], problem.weight)
            self.metric, self.measured_at = (
                Metric(problem, curvature, project, self.sample != math.inf),
                point,
            )
        return self.metric

    def drift(self, point: Evaluation) -> float:
        """How much the curvature may have changed since it was measured, relatively."""
        if self.measured_at is None:
            return math.inf
        then, unit = self.measured_at, self.problem.threshold if self.problem.loss.on_residuals else 1.0
        moved = abs((point.x - then.x) @ (point.gradient - then.gradient)) / max(point.curvature, 1e-100)
        return math.sqrt(moved) / unit + abs(point.curvature - then.curvature) / max(then.curvature, 1e-100)

    def still_holds(self, point: Evaluation, move: float) -> bool:
        """Whether no predictor has moved this far since the Hessian was measured.

        Under a link, a row's curvature changes by at most the factor e^move.
        """
        then = self.measured_at
        if then is None or self.problem.loss.on_residuals or self.drift(point) > move:
            return False
        return self.problem.largest_move(point.x - then.x) <= move

    def excess(self, point: Evaluation, strict: bool = True) -> float:
        """The gap as a multiple of the tolerance.

        Far outliers swell Huber's J. If `strict`, they do not loosen the fit of the other rows.
        """
        bound = self.margin * (self.metric or self.measure(point)).gap(point)
        self.distance = bound / max(self.tol * (point.value + 1e-6 * self.null.value), 1e-300)
        gap = min(bound, point.value)
        scale = point.value - gap + 1e-6 * self.null.value
        scale = min(scale, self.problem.threshold**2) if strict else scale
        # A link's exponential leaves rounding in a fit that is perfect without any feature.
        allowed = self.tol * scale + (0.0 if self.problem.loss.on_residuals else 1e-27 * point.curvature)
        return 0.0 if gap <= 0 else gap / allowed if allowed > 0 else math.inf

    def verdict(self, point: Evaluation, stalled: bool) -> Stop | None:
        """Once there is no going on, the tolerance alone decides."""
        problem, loss = self.problem, self.problem.loss
        if not self.rigorous:
            return Stop.CONVERGED if self.excess(point) <= 1 else None
        can_escape = not (loss.on_residuals or problem.penalised)
        one_sided = problem.intercept and not loss.lowest < problem.moments.mean[-1] < loss.highest
        if one_sided or (can_escape and loss.name == "logistic" and point.worst < 0.05):
            return Stop.NO_OPTIMUM
        if self.excess(point, not stalled) > 1:
            return None
        if not (self._settled or problem.is_quadratic):
            problem.secant = min(problem.secant, HUBER_SECANT)
            metric = self.metric
            if metric is None or self.measured_at is point or not self.still_holds(point, FAR):
                metric = self.measure(point)
            if self.excess(point, not stalled) > 1:
                return None
            if not problem.loss.on_residuals and (metric.is_full or can_escape):
                # The estimate holds only if the step would leave every row's curvature about as it is.
                moved = trace(problem, point, metric.newton_step(point))
                if can_escape and self._escapes(point, metric, moved, stalled):
                    return Stop.NO_OPTIMUM
                if moved.unsettled and not stalled:
                    return None
            self._settled = self.polish < 1
        self._polishes += 1
        done = stalled or self.excess(point) <= self.polish or self._polishes > _MOST_POLISHES
        return Stop.CONVERGED if done else None

    def _escapes(self, point: Evaluation, metric: Metric, moved: Trace, stalled: bool) -> bool:
        forward, backward, unsettled = moved
        if backward < 1e-14 * forward or (unsettled and not metric.is_full):
            return True
        ended = (unsettled and stalled) or point.value < 1e-12 * point.curvature
        if ended and backward < 1e-4 * forward:
            return True
        # Rows that have gone very far have no curvature left, and no longer show in the step.
        suspect = backward < 0.05 * forward or metric.condition > 1e8
        least = max(10 * backward, 1e-3 * forward, 1e-3)
        return metric.is_full and suspect and escapes(self.problem, point, metric.newton_step(point), least)
