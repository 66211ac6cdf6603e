"""A quantile of the target, by the check loss (Koenker and Bassett, 1978)."""

import math
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.data.dataset import Dataset
from steepest.data.medians import signed_quantile
from steepest.data.moments import Moments
from steepest.data.pointwise import Terms
from steepest.families.common.location import Location
from steepest.families.common.scores import Scores
from steepest.families.common.statistics import Assessment, Solution


@dataclass(frozen=True, kw_only=True)
class Quantile(Location):
    name, title = "quantile", "Quantile"
    max_curvature = math.inf
    is_piecewise = is_kinked = True
    weights_are_precisions = bounds_new_rows = False

    quantile: float = 0.5
    width: Any = field(default=None, init=False)
    """Over which a solver has rounded the kink. With none, the loss is exact."""

    def __post_init__(self) -> None:
        options.number("quantile", self.quantile, 0, 1, strict=True)
        super().__post_init__()

    @property
    def parameter(self) -> Any:
        return self.width

    def with_parameter(self, value: Any) -> Self:
        object.__setattr__(other := copy(self), "width", value)
        return other

    @property
    def slopes(self) -> tuple[float, float]:
        return -self.quantile, 1 - self.quantile

    @property
    def reach(self) -> float:
        return self.width or math.inf

    def about(self) -> list[str]:
        return [f"Quantile: {self.quantile:g}"]

    def terms(self, y: Any, eta: Any) -> Terms:
        return self.damped_terms(y, eta, 0.0)

    def damped_terms(self, y: Any, eta: Any, damping: Any) -> Terms:
        """(|r| − m·r)/2, where r = η − y and m = 2τ − 1.

        At a width d it is the hyperbola (s − d − m·r)/2, with s² = r² + 2·m·d·r + d². That has the same least
        point, lies under the loss, and has every slope strictly between the loss's two. Damping adds
        a share of the weight that reweighted least squares would give: its square, as little is needed.
        """
        r, d = eta - y, 0.0 if self.width is None else self.width
        m, spread = 2 * self.quantile - 1, 2 * self.quantile * (1 - self.quantile)
        shifted = r + m * d
        s = np.maximum(np.sqrt(shifted * shifted + 2 * spread * d * d), 1e-160)
        inverse = 1 / s
        value = spread * r * (r / (s + d + m * r))
        curvature = spread * inverse * ((d * inverse) * (d * inverse) + damping * damping)
        return Terms(value, (shifted * inverse - m) / 2, curvature)

    def null_predictor(self, data: Dataset, moments: Moments) -> float:
        return signed_quantile(data, lambda block: block.y[:, 0], moments.weight, self.quantile)

    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        found = super().score_terms(y, eta, offset, brief)
        return found if brief else found | {"loss": self.terms(y, eta).value, "below": (y < eta) * 1.0}

    def scores(self, summary: Scores) -> dict[str, float]:
        own = {"pinball": summary.mean_of("loss"), "below": summary.mean_of("below")}
        return own | {name: value for name, value in super().scores(summary).items() if name != "rmse"}

    @np.errstate(all="ignore")
    def assess(self, fit: Solution) -> Assessment:
        """The pseudo R² is Koenker and Machado's (1999)."""
        found = {"pseudo_r2": float(1 - fit.value / np.float64(fit.null_value()))}
        variance = self.quantile * (1 - self.quantile)
        return Assessment(statistics=found, scale=variance, dispersion=0.0, has_t_tests=True)
