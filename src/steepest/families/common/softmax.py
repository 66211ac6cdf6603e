"""Three or more classes, with a linear predictor for each: what the logistic loss becomes for such a target.

The target is a class's number. Adding the same to all of a row's predictors changes nothing, so a penalty,
or else the least norm, decides that part of the parameters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import families
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.pointwise import Terms
from steepest.families.common import statistics
from steepest.families.common.family import Family
from steepest.families.common.links import LOGIT
from steepest.families.common.scores import Scores
from steepest.families.common.statistics import Assessment, Solution


def chances(eta: ndarray) -> ndarray:
    """Classes × rows."""
    found = eta - eta.max(axis=0)
    np.exp(found, out=found)
    found /= found.sum(axis=0)
    return found


def likeliest(eta: ndarray) -> ndarray:
    """Each row's class by number, from a predictor for each or from the second's log-odds."""
    return eta.argmax(axis=0) if len(eta) > 1 else (eta[0] > 0).astype(np.intp)


def class_weights(data: Dataset, classes: int) -> ndarray:
    """The total weight of each class's rows."""
    return data.reduce(lambda block: np.bincount(block.y[:, 0].astype(np.intp), block.weights, classes) * 1.0)


@dataclass(frozen=True, kw_only=True)
class Softmax(Family):
    classes: int = 3

    name, title = "logistic", "Multinomial logistic"
    links = (LOGIT._replace(of=np.log, inverse=chances),)
    domain = "the number of a class"
    max_curvature = 0.5
    main_score = "accuracy"
    has_classes, is_location, weights_are_precisions = True, False, False
    residual_name = "Actual − predicted"
    no_optimum = "The classes are perfectly separable, in all rows or in some group of them"
    separated_below, bounds_new_rows = 0.05, False

    @property
    def predictors(self) -> int:
        return self.classes

    def terms(self, y: Any, eta: Any) -> Terms:
        """log Σ e^η − η_y, with the other classes summed apart so that a small loss keeps its digits.

        The curvature is the diagonal of diag(μ) − μμᵀ. `kernels.class_lanes` has the compiled form.
        """
        own, below = (y.astype(np.intp), np.arange(y.size)), eta - eta.max(axis=0)
        slope = np.exp(below)
        mine, slope[own] = slope[own], 0
        others = slope.sum(axis=0)
        slope[own] = -others
        slope /= others + mine
        size = np.abs(slope)
        return Terms((np.log1p(others + (mine - 1)) - below[own])[None], slope, size * (1 - size))

    def damped_terms(self, y: Any, eta: Any, damping: Any) -> Terms:
        value, slope, curvature = self.terms(y, eta)
        return Terms(value, slope, np.maximum(curvature, damping * slope * slope / (1 + value)))

    def couplings(self, y: ndarray, eta: ndarray, damping: float) -> ndarray:
        """The chances, but for a row so far on the wrong side that it would have a slope and no curvature."""
        found, own = chances(eta), (y.astype(np.intp), np.arange(y.size))
        found[own] = np.maximum(found[own], damping / (1 + eta.max(axis=0) - eta[own]))
        return found

    def allows(self, y: ndarray) -> ndarray:
        return (y >= 0) & (y < self.classes) & (y == np.floor(y))

    def null_predictor(self, data: Dataset, moments: Moments) -> Any:
        shares = class_weights(data, self.classes) / moments.weight
        logs = np.log(np.where(shares > 0, shares, 0.5 / (moments.rows + 1)))
        return logs - logs.mean()

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        eta = eta.reshape(self.classes, y.size)
        right = {"right": (eta.argmax(axis=0) == y) * 1.0}
        return right if brief else right | {"loss": self.terms(y, eta).value[0]}

    def scores(self, summary: Scores) -> dict[str, float]:
        return {"log_loss": summary.mean_of("loss"), "accuracy": summary.mean_of("right")}

    def assess(self, fit: Solution) -> Assessment:
        deviance, null = (2 * fit.moments.weight * own for own in (fit.value, fit.null_value()))
        found = {"pseudo_r2": 1 - deviance / null, "total_deviance": deviance, "null_deviance": null}
        found |= statistics.chi2_test(max(null - deviance, 0.0), fit.rank - fit.centred * (self.classes - 1))
        found |= statistics.criteria(-deviance / 2, fit.rank, fit.moments.rows)
        return Assessment(statistics=found, scale=1.0, dispersion=1.0, has_t_tests=False)

    def residuals(self, y: ndarray, mean: ndarray) -> ndarray:
        """Classes have no order, so pictures take whether the likeliest is right, and its chance."""
        return y - mean

    def normal_scores(self, y: ndarray, mean: ndarray) -> ndarray:
        return families.named(self.name)().normal_scores(y, mean)
