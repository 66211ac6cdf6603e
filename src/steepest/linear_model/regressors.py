"""The Poisson, Gamma, Tweedie and quantile losses, which scikit-learn scales as steepest does."""

from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn import linear_model
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.validation import check_is_fitted, validate_data

from steepest.errors import InputError
from steepest.estimators.generalized import GeneralizedLinearRegression
from steepest.estimators.regressor import LinearRegression
from steepest.families.gamma import Gamma
from steepest.families.poisson import Poisson
from steepest.families.quantile import Quantile
from steepest.families.tweedie import Tweedie
from steepest.linear_model.translation import Translation


class _Generalized(Translation):
    alpha: float
    _known = "alpha fit_intercept max_iter tol warm_start solver verbose power link"

    def _family(self) -> tuple[dict[str, Any], float]:
        """The options that choose it, and the power of its deviance."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitting(X, y, sample_weight) as rows:
            options, self._power = self._family()
            model = GeneralizedLinearRegression(alpha=float(self.alpha), **options, **self._options())
            self._publish(rows, *self._run(model, rows))
            self.n_iter_, self._link = model.n_iter_, options.get("link", "log")
        return self

    def predict(self, X: Any) -> ndarray:
        """The mean."""
        check_is_fitted(self)
        X = validate_data(
            self, X, accept_sparse=["csr", "csc", "coo"], dtype=[np.float64, np.float32], reset=False
        )
        eta = X @ self.coef_ + self.intercept_
        return np.exp(eta) if self._link == "log" else eta

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that the model explains."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self._power))


class PoissonRegressor(_Generalized, linear_model.PoissonRegressor):
    """Minimises half the mean Poisson deviance + alpha/2·‖θ‖², with a log link, as in scikit-learn.

    Parameters
    ----------
    alpha : float, default 1
    fit_intercept : bool, default True
    max_iter, tol
        The most passes, and how near the optimum to stop.
    warm_start : bool, default False
        Start from the last fit.
    solver, verbose
        Accepted, and without effect.

    Examples
    --------
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(2)
    array([8.])
    """

    def _family(self) -> tuple[dict[str, Any], float]:
        return {"loss": Poisson.name}, 1


class GammaRegressor(_Generalized, linear_model.GammaRegressor):
    """Minimises half the mean Gamma deviance + alpha/2·‖θ‖², with a log link, as in scikit-learn.

    Parameters
    ----------
    alpha : float, default 1
    fit_intercept : bool, default True
    max_iter, tol
        The most passes, and how near the optimum to stop.
    warm_start : bool, default False
        Start from the last fit.
    solver, verbose
        Accepted, and without effect.

    Examples
    --------
    >>> GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(2)
    array([8.])
    """

    def _family(self) -> tuple[dict[str, Any], float]:
        return {"loss": Gamma.name}, 2


class TweedieRegressor(_Generalized, linear_model.TweedieRegressor):
    """Minimises half the mean Tweedie deviance + alpha/2·‖θ‖², as in scikit-learn.

    Parameters
    ----------
    power : float, default 0
        The variance grows as this power of the mean: 0, or 1 and up. Others are refused.
    link : "auto", "identity" or "log", default "auto"
        "auto" is the identity at power 0, and otherwise the log.
    alpha : float, default 1
    fit_intercept : bool, default True
    max_iter, tol
        The most passes, and how near the optimum to stop.
    warm_start : bool, default False
        Start from the last fit.
    solver, verbose
        Accepted, and without effect.

    Examples
    --------
    >>> TweedieRegressor(power=1.5, alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(2)
    array([8.])
    """

    def _family(self) -> tuple[dict[str, Any], float]:
        if self.power < 0:
            raise InputError(f"steepest cannot honour power={self.power!r}: it takes 0, or 1 or more.")
        link = self.link if self.link != "auto" else "log" if self.power else "identity"
        return {"loss": Tweedie.name, "power": float(self.power), "link": link}, self.power


class QuantileRegressor(Translation, linear_model.QuantileRegressor):
    """Minimises the mean pinball loss + alpha·‖θ‖₁, as in scikit-learn.

    Parameters
    ----------
    quantile : float, default 0.5
        The share of targets under the fit.
    alpha : float, default 1
    fit_intercept : bool, default True
    solver, solver_options
        Accepted, and without effect.

    Examples
    --------
    >>> QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [0, 1, 99, 3, 4]).coef_.round(3)
    array([1.])
    """

    _known = "quantile alpha fit_intercept solver solver_options"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitting(X, y, sample_weight) as rows:
            options = self._options(loss=Quantile.name, alpha=float(self.alpha), l1_ratio=1.0)
            model = LinearRegression(quantile=float(self.quantile), **options)
            self._publish(rows, *self._run(model, rows))
            self.n_iter_ = model.n_iter_
        return self
