"""Sums of products of rows, in the coordinates of a basis."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack, solve_triangular

from steepest.core.blocks import Block
from steepest.core.dataset import Dataset
from steepest.core.moments import EPS
from steepest.core.sums import Sums
from steepest.inference.basis import Basis
from steepest.inference.spread import slab_height

_MANY_LEVELS = 1000
_PANEL = 512


def row_by_row(basis: Basis) -> bool:
    """Whether to transform rows before multiplying them, since their Gram matrix would lose digits."""
    sparse = len(basis.matrix) - 1 - basis.centre.size
    return basis.condition > (1e5 if sparse <= _MANY_LEVELS else 1e8)


def rounding(basis: Basis) -> float:
    """The relative error of products in this basis, with room to spare."""
    return 1e-13 + 30 * EPS * (np.sqrt(basis.condition) if row_by_row(basis) else basis.condition)


def products(data: Dataset, basis: Basis, centre: ndarray) -> ndarray:
    """Σ w·u·uᵀ, where u = matrixᵀ[dense − centre, sparse, y]: the target stands in the constant's place."""
    matrix = basis.matrix

    def transformed(block: Block) -> ndarray:
        total = np.zeros((matrix.shape[1],) * 2)
        for slab in block.slabs(slab_height(matrix)):
            u = replace(slab, dense=slab.dense - centre).times(matrix[:-1]) + slab.y * matrix[-1]
            u *= np.sqrt(slab.row_weights())[:, None]
            total += u.T @ u
        return total

    if row_by_row(basis):
        return data.reduce(transformed)
    sums, dense = data.reduce(Sums.of), centre.size
    if not sums.weight:
        return np.zeros((matrix.shape[1],) * 2)
    # The sums are of [dense, y] − origin followed by a 1, which gets the row that restores the origin.
    full, sparse = matrix[np.r_[:dense, -1]], matrix[dense:-1]
    full = np.vstack([full, (sums.origin - np.append(centre, 0.0)) @ full])
    total = np.empty((matrix.shape[1],) * 2)
    for begin in range(0, len(total), _PANEL):  # Half the work of one product, and no large temporary.
        own, rest = slice(begin, begin + _PANEL), slice(begin, None)
        panel = full[:, rest].T @ (sums.inner @ full[:, own] + sums.cross.T @ sparse[:, own])
        panel += sparse[:, rest].T @ (sums.pairs @ sparse[:, own] + sums.cross @ full[:, own])
        total[rest, own], total[own, rest] = panel, panel.T
    return total


def weighted_products(data: Dataset, basis: Basis) -> ndarray:
    """Σ w·u·uᵀ for the rows themselves."""
    return products(data.view(lambda block: replace(block, y=np.ones((len(block), 1)))), basis, basis.centre)


def split_rank(matrix: ndarray, floor: float) -> tuple[ndarray, ndarray]:
    """A root of a symmetric matrix without its pivots under the floor, and a random vector that it annuls.

    The vector is a matrix with one column of norm 1 or, at full rank, with none.
    """
    size = len(matrix)
    whole, pivots, rank, _ = lapack.dpstrf(matrix, tol=floor, lower=True)
    rank *= bool(matrix.diagonal().max() > floor)  # LAPACK takes the first pivot on trust.
    for column in range(rank):
        whole[:column, column] = 0
    root, null = whole[np.argsort(pivots), :rank], np.empty((size, int(rank < size)))
    if rank < size:
        free = np.random.default_rng(0).uniform(1, 2, size - rank)
        bound = -free @ whole[rank:, :rank]
        if rank:
            bound = solve_triangular(whole[:rank, :rank], bound, trans=1, lower=True, check_finite=False)
        null[pivots - 1, 0] = np.append(bound, free)
        null /= np.linalg.norm(null)
    return root, null
