"""The estimators on a Dask cluster. Each worker checks and converts its own partitions, as `fit` would."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from steepest import cluster
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, add_each
from steepest.errors import InputError
from steepest.estimators import inputs
from steepest.families.common.scores import Scores

if TYPE_CHECKING:
    from steepest.cluster.partitions import Aligned

Method = TypeVar("Method", bound=Callable[..., Any])
_MOST_LABELS = 1000


class _Glimpse(NamedTuple):
    """Enough of some rows to settle the columns and the classes."""

    entries: int
    X: Any
    y: ndarray


def _glimpse(classes: bool, _: int, X: Any, y: Any, *rest: Any) -> _Glimpse:
    labels = np.asarray(y)
    if classes and labels.size == len(labels):
        import pandas as pd

        labels = pd.unique(labels.ravel())[:_MOST_LABELS]
    else:
        labels = np.zeros((1, *labels.shape[1:]))
    return _Glimpse(X.nnz if sparse.issparse(X) else 0, _blank_row(X), labels)


def _blank_row(X: Any) -> Any:
    """A row of zeros with X's columns."""
    if hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    return sparse.csr_array((1, X.shape[1])) if sparse.issparse(X) else np.zeros((1, *X.shape[1:]))


def _for_workers(estimator: Any, *left_out: str) -> Any:
    """A copy without what cannot or need not travel."""
    light = copy(estimator)
    light.cluster, light.callback, light.folds, light.n_jobs = None, None, None, 1
    for name in ("history_", "cv_", *left_out):
        vars(light).pop(name, None)
    return light


@contextmanager
def _from_row(first: int) -> Iterator[None]:
    """Messages count rows from the first that they were given."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"With row {first:,} counted as row 0: " * bool(first) + str(error)) from None


def _block(
    estimator: Any,
    reset: bool,
    names: list[str],
    first: int,
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    *labels: Any,
) -> Block:
    with _from_row(first):
        named = dict(zip(names, labels, strict=True))
        return replace(estimator._data(X, y, weights, offset, reset, **named).whole, ids=first)


@contextmanager
def _aligned(estimator: Any, X: Any, **others: Any) -> Iterator[Aligned]:
    with cluster.connect(estimator.cluster, X, *others.values(), n_jobs=estimator.n_jobs) as workers:
        from steepest.cluster.partitions import Aligned

        if sparse.issparse(X):  # Cutting it checks no bounds.
            X = inputs.features(copy(estimator), X, reset=True)[1].to_scipy()  # type: ignore[union-attr]
        rows = Aligned(workers, X, others)
        if not rows.height:
            raise InputError("There are no rows.")
        yield rows


@contextmanager
def shards(
    estimator: Any, X: Any, y: Any, weights: Any, offset: Any, reset: bool, **labels: Any
) -> Iterator[Dataset]:
    """The rows on the workers, until the exit."""
    with _aligned(estimator, X, y=y, sample_weight=weights, offset=offset, **labels) as rows:
        from steepest.cluster.partitions import assembled
        from steepest.cluster.shards import Held, Shards

        workers = rows.workers
        if rows.is_wide or (rows.is_small and not workers.remote):
            yield Arrays(_block(estimator, reset, list(labels), 0, *rows.fetch()), estimator.n_jobs)
            return
        calls = [run.call for run in rows.runs()]
        seen = workers.each(assembled(partial(_glimpse, is_classifier(estimator))), calls, "glimpse")
        dense, stored = inputs.features(estimator, seen[0].X, reset)
        values = np.concatenate([own.y for own in seen])
        targets = estimator._targets(values, len(values), reset).size // len(values)
        convert = partial(_block, _for_workers(estimator, "_seen", "coef_"), False, list(labels))
        held = workers.map(assembled(lambda *run: Held(convert(*run))), calls, "shard")
        workers.release(calls)
        entries = sum(own.entries for own in seen)
        shape = Shape(rows.height, dense.shape[1], stored.width if stored else 0, entries, targets)
        yield Shards(workers, lambda: held, shape)


def _scores(estimator: Any, first: int, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Scores, ...]:
    with _from_row(first):
        return estimator._scores(X, y, weights, offset)


def scores(estimator: Any, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Scores, ...]:
    check_is_fitted(estimator)
    with _aligned(estimator, X, y=y, sample_weight=weights, offset=offset) as rows:
        from steepest.cluster.partitions import assembled

        calls = [run.call for run in rows.runs()]
        rows.workers.release(calls)
        work = assembled(partial(_scores, _for_workers(estimator, "_seen")))
        return rows.workers.fold(work, calls, add_each, "score")


def lazy_on_dask(method: Method) -> Method:
    """Make a method that predicts return Dask arrays for a Dask collection, with nothing computed yet."""
    signature = inspect.signature(method)

    @wraps(method)
    def predict(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not cluster.is_collection(X):
            return method(self, X, *arguments, **keywords)
        from steepest.cluster.deferred import lazily

        _, _, *given = signature.bind(self, X, *arguments, **keywords).arguments.items()
        by_row = {name: value for name, value in given if name in ("exposure", "offset")}
        rest = {name: value for name, value in given if name not in by_row}
        own = partial(
            getattr(_for_workers(self, *["_seen"] * (rest.get("interval") is None)), method.__name__), **rest
        )
        like = own(_blank_row(X))
        if isinstance(like, ndarray):
            return lazily(own, like, X, by_row)
        fields = [name for name, field in like._asdict().items() if field is not None]

        def stacked(rows: Any, **more: Any) -> ndarray:
            found = own(rows, **more)
            return np.column_stack([getattr(found, name) for name in fields])

        count = like.prediction.size  # A field has a column for each class, if there are over two.
        columns = lazily(stacked, np.empty((0, len(fields) * count)), X, by_row)
        places = [at if count == 1 else slice(at * count, (at + 1) * count) for at in range(len(fields))]
        return like._replace(**{name: columns[:, at] for at, name in zip(places, fields, strict=True)})

    return predict  # type: ignore[return-value]
