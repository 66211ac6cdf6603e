"""Two classes, by the log-odds of the second, or by another link."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.errors import InputError
from steepest.families.common import softmax
from steepest.families.common.chances import Chances
from steepest.families.common.links import LOGIT
from steepest.families.common.scores import Scores


@dataclass(frozen=True, kw_only=True)
class Logistic(Chances):
    name, title = "logistic", "Logistic"
    domain = "0 or 1"
    main_score = "accuracy"
    has_classes = True
    residual_name = "Actual − predicted"
    separated_below = 0.05

    def with_classes(self, count: int) -> softmax.Softmax:
        if self.link != LOGIT:
            raise InputError(
                f"The {self.link.name} link takes two classes, not {count:,}: leave the link out."
            )
        return softmax.Softmax(classes=count)

    def allows(self, y: ndarray) -> ndarray:
        return (y == 0) | (y == 1)

    @np.errstate(all="ignore")
    def log_odds(self, eta: ndarray) -> ndarray:
        """Of the second class. Past the link's span it is certain."""
        if self.link == LOGIT:
            return eta
        return np.where(eta < self.span[1], self.terms(0.0, eta).value - self.terms(1.0, eta).value, np.inf)

    def saturated(self, y: ndarray, weights: ndarray, dispersion: float) -> float:
        return 0.0

    def tails(self, y: ndarray, mean: ndarray, dispersion: float) -> tuple[ndarray, ndarray]:
        return y * (1 - mean), (1 - y) * mean

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        return {"right": ((eta > self.link.of(np.array(0.5))) == y) * 1.0} | (
            {} if brief else {"loss": self.terms(y, eta).value}
        )

    def scores(self, summary: Scores) -> dict[str, float]:
        return {"log_loss": summary.mean_of("loss"), "accuracy": summary.mean_of("right"), "auc": summary.auc}

    def residuals(self, y: ndarray, mean: ndarray) -> ndarray:
        return y - mean
