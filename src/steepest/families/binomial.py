"""Successes out of trials. A row's target is their share, and its weight counts its trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import special

from steepest.data.blocks import TRIALS, Block
from steepest.data.pointwise import Terms
from steepest.families.common.chances import Chances
from steepest.families.common.scores import Scores


@dataclass(frozen=True, kw_only=True)
class Binomial(Chances):
    name, title = "binomial", "Binomial"
    domain = "a share from 0 to 1, or a count with --trials"
    main_score = "d2"
    takes_trials = True

    def terms(self, y: Any, eta: Any) -> Terms:
        """Less the loss of p = y.

        Near a perfect fit that cancels, and half of Newton's decrement does not.
        """
        value, slope, curvature = super().terms(y, eta)
        own = _entropy(y)
        close = (value - own < 1e-10 * own) & (curvature > 0)
        decrement = 0.5 * slope * slope / np.where(close, curvature, 1.0)
        return Terms(np.where(close, decrement, value - own), slope, curvature)

    def allows(self, y: ndarray) -> ndarray:
        return (y >= 0) & (y <= 1)

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        return float(_saturated(y, weights).sum())

    def saturated_on(self, block: Block, dispersion: float) -> float:
        """Any weight beyond the trials counts copies of the row."""
        if (trials := block.extras.get(TRIALS)) is None:
            return super().saturated_on(block, dispersion)
        return float(block.row_weights() / trials @ _saturated(block.y[:, 0], trials))

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        """As if every row had the number of trials that the residuals' spread suggests."""
        trials = np.clip(np.round(1 / np.mean(self.residuals(y, mean) ** 2)), 1, 1e9)
        successes, failures = np.maximum([y * trials, (1 - y) * trials], 1e-300)
        below = np.where(y > 0, special.betaincc(successes, failures + 1, mean), 0)
        return below, np.where(y < 1, special.betainc(successes + 1, failures, mean), 0)

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        found = {"loss": self.terms(y, eta).value, "entropy": _entropy(y)}
        return found if brief else found | {"absolute": np.abs(self.link.inverse(eta) - y)}

    def scores(self, summary: Scores) -> dict[str, float]:
        """Means over trials. D² is against one chance for all rows."""
        loss, entropy = summary.mean_of("loss"), summary.mean_of("entropy")
        null = float(_entropy(np.float64(summary.mean))) - entropy
        d2 = 1 - loss / null if summary.scatter else np.nan
        return {
            "deviance": 2 * loss,
            "d2": d2,
            "log_loss": loss + entropy,
            "mae": summary.mean_of("absolute"),
        }


def _entropy(y: Any) -> Any:
    return -y * np.log(np.where(y > 0, y, 1.0)) - (1 - y) * np.log1p(np.where(y < 1, -y, 0.0))


def _saturated(y: ndarray, trials: ndarray) -> ndarray:
    ways = -np.log1p(trials) - special.betaln(y * trials + 1, (1 - y) * trials + 1)
    return ways - trials * _entropy(y)
