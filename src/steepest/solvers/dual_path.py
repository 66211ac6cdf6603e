"""Ridge at many strengths and on many subsets of the rows, from one Gram matrix of the rows."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.moments import Moments
from steepest.solvers.dual import Columns
from steepest.solvers.objective import Objective


class DualPath:
    """Holds K = ZZᵀ, where Z is unweighted and in the units in which these moments state the penalty."""

    def __init__(self, blocks: list[Block], objective: Objective, moments: Moments, threads: int) -> None:
        unweighted, self.intercept = [replace(block, weights=None) for block in blocks], objective.intercept
        self.z = Columns(unweighted, replace(objective, alpha=1.0), moments, 1.0, threads)
        self.gram, self.y = self.z.gram(), np.concatenate([block.y[:, 0] for block in blocks])

    def fit(self, weights: ndarray, alphas: ndarray) -> tuple[ndarray, ndarray]:
        """Each row's dual coefficient at each alpha, and the predictor at the centre."""
        live = np.flatnonzero(weights)
        shares, gram, y = weights[live] / weights.sum(), self.gram[np.ix_(live, live)], self.y[live]
        mean, level = gram @ shares * self.intercept, shares @ y * self.intercept
        gram -= mean[:, None] + (mean - mean @ shares)
        roots = np.sqrt(shares)
        values, vectors = np.linalg.eigh(gram * roots * roots[:, None])
        along = (roots * (y - level)) @ vectors
        duals = np.zeros((weights.size, alphas.size))
        duals[live] = roots[:, None] * (
            vectors @ (along[:, None] / (np.maximum(values, 0)[:, None] + alphas))
        )
        duals[live] -= shares[:, None] * duals.sum(axis=0) * self.intercept
        return duals, level - mean @ duals[live]

    def parameters(self, duals: ndarray, levels: ndarray) -> tuple[ndarray, ndarray]:
        """The coefficients and intercept at each alpha."""
        coefs = self.z.transposed_times(duals).T * self.z.unit
        return coefs, levels - coefs @ self.z.centre
