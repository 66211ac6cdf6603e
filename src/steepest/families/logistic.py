"""Two classes, by the log-odds of the second."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.pointwise import Terms
from steepest.families.common.exponential import Exponential
from steepest.families.common.links import LOGIT
from steepest.families.common.scores import Scores


@dataclass(frozen=True, kw_only=True)
class Logistic(Exponential):
    name, title = "logistic", "Logistic"
    link, domain, limits = LOGIT, "0 or 1", (0.0, 1.0)
    max_curvature = 0.25
    main_score = "accuracy"
    has_classes, weights_are_precisions = True, False
    residual_name = "Actual − predicted"
    no_optimum = "The classes are perfectly separable, in all rows or in some group of them"
    separated_below = 0.05

    def terms(self, y: Any, eta: Any) -> Terms:
        """log(1 + e^η) − y·η, written in e^−|η| so that nothing overflows or cancels."""
        size, side = np.abs(eta), np.copysign(1.0, eta)
        small, wrong = np.exp(-size), 0.5 + side * (0.5 - y)
        likely = 1 / (1 + small)
        unlikely = small * likely
        return Terms(np.log1p(small) + wrong * size, side * (wrong - unlikely), unlikely * likely)

    def allows(self, y: ndarray) -> ndarray:
        return (y == 0) | (y == 1)

    def variance(self, mean: ndarray) -> ndarray:
        return mean * (1 - mean)

    def information(self, y: ndarray, eta: ndarray) -> ndarray:
        small = np.exp(-np.abs(eta))
        return small / (1 + small) ** 2

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        return 0.0

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        return y * (1 - mean), (1 - y) * mean

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        return {"right": ((eta > 0) == y) * 1.0} | ({} if brief else {"loss": self.terms(y, eta).value})

    def scores(self, summary: Scores) -> dict[str, float]:
        return {"log_loss": summary.mean_of("loss"), "accuracy": summary.mean_of("right"), "auc": summary.auc}

    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> None:
        return None

    def residuals(self, y: ndarray, mean: ndarray) -> ndarray:
        return y - mean
