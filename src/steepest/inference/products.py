"""Sums of products of rows, in the coordinates of a basis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.linalg import blas, lapack, solve_triangular

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import EPS
from steepest.data.sums import Sums
from steepest.inference.basis import Basis
from steepest.inference.projection import project, slab_height

PerRow = Callable[[Block], ndarray]
_MANY_LEVELS = 1000
_PANEL = 512
_LITTLE_WORK = 500_000
"""Multiplications that take no longer than setting up a Gram matrix's sums."""


def row_by_row(basis: Basis) -> bool:
    """Whether to transform rows before multiplying them, since their Gram matrix would lose digits."""
    sparse = len(basis.matrix) - 1 - basis.centre.size
    return basis.condition > (1e5 if sparse <= _MANY_LEVELS else 1e8)


def rounding(basis: Basis) -> float:
    """The relative error of products in this basis, with room to spare."""
    return 1e-13 + 30 * EPS * (basis.condition**0.5 if row_by_row(basis) else basis.condition)


@dataclass(frozen=True, eq=False)
class Products:
    """Σ w·u·uᵀ, where u = matrixᵀ[dense − centre, sparse, constant]. Summaries of blocks are added."""

    matrix: ndarray
    centre: ndarray
    direct: bool
    """Whether each u is made. Otherwise the rows' Gram matrix is transformed."""

    @classmethod
    def over(cls, data: Dataset, basis: Basis, centre: ndarray) -> Products:
        return cls(
            basis.matrix, centre, data.shape.rows * basis.matrix.size < _LITTLE_WORK or row_by_row(basis)
        )

    def summarise(self, block: Block, weights: ndarray, constant: ndarray | None = None) -> Any:
        """The constant is 1 unless each row is given its own."""
        if not self.direct:
            return Sums.of(
                replace(block, weights=weights, y=np.ones((len(block), 1)) if constant is None else constant)
            )
        total, height, roots = (
            np.zeros((self.matrix.shape[1],) * 2),
            slab_height(self.matrix),
            np.sqrt(weights),
        )
        for at, slab in enumerate(block.slabs(height)):
            own = slice(at * height, (at + 1) * height)
            u = project(slab, self.matrix, self.centre, None if constant is None else constant[own, 0])
            u *= roots[own]
            total += u @ u.T
        return total

    def total(self, sums: Any) -> ndarray:
        if self.direct:
            return sums
        matrix, dense = self.matrix, self.centre.size
        total = np.zeros((matrix.shape[1],) * 2)
        if not sums.weight:
            return total
        # The sums are of [dense, constant] − origin followed by a 1, whose row restores the origin.
        full, sparse = np.vstack([matrix[:dense], matrix[-1]]), matrix[dense:-1]
        full = np.vstack([full, (sums.origin - np.append(self.centre, 0.0)) @ full])
        for begin in range(0, len(total), _PANEL):  # Half the work of one product, and no large temporary.
            own, rest = slice(begin, begin + _PANEL), slice(begin, None)
            panel = full[:, rest].T @ (sums.inner @ full[:, own] + sums.cross.T @ sparse[:, own])
            panel += sparse[:, rest].T @ (sums.pairs @ sparse[:, own] + sums.cross @ full[:, own])
            total[rest, own], total[own, rest] = panel, panel.T
        return total


def weighted_products(data: Dataset, basis: Basis, weigh: PerRow) -> ndarray:
    """Σ w·u·uᵀ of the rows, with these weights in place of their own."""
    products = Products.over(data, basis, basis.centre)
    return products.total(data.reduce(lambda block: products.summarise(block, weigh(block))))


def add_square(matrix: ndarray, factor: float, root: ndarray) -> ndarray:
    """matrix + factor·root·rootᵀ, in place and in the upper triangle alone."""
    if not root.size:
        return matrix
    return blas.dsyrk(factor, root.T, 1.0, matrix.T, trans=True, lower=True, overwrite_c=True).T


def split_rank(matrix: ndarray, floor: float) -> tuple[ndarray, ndarray]:
    """A root of a symmetric matrix without its pivots under the floor, and a random vector that it annuls.

    The vector is a matrix with one column of norm 1 or, at full rank, with none. Only the matrix's upper
    triangle is read, and it is overwritten.
    """
    size, top = len(matrix), matrix.diagonal().max()
    whole, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=floor, lower=True, overwrite_a=True)
    rank *= bool(top > floor)  # LAPACK takes the first pivot on trust.
    for column in range(1, rank):
        whole[:column, column] = 0
    root, null = whole[pivots.argsort(), :rank], np.empty((size, int(rank < size)))
    if rank < size:
        free = np.random.default_rng(0).uniform(1, 2, size - rank)
        bound = -free @ whole[rank:, :rank]
        if rank:
            bound = solve_triangular(whole[:rank, :rank], bound, trans=1, lower=True, check_finite=False)
        null[pivots - 1, 0] = np.append(bound, free)
        null /= np.linalg.norm(null)
    return root, null
