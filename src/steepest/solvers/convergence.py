"""Whether a point is within the tolerance of an optimum that is not known.

The gap is about gᵀH⁻¹g/2. The test holds no state, and changes nothing.
"""

import math
from dataclasses import dataclass, replace

from steepest.core.settings import TOLERANCE
from steepest.linalg.hessian import Quadratic
from steepest.solvers import separation
from steepest.solvers.driver import Stop
from steepest.solvers.problem import Evaluation, Problem


@dataclass(frozen=True, kw_only=True)
class ConvergenceTest:
    tol: float = TOLERANCE
    margin: float = 1.0
    """What the estimate of the gap is multiplied by, for safety."""
    polish: float = 1.0
    """How far inside the tolerance to go, where rounding allows."""
    rigorous: bool = True
    """Whether the estimate is confirmed on the rows."""

    def distance(self, model: Quadratic, null: float) -> float:
        """The gap over the tolerance, in a form that shows progress even while it exceeds J."""
        return self.margin * model.gap / max(self.tol * (model.value + 1e-6 * null), 1e-300)

    def excess(
        self, problem: Problem, point: Evaluation, gap: float, null: float, strict: bool = True
    ) -> float:
        """The gap as a multiple of the tolerance, where `null` is J with no features.

        Far outliers swell a robust loss's J. If `strict`, they do not loosen the fit of the other rows.
        """
        family, gap = problem.family, min(self.margin * gap, point.value)
        scale = point.value - gap + 1e-6 * null
        if family.is_location:
            allowed = self.tol * (min(scale, family.reach**2) if strict else scale)
        else:  # A link's exponential leaves rounding in a fit that is perfect without any feature.
            allowed = self.tol * scale + 1e-27 * point.curvature * problem.unit**2
        return 0.0 if gap <= 0 else gap / allowed if allowed > 0 else math.inf

    def rests_on_a_guess(self, problem: Problem, point: Evaluation, model: Quadratic, null: float) -> bool:
        """Whether the gap is not shown small by a whole Hessian, by the penalty, or by a small J."""
        if model.hessian.is_full:
            return False
        sure = replace(model, hessian=replace(model.hessian.fallback(), flattest=0.0))
        return self.excess(problem, point, sure.gap, null, strict=False) > 1

    def confirm(self, problem: Problem, point: Evaluation, model: Quadratic, stalled: bool) -> Stop | None:
        """A small estimate holds only if Newton's step would leave every row's curvature about as it is."""
        possible = separation.is_possible(problem)
        if problem.family.is_location or not (model.hessian.is_full or possible):
            return Stop.CONVERGED
        moved = separation.trace(problem, point, model.step)
        if possible and separation.is_shown(problem, point, model, moved, stalled):
            return Stop.NO_OPTIMUM
        return None if moved.unsettled and not stalled else Stop.CONVERGED
