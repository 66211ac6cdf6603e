"""The Hessian of the few columns that an L1 penalty may let in, measured afresh for each step."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.sums import Sums
from steepest.linalg.hessian import Hessian
from steepest.penalties import coordinate_descent


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkingSetHessian(Hessian):
    """The gap is still bounded from the diagonal, which covers all the columns."""

    rows_at: Callable[[ndarray], Dataset]
    """The rows, weighted by their curvature at these parameters."""
    most_columns: int

    def settles(self, x: ndarray) -> bool:
        return bool(np.count_nonzero(~self.penalty.is_held(x[0, :-1])) <= 0.8 * self.most_columns)

    def proximal_step(self, x: ndarray, gradient: ndarray) -> ndarray:
        (coef,), slope, penalty, scaling = x[:, :-1], gradient[0, -1], self.penalty, self.scaling
        diagonal, own = np.where(self.free, self.diagonal, 0.0), self.separate(gradient)[0]
        chosen = coordinate_descent.working_set(coef, own, penalty, diagonal, self.most_columns)

        def summarise(block: Block) -> Sums:
            slabs = block.slabs(len(block) if block.sparse else max(1024, 2_000_000 // max(chosen.size, 1)))
            return reduce(operator.add, (Sums.of(slab.with_columns(chosen)) for slab in slabs))

        curvature = self.rows_at(x).reduce(summarise).moments()
        typical = curvature.weight / scaling.weight
        shift = curvature.centre(scaling.intercept)[:-1] - scaling.centre[chosen]
        downhill = shift * slope - (gradient[0, :-1] - penalty.l2 * coef)[chosen]
        gram, step = typical * curvature.normal_equations(scaling.intercept)[0], np.zeros(x.shape)
        target = coordinate_descent.minimise(gram, downhill, penalty.of_columns(chosen), coef[chosen])[0]
        step[0, chosen] = target - coef[chosen]
        step[0, -1] = -slope / typical - shift @ step[0, chosen]
        return step
