"""Least squares and ridge with more columns than rows, through the rows' Gram matrix: θ = Zᵀ·(ZZᵀ)⁺·y."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import tiles
from steepest.core.result import Result
from steepest.core.threads import in_lanes
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import EPS, Moments
from steepest.linalg.factor import factorize, stack_roots
from steepest.solvers.objective import Objective

_SLAB = 512


class Columns:
    """Z = √w·(X − centre)·diag(unit), never formed whole: dense columns by slabs, sparse ones implicitly."""

    def __init__(
        self, blocks: list[Block], objective: Objective, moments: Moments, weight: float, threads: int
    ) -> None:
        self.blocks, self.threads, size = blocks, threads, moments.columns
        self.centre, squares = (
            moments.centre(objective.intercept)[:size],
            moments.squares(objective.intercept)[:size],
        )
        # In these units the penalty is ‖θ‖²/2 or, without one, the norm is that of scaled columns.
        sizes = objective.penalty(moments).l2 if objective.alpha else squares
        self.unit = np.divide(1, np.sqrt(sizes), out=np.zeros(size), where=squares > 0)
        self.roots = np.sqrt(np.concatenate([block.row_weights() for block in blocks]) / weight)
        self.split = blocks[0].dense.shape[1]

    def _slabs(self, begins: Iterator[int]) -> Iterator[ndarray]:
        for begin in begins:
            own = slice(begin, min(begin + _SLAB, self.split))
            z = np.concatenate([block.dense[:, own] for block in self.blocks], dtype=np.float64)
            z -= self.centre[own]
            z *= self.roots[:, None]
            z *= self.unit[own]
            yield z

    def gram(self) -> ndarray:
        def lane(_: int, begins: Iterator[int]) -> ndarray:
            out = np.zeros((size, size))
            for z in self._slabs(begins):
                tiles.add_products(out, z.T, self.threads)
            return out

        size = self.roots.size
        lanes = 1 if size > tiles.WIDE else self.threads
        shares = [range(k * _SLAB, self.split, lanes * _SLAB) for k in range(lanes)]
        tiles.mirror(gram := reduce(np.add, in_lanes(lane, shares)))
        if self.blocks[0].sparse:
            from scipy.sparse import vstack

            unit, roots = self.unit[self.split :], self.roots
            matrix: Any = vstack([block.sparse.to_scipy() for block in self.blocks if block.sparse])
            matrix = matrix.multiply(roots[:, None]).multiply(unit).tocsr()
            centre = self.centre[self.split :] * unit
            overlap = np.outer(matrix @ centre - 0.5 * (centre @ centre) * roots, roots)
            gram += (matrix @ matrix.T).toarray() - overlap - overlap.T
        return gram

    def times(self, vectors: ndarray) -> ndarray:
        """Z · vectors. A lone vector, of one dimension, takes the compiled route."""
        product = Block.dot if vectors.ndim == 1 else Block.times
        vectors = (vectors.T * self.unit).T
        with np.errstate(over="ignore", invalid="ignore"):  # A row of weight 0 may hold any number.
            found = np.concatenate([product(block, vectors, self.centre) for block in self.blocks])
            return np.where(self.roots > 0, found.T * self.roots, 0.0).T

    def transposed_times(self, vectors: ndarray) -> ndarray:
        product = Block.transposed_dot if vectors.ndim == 1 else Block.transposed_times
        vectors, out, begin = (vectors.T * self.roots).T, np.zeros((self.unit.size, *vectors.shape[1:])), 0
        for block in self.blocks:
            for slab in block.slabs(len(block) if vectors.ndim == 1 else 0):
                out += product(slab, vectors[begin : (begin := begin + len(slab))], self.centre)
        return (out.T * self.unit).T

    def project(self, vectors: ndarray, floor: ndarray) -> tuple[ndarray, ndarray]:
        z = self.transposed_times(vectors)
        return self.times(z), stack_roots(z)


def solve(data: Dataset, moments: Moments, objective: Objective) -> Result | None:
    """None if a ridge penalty is too weak, beside the largest columns, to be resolved this way."""
    blocks = data.reduce(lambda block: [block])
    size, centre = moments.columns, moments.centre(objective.intercept)
    damping, z = (
        1.0 if objective.alpha else 0.0,
        Columns(blocks, objective, moments, moments.weight, data.threads),
    )
    y = (np.concatenate([block.y for block in blocks]) - centre[size:]) * z.roots[:, None]
    gram = z.gram()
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
    return Result(coef, centre[size:] - coef @ centre[:size], "exact", objective=value, moments=moments)
