"""Of columns that depend on each other, the fewest whose loss leaves every fit possible."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

if TYPE_CHECKING:
    from steepest.linalg.factor import Factor

_SHARES = 1e-4, 1e-7
"""A column goes only if this much of some dependence is left in it, or, failing that, the second."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LeftOut:
    dependent: ndarray
    directions: ndarray
    """For each of those, the change of the coefficients that adds 1 to its own and alters no fitted value."""
    constant: ndarray
    probe: ndarray
    """Coefficients, then an intercept, that give 0 for rows like those fitted, and for next to no others."""

    @classmethod
    def of(cls, factor: Factor, constant: ndarray, mean: ndarray, order: ndarray) -> LeftOut:
        """`order` lists the columns, those to give up first. `constant` marks the ones that do not vary."""
        rank, chosen = np.argsort(order), list[int]()
        for group in factor.dependent:
            members = sorted(group, key=rank.__getitem__)
            chosen += [members[at] for at in _pivots(factor.null[members])]
        dependent, null = np.sort(np.array(chosen, np.intp)), factor.null
        directions = null @ np.linalg.pinv(null[dependent]) / factor.scale[:, None] * factor.scale[dependent]
        directions[dependent] = np.eye(dependent.size)
        mix = null_mix(factor, constant, mean)
        return cls(
            dependent=dependent,
            directions=directions,
            constant=np.flatnonzero(constant),
            probe=np.append(mix, -mean @ mix),
        )

    @property
    def columns(self) -> ndarray:
        return np.union1d(self.dependent, self.constant)

    def reordered(self, order: ndarray) -> LeftOut:
        places = np.argsort(order)
        return LeftOut(
            dependent=places[self.dependent],
            directions=self.directions[order],
            constant=places[self.constant],
            probe=self.probe[np.append(order, -1)],
        )

    def without(self, values: ndarray) -> ndarray:
        """The same fits, by the columns that stay. `values` has a row for each column."""
        return values - self.directions @ values[self.dependent]


def _pivots(rows: ndarray) -> list[int]:
    """The first rows that span them all. Together their columns are orthonormal, or 0."""
    count = round(float(np.vdot(rows, rows)))
    basis, found = np.zeros((count, rows.shape[1])), list[int]()
    for least in _SHARES:
        for at, row in enumerate(rows):
            if len(found) == count:
                return found
            for _ in range(2):  # Gram and Schmidt's method needs a second round to stay orthogonal.
                row = row - (basis[: len(found)] @ row) @ basis[: len(found)]
            if (size := np.linalg.norm(row)) > least:
                basis[len(found)] = row / size
                found.append(at)
    return found


def null_mix(factor: Factor, constant: ndarray, mean: ndarray) -> ndarray:
    """A random mix, in standard units, of the combinations of the centred columns that vanish."""
    random = np.random.default_rng(0)
    # A mean far from 0 is rounded coarsely, which must not look like a step off the dependence.
    coarse = 1 + 1e-8 * np.max(np.abs(mean) / factor.scale, where=~constant, initial=0)
    mix = factor.null @ random.uniform(1, 2, factor.null.shape[1]) / (factor.scale * coarse)
    mix[constant] = random.uniform(1, 2, constant.sum()) / np.maximum(np.abs(mean[constant]), 1)
    return mix
