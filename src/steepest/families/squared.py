"""Least squares."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.pointwise import Terms
from steepest.families.common.location import Location
from steepest.families.common.statistics import Assessment, Solution, criteria, f_test


@dataclass(frozen=True, kw_only=True)
class Squared(Location):
    name, title = "squared", "Least squares"
    max_curvature = 1.0
    is_quadratic = weights_are_precisions = True

    def terms(self, y: Any, eta: Any) -> Terms:
        """r²/2, where r = η − y."""
        r = eta - y
        return Terms(0.5 * r * r, r, 1.0)

    @property
    def reach(self) -> float:
        return math.inf

    def null_predictor(self, data: Dataset, moments: Moments) -> float:
        return float(moments.mean[-1])

    def information(self, y: ndarray, eta: ndarray) -> ndarray:
        return np.ones(y.size)

    @np.errstate(all="ignore")
    def assess(self, fit: Solution) -> Assessment:
        """A row of weight w has the variance σ²/w."""
        rows, df, tested = fit.moments.rows, fit.moments.rows - fit.rank, fit.rank - fit.centred
        share = 2 * fit.value / fit.moments.squares(fit.centred)[-1]
        variance = 2 * fit.value * np.float64(fit.moments.weight) / df
        likelihood = 0.5 * (fit.log_weights - rows * (np.log(2 * np.pi * variance * df / rows) + 1))
        found = {
            "r2" if fit.centred else "uncentred_r2": 1 - share,
            "adjusted_r2": 1 - share * (rows - fit.centred) / df,
            "residual_error": variance**0.5,
            **f_test((1 / share - 1) * df / tested, tested, df),
            **criteria(likelihood, fit.rank, rows),
        }
        return Assessment(
            statistics=found, scale=float(variance), dispersion=float(variance), has_t_tests=True
        )

    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray:
        half = reach * np.sqrt(variance + dispersion)
        return np.array([eta - half, eta + half])
