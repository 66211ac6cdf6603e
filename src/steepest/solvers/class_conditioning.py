"""How much flatter than a preconditioner the Hessian of several classes can be, as `conditioning` has it."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.class_products import in_slabs
from steepest.data.dataset import add_each
from steepest.linalg.classwise import KroneckerHessian
from steepest.linalg.hessian import Hessian
from steepest.solvers import conditioning
from steepest.solvers.class_curvature import Kronecker
from steepest.solvers.curvature import Diagonal
from steepest.solvers.problem import Problem

_NULL = 1e-13
"""Under this share, a direction has only rounding: no row's open classes can tell it."""


def flattest(problem: Problem, x: ndarray, hessian: Hessian, measure: Diagonal, most_passes: int) -> float:
    if isinstance(hessian, KroneckerHessian) and isinstance(measure, Kronecker) and measure.checked_on:
        # Each row only adds curvature, so a few of them bound that of all from below.
        few = problem.data.sample(measure.checked_on)
        if few and (least := _shares(replace(problem, data=Arrays(few)), x, hessian)[0]) > 1e-7:
            return float(least)
        shares = _shares(problem, x, hessian)
        return float(shares[shares > _NULL].min(initial=1.0))
    noise = np.random.default_rng(0).normal(size=x.shape)
    if isinstance(hessian, KroneckerHessian):
        vectors, axes, root = hessian.root()
        vector = vectors @ (noise[:, : axes.shape[1]] / root) @ axes.T
    else:
        noise[:, -1] *= problem.intercept / np.sqrt(hessian.typical)
        vector = np.column_stack([noise[:, :-1] / np.sqrt(hessian.diagonal), noise[:, -1]])
    return conditioning.shrink(
        vector - vector.mean(axis=0), hessian, lambda own: _times(problem, x, own), most_passes
    )


def _shares(problem: Problem, x: ndarray, hessian: KroneckerHessian) -> ndarray:
    """The joint Hessian's eigenvalues relative to the preconditioner, from the least up."""
    vectors, axes, root = hessian.root()
    matrix = np.einsum(
        "ka,kilj,lb->aibj", vectors, problem.class_curvature(x, 0.0, axes), vectors, optimize=True
    )
    common = vectors.mean(axis=0) * np.sqrt(len(x))
    matrix = matrix.reshape(root.size, -1) + np.kron(
        np.eye(len(x)), axes[:-1].T * problem.penalty.l2 @ axes[:-1]
    )
    matrix += np.kron(np.outer(common, common), np.eye(axes.shape[1]))
    return np.linalg.eigvalsh(matrix / np.outer(root, root))


def _times(problem: Problem, x: ndarray, vector: ndarray) -> tuple[float, ndarray]:
    """vᵀHv, as a sum of squares, and Hv."""
    family, centre, at, along = (
        problem.family,
        problem.centre,
        problem.predictor(x),
        problem.predictor(vector),
    )

    def summarise(block: Block) -> tuple[float, ndarray, ndarray]:
        block = block.live()
        chances = family.couplings(block.y[:, 0], linear_predictor(block, at), 0.0)
        moves = linear_predictor(replace(block, offset=None), along)
        moves -= (chances * moves).sum(axis=0)
        slopes = chances * moves * block.row_weights()
        return (
            np.vdot(slopes, moves),
            arithmetic(block).transposed_times(slopes.T, centre),
            slopes.sum(axis=1),
        )

    size, columns, slopes = in_slabs(problem.data, len(x)).reduce(summarise, add_each)
    ridge = np.append(problem.penalty.l2, 0) * vector
    product = np.column_stack([columns.T, slopes * problem.intercept]) / problem.weight + ridge
    return size / problem.weight + float(np.vdot(ridge, vector)), product
