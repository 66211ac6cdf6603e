"""The lasso and the elastic net, which scikit-learn scales as steepest does."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn import linear_model
from sklearn.model_selection import check_cv
from sklearn.utils import assert_all_finite, check_scalar

from steepest.errors import InputError
from steepest.estimators.regressor import LinearRegression
from steepest.linear_model.translation import Rows, Translation
from steepest.solvers.result import CrossValidation

_LEAST = float(np.finfo(float).resolution)
_ALGORITHM = "precompute copy_X random_state selection"


class _Net(Translation):
    positive: bool

    def _solve(self, rows: Rows, alpha: float, l1_ratio: float) -> None:
        model = LinearRegression(alpha=float(alpha), l1_ratio=float(l1_ratio), **self._options())
        coef, intercept = self._run(model, rows)
        self._publish(rows, coef, intercept)
        gaps = rows.like_x(self._dual_gaps(rows, coef, intercept, alpha * l1_ratio, alpha * (1 - l1_ratio)))
        self.dual_gap_ = gaps if len(coef) > 1 else gaps[0]
        self.n_iter_ = [model.n_iter_] * len(coef) if len(coef) > 1 else model.n_iter_

    def _pulls(self, rows: Rows, residuals: ndarray) -> tuple[ndarray, ndarray]:
        """The residuals times the rows' shares of the weight, and their products with the columns."""
        shares = residuals * (1 if rows.weights is None else rows.weights[:, None]) / rows.weight
        return shares, (rows.X.T @ rows.like_x(shares)).T

    def _dual_gaps(self, rows: Rows, coef: ndarray, intercept: ndarray, l1: float, l2: float) -> ndarray:
        """The objective less its Fenchel dual at the residuals, which a pure lasso must first shrink."""
        residuals = rows.y.reshape(len(rows.y), -1) - rows.X @ rows.like_x(coef.T) - intercept
        shares, pulls = self._pulls(rows, residuals)
        reach = np.maximum(pulls if self.positive else np.abs(pulls), 0)
        penalty = (l1 * np.abs(coef) + l2 / 2 * coef**2).sum(axis=1)
        if l2 or not l1:
            shrink, conjugate = 1.0, (np.maximum(reach - l1, 0) ** 2).sum(axis=1) / (2 * l2 or 1)
        else:
            shrink, conjugate = l1 / np.maximum(reach.max(axis=1), l1), 0.0
        loss = (shares * residuals).sum(axis=0) / 2
        return np.maximum((1 - shrink) ** 2 * loss + penalty + conjugate - shrink * (pulls * coef).sum(1), 0)


class ElasticNet(_Net, linear_model.ElasticNet):
    """Minimises ‖y − Xθ − b‖²/2n + alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²), as in scikit-learn.

    Parameters
    ----------
    alpha : float, default 1
    l1_ratio : float, default 0.5
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at 0 or more.
    max_iter, tol
        The most passes, and how near the optimum to stop.
    warm_start : bool, default False
        Start from the last fit.
    precompute, copy_X, random_state, selection
        Accepted, and without effect.

    Examples
    --------
    >>> ElasticNet().fit([[-1], [1]], [-2, 2]).coef_
    array([1.])
    """

    _known = f"alpha l1_ratio fit_intercept positive max_iter tol warm_start {_ALGORITHM}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        with self._fitting(X, y, sample_weight, multi_output=True) as rows:
            self._solve(rows, self.alpha, self.l1_ratio)
        return self


class Lasso(ElasticNet, linear_model.Lasso):
    """Minimises ‖y − Xθ − b‖²/2n + alpha·‖θ‖₁, as in scikit-learn.

    Parameters
    ----------
    alpha : float, default 1
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at 0 or more.
    max_iter, tol
        The most passes, and how near the optimum to stop.
    warm_start : bool, default False
        Start from the last fit.
    precompute, copy_X, random_state, selection
        Accepted, and without effect.

    Examples
    --------
    >>> Lasso().fit([[-1, 0], [1, 0.1]], [-3, 3]).coef_
    array([2., 0.])
    """


class _NetCV(_Net):
    alphas: Any
    eps: float
    cv: Any
    _known = (
        f"l1_ratio alphas n_alphas eps cv fit_intercept positive max_iter tol verbose n_jobs {_ALGORITHM}"
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        if len(shape := np.asarray(y).shape) == 2 and shape[1] > 1:
            raise InputError(f"For multi-task outputs, use scikit-learn's MultiTask{type(self).__name__}.")
        with self._fitting(X, y, sample_weight) as rows:
            routed = self._routed(sample_weight, params)
            folds = list(check_cv(self.cv).split(rows.X, rows.y, **routed.splitter.split if routed else {}))
            ratios = np.atleast_1d(vars(self).get("l1_ratio", 1.0))
            grids = self._grids(rows, ratios)
            errors = np.array([self._errors(rows, folds, *own) for own in zip(ratios, grids, strict=True)])
            means = errors.mean(axis=2)
            ratio, strength = np.unravel_index(means.argmin(), means.shape)
            self.alpha_, self.mse_path_ = grids[ratio, strength], np.squeeze(errors)
            self.alphas_ = grids if len(grids) > 1 and self._count else grids[0]
            if "l1_ratio" in vars(self):
                self.l1_ratio_ = ratios[ratio]
            self._solve(rows, float(self.alpha_), float(ratios[ratio]))
        return self

    @property
    def _count(self) -> int:
        """How many alphas to choose, or 0 if they are listed. Before 1.9, `n_alphas` may say."""
        if isinstance(self.alphas, Integral):
            return int(self.alphas)
        if self.alphas is None or isinstance(self.alphas, str):
            return count if isinstance(count := vars(self).get("n_alphas"), int) else 100
        return 0

    def _grids(self, rows: Rows, ratios: ndarray) -> ndarray:
        """For each ratio, from the least alpha that leaves no column in, down to `eps` of it."""
        if not self._count:
            for at, alpha in enumerate(self.alphas):
                check_scalar(alpha, f"alphas[{at}]", Real, min_val=0.0)
            return np.tile(np.sort(self.alphas)[::-1], (ratios.size, 1))
        if not ratios.all():
            raise InputError(
                "Automatic alpha grid generation is not supported for l1_ratio=0. Give alphas as a list."
            )
        level = self.fit_intercept * (rows.y.sum() if rows.weights is None else rows.y @ rows.weights)
        pulls = self._pulls(rows, (rows.y - level / rows.weight)[:, None])[1]
        assert_all_finite(pulls, estimator_name=type(self).__name__, input_name="X")
        top = float((pulls if self.positive else np.abs(pulls)).max())
        if top <= _LEAST:
            return np.full((ratios.size, self._count), _LEAST)
        return np.geomspace(top / ratios, top * self.eps / ratios, self._count, axis=1)

    def _errors(self, rows: Rows, folds: list, ratio: float, alphas: ndarray) -> ndarray:
        """Alphas × folds: the mean squared error of the rows held out."""
        # A path's alphas are above 0, and no fit can tell the least of scikit-learn's grids from 0.
        rising, places = np.unique(np.where(alphas > 0, alphas, _LEAST), return_inverse=True)
        options = self._options(l1_ratio=float(ratio), alphas=rising, folds=folds)
        path = LinearRegression(alpha="cv", **options).fit(*rows).cv_
        assert isinstance(path, CrossValidation)
        return 2 * path.fold_losses[::-1][places]


class ElasticNetCV(_NetCV, linear_model.ElasticNetCV):
    """`ElasticNet` at the strength and the ratio with the least held-out squared error, as in scikit-learn.

    Parameters
    ----------
    l1_ratio : float or floats, default 0.5
    alphas : int or floats, default 100
        The strengths to try, or how many.
    eps : float, default 1e-3
        The weakest of those, as a share of the strongest.
    cv : None, int, a splitter, or pairs of positions
        By default, five runs of consecutive rows.
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at 0 or more.
    max_iter, tol
        The most passes, and how near the optimum to stop.
    precompute, copy_X, random_state, selection, verbose, n_jobs
        Accepted, and without effect.

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> float(ElasticNetCV(l1_ratio=[0.5, 1]).fit(X, range(10)).l1_ratio_)
    1.0
    """


class LassoCV(_NetCV, linear_model.LassoCV):
    """`Lasso` at the strength with the least held-out squared error, as in scikit-learn.

    Parameters
    ----------
    alphas : int or floats, default 100
        The strengths to try, or how many.
    eps : float, default 1e-3
        The weakest of those, as a share of the strongest.
    cv : None, int, a splitter, or pairs of positions
        By default, five runs of consecutive rows.
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at 0 or more.
    max_iter, tol
        The most passes, and how near the optimum to stop.
    precompute, copy_X, random_state, selection, verbose, n_jobs
        Accepted, and without effect.

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> float(LassoCV(alphas=[0.01, 1]).fit(X, range(10)).alpha_)
    0.01
    """
