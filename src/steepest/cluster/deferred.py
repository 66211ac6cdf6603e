"""A function of the rows of a Dask collection, as a Dask array with nothing computed yet."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from steepest.cluster import connect, is_collection
from steepest.cluster.graphs import (
    by_rows,
    check_one_index,
    check_one_order,
    has_rows,
    height_of,
    keys_of,
    known_heights,
)
from steepest.cluster.partitions import Aligned, assembled
from steepest.errors import InputError


def lazily(function: Callable[..., np.ndarray], like: np.ndarray, X: Any, others: Mapping[str, Any]) -> Any:
    """function(rows of X, **the same rows of the others), which gives rows like those given.

    The result is cut as X is. Only if the others are cut otherwise are unknown lengths counted at once.
    """
    check_one_order(X, others)
    X, names, like = by_rows(X, "X"), list(others), like[:0]
    others = {name: by_rows(own, name) if is_collection(own) else own for name, own in others.items()}

    def apply(number: int, rows: Any, *rest: Any) -> np.ndarray:
        try:
            named = dict(zip(names, rest, strict=True))
            check_one_index([rows], {name: [own] for name, own in named.items()})
            return function(rows, **named) if height_of(rows) else like
        except InputError as error:
            raise InputError(f"In partition {number:,} (counting from 0): {error}") from None

    name, keys, heights = f"steepest_predict-{uuid.uuid4().hex}", keys_of(X), known_heights(X)
    if all(not has_rows(own) or _is_cut_like(own, X) for own in others.values()):
        values, task, graph = [X, *others.values()], apply, {}
        columns = [map(TaskRef, keys_of(own)) if has_rows(own) else [own] * len(keys) for own in values]
        calls, sources = list(zip(*columns, strict=True)), list(filter(has_rows, values))
    else:
        with connect(None, X, *others.values()) as workers:
            aligned = Aligned(workers, X, others, keep=False)
            runs = aligned.partitions()
        # A run's call begins with its first row, for which the partition's number stands in.
        task, calls = assembled(apply), [run.call[1:] for run in runs]
        heights, graph, sources = tuple(run.height for run in runs), aligned.graph, []
    for number, call in enumerate(calls):
        key = (name, number, *[0] * (like.ndim - 1))
        graph[key] = Task(key, task, number, *call)
    for frame in (own for own in sources if not isinstance(own, da.Array)):
        graph.update(frame.__dask_graph__())
    arrays = [own for own in sources if isinstance(own, da.Array)]
    chunks = heights or (np.nan,) * len(keys), *((size,) for size in like.shape[1:])
    return da.Array(HighLevelGraph.from_collections(name, graph, arrays), name, chunks, meta=like)


def _is_cut_like(values: Any, X: Any) -> bool:
    """As many partitions, all of unknown length, are taken to be cut alike. If not, computing them fails."""
    alike = is_collection(values) and known_heights(values) == known_heights(X)
    return alike and len(keys_of(values)) == len(keys_of(X))
