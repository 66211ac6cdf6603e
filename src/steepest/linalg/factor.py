"""A triangular factor of the Gram matrix that is as good as QR's, and the columns that depend on others.

Cholesky alone serves the well-conditioned columns. What the others add to those is measured on the
data itself, since the Gram matrix has rounded it away: a pivoted Cholesky QR, after Fukaya,
Nakatsukasa and Yamamoto (2024). Everything is decided on scaled columns, so units do not matter.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack, qr, solve_triangular

from steepest.core.tiles import cholesky
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.data.dataset import Dataset
from steepest.data.moments import EPS, Moments

Projector = Callable[[ndarray, ndarray], tuple[ndarray, ndarray]]
"""Given V, and sizes below which its columns count as 0, returns XᵀXV and the R of XV's QR."""

_RANK_TOLERANCE = 500 * EPS


@dataclass(frozen=True)
class Factor:
    """RᵀR is the Gram matrix of the `kept` columns, each divided by its `scale`."""

    scale: ndarray
    kept: ndarray
    triangle: ndarray
    inverse_norm: float
    """An estimate of ‖(RᵀR)⁻¹‖, by which errors in the Gram matrix are magnified."""
    null: ndarray
    """An orthonormal basis, in scaled units, of the combinations of columns that vanish."""
    dependent: tuple[tuple[int, ...], ...] = ()

    def _off_null(self, vectors: ndarray) -> ndarray:
        return vectors - self.null @ (self.null.T @ vectors) if self.null.size else vectors

    def least_norm(self, coef: ndarray) -> ndarray:
        """The smallest coefficients with the same fitted values."""
        return self._off_null(coef * self.scale) / self.scale

    def solve(self, right: ndarray) -> ndarray:
        """The least-norm solution of gram · x = right, for a vector or a matrix."""
        scale = self.scale if right.ndim == 1 else self.scale[:, None]
        out = np.zeros(right.shape)
        if self.kept.size:
            out[self.kept] = lapack.dpotrs(self.triangle, self._off_null(right / scale)[self.kept])[0]
        return self._off_null(out) / scale

    def whitener(self) -> ndarray:
        """W, with a row per column, such that W·Wᵀ is the inverse that `solve` applies."""
        out = np.zeros((self.scale.size, self.kept.size))
        if self.kept.size:
            out[self.kept] = lapack.dtrtri(self.triangle)[0]
        return self._off_null(out) / self.scale[:, None]


def factorize(
    gram: ndarray,
    ridge: ndarray,
    squares: ndarray,
    project: Projector | None = None,
    mean: ndarray | None = None,
    limit: float = 1e8,
    sampled: bool = False,
    threads: int = 1,
) -> Factor:
    """Factor gram + diag(ridge), leaving out the columns whose mean `squares` are 0.

    Cholesky is trusted while it magnifies errors by less than `limit`. Past it `project` is asked or,
    without one, columns count as dependent. The `mean` that was taken from each column tells how
    coarsely it was rounded. A `sampled` Gram matrix gives a preconditioner, with true dependences.
    """
    live = np.flatnonzero(squares)
    scale = np.sqrt(np.where(squares > 0, squares + ridge, 1.0))
    grain = np.zeros(scale.size) if mean is None else EPS * np.abs(mean) / scale
    limit = min(limit, 0.25 / max(grain[live].max(initial=0) ** 2, EPS**2))

    def scaled() -> ndarray:
        part = gram[: scale.size, : scale.size] if live.size == scale.size else gram[np.ix_(live, live)]
        own = scale[live]
        out = part / own
        out /= own[:, None]
        out.flat[:: live.size + 1] += ridge[live] / own**2
        return out.T

    plain = cholesky(scaled(), threads) if live.size else np.empty((0, 0))
    if plain is not None and (norm := _inverse_norm(plain)) <= limit:
        return Factor(scale, live, plain, norm, np.empty((scale.size, 0)))
    del plain
    whole, pivots, rank, _ = lapack.dpstrf(scaled(), tol=min(0.5, 10 / limit), overwrite_a=True)
    strong, weak = live[pivots[:rank] - 1], live[pivots[rank:] - 1]
    triangle = np.asfortranarray(np.triu(whole[:rank, :rank]))
    # Each weak column less its regression on the strong ones.
    rests = np.zeros((scale.size, weak.size))
    rests[strong], rests[weak, np.arange(weak.size)] = -_solve(triangle, whole[:rank, rank:]), 1
    del whole
    if project is None or not weak.size:
        return _assemble(scale, strong, triangle, rests, grain)

    def measure(vectors: ndarray, floor: ndarray) -> tuple[ndarray, ndarray]:
        vectors = vectors / scale[:, None]
        cross, root = project(vectors, floor)
        root = np.vstack([root, np.sqrt(ridge[ridge > 0, None]) * vectors[ridge > 0]])
        return (cross + ridge[:, None] * vectors) / scale[:, None], root

    for _ in range(8 if sampled else 3):
        floor = _RANK_TOLERANCE * np.linalg.norm(rests, axis=0) + np.linalg.norm(
            grain[:, None] * rests, axis=0
        )
        cross, root = measure(rests, floor)
        overlap = _solve(triangle, cross[strong], transposed=True)
        rests[strong] -= _solve(triangle, overlap)
        root, order = qr(np.vstack([root / floor, np.zeros(weak.size)]), mode="r", pivoting=True)
        count = int(np.count_nonzero(np.abs(root.diagonal()) > 1))
        root, own = root[:count] * floor[order], order[:count]
        tilt = _solve(root[:, :count], overlap[:, own].T, transposed=True)
        if np.abs(tilt).max(initial=0) < (0.3 / np.sqrt(1 + rank) if sampled else 1e-4):
            break
    vanishing = rests[:, order[count:]] - rests[:, own] @ _solve(root[:, :count], root[:, count:])
    if count:
        corner = [np.zeros((count, rank)), root[:, :count]]
        triangle = np.asfortranarray(np.block([[triangle, -triangle @ rests[np.ix_(strong, own)]], corner]))
    return _assemble(scale, np.concatenate([strong, weak[own]]), triangle, vanishing, grain)


def _solve(triangle: ndarray, right: ndarray, transposed: bool = False) -> ndarray:
    return (
        solve_triangular(triangle, right, trans=int(transposed), check_finite=False) if right.size else right
    )


def _inverse_norm(triangle: ndarray) -> float:
    return 1 / max(lapack.dpocon(triangle, 1.0)[0], 1e-300) if triangle.size else 1.0


def _assemble(scale: ndarray, kept: ndarray, triangle: ndarray, vanishing: ndarray, grain: ndarray) -> Factor:
    groups: list[set[int]] = []
    for vector in np.abs(vanishing.T):
        group = set(np.flatnonzero(vector > min(0.1, max(1e-7, 10 * grain @ vector)) * vector.max()).tolist())
        joined = [other for other in groups if other & group]
        groups = [other for other in groups if not other & group] + [group.union(*joined)]
    dependent = tuple(sorted(tuple(sorted(group)) for group in groups if len(group) > 1))
    null = np.linalg.qr(vanishing)[0] if vanishing.size else vanishing
    return Factor(scale, kept, triangle, _inverse_norm(triangle), null, dependent)


def stack_roots(*parts: ndarray) -> ndarray:
    """A matrix, no taller than it is wide, with the same Gram matrix as these rows together."""
    rows = np.vstack(parts)
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


def merge_projections(
    left: tuple[ndarray, ndarray], right: tuple[ndarray, ndarray]
) -> tuple[ndarray, ndarray]:
    return left[0] + right[0], stack_roots(left[1], right[1])


def projector(data: Dataset, centre: ndarray, weight: float) -> Projector:
    """Measures combinations of the centred columns in one pass, as means over this total weight."""

    def project(vectors: ndarray, floor: ndarray) -> tuple[ndarray, ndarray]:
        count = vectors.shape[1]

        def summarise(block: Block) -> tuple[ndarray, ndarray]:
            cross, root = np.zeros(vectors.shape), np.empty((0, count))
            for slab in block.slabs(max(4 * count, 2 * CACHED_CELLS // (count + block.dense.shape[1]))):
                roots = np.sqrt(slab.row_weights() / weight)[:, None]
                z = arithmetic(slab).times(vectors, centre) * roots
                # Exact dependence is the usual case, and needs no QR.
                if (np.linalg.norm(z, axis=0) > 0.1 * floor * np.linalg.norm(roots)).any():
                    cross += arithmetic(slab).transposed_times(z * roots, centre)
                    root = stack_roots(root, z)
            return cross, root

        return data.reduce(summarise, merge_projections)

    return project


def factor_of(
    data: Dataset, moments: Moments, intercept: bool, ridge: ndarray | None = None, limit: float = 1e8
) -> Factor:
    """The factor of the features' mean products, with a relative error of about limit · 1e-16 at most."""
    size = moments.columns
    centre, squares = moments.centre(intercept)[:size], moments.squares(intercept)[:size]
    project = projector(data, centre, moments.weight)
    ridge = np.zeros(size) if ridge is None else ridge
    limit /= moments.blur
    return factorize(
        moments.products(intercept), ridge, squares, project, centre, limit, threads=data.threads
    )
