"""Measures of the whole fit, defined as in R and statsmodels."""

import math

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack
from scipy.special import chdtrc, entr, fdtrc, gammaln, xlog1py, xlogy

from steepest.core.losses import LOSSES
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.inference.optimum import Optimum, null_value
from steepest.solvers.objective import Objective


def sum_log_weights(block: Block) -> float:
    return 0.0 if block.weights is None else float(np.log(block.weights[block.weights > 0]).sum())


def noise(optimum: Optimum) -> np.float64:
    """For least squares, σ²: the variance of a row of weight 1."""
    moments = optimum.moments
    return 2 * optimum.value * np.float64(moments.weight) / (moments.rows - optimum.basis.rank)


@np.errstate(all="ignore")
def of_least_squares(optimum: Optimum, log_weights: float) -> dict[str, float]:
    """A row of weight w has the variance σ²/w. `log_weights` is Σ log w."""
    moments, rank, centred = optimum.moments, optimum.basis.rank, optimum.basis.spans_constant
    rows, df, tested = moments.rows, moments.rows - rank, rank - centred
    share = 2 * optimum.value / moments.squares(centred)[-1]
    f = (1 / share - 1) * df / tested
    variance = noise(optimum)
    likelihood = 0.5 * (log_weights - rows * (np.log(2 * np.pi * variance * df / rows) + 1))
    name = "r2" if centred else "uncentred_r2"
    return {
        name: 1 - share,
        "adjusted_r2": 1 - share * (rows - centred) / df,
        "residual_error": variance**0.5,
        **_f_test(f, tested, df),
        **_criteria(likelihood, rank, rows),
    }


@np.errstate(all="ignore")
def of_likelihood(
    data: Dataset, objective: Objective, optimum: Optimum, offsets: bool
) -> tuple[dict[str, float], float]:
    """For logistic and Poisson fits, in which a weight multiplies its row's log-likelihood.

    Also the targets' variance as a multiple of the model's: 1, unless counts clearly scatter more.
    """
    moments, rank, centred = optimum.moments, optimum.basis.rank, optimum.basis.spans_constant
    deviance, share = 2 * np.float64(moments.weight) * optimum.value, moments.mean[-1]
    if objective.loss == "logistic" and centred and not offsets:
        null = 2 * moments.weight * (entr(share) - xlog1py(1 - share, -share))
    else:
        null = 2 * moments.weight * null_value(data, objective, moments, centred)
    saturated, dispersion = _of_counts(data, optimum) if objective.loss == "poisson" else (0.0, 1.0)
    found = {
        "pseudo_r2": 1 - deviance / null,
        "total_deviance": deviance,
        "null_deviance": null,
        **_chi2_test(max(null - deviance, 0.0), rank - centred),
        **_criteria(saturated - deviance / 2, rank, moments.rows),
    }
    return found, dispersion


def _of_counts(data: Dataset, optimum: Optimum) -> tuple[float, float]:
    """The log-likelihood of a perfect fit, and Pearson's dispersion if it is clearly above 1."""
    coef, intercept, moments = optimum.coef, optimum.intercept, optimum.moments

    def summarise(block: Block) -> tuple[float, float, int]:
        block = block.live()
        y, weights = block.y[:, 0], block.row_weights()
        mean = LOSSES["poisson"].mean(np.maximum(block.predict(coef, intercept), -600))
        pearson, fractions = weights @ ((y - mean) ** 2 / mean), int(np.count_nonzero(y != np.rint(y)))
        if not fractions and y.max(initial=0) < y.size:  # Few distinct counts need few logarithms.
            weights = np.bincount(y.astype(np.intp), weights)
            y = np.arange(weights.size, dtype=np.float64)
        return weights @ (xlogy(y, y) - y - gammaln(y + 1)), pearson, fractions

    saturated, pearson, fractions = data.reduce(summarise, add_each)
    df = moments.rows - optimum.basis.rank
    # The weight of a whole count is a number of copies. That of a rate is its exposure, which steadies it.
    ratio = pearson / df * (1 if fractions else moments.rows / moments.weight)
    return saturated, float(ratio) if 1 + 3 * np.sqrt(2 / df) < ratio < np.inf else 1.0


def _criteria(likelihood: float, rank: int, rows: int) -> dict[str, float]:
    aic, bic = (cost * rank - 2 * likelihood for cost in (2, math.log(rows)))
    return {"log_likelihood": likelihood, "aic": aic, "bic": bic, "df_residual": rows - rank}


def _f_test(f: float, tested: int, df: int) -> dict[str, float]:
    return {
        "f": f,
        "f_p_value": fdtrc(tested, df, max(f, 0.0)) if math.isfinite(f) else np.nan,
        "df_model": tested,
    }


def _chi2_test(chi2: float, tested: int) -> dict[str, float]:
    chi2 = chi2 if tested else np.nan
    return {"chi2": chi2, "chi2_p_value": chdtrc(tested, chi2), "df_model": tested}


def wald_test(optimum: Optimum, root: ndarray, df: int | None) -> dict[str, float]:
    """That every coefficient is 0, given a robust covariance's root. It overrides the classical test."""
    basis, wald = optimum.basis, np.nan
    tested = basis.rank - basis.spans_constant
    if tested == basis.factor.kept.size > 0 and root.shape[1] >= tested:
        slopes = basis.coordinates(optimum.coef)
        triangle, failed = lapack.dpotrf((root[:tested] @ root[:tested].T).T, overwrite_a=True)
        if not failed and triangle.diagonal().min() > 1e-6 * triangle.diagonal().max():
            wald = slopes @ lapack.dpotrs(triangle, slopes)[0]
    untested = dict.fromkeys(("f", "f_p_value", "chi2", "chi2_p_value"), np.nan)
    return untested | (_chi2_test(wald, tested) if df is None else _f_test(wald / max(tested, 1), tested, df))
