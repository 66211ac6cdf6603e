"""Proximal Newton steps on the few columns that an L1 penalty may let in."""

import operator
from functools import reduce

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.sums import Sums
from steepest.linalg import coordinate_descent
from steepest.solvers.automatic import Automatic
from steepest.solvers.metric import Metric
from steepest.solvers.objective import Penalty
from steepest.solvers.problem import Evaluation

_LARGEST = 3000


class WorkingSet(Automatic):
    def direction(self, point: Evaluation, metric: Metric) -> ndarray:
        problem, coef, (l1, l2) = self.problem, point.x[:-1], self.problem.penalty
        support = int(np.count_nonzero(coef))
        if support > 0.8 * _LARGEST or self.failures:
            return super().direction(point, metric)
        diagonal = np.where(metric.free, metric.diagonal, 0.0)
        chosen = coordinate_descent.most_tempting(
            coef, metric.separate(point.gradient), l1, diagonal, _LARGEST
        )

        def summarise(block: Block) -> Sums:
            slabs = block.slabs(len(block) if block.sparse else max(1024, 2_000_000 // max(chosen.size, 1)))
            return reduce(operator.add, (Sums.of(slab.with_columns(chosen), hurry=True) for slab in slabs))

        curvature = problem.bent(point).reduce(summarise).moments()
        typical = curvature.weight / problem.weight
        shift = curvature.centre(problem.intercept)[:-1] - problem.centre[chosen]
        pull = shift * point.gradient[-1] - (point.gradient[:-1] - l2 * coef)[chosen]
        gram = typical * coordinate_descent.normal_equations(curvature, problem.intercept)[0]
        step = np.zeros(point.x.size)
        step[chosen] = (
            coordinate_descent.minimise(gram, pull, Penalty(l1[chosen], l2[chosen]), coef[chosen])[0]
            - coef[chosen]
        )
        step[-1] = -point.gradient[-1] / typical - shift @ step[chosen]
        return step
