"""What a family is told of a fit and says of it. Tests are defined as in R and statsmodels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.pointwise import Predictor


@dataclass(frozen=True, kw_only=True)
class Solution:
    """An unpenalised optimum. Only a quadratic loss may be without its rows."""

    data: Dataset | None
    moments: Moments
    predictor: Predictor
    value: float
    """J."""
    null_value: Callable[[], float]
    """The least J with no features, which takes passes."""
    rank: int
    centred: bool
    """Whether the columns span a constant."""
    log_weights: float
    """Σ log w, or NaN if it is not known."""
    by_pearson: bool = False
    """Whether the user asked for Pearson's dispersion, where the family's own is 1."""
    nuisance_estimated: bool = False

    def total(self, summarise: Callable[[Block, Any], Any], predicted: bool = True) -> Any:
        """The sum over blocks of a function of their live rows and, if `predicted`, their predictors."""
        assert self.data is not None
        predictor = self.predictor

        def of_block(block: Block) -> Any:
            block = block.live()
            return summarise(block, linear_predictor(block, predictor)[0] if predicted else None)

        return self.data.reduce(of_block)


@dataclass(frozen=True, kw_only=True)
class Assessment:
    statistics: dict[str, float]
    scale: float
    """What classical errors multiply the inverse of the information by."""
    dispersion: float
    """What a new row's bounds take. It may exceed `scale`, where the data belie the model."""
    has_t_tests: bool
    doubts: tuple[str, ...] = ()
    """Notes on why classical errors may mislead."""


def criteria(likelihood: float, rank: int, rows: int) -> dict[str, float]:
    aic, bic = (cost * rank - 2 * likelihood for cost in (2, math.log(rows)))
    return {"log_likelihood": likelihood, "aic": aic, "bic": bic, "df_residual": rows - rank}


def f_test(f: float, tested: int, df: int) -> dict[str, float]:
    from scipy.special import fdtrc

    p_value = fdtrc(tested, df, max(f, 0.0)) if math.isfinite(f) else np.nan
    return {"f": f, "f_p_value": p_value, "df_model": tested}


def chi2_test(chi2: float, tested: int) -> dict[str, float]:
    from scipy.special import chdtrc

    chi2 = chi2 if tested else np.nan
    return {"chi2": chi2, "chi2_p_value": chdtrc(tested, chi2), "df_model": tested}
