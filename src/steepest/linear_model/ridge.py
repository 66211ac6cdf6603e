"""Least squares and ridge. scikit-learn's ridge penalises the sum of squares, and steepest's their mean."""

from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy import ndarray
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils import assert_all_finite, check_scalar

from steepest.errors import InputError
from steepest.estimators import regressor
from steepest.linear_model import leave_one_out
from steepest.linear_model.least_norm import as_data
from steepest.linear_model.translation import Rows, Translation


class _Squares(Translation):
    def _solve(self, rows: Rows, alpha: Any) -> tuple[list[int], str]:
        """With one strength, or one for each target. Returns each target's passes, and what ran."""
        columns = rows.y.reshape(len(rows.y), -1)
        alphas, count = np.asarray(alpha, np.float64).ravel(), columns.shape[1]
        if alphas.size not in (1, count):
            raise InputError(
                f"Number of targets and number of penalties do not correspond: {alphas.size} != {count}"
            )
        coef, intercept, passes = np.empty((count, rows.X.shape[1])), np.empty(count), np.empty(count, int)
        for strength in np.unique(alphas):
            own = np.broadcast_to(alphas == strength, count)
            model = regressor.LinearRegression(alpha=float(strength) / rows.weight, **self._options())
            coef[own], intercept[own] = self._run(model, rows._replace(y=columns[:, own]))
            passes[own] = model.n_iter_
        self._publish(rows, coef, intercept)
        return passes.tolist(), model.solver_


class LinearRegression(_Squares, linear_model.LinearRegression):
    """Least squares, as in scikit-learn. Of equally good coefficients, it gives those of least norm.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at 0 or more.
    tol : float, default 1e-6
        How near the optimum to stop, where the data is too wide for a direct solve. It drops no direction.
    copy_X, n_jobs
        Accepted, and without effect.

    Examples
    --------
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[3]])
    array([7.])
    """

    _known = "fit_intercept positive tol copy_X n_jobs"
    _keeps_a_column = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitting(X, y, sample_weight, multi_output=True) as rows:
            self._solve(rows, 0.0)
        return self

    def __getattr__(self, name: str) -> NoReturn:
        why = ": it takes no SVD. Use numpy.linalg.svd on the centred X" * (name in ("rank_", "singular_"))
        raise AttributeError(f"steepest's LinearRegression has no attribute {name!r}{why}.")


class Ridge(_Squares, linear_model.Ridge):
    """Minimises ‖y − Xθ − b‖² + alpha·‖θ‖², as in scikit-learn.

    Parameters
    ----------
    alpha : float, or one for each target, default 1
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at 0 or more.
    max_iter, tol
        The most passes, and how near the optimum to stop, where there is no direct solve.
    solver, copy_X, random_state
        Accepted, and without effect.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    _known = "alpha fit_intercept positive max_iter tol solver copy_X random_state"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitting(X, y, sample_weight, multi_output=True) as rows:
            passes, self.solver_ = self._solve(rows, self.alpha)
            # scikit-learn's direct solvers count nothing.
            is_direct = self.solver_ == "exact" and self.solver not in ("sag", "saga", "lsqr")
            self.n_iter_ = None if is_direct else np.array(passes, np.int32)
        return self


class _Given(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: ndarray) -> ndarray:
        return X


class RidgeCV(_Squares, linear_model.RidgeCV):
    """`Ridge` at the best of some strengths, as in scikit-learn.

    Parameters
    ----------
    alphas : floats, default (0.1, 1, 10)
    fit_intercept : bool, default True
    cv : None, int, a splitter, or pairs of positions
        None leaves out one row at a time, at the cost of about two fits.
    scoring : str or scorer, optional
        By default the squared error when `cv` is None, and otherwise R².
    store_cv_results : bool, default False
        When `cv` is None, keep each row's squared error, or with `scoring` its prediction, in `cv_results_`.
    alpha_per_target : bool, default False
        When `cv` is None, choose for each target apart.
    gcv_mode
        Accepted, and without effect.

    Examples
    --------
    >>> RidgeCV().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
    0.1
    """

    _known = "alphas fit_intercept cv scoring store_cv_results alpha_per_target gcv_mode"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        with self._fitting(X, y, sample_weight, multi_output=True) as rows:
            routed = self._routed(sample_weight, params)
            sides = "neither" if self.cv is None else "left"
            for at, alpha in enumerate(np.atleast_1d(np.asarray(self.alphas, object))):
                check_scalar(alpha, f"alphas[{at}]", Real, min_val=0.0, include_boundaries=sides)
            alphas = np.array(self.alphas, np.float64, ndmin=1)
            scoring = routed.scorer.score if routed else {}
            if not routed and sample_weight is not None:
                scoring = {"sample_weight": rows.weights}
            if self.cv is None:
                scores = self._leave_one_out(rows, alphas, scoring)
            else:
                scores = self._search(rows, alphas, params)
            best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=-1)
            self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
            self.best_score_ = np.take_along_axis(scores, best[..., None], -1)[..., 0][()]
            self._solve(rows, self.alpha_)
        return self

    def _search(self, rows: Rows, alphas: ndarray, params: dict[str, Any]) -> ndarray:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise InputError(f"cv!=None and {name}=True are incompatible")
        model = Ridge(fit_intercept=self.fit_intercept)
        if get_config()["enable_metadata_routing"]:
            model.set_fit_request(sample_weight=True)
        search = GridSearchCV(
            model, {"alpha": alphas}, cv=self.cv, scoring=self._get_scorer(), refit=False, error_score="raise"
        )
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        return search.fit(rows.X, rows.y, **params, **weights).cv_results_["mean_test_score"]

    def _leave_one_out(self, rows: Rows, alphas: ndarray, scoring: dict[str, Any]) -> ndarray:
        """The score of each alpha, in a row for each target if they choose apart."""
        assert_all_finite(rows.X, estimator_name=type(self).__name__, input_name="X")
        with np.errstate(divide="ignore", invalid="ignore"):  # A single row has no others to predict it.
            misses = leave_one_out.residuals(as_data(*rows), bool(self.fit_intercept), alphas / rows.weight)
        y, apart = rows.y.reshape(len(misses), -1), self.alpha_per_target and misses.shape[1] > 1
        if self.scoring is None:
            results = np.square(misses, out=misses)
            if rows.weights is not None:
                results *= rows.weights[:, None, None]
            scores = -results.mean(axis=0 if apart else (0, 1))
        else:
            results, scorer = y[:, :, None] - misses, check_scoring(self, self.scoring)

            def scored(predictions: ndarray, truth: ndarray) -> list[float]:
                each = np.moveaxis(predictions, -1, 0)
                return [scorer(_Given(), own.reshape(truth.shape), truth, **scoring) for own in each]

            scores = np.array(
                list(map(scored, results.swapaxes(0, 1), y.T)) if apart else scored(results, rows.y)
            )
        if self.store_cv_results:
            self.cv_results_ = rows.like_x(results.reshape(*rows.y.shape, -1))
        return scores
