"""The estimators on a Dask cluster. Each worker checks and converts its own partitions, as `fit` would."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from steepest import cluster
from steepest.core.blocks import Block
from steepest.core.dataset import Dataset, Shape, add_each
from steepest.core.losses import LOSSES
from steepest.core.scores import Scores
from steepest.errors import InputError
from steepest.estimators import inputs
from steepest.fitting.checks import find_bad_value

Method = TypeVar("Method", bound=Callable[..., Any])
_MOST_LABELS = 1000


class _Glimpse(NamedTuple):
    """Enough of a partition to settle the columns, the classes and the rows' numbers."""

    rows: int
    entries: int
    X: Any = None
    y: Any = None


def _glimpse(classes: bool, X: Any, y: Any) -> _Glimpse:
    if not X.shape[0] and not len(y):
        return _Glimpse(0, 0)
    labels, entries = np.asarray(y), X.nnz if sparse.issparse(X) else 0
    if classes and labels.size == len(labels) > 0:
        others = labels[labels != labels[0]]
        simple = (others == others[:1]).all()
        labels = np.concatenate([labels[:1], others[:1]]) if simple else _distinct(labels)
    else:
        labels = np.zeros((1, *labels.shape[1:]))
    return _Glimpse(X.shape[0], entries, _blank_row(X), labels)


def _distinct(labels: ndarray) -> ndarray:
    import pandas as pd

    return pd.unique(labels.ravel())[:_MOST_LABELS]


def _blank_row(X: Any) -> Any:
    """A row of zeros with X's columns."""
    if hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    return sparse.csr_array((1, X.shape[1])) if sparse.issparse(X) else np.zeros((1, *X.shape[1:]))


def _for_workers(estimator: Any, *left_out: str) -> Any:
    """A copy without what cannot or need not travel."""
    light = copy(estimator)
    light.cluster = light.callback = None
    for name in ("history_", "cv_", *left_out):
        vars(light).pop(name, None)
    return light


def _shard(estimator: Any, first: int, X: Any, y: Any, weights: Any, offset: Any, clusters: Any) -> Dataset:
    from steepest.cluster.dataset import Held

    try:
        block = estimator._data(X, y, weights, offset, reset=False).whole
        keys = None if clusters is None else _hashed(clusters, len(block))
    except ValueError as error:
        raise InputError(f"In the partition that starts at row {first:,}: {error}") from None
    return Held(replace(block, ids=first, clusters=keys))


def _hashed(clusters: Any, rows: int) -> ndarray:
    """Keys on which all partitions agree without sharing a list of the clusters."""
    import pandas as pd

    labels = pd.DataFrame(clusters)
    if len(labels) != rows or labels.isna().any(axis=None):
        raise InputError("clusters needs a label for each row. Give those rows one, or fit without them.")
    # Equal labels must hash alike, be they 0 and −0, or whole numbers that one partition stores as floats.
    for name, column in labels.select_dtypes("floating").items():
        labels[name] = _whole_bits(column.to_numpy(float))
    return pd.util.hash_pandas_object(labels, index=False).to_numpy()


def _whole_bits(values: ndarray) -> ndarray:
    whole = (values % 1 == 0) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))


@contextmanager
def shards(
    estimator: Any, X: Any, y: Any, weights: Any, offset: Any, reset: bool, clusters: Any = None
) -> Iterator[Dataset]:
    """The rows on the workers, until the exit."""
    others = {"y": y, "sample_weight": weights, "offset": offset, "clusters": clusters}
    with cluster.connect(estimator.cluster, X, *others.values()) as workers:
        from steepest.cluster import partitions
        from steepest.cluster.dataset import Shards

        X = X if cluster.is_collection(X) else partitions.as_collection(X, workers.threads)
        X, others = partitions.aligned(X, others, workers.client)
        parts = partitions.held(workers, X, *others.values())
        seen = workers.each(
            partial(_glimpse, is_classifier(estimator)), [own[:2] for own in parts], "glimpse"
        )
        filled = [own for own in seen if own.X is not None]
        if not filled:
            raise InputError("There are no rows to fit.")
        dense, stored = inputs.features(estimator, filled[0].X, reset)
        labels = np.concatenate([own.y for own in filled])
        targets = estimator._targets(labels, len(labels), reset).size // len(labels)
        firsts = np.cumsum([0, *(own.rows for own in seen)]).tolist()
        calls = [(firsts[at], *part) for at, part in enumerate(parts) if seen[at].X is not None]
        held = workers.map(partial(_shard, _for_workers(estimator, "_seen", "coef_")), calls, "shard")
        del parts, calls  # Dask may now free the partitions that were converted.
        entries = sum(own.entries for own in seen)
        yield Shards(
            workers,
            lambda: held,
            Shape(firsts[-1], dense.shape[1], stored.width if stored else 0, entries, targets),
        )


def score(estimator: Any, X: Any, y: Any, weights: Any, offset: Any, name: str) -> float:
    """The score of this name, averaged over the targets."""
    check_is_fitted(estimator)
    loss, coef, intercept = estimator._loss, np.atleast_2d(estimator.coef_), estimator.intercept_

    def summarise(block: Block) -> tuple[Scores, ...]:
        if found := find_bad_value(block):
            raise InputError(found)
        if not (LOSSES[loss].allows(block.y)).all():
            raise InputError(f"The {loss} loss needs a target that is {LOSSES[loss].domain}.")
        pairs = zip(block.y.T, block.predict(coef, intercept).T, strict=True)
        scores = (Scores.of(loss, own, eta, block.weights, block.offset) for own, eta in pairs)
        return tuple(replace(own, ranks=own.ranks[:, :0]) for own in scores)

    with shards(estimator, X, y, weights, offset, reset=False) as data:
        if data.shape.targets != len(coef):
            raise InputError(f"y has {data.shape.targets} targets, but the fit had {len(coef)}.")
        return float(np.mean([scores.values()[name] for scores in data.reduce(summarise, add_each)]))


def lazy_on_dask(method: Method) -> Method:
    """Make a method that predicts return Dask arrays for a Dask collection, with nothing computed yet."""
    signature = inspect.signature(method)

    @wraps(method)
    def predict(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not cluster.is_collection(X):
            return method(self, X, *arguments, **keywords)
        from steepest.cluster.partitions import lazily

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

        columns = lazily(stacked, np.empty((0, len(fields))), X, by_row)
        return like._replace(**{name: columns[:, at] for at, name in enumerate(fields)})

    return predict  # type: ignore[return-value]
