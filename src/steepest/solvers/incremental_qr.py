"""Least squares on rows that arrive in chunks, from the R of their QR factorisation."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.linalg import solve_triangular

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.sums import Sums
from steepest.linalg.factor import factorize, projector, stack_roots
from steepest.linalg.refinement import precise_residuals, refine
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result


def root_of(data: Dataset, moments: Moments) -> ndarray:
    """Rows whose Gram matrix is that of the centred [X, y], except in y's products with itself."""
    size, centre = moments.columns, moments.mean
    if moments.rows > 20 * size and data.shape.cells > 100_000:
        # Where columns are well conditioned Cholesky is as accurate as QR, and several times faster.
        full = data.reduce(Sums.of).moments()
        factor = factorize(full.covariance, np.zeros(size), moments.variance[:size])
        if not factor.null.size and factor.inverse_norm * full.blur < 1000:
            kept, root = factor.kept, np.zeros((factor.kept.size, centre.size))
            root[:, kept] = factor.triangle * factor.scale[kept]
            root[:, size:] = solve_triangular(root[:, kept], full.covariance[kept, size:], trans=1)
            return root * np.sqrt(full.weight)

    def summarise(block: Block) -> ndarray:
        root = np.empty((0, centre.size))
        for slab in block.slabs(max(1024, 4 * size)):
            sparse = [slab.sparse.to_scipy().toarray()] if slab.sparse else []
            rows = np.hstack([slab.dense, *sparse, slab.y]) - moments.origin - moments.shift
            root = stack_roots(root, rows * np.sqrt(slab.row_weights())[:, None])
        return root

    return data.reduce(summarise, stack_roots)


def root_from_fit(result: Result, objective: Objective) -> ndarray:
    """The same, from a finished fit's Gram matrix, whose errors then touch only later changes to the fit."""
    moments, coef = result.moments, result.coef
    assert moments is not None
    size, covariance = moments.columns, moments.covariance
    scale = np.sqrt(np.where(moments.variance[:size] > 0, moments.variance[:size], 1))
    values, vectors = np.linalg.eigh(covariance[:size, :size] / np.outer(scale, scale))
    keep = values > 1e-15 * size
    values, vectors = np.sqrt(values[keep, None]), vectors.T[keep]
    root, rest = values * vectors * scale, covariance[:size, size:] - covariance[:size, :size] @ coef.T
    if result.solver == "exact" and result.alpha == objective.alpha:
        # The fit's own equations give what is left of each product, however the Gram matrix was rounded.
        mean = moments.mean - moments.centre(objective.intercept)
        rest = (objective.penalty(moments).l2 * coef).T - np.outer(
            mean[:size], mean[size:] - coef @ mean[:size]
        )
    return np.hstack([root, root @ coef.T + (vectors / scale) @ rest / values]) * np.sqrt(moments.weight)


def join(root: ndarray, moments: Moments, other_root: ndarray, other: Moments) -> ndarray:
    """The root of two sets of rows together. One more row stands for the distance between their means."""
    between = np.sqrt(moments.weight * other.weight / (moments.weight + other.weight)) * moments.gap_to(other)
    return stack_roots(root, other_root, between)


def stand_in(root: ndarray, moments: Moments, intercept: bool) -> Block:
    """A few rows whose plain sums of products are the mean products of all that were seen."""
    rows = np.vstack([root / np.sqrt(moments.weight), moments.mean - moments.centre(intercept)])
    rows[:, moments.squares(intercept) == 0] = 0
    return Block(rows[:, : moments.columns], rows[:, moments.columns :])


def solve(rows: Block, moments: Moments, objective: Objective) -> Result:
    """Least squares or ridge on the stand-in rows."""
    size, intercept, centre = moments.columns, objective.intercept, moments.centre(objective.intercept)
    data, ridge = Arrays(rows, 1), objective.penalty(moments).l2
    project, squares = projector(data, np.zeros(size), 1.0), moments.squares(intercept)[:size]
    factor = factorize(rows.dense.T @ rows.dense, ridge, squares, project, centre[:size], 1e6)
    coef, unit = factor.solve(rows.dense.T @ rows.y).T, replace(moments, weight=1.0)
    for target in range(moments.targets) if factor.inverse_norm > 10 else ():
        residuals, contraction = (
            precise_residuals(data, unit, False, target),
            min(1, 1e-14 * factor.inverse_norm),
        )
        coef[target] = refine(residuals, factor, ridge, None, coef[target], 0.0, contraction)[0]
    found = Result(
        coef=coef, intercept=centre[size:] - coef @ centre[:size], solver="exact", dependent=factor.dependent
    )
    return found if objective.alpha else replace(found, factor=factor)
