"""What the classes share: checking a request as scikit-learn does, and putting it to a steepest estimator."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn import get_config
from sklearn.utils import assert_all_finite
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from steepest.core.settings import MAX_ITER, TOLERANCE
from steepest.errors import InputError
from steepest.estimators import inputs
from steepest.estimators.base import LinearModel, all_or_nothing
from steepest.linear_model.least_norm import unscaled

_TIGHTEST = 1e-16
"""Of tolerances on the objective. Its own rounding hides a smaller gap."""


class Rows(NamedTuple):
    X: Any
    y: ndarray
    weights: ndarray | None

    @property
    def weight(self) -> float:
        """What scikit-learn's sums are over, where steepest takes means."""
        return len(self.y) if self.weights is None else float(self.weights.sum()) or 1.0

    def like_x(self, values: Any) -> Any:
        """In float32 if X is."""
        return np.asarray(values, np.float32 if self.X.dtype == np.float32 else np.float64)[()]


class Translation:
    """A mixin that goes before scikit-learn's class."""

    fit_intercept: bool
    coef_: Any
    intercept_: Any
    _known: str
    """The parameters that are translated, or that change nothing but scikit-learn's algorithm."""
    _keeps_a_column = False
    """Whether a y of one column gives coef_ two dimensions."""
    _validate_params: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

    @contextmanager
    def _fitting(self, X: Any, y: Any, weights: Any, **checks: Any) -> Iterator[Rows]:
        self._validate_params()
        self._refuse_the_unknown()
        with all_or_nothing(self):
            checks = {"y_numeric": True, "accept_sparse": ["csr", "csc"]} | checks
            X, y = validate_data(
                self, X, y, dtype=[np.float64, np.float32], ensure_all_finite=False, **checks
            )
            if weights is not None:
                weights = inputs.numbers(weights, "sample_weight", len(y))
                assert_all_finite(weights, input_name="sample_weight")
                if (weights < 0).any():
                    raise InputError("Negative values in data passed to `sample_weight` cannot be fitted.")
                if not weights.any():
                    raise InputError("All sample weights are zero, so there is nothing to fit.")
            try:
                yield Rows(X, y, weights)
            except InputError:
                # The fit's own passes notice bad values, so X is read for them only once there are some.
                assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
                raise

    def _refuse_the_unknown(self) -> None:
        """Another version of scikit-learn may have a parameter that changes the model."""
        kind = next(own for own in type(self).__mro__ if own.__module__.startswith(f"{__package__}."))
        given = vars(self)
        for name, default in _unknown(kind).items():
            if name in given and repr(given[name]) != repr(default):
                raise InputError(
                    f"steepest's {kind.__name__} cannot honour {name}={given[name]!r}. Leave {name} out."
                )
        if given.get("_skl_callbacks"):
            raise InputError(
                "scikit-learn's callbacks watch its own solvers. Leave set_callbacks out, or give "
                "callback= to one of steepest's own estimators."
            )

    def _options(self, **options: Any) -> dict[str, Any]:
        """For a steepest estimator.

        scikit-learn's `tol` bounds a gradient, and a gap goes with its square. Its `max_iter` counts other
        steps than passes, so only one below the default is taken as a wish to stop early.
        """
        given = vars(self)
        options["fit_intercept"] = self.fit_intercept
        options["tol"] = float(np.clip(100 * given.get("tol", 1) ** 2, _TIGHTEST, TOLERANCE))
        if (limit := given.get("max_iter")) is not None:
            if limit == 0:
                raise InputError("steepest cannot honour max_iter=0, as a fit takes a pass. Give 1 or more.")
            usual = inspect.signature(type(self)).parameters.get("max_iter")
            is_short = limit < ((usual and usual.default) or MAX_ITER)
            options["max_iter"] = limit if is_short else max(limit, MAX_ITER)
        return options | ({"bounds": (0, None)} if given.get("positive") else {})

    def _run(self, model: LinearModel, rows: Rows) -> tuple[ndarray, ndarray]:
        """The model's coefficients and intercepts, with a row for each predictor."""
        given = vars(self)
        warm = given.get("warm_start") and "coef_" in given
        start = (self.coef_, self.intercept_ if self.fit_intercept else None) if warm else ()
        model.fit(*rows, *start)
        return unscaled(model, rows.X, rows.weights)

    def _publish(self, rows: Rows, coef: ndarray, intercept: ndarray) -> None:
        """In the shapes of scikit-learn's regressors."""
        is_flat = rows.y.ndim == 1 or (len(coef) == 1 and not self._keeps_a_column)
        self.coef_ = rows.like_x(coef[0] if is_flat else coef)
        self.intercept_ = rows.like_x(intercept.reshape(rows.y.shape[1:])) if self.fit_intercept else 0.0

    def _routed(self, weights: Any, params: dict[str, Any]) -> Any:
        """What a splitter and a scorer asked for, or None if metadata routing is off."""
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", sample_weight=weights, **params)
        if params:
            raise InputError(
                f"Passing extra keyword arguments to {type(self).__name__}.fit is only supported if "
                f"enable_metadata_routing=True, which sklearn.set_config sets. Got {sorted(params)}."
            )
        return None


@cache
def _unknown(kind: Any) -> dict[str, Any]:
    """The parameters that the class makes no claim about, with their defaults."""
    parameters = inspect.signature(kind).parameters
    return {name: own.default for name, own in parameters.items() if name not in kind._known.split()}
