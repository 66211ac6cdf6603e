"""Generalised linear models, whose loss is half the deviance (McCullagh and Nelder, 1989)."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.blocks import COPIES, Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.families.common import statistics
from steepest.families.common.family import Family
from steepest.families.common.links import IDENTITY, LOG, Link
from steepest.families.common.scores import Scores
from steepest.families.common.statistics import Assessment, Solution

_TINY = 1e-300


@dataclass(frozen=True, kw_only=True)
class Exponential(Family):
    """If `weights_are_precisions`, the dispersion is estimated by Pearson's statistic. Otherwise it is 1."""

    is_location = False
    residual_name = "Pearson residual"

    @abstractmethod
    def variance(self, mean: ndarray) -> ndarray:
        """Of a target with this mean, at unit dispersion."""

    @abstractmethod
    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        """The log-likelihood of these rows if each mean were its target."""

    @abstractmethod
    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        """The chances of a target under y, and of one over it."""

    @abstractmethod
    def information(self, y: ndarray, eta: ndarray) -> ndarray: ...

    @abstractmethod
    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray | None: ...

    def null_predictor(self, data: Dataset, moments: Moments) -> float:
        (lowest, highest), mean, edge = self.limits, moments.mean[-1], 0.5 / (moments.rows + 1)
        mean = mean if lowest < mean < highest else np.clip(mean, lowest + edge, highest - edge)
        if self.is_bounded:  # Every row must start inside, whatever its offset.
            side = 1.0 if self.span[0] == 0 else -1.0
            least = data.reduce(lambda block: _least_offset(block, side), min)
            return float(side * (max(side * self.link.of(mean), 0) or edge) - side * least)
        if self.link == IDENTITY:
            known = data.reduce(
                lambda block: 0 if block.offset is None else block.row_weights() @ block.offset
            )
            return float(mean - known / moments.weight)
        total = data.reduce(_log_exposure, lambda a, b: float(np.logaddexp(a, b)))
        return float(self.link.of(mean) - (0.0 if total == -np.inf else total - np.log(moments.weight)))

    def saturated_on(self, block: Block, dispersion: float) -> float:
        return self.saturated(block.y[:, 0], block.row_weights(), dispersion)

    @np.errstate(all="ignore")
    def assess(self, fit: Solution) -> Assessment:
        rows, df, tested = fit.moments.rows, fit.moments.rows - fit.rank, fit.rank - fit.centred
        deviance, null = (2 * np.float64(fit.moments.weight) * own for own in (fit.value, fit.null_value()))
        estimated = self.weights_are_precisions or fit.by_pearson
        gain, scale = max(null - deviance, 0.0), self.pearson(fit) / df if estimated else 1.0
        found: dict[str, Any] = {
            "pseudo_r2": 1 - deviance / null,
            "total_deviance": deviance,
            "null_deviance": null,
        }
        if estimated:
            found |= {"dispersion": scale, **statistics.f_test(gain / tested / scale, tested, df)}
        else:
            found |= statistics.chi2_test(gain, tested)
        # A dispersion that the distribution does not have leaves only a quasi-likelihood.
        saturated = math.nan
        if estimated == self.weights_are_precisions:
            saturated = fit.total(lambda block, _: self._saturated_copies(block, scale), False)
        found |= statistics.criteria(saturated - deviance / (2 * scale), fit.rank, rows)
        return Assessment(statistics=found, scale=scale, dispersion=scale, has_t_tests=estimated)

    def _saturated_copies(self, block: Block, dispersion: float) -> float:
        """It need not be linear in the weights, so each binary digit of the frequencies is summed apart."""
        if COPIES not in block.extras:
            return self.saturated_on(block, dispersion)
        copies, each = block.extras[COPIES].astype(np.int64), block.row_weights() / block.copies()
        digits = (1 << at for at in range(int(copies.max(initial=0)).bit_length()))
        return sum(
            digit * self.saturated_on(replace(block, weights=each).take(rows), dispersion)
            for digit in digits
            if (rows := np.flatnonzero(copies & digit)).size
        )

    def pearson(self, fit: Solution) -> float:
        """Σ w·(y − μ)² / V(μ)."""
        return fit.total(
            lambda block, eta: block.row_weights() @ self._pearson(block.y[:, 0], self.link.inverse(eta)) ** 2
        )

    @property
    def _possible(self) -> tuple[float, float]:
        """Means a hair inside the limits."""
        return self.limits[0] + _TINY, float(np.nextafter(self.limits[1], 0))

    def residuals(self, y: ndarray, mean: ndarray) -> ndarray:
        return self._pearson(y, mean)

    def _pearson(self, y: ndarray, mean: ndarray) -> ndarray:
        return (y - mean) / np.sqrt(np.maximum(self.variance(mean), _TINY))

    @np.errstate(all="ignore")
    def normal_scores(self, y: ndarray, mean: ndarray) -> ndarray:
        """Randomised quantile residuals (Dunn and Smyth, 1996)."""
        from scipy.special import ndtri

        dispersion = max(np.mean(self.residuals(y, mean) ** 2), _TINY) if self.weights_are_precisions else 1.0
        below, above = self.tails(y, mean, float(dispersion))
        own, share = np.maximum(1 - below - above, 0), np.random.default_rng(1).random(y.size)
        # Each tail is measured from its own end, where floats are fine enough.
        below, above = np.maximum([below + share * own, above + (1 - share) * own], _TINY)
        scores = np.where(below < above, ndtri(below), -ndtri(above))
        # Where even that underflows, the deviance residual is all but the same.
        deviance = 2 * np.abs(self.terms(y, self.link.of(np.clip(mean, *self._possible))).value) / dispersion
        return np.where(np.minimum(below, above) <= _TINY, np.sign(y - mean) * np.sqrt(deviance), scores)


@dataclass(frozen=True, kw_only=True)
class LogLinear(Exponential):
    """Amounts whose mean is e^η, unless they allow other links. They are scored by their deviance."""

    max_curvature, main_score = math.inf, "d2"

    @property
    def links(self) -> tuple[Link, ...]:
        return (LOG,)

    @abstractmethod
    def null_terms(self, y: ndarray, offset: Any) -> dict[str, ndarray]:
        """Values by row, whose means `null_loss` needs."""

    @abstractmethod
    def null_loss(self, summary: Scores) -> float:
        """For D²: the least mean loss with an intercept and the offsets alone."""

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        found = {"loss": self.terms(y, eta).value, **self.null_terms(y, 0.0 if offset is None else offset)}
        return found if brief else found | {"absolute": np.abs(self.link.inverse(eta) - y)}

    def scores(self, summary: Scores) -> dict[str, float]:
        loss, null = summary.mean_of("loss"), self.null_loss(summary)
        d2 = 1 - loss / null if 0 < null < math.inf else np.nan
        return {"deviance": 2 * loss, "d2": d2, "mae": summary.mean_of("absolute")}


def _least_offset(block: Block, side: float) -> float:
    if block.offset is None:
        return 0.0
    return float(np.min(side * block.offset, where=block.row_weights() > 0, initial=np.inf))


def _log_exposure(block: Block) -> float:
    """The logarithm of Σ w·e^offset, or −∞ without offsets."""
    if block.offset is None:
        return -np.inf
    from scipy.special import logsumexp

    return float(logsumexp(block.offset, b=block.weights))
