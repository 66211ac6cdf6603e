"""What the estimators share: settings, fitting, and the attributes that a fit leaves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy import ndarray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steepest import cluster
from steepest.core import options
from steepest.core.frozen import altered
from steepest.core.history import History, Progress
from steepest.core.schedules import Rate
from steepest.core.settings import DESCENTS, MAX_ITER, SOLVERS, TOLERANCE, Auto, Settings, Solver
from steepest.core.update_rules import RuleName, Update
from steepest.data.arrays import Arrays, map_rows
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.keys import GROUP, as_ways, joint_keys, keys_of
from steepest.errors import DivergenceError, InputError
from steepest.estimators import distributed, inputs
from steepest.estimators.inferring import Inferring
from steepest.estimators.progress import with_progress_bar
from steepest.families.common.scores import Scores
from steepest.fitting import fit, planner
from steepest.fitting.checks import find_bad_value
from steepest.fitting.online import partial_fit
from steepest.fitting.seen import Seen
from steepest.fitting.sharing import shareable
from steepest.model.fitted import Fitted
from steepest.penalties import stated
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """A fit that fails or is interrupted leaves the estimator as it was."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException as error:
        if isinstance(error, DivergenceError) and isinstance(estimator, LinearModel):
            error.__context__ = None  # It holds the solver and its rows, and Dask pickles contexts too.
            error.estimator, error.objective = copy(estimator), estimator._objective()
            vars(error.estimator).update(callback=None, learning_rate="auto")  # Functions need not pickle.
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def _takes_chunks(model: Any) -> bool:
    if model.solver in SOLVERS and model.solver not in ("auto", "exact", *DESCENTS):
        raise AttributeError(
            f"The solver {model.solver!r} needs all the rows at once: for partial_fit, choose 'auto'."
        )
    return True


if_it_takes_chunks = available_if(_takes_chunks)
"""scikit-learn's tools ask whether an estimator has `partial_fit`."""


@dataclass(repr=False, eq=False)
class LinearModel(Inferring, BaseEstimator):
    """A linear predictor fitted to one loss. docstrings.py describes the parameters."""

    solver: Solver = "auto"
    _: KW_ONLY
    alpha: float | Literal["cv"] | None = None
    l1_ratio: float = 0.0
    alphas: Any = None
    penalty_weights: Any = None
    bounds: Any = None
    fit_intercept: bool = True
    standardize: bool = False
    learning_rate: Rate | Auto = "auto"
    batch_size: int | Auto = "auto"
    update: Update | RuleName | Auto = "auto"
    shuffle: bool = True
    every_update: bool = False
    max_iter: int = MAX_ITER
    tol: float | None = TOLERANCE
    folds: Any = 5
    warm_start: bool = False
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    half_life: float | None = None
    checkpoint: bool = False
    callback: Callable[[Progress], object] | None = None
    verbose: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    cluster: Any = None

    _flat = True
    """Whether coef_ has one dimension."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_clone__(self) -> Self:
        """A clone shares the cluster, which cannot be copied."""
        return BaseEstimator.__sklearn_clone__(copy(self)).set_params(cluster=self.cluster)

    def __copy__(self) -> Self:
        """A connection cannot be copied or saved, so a copy keeps only a cluster that is given by name."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), cluster=self.cluster if isinstance(self.cluster, str) else None)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy(self)
        twin.__dict__.update(deepcopy(vars(twin), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Unlike a copy or a checkpoint, a pickle leaves behind all rows, and a fit's large matrices."""
        state = BaseEstimator.__getstate__(copy(self))
        if "_seen" in state and not self.checkpoint:
            seen = state["_seen"] = shareable(self._seen)
            state |= _path_attributes(seen.result) if "cv_" in state else {}
            if self._seen.result.factor is not None and seen.result.factor is None:
                state["_fitted"] = self._with_summaries()
        return state

    @property
    def penalty(self) -> str | None:
        """In scikit-learn's words. By "l1", `SelectFromModel` knows to keep the columns that a lasso does."""
        names: dict[float, str] = {0: "l2", 1: "l1"}
        return names.get(self.l1_ratio, "elasticnet") if stated.alpha(self.alpha, self.alphas) else None

    def _family_options(self) -> dict[str, Any]:
        """The loss, and the options of its family."""
        raise NotImplementedError

    def _objective(self) -> Objective:
        return Objective(
            alpha=stated.alpha(self.alpha, self.alphas),
            alphas=self.alphas,
            penalty_weights=self.penalty_weights,
            bounds=self.bounds,
            l1_ratio=self.l1_ratio,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            **self._family_options(),
        )

    def _for_targets(self, objective: Objective) -> Objective:
        """With what the targets have to say about it."""
        return objective

    def _model(self) -> Fitted:
        """From the public attributes, which a user may have set."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        objective = (
            self._fitted.objective if hasattr(self, "_fitted") else self._for_targets(self._objective())
        )
        if not (objective.family.is_settled or objective.family.is_location):
            objective = objective.settled(
                objective.alpha, getattr(self, f"{objective.family.nuisance}_", None)
            )
        return Fitted(
            objective=objective,
            coef=np.array(self.coef_, copy=None, ndmin=2),
            intercept=np.array(self.intercept_, ndmin=1),
        )

    def _settings(self, **changes: Any) -> Settings:
        options.flag("checkpoint", self.checkpoint)
        options.flag("warm_start", self.warm_start)
        options.flag("early_stopping", self.early_stopping)
        seed = self.random_state
        chosen = {
            "solver": self.solver,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
            "update": self.update,
            "shuffle": self.shuffle,
            "every_update": self.every_update,
            "max_iter": self.max_iter,
            "tol": self.tol,
            "seed": seed if isinstance(seed, int | np.integer) else _draw_seed(seed),
            "z_scores": self.standardize,
            "may_penalise": self.alpha is None and self.alphas is None,
            "folds": self.folds,
            "validation": self.validation_fraction if self.early_stopping else None,
            "patience": self.n_iter_no_change,
            "half_life": self.half_life,
            "callback": self.callback,
        }
        return Settings(**chosen | changes)

    def _targets(self, y: Any, rows: int, reset: bool, scoring: bool = False) -> ndarray:
        return inputs.numbers(inputs.one_column(y), "y", rows)

    def _rows(
        self, X: Any, y: Any, weights: Any, offset: Any, reset: bool, **labels: Any
    ) -> AbstractContextManager[Dataset]:
        """Here or on a cluster. `labels` are the rows' `clusters` or `groups`."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if cluster.is_wanted(self.cluster, X):
            return distributed.shards(self, X, y, weights, offset, reset, **labels)
        return nullcontext(self._data(X, y, weights, offset, reset, **labels))

    def _data(
        self,
        X: Any,
        y: Any,
        weights: Any,
        offset: Any,
        reset: bool,
        scoring: bool = False,
        **labels: Any,
    ) -> Arrays:
        block = inputs.block(inputs.features(self, X, reset), offset)
        block = inputs.with_targets(block, self._targets(y, len(block), reset, scoring), weights)
        # Passes notice bad values by themselves, but they skip rows of weight 0 and do not judge weights.
        doubtful = block.weights is not None and not 0 < block.weights.min() <= block.weights.max() < np.inf
        if (doubtful or offset is not None) and (found := find_bad_value(block, self._names)):
            raise InputError(found)
        found_keys = {name: keys_of(own, len(block), name) for name, own in labels.items() if own is not None}
        keys = as_ways(found_keys.get("clusters", ()))
        keys |= {GROUP: joint_keys(found_keys["groups"])} if "groups" in found_keys else {}
        return Arrays(replace(block, extras=keys) if keys else block, self.n_jobs)

    @property
    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def _fit(
        self,
        X: Any,
        y: Any,
        weights: Any,
        init: tuple = (None, None),
        offset: Any = None,
        groups: Any = None,
        **changes: Any,
    ) -> Self:
        objective, settings = self._objective(), self._settings(**changes)
        if (
            objective.cross_validated
            and hasattr(self.folds, "split")
            and not any(map(cluster.is_collection, (X, y, groups)))
        ):
            # A splitter may go by X's index, or by the order of the groups' labels.
            settings = replace(settings, folds=self.folds.split(X, y, groups))
        if self.warm_start and hasattr(self, "coef_"):
            init = tuple(
                own if given is None else given
                for given, own in zip(init, (self.coef_, self.intercept_), strict=True)
            )
        with (
            all_or_nothing(self),
            with_progress_bar(settings, self.verbose) as settings,
            self._rows(X, y, weights, offset, reset=True, groups=groups) as data,
        ):
            objective = self._for_targets(objective)
            start = inputs.start(init[0], init[1], data.shape, objective.family.predictors)
            result = fit(data, objective, settings, None, self._names, start)
            if result.moments is not None and result.moments.columns > planner.HESSIAN_COLUMNS:
                result = replace(result, moments=result.moments.diagonal(), factor=None)
            weighted = weights is not None or getattr(self, "class_weight", None) is not None
            self._remember(result.chosen or objective, settings, data, weighted)
            self._seed = settings.seed
            return self._adopt(Seen.after_fit(result, data), objective)

    def _partial_fit(self, X: Any, y: Any, weights: Any, offset: Any = None) -> Self:
        objective, settings, seen = self._objective(), self._settings(), getattr(self, "_seen", None)
        with all_or_nothing(self), self._rows(X, y, weights, offset, not hasattr(self, "coef_")) as data:
            objective = self._for_targets(objective)
            shape = data.shape.targets * objective.family.predictors, data.shape.columns
            if seen and seen.result.coef.shape != shape:
                raise InputError(f"y has {shape[0]} targets, but earlier chunks had {len(seen.result.coef)}.")
            if seen:
                settings = altered(settings, seed=self._seed)
            seen, self._seed = partial_fit(data, objective, settings, seen, self._names), settings.seed
            if seen is None:
                self._publish(
                    Result(
                        coef=np.zeros(shape),
                        intercept=np.zeros(shape[0]),
                        solver=settings.solver,
                        converged=False,
                        n_iter=0,
                    ),
                    objective,
                )
                return self
            self._remember(objective, settings, data, weights is not None, more=hasattr(self, "_fitted"))
            return self._adopt(seen, objective)

    _seed = 0

    def _adopt(self, seen: Seen, objective: Objective) -> Self:
        self._seen = seen
        self._publish(seen.result, objective)
        return self

    def _publish(self, result: Result, objective: Objective) -> None:
        self.coef_ = result.coef[0].copy() if self._flat else result.coef.copy()
        self.intercept_ = float(result.intercept[0]) if self._flat else result.intercept.copy()
        self.solver_, self.converged_, self.n_iter_ = result.solver, result.converged, result.n_iter
        self.history_ = result.history if len(result.history) > 1 else (*result.history, History())[0]
        self.learning_rate_ = result.learning_rate
        self.alpha_: Any = result.alpha
        if len(result.paths) > 1:
            self.alpha_ = np.array([path.alphas[path.chosen] for path in result.paths])
        self.notes_ = list(result.notes)
        self.path_, self.cv_ = _path_attributes(result).values()
        self.threshold_, self.reason_ = None, result.reason
        if nuisance := objective.family.nuisance:
            setattr(self, f"{nuisance}_", result.parameter)

    def _score(self, X: Any, y: Any, weights: Any, offset: Any = None) -> float:
        """The family's main score, averaged over the targets."""
        family = self._model().family
        found = (distributed.scores if cluster.is_collection(X) else LinearModel._scores)(
            self, X, y, weights, offset
        )
        if not found[0].weight:
            raise InputError("All sample weights are zero, so there is nothing to score.")
        values = [own.values() for own in found]
        if family.is_location and found[0].rows > 1:  # As in scikit-learn, a constant target scores 1 or 0.
            values = [
                {"r2": own["r2"] if sums.scatter else not own["rmse"]}
                for own, sums in zip(values, found, strict=True)
            ]
        return sum(own[family.main_score] for own in values) / len(values)

    def _scores(self, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Scores, ...]:
        model, data = self._model(), self._data(X, y, weights, offset, reset=False, scoring=True)
        if data.shape.targets * model.family.predictors != len(model.coef):
            raise InputError(f"y has {data.shape.targets} targets, but the fit had {len(model.coef)}.")

        def summarise(block: Block) -> tuple[Scores, ...]:
            if not (
                model.family.has_classes or (model.family.allows(block.y).all() and block.y.max() < np.inf)
            ):
                found = find_bad_value(data.whole, self._names)
                raise InputError(
                    found or f"The {model.family.name} loss needs a target that is {model.family.domain}."
                )
            return model.scores(block, self._checked(model, block, data.whole), brief=True)

        return data.reduce(summarise, add_each)

    def _predict(
        self, X: Any, offset: Any = None, then: Callable[[ndarray], ndarray] | None = None
    ) -> ndarray:
        """Rows × linear predictors, or a vector if coef_ is one.

        `then` is applied while they are in cache.
        """
        model = self._model()
        block, flat = inputs.block(inputs.features(self, X, reset=False), offset), np.ndim(self.coef_) == 1

        def predict(rows: Block) -> ndarray:
            eta = self._checked(model, rows, block)
            eta = eta[0] if flat else eta.T
            return eta if then is None else then(eta)

        return map_rows(block, predict, self.n_jobs)

    def _checked(self, model: Fitted, rows: Block, whole: Block) -> ndarray:
        """The linear predictor. A bad value in X shows in it, unless BLAS skipped its zero coefficient."""
        with np.errstate(invalid="ignore", over="ignore"):
            eta = model.linear_predictor(rows)
            suspect = not (np.isfinite(eta.sum()) and (model.coef.all() or np.isfinite(rows.dense.sum())))
        if suspect and find_bad_value(rows):
            raise InputError(find_bad_value(whole, self._names))
        return eta


def _path_attributes(result: Result) -> dict[str, Any]:
    """For several targets, each is a tuple."""
    path = result.paths if len(result.paths) > 1 else result.path
    return {"path_": path, "cv_": result.cv and path}


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(1 << 31))
    return int(check_random_state(random_state).randint(1 << 31))
