"""Logistic regression for any number of classes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy import ndarray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from steepest.data.dataset import Dataset
from steepest.errors import InputError
from steepest.estimators import distributed, inputs
from steepest.estimators.base import LinearModel, all_or_nothing, if_it_takes_chunks
from steepest.estimators.docstrings import with_shared
from steepest.families.common.choices import ChanceLink
from steepest.families.common.links import LOGIT
from steepest.families.common.softmax import chances, likeliest
from steepest.families.logistic import Logistic
from steepest.fitting.classes import reweighted
from steepest.solvers.objective import Objective


@with_shared
@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegression(ClassifierMixin, LinearModel):
    """Logistic regression for classes of any label type, with no penalty unless `alpha` is set.

    Three or more classes are fitted together, by the softmax, and `coef_` has a row for each of `classes_`.
    scikit-learn's C is 1 / (rows · alpha).

    Parameters
    ----------
    link : "logit", "probit", "cloglog" or "log", optional
        For two classes. By default the logit.
    class_weight : "balanced" or a dict by label, optional
        Multiplies each row's weight by its class's. "balanced" makes the totals equal.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [0], [0], [1], [1]], ["no", "no", "yes", "no", "yes"])
    >>> model.predict_proba([[0]]).round(2)
    array([[0.67, 0.33]])
    """

    link: ChanceLink | None = None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    _flat = False

    def _family_options(self) -> dict[str, Any]:
        return {"loss": Logistic.name, "link": self.link}

    def _for_targets(self, objective: Objective) -> Objective:
        return replace(objective, classes=count) if (count := len(self.classes_)) > 2 else objective

    @contextmanager
    def _rows(self, *given: Any, **more: Any) -> Iterator[Dataset]:
        with super()._rows(*given, **more) as data:
            yield reweighted(data, self.class_weight, self.classes_.tolist())

    def _targets(self, y: Any, rows: int, reset: bool, scoring: bool = False) -> ndarray:
        labels = inputs.one_column(y)
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            assert_all_finite(labels, input_name="y")
        if labels.dtype == object and (absent := [label for label in set(labels) if _is_missing(label)]):
            raise InputError(f"y has a missing label, {absent[0]!r}. Drop those rows first.")
        if reset and not hasattr(self, "_declared"):
            self.classes_ = _classes(labels)
        coded, strange = _coded(labels, self.classes_)
        if strange.any():
            if not scoring:
                raise InputError(
                    f"y has the label {labels[strange][0]!r}, which is not one of {self.classes_.tolist()}."
                )
            # It tells a miss from a mistake, which it refuses.
            accuracy_score(labels, self.classes_.take(coded.astype(np.intp)))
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

    @if_it_takes_chunks
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows. The first needs `classes` unless it holds them all."""
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise InputError(
                "class_weight='balanced' needs all the rows, and partial_fit sees a chunk: pass a dict by "
                "label, which sklearn.utils.class_weight.compute_class_weight helps to make."
            )
        with all_or_nothing(self):
            if classes is not None:
                declared = _classes(np.asarray(classes))
                if hasattr(self, "coef_") and not np.array_equal(declared, self.classes_):
                    raise InputError(
                        f"classes={declared.tolist()} differs from the earlier {self.classes_.tolist()}."
                    )
                self.classes_, self._declared = declared, True
            return self._partial_fit(X, y, sample_weight)

    @distributed.lazy_on_dask
    def decision_function(self, X: Any) -> ndarray:
        """The log-odds of the second of `classes_`, whatever the link; of three or more, each's predictor."""
        eta = self._predict(X, then=self._log_odds)
        return eta if eta.shape[1] > 1 else eta[:, 0]

    @distributed.lazy_on_dask
    def predict(self, X: Any, *, interval: float | None = None, summary: Any = None) -> Any:
        """The likeliest class.

        With an `interval` and a `summary`, probabilities and their bounds: of two classes, the second's.
        """
        if interval is not None:
            return self._intervals(X, interval, summary)
        return self._predict(X, then=lambda eta: self.classes_.take(likeliest(self._log_odds(eta).T)))

    @distributed.lazy_on_dask
    def predict_proba(self, X: Any) -> ndarray:
        return self._predict(X, then=lambda eta: _chances(self._log_odds(eta)))

    @distributed.lazy_on_dask
    def predict_log_proba(self, X: Any) -> ndarray:
        return self._predict(X, then=lambda eta: _log_chances(self._log_odds(eta)))

    def _log_odds(self, eta: ndarray) -> ndarray:
        family = self._model().family
        return family.log_odds(eta) if isinstance(family, Logistic) else eta

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return self._score(X, y, sample_weight)


def _log_chances(eta: ndarray) -> ndarray:
    return log_softmax(eta, axis=1) if eta.shape[1] > 1 else -np.logaddexp(0, eta * [1, -1])


def _chances(eta: ndarray) -> ndarray:
    """Each is computed apart, so that a chance near 0 keeps its digits."""
    if eta.shape[1] > 1:
        return np.ascontiguousarray(chances(eta.T).T)
    return np.column_stack([LOGIT.inverse(side) for side in (-eta[:, 0], eta[:, 0])])


def _is_missing(label: Any) -> bool:
    # NaN is unequal to itself, and pandas' NA will not say.
    return label is None or str(label == label) != "True"


def _coded(labels: ndarray, classes: ndarray) -> tuple[ndarray, ndarray]:
    """Each label's place among the classes, as a float, and whether it has none."""
    if classes.size == 2:
        second = labels == classes[1]
        return second.astype(np.float64), ~second & (labels != classes[0])
    try:
        places = classes.searchsorted(labels).clip(max=classes.size - 1)
    except TypeError:  # They cannot be ordered among the classes, as numbers cannot among text.
        places = np.zeros(labels.size, np.intp)
    return places.astype(np.float64), classes.take(places) != labels


def _classes(labels: ndarray) -> ndarray:
    # Sorting every label would cost more than a pass over X.
    others = labels[labels != labels[0]] if labels.size else labels
    simple = others.size > 0 and (others == others[0]).all()
    classes = np.unique(np.concatenate([labels[:1], others[:1]]) if simple else labels)
    if classes.size > 2:
        check_classification_targets(labels if classes.size > 20 else classes)
    if classes.size < 2:
        raise InputError(f"y needs two classes, but has only one class, {classes.tolist()}.")
    return classes
