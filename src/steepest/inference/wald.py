"""Wald tests, and the delta method, on estimates whose covariance is known by a root."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy.linalg import qr, solve_triangular

_SINGULAR = 1e-9
"""An estimate with under this share of its error to itself is taken to follow from the others."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """Their covariance is root·rootᵀ + diag(own)."""

    values: ndarray
    root: ndarray
    own: ndarray
    probe: ndarray
    """A combination has a standard error only if it makes this 0."""
    is_partial: bool = False
    """Whether the covariances among those that have an `own` part were lost."""

    def take(self, places: ndarray) -> Estimates:
        parts = {name: getattr(self, name)[places] for name in ("values", "root", "own", "probe")}
        return replace(self, **parts)

    def lacks(self, combinations: ndarray) -> ndarray:
        """Which rows of the matrix rest on estimates that have no error."""
        return np.abs(combinations @ self.probe) > 1e-6 * (np.abs(combinations) @ np.abs(self.probe))

    def loses(self, combinations: ndarray) -> ndarray:
        """Which rows need a covariance that was lost."""
        return self.is_partial & (np.count_nonzero(combinations[:, self.own > 0], axis=1) > 1)

    def std_errors(self, combinations: ndarray) -> ndarray:
        return np.sqrt(((combinations @ self.root) ** 2).sum(axis=1) + combinations**2 @ self.own)

    def combined(self, combinations: ndarray, less: ndarray) -> Estimates:
        used = (self.own > 0) & combinations.any(axis=0)
        root = np.hstack([combinations @ self.root, combinations[:, used] * np.sqrt(self.own[used])])
        zeros = np.zeros(len(root))
        return Estimates(values=combinations @ self.values - less, root=root, own=zeros, probe=zeros)

    def covariance(self) -> ndarray:
        matrix = self.root @ self.root.T
        matrix[np.diag_indices_from(matrix)] += self.own
        matrix[self.probe != 0] = matrix[:, self.probe != 0] = np.nan
        return matrix

    def wald(self) -> float:
        """bᵀV⁻¹b, or NaN if V is singular. V is never formed, which would square its condition.

        Those with an `own` part are eliminated first, at a cost in proportion to their number (Woodbury).
        """
        apart, width = self.own > 0, self.root.shape[1]
        values, root, total = self.values[~apart], self.root[~apart], 0.0
        if apart.any():
            rows = np.column_stack([self.root[apart], self.values[apart]]) / np.sqrt(self.own[apart, None])
            triangle = np.asarray(np.linalg.qr(np.vstack([rows, np.eye(width, width + 1)]), "r"))
            root = solve_triangular(triangle[:-1, :-1], root.T, trans="T").T
            values, total = values - root @ triangle[:-1, -1], triangle[-1, -1] ** 2
        if not values.size:
            return float(total)
        errors = np.linalg.norm(root, axis=1)
        if values.size > width or not errors.all():
            return np.nan
        triangle, order = qr((root / errors[:, None]).T, mode="r", pivoting=True)
        if np.abs(triangle.diagonal()).min() < _SINGULAR:
            return np.nan
        whitened = solve_triangular(triangle[: values.size], (values / errors)[order], trans="T")
        return float(total + whitened @ whitened)
