"""Logistic regression. scikit-learn's C multiplies the sum of the losses, so alpha is 1 / (C · weight)."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from steepest.errors import InputError
from steepest.estimators import classifier
from steepest.linear_model.least_norm import unscaled
from steepest.linear_model.translation import Rows, Translation


class LogisticRegression(Translation, linear_model.LogisticRegression):
    """Minimises C·Σ log loss + l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖², as in scikit-learn.

    Parameters
    ----------
    C : float, default 1
        The inverse of the penalty's strength. `numpy.inf` is no penalty.
    l1_ratio : float, default 0
        0 is ridge, and 1 the lasso. Any solver takes any.
    penalty : "l2", "l1", "elasticnet" or None
        The older way to say the same.
    fit_intercept : bool, default True
    class_weight : None, "balanced", or a dict by label
    solver : str, default "lbfgs"
        Only "liblinear" matters: it penalises the intercept, and takes two classes.
    intercept_scaling : float, default 1
        For "liblinear": the constant column whose coefficient is penalised.
    max_iter, tol
        The most passes, and how near the optimum to stop.
    warm_start : bool, default False
        Start from the last fit.
    dual, random_state, verbose, n_jobs
        Accepted, and without effect.

    Examples
    --------
    >>> LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[4]]).tolist()
    ['yes']
    """

    _known = (
        "C l1_ratio penalty fit_intercept class_weight solver intercept_scaling max_iter tol warm_start "
        "dual random_state verbose n_jobs"
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitting(X, y, sample_weight, y_numeric=False) as rows:
            rows = self._weighted(rows)
            strength, ratio = self._penalty()
            model = classifier.LogisticRegression(
                alpha=strength / rows.weight, l1_ratio=ratio, **self._options()
            )
            is_liblinear = self.solver == "liblinear"
            if is_liblinear and self.classes_.size > 2:
                raise InputError(
                    "The 'liblinear' solver does not support multiclass classification. Leave solver out, or "
                    "wrap the estimator in OneVsRestClassifier."
                )
            penalises_intercept = is_liblinear and self.fit_intercept
            coef, intercept = (self._with_constant if penalises_intercept else self._run)(model, rows)
            cast = np.asarray if is_liblinear else rows.like_x
            self.coef_, self.intercept_ = cast(coef), cast(intercept)
            if is_liblinear and not self.fit_intercept:
                self.intercept_ = 0.0
            self.n_iter_ = np.array([model.n_iter_], np.int32)
        return self

    def _weighted(self, rows: Rows) -> Rows:
        """With the classes numbered, and their weights in the rows'."""
        self.classes_ = np.unique(rows.y)
        check_classification_targets(rows.y if self.classes_.size > 20 else self.classes_)
        if self.classes_.size < 2:
            raise InputError(
                "This solver needs samples of at least 2 classes in the data, but the data contains only "
                f"one class: {self.classes_[0]!r}"
            )
        codes, weights = self.classes_.searchsorted(rows.y), rows.weights
        if self.class_weight is not None:
            each = compute_class_weight(
                self.class_weight, classes=self.classes_, y=rows.y, sample_weight=weights
            )
            # A class without weight is balanced by an infinite factor.
            weights = np.where(each < np.inf, each, 0)[codes] * (1 if weights is None else weights)
        return Rows(rows.X, codes, weights)

    def _penalty(self) -> tuple[float, float]:
        """1 / C, and the L1 share."""
        kind = vars(self).get("penalty", "deprecated")
        if kind == "elasticnet" and self.l1_ratio is None:
            raise InputError("l1_ratio must be specified when penalty is elasticnet.")
        return (0.0 if kind is None else 1 / self.C), {"l1": 1.0, "l2": 0.0}.get(kind, self.l1_ratio or 0.0)

    def _with_constant(self, model: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        constant = np.full((len(rows.y), 1), self.intercept_scaling, rows.X.dtype)
        X = (
            sparse.hstack([rows.X, constant], "csr")
            if sparse.issparse(rows.X)
            else np.hstack([rows.X, constant])
        )
        coef = unscaled(model.set_params(fit_intercept=False).fit(X, *rows[1:]), X, rows.weights)[0]
        return coef[:, :-1], coef[:, -1] * self.intercept_scaling
