"""A few rows with the same optimum as many, for a loss with a kink (Portnoy and Koenker, 1997).

Rows far from the fit matter only by their side of it, so each side's are replaced by their mean: a glob.
The loss is convex, so J on what is left is never above the whole J, and equals it while no row changes side.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, Sparse, one_block
from steepest.solvers.problem import Problem


class _Sorted(NamedTuple):
    near: list[Block]
    rows: int
    globs: ndarray
    """For each side, Σ w·[x − centre, y − level, 1]."""


def globbed(problem: Problem, points: Sequence[ndarray], reach: float, most: int) -> Problem | None:
    """The rows within reach of any of these fits or between two, and the globs. None if over `most`."""
    predictors, split = [problem.predictor(x) for x in points], problem.data.shape.dense
    centre, level = problem.centre[:split], problem.level

    def sort(block: Block) -> _Sorted:
        weights, y = block.row_weights(), block.y[:, 0] - level
        with np.errstate(all="ignore"):
            residuals = [linear_predictor(block, own)[0] - y for own in predictors]
        above, below = np.all([r > reach for r in residuals], 0), np.all([r < -reach for r in residuals], 0)
        near = np.flatnonzero(~(above | below) & (weights > 0))
        globs = [
            np.append(arithmetic(block).transposed_times(own, centre), [own @ y, own.sum()])
            for own in (weights * above, weights * below)
        ]
        return _Sorted([_bare(block.take(near))] if near.size <= most else [], near.size, np.array(globs))

    def merge(left: _Sorted, right: _Sorted) -> _Sorted:
        count = left.rows + right.rows
        return _Sorted(left.near + right.near if count <= most else [], count, left.globs + right.globs)

    near, count, globs = problem.data.reduce(sort, merge)
    if count > most:
        return None
    weights = globs[globs[:, -1] > 0, -1]
    means, sparse = globs[globs[:, -1] > 0, :-1] / weights[:, None], None
    if near[0].sparse:
        from scipy.sparse import csr_array

        sparse = Sparse.of(csr_array(means[:, split:-1]))
    rest = Block(means[:, :split] + centre, means[:, -1:] + level, weights=weights, sparse=sparse)
    return replace(problem, data=Arrays(one_block([*near, rest]), 1))


def _bare(block: Block) -> Block:
    return Block(block.dense.astype(np.float64), block.y, weights=block.row_weights(), sparse=block.sparse)
