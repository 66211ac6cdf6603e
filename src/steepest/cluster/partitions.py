"""Dask arrays and frames, and whatever goes with their rows, as partitions that line up."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from distributed import Future

from steepest.cluster import is_collection
from steepest.cluster.workers import Workers
from steepest.errors import InputError


def height(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def _by_rows(values: Any, name: str) -> Any:
    """With all the columns of a row in one partition."""
    if not hasattr(values, "npartitions") or not hasattr(values, "ndim") or not 1 <= values.ndim <= 2:
        raise InputError(f"{name} must be an array or a frame of 1 or 2 dimensions, not {values!r}.")
    split = isinstance(values, da.Array) and values.npartitions > values.numblocks[0]
    return values.rechunk({1: -1}) if split else values


def _known_heights(values: Any) -> tuple[int, ...] | None:
    known = isinstance(values, da.Array) and not np.isnan(values.shape[0])
    return values.chunks[0] if known else None


def _heights(values: Any, client: Any) -> tuple[int, ...]:
    if known := _known_heights(values):
        return known
    from dask import compute, delayed

    return compute(*map(delayed(height), np.ravel(values.to_delayed())), scheduler=client)


def _cut_like(values: Any, heights: tuple[int, ...], name: str, client: Any) -> Any:
    if not is_collection(values):
        if np.ma.is_masked(values):
            raise InputError(f"{name} has masked values. Drop those rows first.")
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    elif not isinstance(values, da.Array):
        values = values.to_dask_array(lengths=_heights(values, client))
    elif not _known_heights(values):
        chunks = (_heights(values, client), *values.chunks[1:])
        values = da.Array(values.dask, values.name, chunks, meta=values._meta)
    if len(values) != sum(heights):
        raise InputError(
            f"Inconsistent numbers of samples: X has {sum(heights):,} rows but {name} has {len(values):,}."
        )
    return values.rechunk((heights, *values.shape[1:]))


def aligned(X: Any, others: Mapping[str, Any], client: Any = None) -> tuple[Any, dict[str, Any]]:
    """The collection X and the others, cut alike. None and single numbers stay as they are.

    Collections with as many partitions as X, of lengths unknown, are taken to be cut as it is.
    """
    X, found, heights = _by_rows(X, "X"), dict(others), None
    for name, values in others.items():
        if values is None or np.isscalar(values):
            continue
        if is_collection(values):
            found[name] = values = _by_rows(values, name)
            known = {_known_heights(X), _known_heights(values)} - {None}
            if values.npartitions == X.npartitions and len(known) < 2:
                continue
        heights = heights or _heights(X, client)
        found[name] = _cut_like(values, heights, name, client)
    return X, found


def as_collection(X: Any, count: int) -> Any:
    """Rows in memory as a collection of about so many partitions."""
    if hasattr(X, "iloc"):
        import dask.dataframe as dd

        return dd.from_pandas(X.reset_index(drop=True), npartitions=count)
    X = X.tocsr() if hasattr(X, "tocsr") else np.asanyarray(X)
    cuts = np.linspace(0, X.shape[0], count + 1).astype(int).tolist()
    heights = tuple(end - begin for begin, end in pairwise(cuts))
    return da.from_array(X, chunks=(heights, *X.shape[1:]), name=False, asarray=False)


def held(workers: Workers, *values: Any) -> list[tuple]:
    """For each partition of aligned values, a future of each collection's part, and the others as they are.

    They are computed in one graph as it stands. Optimised one by one, a shuffle or a sample that they have
    in common would run once for each, and could order their rows differently.
    """
    graph: dict[Any, Any] = {}
    keys = {at: list(flatten(own.__dask_keys__())) for at, own in enumerate(values) if is_collection(own)}
    for at in keys:
        graph.update(values[at].__dask_graph__())
    wanted = list(dict.fromkeys(key for own in keys.values() for key in own))
    futures: dict[Any, Future] = dict(zip(wanted, workers.hold(graph, wanted), strict=True))
    return [
        tuple(futures[keys[at][number]] if at in keys else own for at, own in enumerate(values))
        for number in range(len(keys[0]))
    ]


def lazily(function: Callable[..., np.ndarray], like: np.ndarray, X: Any, others: Mapping[str, Any]) -> Any:
    """A Dask array of function(rows of X, **the same rows of the others), whose rows are like those given."""
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    X, others = aligned(X, others)
    values, names, like = [X, *others.values()], list(others), like[:0]

    def apply(rows: Any, *rest: Any) -> np.ndarray:
        return function(rows, **dict(zip(names, rest, strict=True))) if height(rows) else like

    columns = [
        list(map(TaskRef, flatten(own.__dask_keys__()))) if is_collection(own) else [own] * X.npartitions
        for own in values
    ]
    name = f"steepest_predict-{tokenize(apply, *values)}"
    keys = [(name, number, *[0] * (like.ndim - 1)) for number in range(X.npartitions)]
    layers = {name: {key: Task(key, apply, *call) for key, *call in zip(keys, *columns, strict=True)}}
    layers |= {
        f"{name}-{at}": dict(own.__dask_graph__()) for at, own in enumerate(values) if is_collection(own)
    }
    graph = HighLevelGraph(layers, {own: set(layers) - {name} if own == name else set() for own in layers})
    heights = _known_heights(X) or (np.nan,) * X.npartitions
    return da.Array(graph, name, (heights, *((size,) for size in like.shape[1:])), meta=like)
