"""Logistic regression for two classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from steepest.errors import InputError
from steepest.estimators import distributed, inputs
from steepest.estimators.base import LinearModel
from steepest.families.common.links import LOGIT
from steepest.families.logistic import Logistic


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegression(ClassifierMixin, LinearModel):
    """Logistic regression for two classes of any label type, with no penalty unless `alpha` is set.

    The parameters and attributes are those of `LinearRegression`. scikit-learn's C is 1 / (rows · alpha).
    For two classes, `link` may be "logit" (the default), "probit", "cloglog" or "log".
    """

    link: str | None = None

    _flat = False

    def _family_options(self) -> dict[str, Any]:
        return {"loss": Logistic.name, "link": self.link}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _targets(self, y: Any, rows: int, reset: bool, scoring: bool = False) -> ndarray:
        labels = inputs.one_column(y)
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            assert_all_finite(labels, input_name="y")
        if labels.dtype == object and (absent := [label for label in set(labels) if _is_missing(label)]):
            raise InputError(f"y has a missing label, {absent[0]!r}. Drop those rows first.")
        if reset and not hasattr(self, "_declared"):
            self.classes_ = _two_classes(labels)
        positive = labels == self.classes_[1]
        strange, coded = ~positive & (labels != self.classes_[0]), positive.astype(np.float64)
        if strange.any():
            if not scoring:
                raise InputError(
                    f"y has the label {labels[strange][0]!r}, which is not one of {self.classes_.tolist()}."
                )
            accuracy_score(
                labels, self.classes_.take(positive)
            )  # It tells a miss from a mistake, which it refuses.
            coded[strange] = 0.5
        return inputs.numbers(coded, "y", rows)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        groups: Any = None,
    ) -> Self:
        self.__dict__.pop("_declared", None)
        return self._fit(X, y, sample_weight, (coef_init, intercept_init), groups=groups)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows. The first needs `classes` unless it holds both."""
        with self._all_or_nothing():
            if classes is not None:
                declared = _two_classes(np.asarray(classes))
                if hasattr(self, "coef_") and not np.array_equal(declared, self.classes_):
                    raise InputError(
                        f"classes={declared.tolist()} differs from the earlier {self.classes_.tolist()}."
                    )
                self.classes_, self._declared = declared, True
            return self._partial_fit(X, y, sample_weight)

    @distributed.lazy_on_dask
    def decision_function(self, X: Any) -> ndarray:
        """The log-odds of the second of `classes_`, whatever the link."""
        return self._predict(X, then=self._log_odds)[:, 0]

    @distributed.lazy_on_dask
    def predict(self, X: Any, *, interval: float | None = None, summary: Any = None) -> Any:
        """The likelier class. With an `interval` and a `summary`, the second's probability and its bounds."""
        if interval is not None:
            return self._intervals(X, interval, summary)
        return self._predict(X, then=lambda eta: self.classes_.take(self._log_odds(eta)[:, 0] > 0))

    @distributed.lazy_on_dask
    def predict_proba(self, X: Any) -> ndarray:
        return self._predict(X, then=lambda eta: _both_chances(self._log_odds(eta)))

    @distributed.lazy_on_dask
    def predict_log_proba(self, X: Any) -> ndarray:
        return self._predict(X, then=lambda eta: -np.logaddexp(0, self._log_odds(eta) * [1, -1]))

    def _log_odds(self, eta: ndarray) -> ndarray:
        family = self._model().family
        return family.log_odds(eta) if isinstance(family, Logistic) else eta

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return self._score(X, y, sample_weight)


def _both_chances(eta: ndarray) -> ndarray:
    """Each is computed apart, so that a chance near 0 keeps its digits."""
    return np.column_stack([LOGIT.inverse(side) for side in (-eta[:, 0], eta[:, 0])])


def _is_missing(label: Any) -> bool:
    # NaN is unequal to itself, and pandas' NA will not say.
    return label is None or str(label == label) != "True"


def _two_classes(labels: ndarray) -> ndarray:
    # Sorting every label would cost more than a pass over X.
    others = labels[labels != labels[0]] if labels.size else labels
    simple = others.size > 0 and (others == others[0]).all()
    classes = np.unique(np.concatenate([labels[:1], others[:1]]) if simple else labels)
    if classes.size > 2:
        check_classification_targets(labels)
        raise InputError(
            f"Only binary classification is supported. y has {classes.size:,} classes: "
            "wrap this estimator in sklearn.multiclass.OneVsRestClassifier."
        )
    if classes.size < 2:
        raise InputError(f"y needs two classes, but has only one class, {classes.tolist()}.")
    return classes
