"""Scores that suit each loss, from a mergeable summary of targets and predictions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.core.losses import LOSSES

_EXACT_RANKS = 1 << 17
"""AUC is exact up to this many distinct predictions. Past it, those within 0.1% count as tied."""


@dataclass(frozen=True)
class Scores:
    """Add these across blocks, then read `values()`."""

    loss: str
    rows: int
    weight: float
    mean: float
    scatter: float
    """Σ w·(y − mean)²."""
    totals: ndarray
    """Weighted sums of: squared error, absolute error, loss, right answers, y·log(y/e^offset), e^offset."""
    ranks: ndarray
    """For two classes: distinct predictors, ascending, with the weight of each class at them."""
    rounded: bool = False

    @classmethod
    def of(
        cls,
        loss: str,
        y: ndarray,
        eta: ndarray,
        weights: ndarray | None = None,
        offset: ndarray | None = None,
    ) -> Scores:
        """From targets and linear predictors, both of one dimension. `eta` includes the offset."""
        if weights is not None and not (live := weights > 0).all():
            y, eta, offset, weights = (
                y[live],
                eta[live],
                None if offset is None else offset[live],
                weights[live],
            )

        # Not BLAS's dot product, whose threads would fight those that score the other blocks.
        def total(*factors: ndarray) -> float:
            factors += () if weights is None else (weights,)
            return float(np.einsum(",".join("i" * len(factors)) + "->", *factors))

        weight, kind = float(y.size if weights is None else weights.sum()), LOSSES[loss]
        room = y - y[:1]
        mean = float(y[0] + total(room) / weight) if weight else 0.0
        scatter = total(np.subtract(y, mean, out=room), room)
        totals, ranks = np.zeros(6), np.empty((3, 0))
        if kind.on_residuals:
            errors = np.subtract(eta, y, out=room)
        else:
            losses, errors, _ = kind.terms(y, eta)
            totals[2] = total(losses)
        totals[:2] = total(errors, errors), total(np.abs(errors, out=room))
        if loss == "logistic":
            w = 1.0 if weights is None else weights
            totals[3], ranks = total(np.equal(eta > 0, y, out=room)), np.stack([eta, w * (1 - y), w * y])
        if loss == "poisson":
            totals[4:] = total(y, np.log(y + (y == 0), out=room)), weight
            if offset is not None:
                totals[4:] = totals[4] - total(y, offset), total(np.exp(offset))
        return cls(loss, y.size, weight, mean, scatter, totals, *_tally(ranks, rounded=False))

    def __add__(self, other: Scores) -> Scores:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        scatter = self.scatter + other.scatter + gap * gap * self.weight * share
        ranks = _tally(np.hstack([self.ranks, other.ranks]), self.rounded or other.rounded)
        rows, totals = self.rows + other.rows, self.totals + other.totals
        return Scores(self.loss, rows, weight, self.mean + gap * share, scatter, totals, *ranks)

    @np.errstate(all="ignore")
    def values(self) -> dict[str, float]:
        """Each score by name. One that is undefined, such as R² of a constant target, is NaN."""
        squared, absolute, loss, right, entropy, exposure = self.totals / np.float64(self.weight)
        if self.loss == "logistic":
            _, negative, positive = self.ranks
            auc = positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())
            found = {"log_loss": loss, "accuracy": right, "auc": auc}
        elif self.loss == "poisson":
            null = entropy - self.mean * np.log(self.mean / exposure)
            found = {"deviance": 2 * loss, "d2": 1 - loss / null if null > 0 else np.nan, "mae": absolute}
        else:
            r2 = 1 - self.totals[0] / self.scatter if self.scatter else np.nan
            found = {"r2": r2, "rmse": np.sqrt(squared), "mae": absolute}
        return {name: float(value) for name, value in found.items()}


def _tally(ranks: ndarray, rounded: bool) -> tuple[ndarray, bool]:
    keys = ranks[0]
    if not keys.size:
        return ranks, rounded
    if rounded:
        keys = (np.ascontiguousarray(keys).view(np.int64) >> 42 << 42).view(np.float64)
    keys, places = np.unique(keys, return_inverse=True)
    ranks = np.stack([keys, *(np.bincount(places, row, keys.size) for row in ranks[1:])])
    return _tally(ranks, True) if keys.size > _EXACT_RANKS and not rounded else (ranks, rounded)
