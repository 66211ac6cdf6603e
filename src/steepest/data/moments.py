"""Weighted means and covariances of the features and targets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.kernels.memory import read_only

EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Moments:
    """Of the features followed by the targets. Covariances divide by the total weight."""

    rows: int
    """Rows whose weight is not zero."""
    weight: float
    targets: int
    origin: ndarray
    shift: ndarray
    """The mean is origin + shift, kept apart because the sum would round."""
    covariance: ndarray
    """A matrix, or only the variances."""
    blur: float = 1.0
    """How many roundings' worth of error the covariances carry, relative to the variances."""

    @property
    def columns(self) -> int:
        return self.origin.size - self.targets

    @lazy
    def mean(self) -> ndarray:
        return read_only(self.origin + self.shift)

    @property
    def variance(self) -> ndarray:
        return self.covariance if self.covariance.ndim == 1 else self.covariance.diagonal()

    def centre(self, intercept: bool) -> ndarray:
        """What a model takes from each column: its mean, if there is an intercept to absorb it."""
        return self.mean if intercept else np.zeros(self.origin.size)

    def squares(self, intercept: bool) -> ndarray:
        """Mean squares about the centre. They are 0 where a column varies by rounding alone."""
        if not intercept:
            return self.variance + self.mean**2
        return self._centred_squares

    @lazy
    def _centred_squares(self) -> ndarray:
        return read_only(np.where(self.variance > (EPS * self.mean) ** 2, self.variance, 0.0))

    def deviations(self) -> ndarray:
        """What z-scores divide by: each feature's population standard deviation, or 1 if it is constant."""
        variance = self._centred_squares[: self.columns]
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    def products(self, intercept: bool) -> ndarray:
        """Mean products about the centre."""
        return self.covariance if intercept else self.covariance + np.outer(self.mean, self.mean)

    def normal_equations(self, intercept: bool) -> tuple[ndarray, ndarray]:
        """The Gram matrix, with constant columns zeroed, and the features' products with each target."""
        size, products = self.columns, self.products(intercept)
        gram, cross = products[:size, :size].copy(), products[size:, :size].copy()
        constant = self.squares(intercept)[:size] == 0
        gram[constant] = gram[:, constant] = cross[:, constant] = 0
        return gram, cross

    @np.errstate(all="ignore")
    def __add__(self, other: Moments) -> Moments:
        """The moments of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        if other.weight > self.weight:
            return other + self
        weight, gap = self.weight + other.weight, self.gap_to(other)
        share = other.weight / weight
        between = gap * gap if self.covariance.ndim == 1 else np.outer(gap, gap)
        covariance = self.covariance + share * (other.covariance - self.covariance + (1 - share) * between)
        shift, blur = self.shift + share * gap, max(self.blur, other.blur)
        return Moments(self.rows + other.rows, weight, self.targets, self.origin, shift, covariance, blur)

    def gap_to(self, other: Moments) -> ndarray:
        """The other mean less this one, without the rounding of either."""
        return (other.origin - self.origin) + (other.shift - self.shift)

    def diagonal(self) -> Moments:
        return self if self.covariance.ndim == 1 else replace(self, covariance=self.variance.copy())

    def of_target(self, target: int) -> Moments:
        return self if self.targets == 1 else self.select(np.arange(self.columns), target)

    def select(self, columns: ndarray, target: int | None = None) -> Moments:
        """These features, in this order, with all the targets or with one."""
        targets = np.arange(self.targets) if target is None else np.array([target])
        keep = np.concatenate([np.asarray(columns, np.intp), self.columns + targets])
        covariance = self.covariance[np.ix_(*[keep] * self.covariance.ndim)]
        origin, shift = self.origin[keep], self.shift[keep]
        return replace(self, targets=targets.size, origin=origin, shift=shift, covariance=covariance)


def looks_constant(mean: ndarray, variance: ndarray) -> ndarray:
    """For sparse columns, whose sums are taken about 0: whether the variance is lost in their rounding."""
    return variance <= 1e-11 * mean * mean
