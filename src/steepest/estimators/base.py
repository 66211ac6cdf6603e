"""What the estimators share: settings, fitting, and the attributes that a fit leaves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from steepest import cluster, errors
from steepest.core import options
from steepest.core.result import History, Result
from steepest.core.settings import MAX_ITER, TOLERANCE, Settings
from steepest.data.arrays import Arrays, map_rows
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.errors import InputError
from steepest.estimators import distributed, inputs, scoring
from steepest.estimators.inferring import Inferring
from steepest.estimators.labels import cluster_keys
from steepest.estimators.progress import with_progress_bar
from steepest.fitting import fit
from steepest.fitting.checks import find_bad_value
from steepest.fitting.online import Seen, partial_fit
from steepest.kernels.extended import correlate_residuals
from steepest.solvers.judge import FULL_METRIC_COLUMNS
from steepest.solvers.objective import Objective

# The command fits once, and would rather not load Numba. Estimators are fitted again and again.
correlate_residuals.allowance = 0


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by filters for either steepest's warning or scikit-learn's."""


class LinearModel(Inferring, BaseEstimator):
    """A linear predictor fitted to one loss. docs/reference.md describes the parameters."""

    _loss = "squared"
    _flat = True
    """Whether coef_ has one dimension."""

    def __init__(
        self,
        solver: str = "auto",
        *,
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        learning_rate: Any = "auto",
        batch_size: int | str = "auto",
        max_iter: int = MAX_ITER,
        tol: float | None = TOLERANCE,
        folds: int = 5,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        callback: Any = None,
        verbose: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        cluster: Any = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_clone__(self) -> Self:
        """A clone shares the cluster, which cannot be copied."""
        return BaseEstimator.__sklearn_clone__(copy(self)).set_params(cluster=self.cluster)

    def __getstate__(self) -> dict[str, Any]:
        """A connection cannot be saved, so a copy or a pickle keeps only a cluster that is given by name."""
        return super().__getstate__() | {"cluster": self.cluster if isinstance(self.cluster, str) else None}

    def _objective(self) -> Objective:
        return Objective(self._loss, self.alpha, self.l1_ratio, self.fit_intercept, self.standardize)

    def _settings(self, **changes: Any) -> Settings:
        options.flag("warm_start", self.warm_start)
        options.flag("early_stopping", self.early_stopping)
        seed = self.random_state
        chosen = {
            "solver": self.solver,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
            "max_iter": self.max_iter,
            "tol": self.tol,
            "seed": seed if isinstance(seed, int | np.integer) else _draw_seed(seed),
            "z_scores": self.standardize,
            "folds": self.folds,
            "validation": self.validation_fraction if self.early_stopping else None,
            "patience": self.n_iter_no_change,
            "callback": self.callback,
        }
        return Settings(**chosen | changes)

    def _targets(self, y: Any, rows: int, reset: bool) -> ndarray:
        return inputs.numbers(inputs.one_column(y), "y", rows)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _rows(
        self, X: Any, y: Any, weights: Any, offset: Any, reset: bool, clusters: Any = None
    ) -> AbstractContextManager[Dataset]:
        """Here or on a cluster."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if cluster.is_wanted(self.cluster, X):
            return distributed.shards(self, X, y, weights, offset, reset, clusters)
        data = self._data(X, y, weights, offset, reset)
        if clusters is not None:
            data = Arrays(replace(data.whole, clusters=cluster_keys(clusters, data.shape.rows)), data.threads)
        return nullcontext(data)

    def _data(self, X: Any, y: Any, weights: Any, offset: Any, reset: bool) -> Arrays:
        parts = inputs.features(self, X, reset)
        rows = len(parts[0])
        block = inputs.block(parts, self._targets(y, rows, reset), weights, inputs.offset(offset, rows))
        # Passes notice bad values by themselves, but they skip rows of weight 0 and do not judge weights.
        doubtful = block.weights is not None and not 0 < block.weights.min() <= block.weights.max() < np.inf
        if (doubtful or offset is not None) and (found := find_bad_value(block, self._names)):
            raise InputError(found)
        return Arrays(block, self.n_jobs)

    @property
    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def _fit(
        self, X: Any, y: Any, weights: Any, init: tuple = (None, None), offset: Any = None, **changes: Any
    ) -> Self:
        objective, settings = self._objective(), self._settings(**changes)
        if self.warm_start and hasattr(self, "coef_"):
            init = tuple(
                own if given is None else given
                for given, own in zip(init, (self.coef_, self.intercept_), strict=True)
            )
        with (
            self._all_or_nothing(),
            with_progress_bar(settings, self.verbose) as settings,
            self._rows(X, y, weights, offset, reset=True) as data,
        ):
            start = inputs.start(init[0], init[1], data.shape)
            result = fit(data, objective, settings, None, self._names, start, ConvergenceWarning)
            if result.moments is not None and result.moments.columns > FULL_METRIC_COLUMNS:
                result = replace(result, moments=result.moments.diagonal(), factor=None)
            self._remember(objective, settings, data, weights is not None)
            self._seed = settings.seed
            return self._adopt(Seen(result))

    def _partial_fit(self, X: Any, y: Any, weights: Any, offset: Any = None) -> Self:
        objective, settings, seen = self._objective(), self._settings(), getattr(self, "_seen", None)
        with self._all_or_nothing(), self._rows(X, y, weights, offset, not hasattr(self, "coef_")) as data:
            shape = data.shape.targets, data.shape.columns
            if seen and seen.result.coef.shape != shape:
                raise InputError(f"y has {shape[0]} targets, but earlier chunks had {len(seen.result.coef)}.")
            if seen:
                settings = replace(settings, seed=self._seed)
            seen, self._seed = partial_fit(data, objective, settings, seen, self._names), settings.seed
            if seen is None:
                self._publish(
                    Result(np.zeros(shape), np.zeros(shape[0]), settings.solver, converged=False, n_iter=0)
                )
                return self
            self._remember(objective, settings, data, weights is not None, more=hasattr(self, "_fitted"))
            return self._adopt(seen)

    _seed = 0

    def _adopt(self, seen: Seen) -> Self:
        self._seen = seen
        self._publish(seen.result)
        return self

    def _publish(self, result: Result) -> None:
        self.coef_ = result.coef[0].copy() if self._flat else result.coef.copy()
        self.intercept_ = float(result.intercept[0]) if self._flat else result.intercept.copy()
        self.solver_, self.converged_, self.n_iter_ = result.solver, result.converged, result.n_iter
        self.history_ = result.history if len(result.history) > 1 else (*result.history, History())[0]
        self.alpha_, self.cv_, self.notes_ = result.alpha, result.cv, list(result.notes)
        self.threshold_, self.reason_ = result.threshold, result.reason

    def _score(self, X: Any, y: Any, weights: Any, offset: Any = None) -> float:
        summarise = distributed.scores if cluster.is_collection(X) else scoring.summarise
        return scoring.value(self._loss, summarise(self, X, y, weights, offset))

    def _linear_predictor(
        self, X: Any, offset: Any = None, then: Callable[[ndarray], ndarray] | None = None
    ) -> ndarray:
        """`then` is applied to each block's predictors, while they are in cache."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        dense, sparse = inputs.features(self, X, reset=False)
        block = Block(dense, np.empty((len(dense), 0)), None, sparse, inputs.offset(offset, len(dense)))

        def predict(rows: Block) -> ndarray:
            with np.errstate(invalid="ignore", over="ignore"):
                eta = rows.predict(self.coef_, self.intercept_)
                # A bad value in X shows in the result, unless BLAS skipped its zero coefficient.
                suspect = not (np.isfinite(eta.sum()) and (self.coef_.all() or np.isfinite(rows.dense.sum())))
            if suspect and find_bad_value(rows):
                raise InputError(find_bad_value(block, self._names))
            return eta if then is None else then(eta)

        return map_rows(block, predict, self.n_jobs)


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(1 << 31))
    return int(check_random_state(random_state).randint(1 << 31))
