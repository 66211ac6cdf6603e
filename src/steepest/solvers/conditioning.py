"""How flat a Hessian of which only the diagonal is known can be, in any direction that is not wholly so.

Conjugate gradients shrink a random vector towards the Hessian's null space. They can get there only by
stepping along every direction that is not in it, and so each such direction's curvature is met on the way.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.linalg.hessian import Hessian
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem

_RESIDUE = 1e-25
"""What is left of vᵀHv, relatively, once v is as near the null space as a dependence between columns is."""
_MARGIN = 100
"""Each step mixes directions, so the least curvature met is above the least that there is."""


def flattest(problem: Problem, weighted: Dataset, hessian: Hessian, most_passes: int) -> float:
    """The least curvature, as a share of what the diagonal gives, or 0 if these passes do not settle it.

    `weighted` are the problem's rows, weighted by their curvature.
    """
    problem, diagonal = replace(problem, data=weighted, family=Objective().family), hessian.diagonal
    noise = np.random.default_rng(0).normal(size=problem.size) / np.sqrt(diagonal)

    def times(vector: ndarray) -> tuple[float, ndarray]:
        point, ridge = problem.mean_loss(vector, untargeted=True), np.append(problem.penalty.l2, 0) * vector
        return 2 * point.value + float(np.vdot(ridge, vector)), point.gradient + ridge

    return shrink(hessian.rejoin(noise, np.zeros((1, problem.size + 1))), hessian, times, most_passes)


def shrink(
    vector: ndarray, hessian: Hessian, times: Callable[[ndarray], tuple[float, ndarray]], most_passes: int
) -> float:
    """The same from this random vector, where `times` gives vᵀHv and Hv, and `hessian` preconditions."""
    direction, last, least, norm = np.zeros(vector.shape), np.inf, 1.0, 0.0
    size, gradient = times(vector)
    goal, trusted = _RESIDUE * size, 1e-10 * size
    for _ in range(most_passes):
        step = hessian.solve(-gradient)
        now = -float(np.vdot(step, gradient))
        # The direction's squared norm, by the preconditioner, follows from the last one's.
        direction, norm, last = step + now / last * direction, now + (now / last) ** 2 * norm, now
        curvature, change = times(direction)
        if not curvature > 0:
            break
        least = min(least, curvature / max(norm, 1e-300))
        vector, gradient = vector + now / curvature * direction, gradient + now / curvature * change
        if (size := size - now * now / curvature) < trusted:  # By now the updates are mostly rounding.
            (size, gradient), last = times(vector), np.inf
            if size <= goal:
                return least / _MARGIN
            trusted = max(1e-10 * size, 0.5 * goal)
    return 0.0
