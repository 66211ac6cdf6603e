"""The bases of `bs` and `ns`, column for column those of R's splines package."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

MOST_COLUMNS, MOST_DEGREE = 200, 10


@dataclass(frozen=True, kw_only=True)
class Spline:
    """What was asked for. `knots` in a method are those that the fit settled on, with the two boundaries."""

    natural: bool
    df: int
    degree: int = 3
    inner: tuple[float, ...] | None = None
    """The knots that were given. Otherwise they lie at evenly spaced quantiles."""
    boundary: tuple[float, ...] | None = None

    @property
    def least_df(self) -> int:
        """With no inner knot. Each one adds a column."""
        return 1 if self.natural else self.degree

    @property
    def shares(self) -> ndarray:
        """The quantiles that `settled` needs."""
        return np.linspace(0, 1, 2 + (self.df - self.least_df) * (self.inner is None))

    def settled(self, quantiles: ndarray) -> list[float]:
        """Tied knots merge, where they would make the curve jump or a column 0."""
        low, high = self.boundary or quantiles[[0, -1]].tolist()
        inner = quantiles[1:-1].tolist() if self.inner is None else self.inner
        return [low, *sorted({knot for knot in inner if low < knot < high}), high]

    def basis(self, knots: Sequence[float], x: ndarray) -> list[ndarray]:
        """Past a boundary the outermost piece goes on. That of a natural spline is a straight line."""
        from scipy.interpolate import BSpline

        ends, padded = [knots[0], knots[-1]], np.pad(knots, self.degree, "edge")
        # The first B-spline is left out, since all of them add up to the intercept.
        mix = np.eye(len(knots) + self.degree - 1)[:, 1:]
        if not self.natural:
            return list(BSpline(padded, mix, self.degree)(x).T)
        bends = BSpline(padded, mix, 3)(ends, nu=2)
        curve = BSpline(padded, mix @ np.linalg.qr(bends.T, "complete")[0][:, 2:], 3)
        values = curve(nearest := np.clip(x, ends[0], ends[1]))
        past = np.flatnonzero(x != nearest)
        values[past] += (x - nearest)[past, None] * curve(nearest[past], nu=1)
        return list(values.T)
