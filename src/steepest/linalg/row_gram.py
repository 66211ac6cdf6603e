"""Solves through the Gram matrix of the rows, for more columns than rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest.core import tiles
from steepest.core.lazy import lazy
from steepest.core.threads import in_lanes
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.linalg.factor import stack_roots
from steepest.linalg.hessian import Hessian

_SLAB = 512


class ScaledRows:
    """Z = √w·(X − centre)·diag(unit), never formed whole: dense columns by slabs, sparse ones implicitly."""

    def __init__(
        self, blocks: list[Block], centre: ndarray, unit: ndarray, weight: float, threads: int
    ) -> None:
        self.blocks, self.centre, self.unit, self.threads = blocks, centre, unit, threads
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

    @lazy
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
        """Z · vectors."""
        vectors = (vectors.T * self.unit).T
        with np.errstate(over="ignore", invalid="ignore"):  # A row of weight 0 may hold any number.
            found = np.concatenate([arithmetic(block).times(vectors, self.centre) for block in self.blocks])
            return np.where(self.roots > 0, found.T * self.roots, 0.0).T

    def transposed_times(self, vectors: ndarray) -> ndarray:
        vectors, out, end = (vectors.T * self.roots).T, np.zeros((self.unit.size, *vectors.shape[1:])), 0
        for block in self.blocks:
            out += arithmetic(block).transposed_times(vectors[end : (end := end + len(block))], self.centre)
        return (out.T * self.unit).T

    def project(self, vectors: ndarray, floor: ndarray) -> tuple[ndarray, ndarray]:
        z = self.transposed_times(vectors)
        return self.times(z), stack_roots(z)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowHessian(Hessian):
    """For a ridge penalty, which also lets the diagonal bound the gap.

    By Woodbury's identity (I + ZᵀSSZ)⁻¹ = I − ZᵀS·(I + S·ZZᵀ·S)⁻¹·SZ, where S² holds the rows' curvatures.
    """

    rows: ScaledRows
    """In units that make the penalty a multiple of ‖θ‖²/2."""
    weights: ndarray
    """Each row's, times its curvature."""

    is_to_scale = True

    @lazy
    def _factored(self) -> tuple[ndarray, ndarray, float, ndarray | None]:
        z, roots = self.rows, np.sqrt(self.weights / self.scaling.weight)
        sizes = np.divide(roots, z.roots, out=np.zeros(roots.size), where=z.roots > 0)
        inner, ridge = z.gram * sizes * sizes[:, None], float((self.penalty.l2 * z.unit**2).max())
        along = roots / np.linalg.norm(roots) * self.scaling.intercept
        # Centring on the curvature's mean takes `along` out of the rows and of the columns.
        overlap = inner @ along
        half = overlap - 0.5 * (along @ overlap) * along
        inner -= np.stack([along, half]).T @ np.stack([half, along])
        inner.flat[:: sizes.size + 1] += ridge + 1e-14 * inner.diagonal().max()
        return sizes, along, ridge, tiles.cholesky(inner.T, z.threads)

    def solve(self, downhill: ndarray) -> ndarray:
        z, (sizes, along, ridge, root) = self.rows, self._factored
        if root is None:
            return super().solve(downhill)
        (own,) = self.separate(downhill) * z.unit
        pushed = sizes * z.times(own)
        answer = lapack.dpotrs(root, pushed - (along @ pushed) * along)[0]
        back = z.transposed_times(sizes * (answer - (along @ answer) * along))
        return self.rejoin((own - back)[None] * z.unit / ridge, downhill)
