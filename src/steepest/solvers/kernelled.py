"""Newton's method for a ridge penalty on more columns than rows.

By Woodbury's identity (I + ZᵀSSZ)⁻¹ = I − ZᵀS·(I + S·ZZᵀ·S)⁻¹·SZ, where S² holds the rows' curvatures. ZZᵀ
is formed once, so each Hessian costs one factorisation as large as the rows.
"""

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest.core.lazy import lazy
from steepest.core.tiles import cholesky
from steepest.data.moments import Moments
from steepest.solvers.automatic import Automatic
from steepest.solvers.dual import Columns
from steepest.solvers.metric import Metric
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation


def suits(objective: Objective, moments: Moments) -> bool:
    """Whether the penalty is strong enough, beside the largest columns, to show in ZZᵀ + I."""
    return bool(
        (moments.squares(objective.intercept)[: moments.columns] / objective.penalty(moments).l2).sum() < 1e11
    )


class Kernelled(Automatic):
    """The verdict still rests on the Hessian's diagonal, which with a penalty bounds the gap."""

    _root: tuple[Metric, ndarray, ndarray | None] | None = None

    @lazy
    def _columns(self) -> tuple[Columns, ndarray, float]:
        """Z, in units that make the penalty ‖θ‖²/2, its Gram matrix, and that penalty's alpha."""
        problem = self.problem
        blocks = problem.data.reduce(lambda block: [block])
        z = Columns(blocks, problem.objective, problem.moments, problem.weight, problem.data.threads)
        return z, z.gram(), float(problem.objective.alpha)

    def is_stale(self, point: Evaluation, metric: Metric) -> bool:
        return self.judge.drift(point) > 0.05

    def direction(self, point: Evaluation, metric: Metric) -> ndarray:
        problem, (z, gram, alpha) = self.problem, self._columns
        ridge = float(problem.objective.alpha) / alpha
        if self._root is None or self._root[0] is not metric:
            assert self.judge.measured_at is not None
            bent = problem.bent(self.judge.measured_at).reduce(lambda block: [block.row_weights()])
            roots = np.sqrt(np.concatenate(bent) / problem.weight)
            bends = np.divide(roots, z.roots, out=np.zeros(roots.size), where=z.roots > 0)
            inner = gram * bends * bends[:, None]
            along = roots / np.linalg.norm(roots) * problem.intercept
            # Centring on the curvature's mean takes `along` out of the rows and of the columns.
            overlap = inner @ along
            half = overlap - 0.5 * (along @ overlap) * along
            inner -= np.stack([along, half]).T @ np.stack([half, along])
            inner.flat[:: bends.size + 1] += ridge + 1e-14 * inner.diagonal().max()
            self._root = metric, np.stack([bends, along]), cholesky(inner.T, problem.data.threads)
            self.memory.clear()
        _, (bends, along), root = self._root
        if root is None or self.failures:
            return super().direction(point, metric)

        def inverse(pull: ndarray) -> ndarray:
            own = metric.separate(pull)
            pushed = bends * z.times(own * z.unit)
            answer = lapack.dpotrs(root, pushed - (along @ pushed) * along)[0]
            back = z.transposed_times(bends * (answer - (along @ answer) * along))
            return metric.rejoin((own * z.unit - back) * z.unit / ridge, pull)

        return self.memory.solve(-point.gradient, inverse)
