"""Losses of the residual y − η."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.families.common.family import Family
from steepest.families.common.scores import Scores


@dataclass(frozen=True, kw_only=True)
class Location(Family):
    domain = "finite numbers"
    main_score = "r2"
    is_location = True
    residual_name = "Actual − predicted"

    def allows(self, y: ndarray) -> ndarray:
        return np.isfinite(y)

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        errors = eta - y
        return ({} if brief else {"absolute": np.abs(errors)}) | {"squared": np.square(errors, out=errors)}

    def scores(self, summary: Scores) -> dict[str, float]:
        squared = summary.mean_of("squared")
        r2 = 1 - squared / summary.variance if summary.variance else np.nan
        return {"r2": r2, "rmse": np.sqrt(squared), "mae": summary.mean_of("absolute")}

    def residuals(self, y: ndarray, mean: ndarray) -> ndarray:
        return y - mean

    def normal_scores(self, y: ndarray, mean: ndarray) -> ndarray:
        return y - mean
