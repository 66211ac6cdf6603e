"""Measures of the whole fit, defined as in R and statsmodels."""

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack
from scipy.special import chdtrc, fdtrc, gammaln, xlogy

from steepest.core.blocks import Block
from steepest.core.dataset import Dataset
from steepest.core.objective import Objective
from steepest.inference.optimum import Optimum, null_value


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
    likelihood = 0.5 * (log_weights - rows * (np.log(2 * np.pi * noise(optimum) * df / rows) + 1))
    name = "r2" if centred else "uncentred_r2"
    return {
        name: 1 - share,
        "adjusted_r2": 1 - share * (rows - centred) / df,
        "residual_error": np.sqrt(noise(optimum)),
        **_f_test(f, tested, df),
        **_criteria(likelihood, rank, rows),
    }


@np.errstate(all="ignore")
def of_likelihood(data: Dataset, objective: Objective, optimum: Optimum) -> dict[str, float]:
    """For logistic and Poisson fits, in which a weight multiplies its row's log-likelihood."""
    moments, rank, centred = optimum.moments, optimum.basis.rank, optimum.basis.spans_constant
    deviance = 2 * np.float64(moments.weight) * optimum.value
    null = 2 * moments.weight * null_value(data, objective, moments, centred)
    saturated = data.reduce(_saturated_counts) if objective.loss == "poisson" else 0.0
    return {
        "pseudo_r2": 1 - deviance / null,
        "total_deviance": deviance,
        "null_deviance": null,
        **_chi2_test(max(null - deviance, 0.0), rank - centred),
        **_criteria(saturated - deviance / 2, rank, moments.rows),
    }


def _saturated_counts(block: Block) -> float:
    y = block.y[:, 0] if block.weights is None else np.where(block.weights > 0, block.y[:, 0], 0)
    return float(block.row_weights() @ (xlogy(y, y) - y - gammaln(y + 1)))


def _criteria(likelihood: float, rank: int, rows: int) -> dict[str, float]:
    aic, bic = (cost * rank - 2 * likelihood for cost in (2, np.log(rows)))
    return {"log_likelihood": likelihood, "aic": aic, "bic": bic, "df_residual": rows - rank}


def _f_test(f: float, tested: int, df: int) -> dict[str, float]:
    return {
        "f": f,
        "f_p_value": fdtrc(tested, df, max(f, 0.0)) if np.isfinite(f) else np.nan,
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
