"""All that inference leaves behind. It holds no rows."""

import math
from dataclasses import dataclass, field

from numpy import ndarray

from steepest.inference.covariance import Covariance

ROBUST = ("hc1", "hc3", "cluster", "hac")
ERRORS = ("classical", "pearson", *ROBUST)


@dataclass(frozen=True, eq=False, kw_only=True)
class Inference:
    std_errors: ndarray
    """Of the coefficients, then the intercept. NaN where there is none, and then a note says why.

    For several predictors there is a row for each, against the baseline class's.
    """
    errors: str | None = None
    """One of `ERRORS`, or None if the fit has no standard errors at all."""
    df: int | None = None
    """For t tests. None stands for z tests."""
    ways: tuple[int, ...] = ()
    """How many clusters there are in each way of clustering."""
    periods: int | None = None
    lags: int | None = None
    """Of the `periods`, over which errors may be correlated."""
    statistics: dict[str, float] = field(default_factory=dict)
    """Of the whole fit, by name. Those that are undefined are left out."""
    notes: tuple[str, ...] = ()
    covariance: Covariance | None = None
    bread: Covariance | None = None
    """The inverse of the information, for leverages, where the errors are robust."""

    @property
    def clusters(self) -> int | None:
        """In the way that has the fewest."""
        return min(self.ways, default=None)


def defined(values: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items() if math.isfinite(value)}
