"""Least squares and ridge with more columns than rows, through the rows' Gram matrix: θ = Zᵀ·(ZZᵀ)⁺·y."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import EPS, Moments
from steepest.linalg.factor import factorize
from steepest.linalg.row_gram import ScaledRows
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result


def scaled_rows(
    blocks: list[Block],
    objective: Objective,
    moments: Moments,
    weight: float,
    threads: int,
    scaled: bool = True,
) -> ScaledRows:
    """In units that make the penalty ‖θ‖²/2 or, without one, the norm that of `scaled` columns."""
    centre, squares = (
        own(objective.intercept)[: moments.columns] for own in (moments.centre, moments.squares)
    )
    sizes = objective.penalty(moments).l2 if objective.alpha else squares if scaled else 1.0
    return ScaledRows(blocks, centre, np.where(squares > 0, sizes, np.inf) ** -0.5, weight, threads)


def solve(data: Dataset, moments: Moments, objective: Objective, scaled: bool = True) -> Result | None:
    """None if a ridge penalty is too weak, beside the largest columns, to be resolved this way."""
    blocks = data.reduce(lambda block: [block])
    size, centre = moments.columns, moments.centre(objective.intercept)
    damping, z = (
        float(bool(objective.alpha)),
        scaled_rows(blocks, objective, moments, moments.weight, data.threads, scaled),
    )
    y = (np.concatenate([block.y for block in blocks]) - centre[size:]) * z.roots[:, None]
    gram = z.gram
    typical = np.full(len(y), gram.diagonal().max())
    if damping and typical[0] > 1e20:
        return None
    if objective.intercept:  # Centring leaves one known null vector, in which y has no part.
        gram += typical[0] * np.outer(z.roots, z.roots)

    def project(vectors: ndarray, floor: ndarray) -> tuple[ndarray, ndarray]:
        cross, root = z.project(vectors, floor)
        along = objective.intercept * np.sqrt(typical[0]) * (z.roots @ vectors)
        return cross + np.sqrt(typical[0]) * np.outer(z.roots, along), np.vstack([root, along])

    mean = z.roots * np.linalg.norm(z.centre * z.unit)
    factor = factorize(gram, np.full(len(y), damping), typical, project, mean, threads=data.threads)
    coef, dual, residual, last = np.zeros((size, y.shape[1])), np.zeros(y.shape), y, np.inf
    for _ in range(12):
        change = factor.solve(residual - damping * dual)
        move = z.transposed_times(change)
        coef, dual = coef + move, dual + change
        moved, residual = np.abs(move).max(), y - z.times(coef)
        if (
            moved * EPS * factor.inverse_norm * moments.blur <= 1e-12 * np.abs(coef).max()
            or moved > 0.5 * last
        ):
            break
        last = moved
    value = 0.5 * ((residual**2).sum(axis=0) + damping * (coef**2).sum(axis=0))
    coef = coef.T * z.unit
    bias = centre[size:] - coef @ centre[:size]
    return Result(coef=coef, intercept=bias, solver="exact", objective=value, moments=moments)


class DualPath:
    """Ridge at many strengths and on many subsets of the rows, from one Gram matrix of them unweighted."""

    def __init__(self, blocks: list[Block], objective: Objective, moments: Moments, threads: int) -> None:
        unweighted, self.intercept = [replace(block, weights=None) for block in blocks], objective.intercept
        self.z = scaled_rows(unweighted, objective.at(1.0), moments, 1.0, threads)
        self.gram, self.y = self.z.gram, np.concatenate([block.y for block in blocks])

    def fit(self, weights: ndarray, alphas: ndarray) -> Iterator[tuple[ndarray, ndarray]]:
        """For each target: each row's dual coefficient at each alpha, and the predictor at the centre."""
        live = np.flatnonzero(weights)
        shares, gram = weights[live] / weights.sum(), self.gram[np.ix_(live, live)]
        mean, roots = gram @ shares * self.intercept, np.sqrt(shares)
        gram -= mean[:, None] + (mean - mean @ shares)
        values, vectors = np.linalg.eigh(gram * roots * roots[:, None])
        for y in self.y[live].T:
            level, duals = shares @ y * self.intercept, np.zeros((weights.size, alphas.size))
            along = (roots * (y - level)) @ vectors
            duals[live] = roots[:, None] * (
                vectors @ (along[:, None] / (np.maximum(values, 0)[:, None] + alphas))
            )
            duals[live] -= shares[:, None] * duals.sum(axis=0) * self.intercept
            yield duals, level - mean @ duals[live]

    def parameters(self, duals: ndarray, levels: ndarray) -> tuple[ndarray, ndarray]:
        """The coefficients and intercept at each alpha."""
        coefs = self.z.transposed_times(duals).T * self.z.unit
        return coefs, levels - coefs @ self.z.centre
