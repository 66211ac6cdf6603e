"""scikit-learn's linear models, with its names, parameters and scaling, fitted by steepest.

Each class extends scikit-learn's, so its parameters are those of the installed version, and replaces `fit`.
"""

from steepest.linear_model.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV
from steepest.linear_model.logit import LogisticRegression
from steepest.linear_model.regressors import (
    GammaRegressor,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)
from steepest.linear_model.ridge import LinearRegression, Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
]
