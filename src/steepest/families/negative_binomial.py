"""Counts that scatter more than Poisson's do: their variance is μ + k·μ², where k is the dispersion."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import special

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.pointwise import Terms
from steepest.families.common.links import LOG
from steepest.families.common.scores import Scores
from steepest.families.common.statistics import Assessment, Solution, criteria
from steepest.families.poisson import Poisson, distinct_counts

_STIRLING = 0.01
"""Under this dispersion, Stirling's series is exact to rounding, and differences of Γ's are not."""
_NODES_PER_UNIT, _REACH = 128, 40
"""Offsets are tallied on a grid this fine and this long, which moves D² by under 10⁻⁵."""
_MOST_PASSES = 60


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(Poisson):
    name, title = "negative-binomial", "Negative binomial"
    nuisance = "dispersion"

    dispersion: Any = None

    def log_terms(self, y: Any, log_mean: Any) -> Terms:
        """y·log(y/μ) + (y + 1/k)·log((1 + kμ)/(1 + ky)), which at k = 0 is Poisson's.

        With d = (μ − y)/(1 + ky), the last logarithm is log(1 + kd). Near a perfect fit, its series.
        """
        k, mean, t = self.dispersion, np.exp(log_mean), log_mean - np.log(np.where(y > 0, y, 1.0))
        own, fitted = 1 / (1 + k * y), 1 / (1 + k * mean)
        z = k * (mean - y) * own
        flat = np.abs(z) < 1e-17
        whole = (mean - y) * np.where(flat, 1.0, np.log1p(z) / np.where(flat, 1.0, z)) - y * t
        series = y * own * t * t * (1 / 2 + t * ((2 * own - 1) / 6 + t * (1 - 6 * own * (1 - own)) / 24))
        value = np.where((y > 0) & (np.abs(t) < 1e-3), series, whole)
        return Terms(value, (mean - y) * fitted, mean * fitted * (1 + k * y) * fitted)

    def log_information(self, log_mean: Any) -> Any:
        return 1 / (np.exp(-log_mean) + self.dispersion)

    def variance(self, mean: ndarray) -> ndarray:
        return mean * (1 + self.dispersion * mean)

    def estimate(
        self, data: Dataset, eta: Callable[[Block], ndarray], weight: float, near: tuple[float, float] | None
    ) -> float:
        """By maximum likelihood: the root of the score over its expected fall, which is nearly straight."""
        k, low, high = sum(near) / 2 if near else 0.0, 0.0, math.inf
        for _ in range(_MOST_PASSES):
            sums = data.reduce(partial(_score_sums, lambda block: self.link.inverse(eta(block)), k))
            score, fall, nudged_score, nudged_fall, at_zero, squares = sums
            if not (fall > 0 and np.isfinite(sums).all()):
                return k
            if at_zero <= 0 and score <= 0 and fall > 0.98 * squares:
                return 0.0
            ahead, (low, high) = 2 * score / fall, (k, high) if score > 0 else (low, k)
            slope = (2 * nudged_score / nudged_fall - ahead) / (1e-4 * k) if k else -1.0
            step = ahead / (-slope if slope < -1e-3 else 1.0)
            if abs(step) <= 0.02 * k:
                return float(k + step)
            k = k + step if low < k + step < high else max(math.sqrt(low * high), high / 10)
        return float(k)

    def revised(self, data: Dataset, eta: Callable[[Block], ndarray], weight: float, share: float) -> float:
        """One step of scoring, since a small chunk's own estimate is biased, or infinite."""
        k = self.dispersion or 0.0
        score, fall, *_ = data.reduce(partial(_score_sums, lambda block: self.link.inverse(eta(block)), k))
        return float(np.clip(k + share * 2 * score / fall, k / 2, 1.5 * k + 0.5)) if fall > 0 else k

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        k, (y, weights) = self.dispersion, distinct_counts(y, weights)
        if k < _STIRLING:
            share = 1 / (1 + k * y)
            more = 0.5 * np.log(share) - k * (1 - share) / 12 + k**3 * (1 - share**3) / 360
        else:
            more = special.gammaln(y + 1 / k) - special.gammaln(1 / k) + y * (math.log(k) + 1)
            more -= (y + 1 / k) * np.log1p(k * y)
        return super().saturated(y, weights, dispersion) + float(weights @ more)

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        if not (k := self.dispersion):
            return super().tails(y, mean, dispersion)
        chance = k * mean / (1 + k * mean)
        below = np.where(y > 0, special.betaincc(np.maximum(y, 1e-300), 1 / k, chance), 0)
        return below, special.betainc(y + 1, 1 / k, chance)

    def null_terms(self, y: ndarray, offset: Any) -> dict[str, ndarray]:
        """The loss at μ = 1 and y·offset. The rest of the null loss depends on the rows through `tallies`."""
        return {"at_one": self.log_terms(y, 0.0 * y).value, "known": y * offset}

    def tallies(self, y: ndarray, offset: ndarray | None, weights: Any) -> dict[str, ndarray]:
        """Σ w and Σ w·y by offset, each row being shared between the two nearest nodes of a grid."""
        if offset is None or self.link != LOG:
            return {}
        place, size = (offset.clip(-_REACH, _REACH) + _REACH) * _NODES_PER_UNIT, 2 * _REACH * _NODES_PER_UNIT
        node, part = place.astype(np.intp), place % 1

        def spread(own: Any) -> ndarray:
            return np.bincount(node, own * (1 - part), size + 2) + np.bincount(node + 1, own * part, size + 2)

        return {"by_offset": np.array([spread(weights), spread(weights * y)])}

    def null_loss(self, summary: Scores) -> float:
        """The loss is linear in y, but for a term that the mean does not touch."""
        from scipy.optimize import brentq

        if not summary.mean > 0:
            return 0.0
        shares, y, offset = np.ones(1), np.array([summary.mean]), np.zeros(1)
        if (tally := summary.totals.get("by_offset")) is not None:
            used = np.flatnonzero(np.asarray(tally)[0])
            weights, totals = np.asarray(tally)[:, used]
            shares, y, offset = weights / summary.weight, totals / weights, used / _NODES_PER_UNIT - _REACH
        middle = math.log(summary.mean)
        ends = middle - offset.max() - 1, middle - offset.min() + 1
        best = brentq(lambda own: shares @ self.log_terms(y, own + offset).slope, *ends)
        rise = self.log_terms(y, best + offset).value - self.log_terms(y, 0.0 * y).value + y * offset
        return summary.mean_of("at_one") - summary.mean_of("known") + float(shares @ rise)

    def assess(self, fit: Solution) -> Assessment:
        """Errors take the dispersion as known, since its estimate is uncorrelated with the others."""
        found = super(Poisson, self).assess(fit)
        own = {"nb_dispersion": self.dispersion}
        if fit.nuisance_estimated and (likelihood := found.statistics.get("log_likelihood")) is not None:
            costs = criteria(likelihood, fit.rank + 1, fit.moments.rows)
            own |= {name: costs[name] for name in ("aic", "bic")}
        plain = "The counts scatter no more than Poisson counts would, so this is the Poisson fit."
        doubts = (plain,) * (fit.nuisance_estimated and not self.dispersion)
        return replace(found, statistics=found.statistics | own, doubts=doubts)

    def log_bounds(
        self, log_mean: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        return super().log_bounds(log_mean, variance + self.dispersion * dispersion, dispersion, level, reach)


def _score_sums(mean_of: Callable[[Block], ndarray], k: float, block: Block) -> ndarray:
    """The likelihood's slope in k and twice its expected fall: at k, a little above k, and at 0."""
    block = block.live()
    y, mean, weights = block.y[:, 0], mean_of(block), block.row_weights()
    counts, totals = distinct_counts(y, weights)

    def at(k: float) -> tuple[float, float]:
        shrunk = mean / (1 + k * mean)
        own = mean * (shrunk - mean * _remainder(k * mean)) - y * shrunk
        return totals @ _harmonic(counts, k) + weights @ own, weights @ (shrunk * shrunk)

    with np.errstate(all="ignore"):
        at_zero = weights @ ((y - mean) ** 2 - y) / 2, weights @ (mean * mean)
        return np.array([*at(k), *at(k * (1 + 1e-4)), *at_zero] if k else at_zero * 3)


def _remainder(z: ndarray) -> ndarray:
    """(z − log(1 + z)) / z²."""
    return np.where(z < 1e-3, 1 / 2 - z * (1 / 3 - z * (1 / 4 - z / 5)), (z - np.log1p(z)) / (z * z))


def _harmonic(y: ndarray, k: float) -> ndarray:
    """Σ j/(1 + kj) over the whole numbers j under y."""
    if k >= _STIRLING:
        return (y - (special.psi(y + 1 / k) - special.psi(1 / k)) / k) / k
    share = 1 / (1 + k * y)
    return y * (y * _remainder(k * y) - share / 2) - (1 - share**2) / 12 + k * k * (1 - share**4) / 120
