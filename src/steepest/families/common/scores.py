"""Scores that suit each loss, from a mergeable summary of targets and predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

_EXACT_RANKS = 1 << 17
"""AUC is exact up to this many distinct predictions. Past it, those within 0.1% count as tied."""
LOG_OF = "log of "
"""A term whose name begins so is given, summed and averaged as its logarithm, since it could overflow."""


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Add these across blocks, then read `values()`."""

    family: Any
    rows: int
    weight: float
    mean: float
    scatter: float
    """Σ w·(y − mean)²."""
    totals: dict[str, float]
    """Weighted sums of the family's `score_terms`, and its `tallies`."""
    ranks: ndarray
    """For two classes: distinct predictors, ascending, with the weight of each class at them."""
    rounded: bool

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(
        cls,
        family: Any,
        y: ndarray,
        eta: ndarray,
        weights: ndarray | None = None,
        offset: ndarray | None = None,
        brief: bool = False,
    ) -> Scores:
        """From targets and linear predictors, which include the offset.

        `brief` is for the main score alone.
        """
        if weights is not None and not (live := weights > 0).all():
            y, eta, weights, offset = (
                y[live],
                eta[..., live],
                weights[live],
                None if offset is None else offset[live],
            )

        # Not BLAS's dot product, whose threads would fight those that score the other blocks.
        def total(*factors: ndarray) -> float:
            factors += () if weights is None else (weights,)
            return float(np.einsum(",".join("i" * len(factors)) + "->", *factors))

        weight, room = float(y.size if weights is None else weights.sum()), y - y[:1]
        mean = float(y[0] + total(room) / weight) if weight else 0.0
        scatter = total(np.subtract(y, mean, out=room), room)
        terms = family.score_terms(y, eta, offset, brief)
        totals = {name: total(own) if own.ndim else float(own) * weight for name, own in terms.items()}
        for name in (name for name in terms if name.startswith(LOG_OF) and weight):
            scaled = np.exp(terms[name] - (peak := terms[name].max()))
            totals[name] = float(peak + np.log(total(scaled) if scaled.ndim else weight))
        ranks, w = np.empty((3, 0)), 1.0 if weights is None else weights
        totals |= family.tallies(y, offset, w)
        ranks, rounded = _tally(
            np.stack([eta, w * (1 - y), w * y])
            if family.has_classes and family.predictors == 1 and not brief
            else ranks
        )
        own: dict[str, Any] = {"totals": totals, "ranks": ranks, "rounded": rounded}
        return cls(family=family, rows=y.size, weight=weight, mean=mean, scatter=scatter, **own)

    def __add__(self, other: Scores) -> Scores:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        ranks, rounded = _tally(np.hstack([self.ranks, other.ranks]), self.rounded or other.rounded)
        return Scores(
            family=self.family,
            rows=self.rows + other.rows,
            weight=weight,
            mean=self.mean + gap * other.weight / weight,
            scatter=self.scatter + other.scatter + gap * gap * self.weight * (other.weight / weight),
            totals={
                name: (np.logaddexp if name.startswith(LOG_OF) else np.add)(total, other.totals[name])
                for name, total in self.totals.items()
            },
            ranks=ranks,
            rounded=rounded,
        )

    def mean_of(self, term: str) -> float:
        total, weight = self.totals.get(term, np.nan), np.float64(self.weight)
        return total - np.log(weight) if term.startswith(LOG_OF) else total / weight

    @property
    def variance(self) -> float:
        return self.scatter / np.float64(self.weight)

    @property
    def auc(self) -> float:
        _, negative, positive = self.ranks
        return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())

    @np.errstate(all="ignore")
    def values(self) -> dict[str, float]:
        """Each score by name. One that is undefined, such as R² of a constant target, is NaN."""
        return {name: float(value) for name, value in self.family.scores(self).items()}


def _tally(ranks: ndarray, rounded: bool = False) -> tuple[ndarray, bool]:
    keys = ranks[0]
    if not keys.size:
        return ranks, rounded
    if rounded:
        keys = (np.ascontiguousarray(keys).view(np.int64) >> 42 << 42).view(np.float64)
    keys, places = np.unique(keys, return_inverse=True)
    ranks = np.stack([keys, *(np.bincount(places, row, keys.size) for row in ranks[1:])])
    return _tally(ranks, True) if keys.size > _EXACT_RANKS and not rounded else (ranks, rounded)
