"""What can be told of a Dask array or frame without computing it."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from steepest.cluster import is_collection
from steepest.errors import InputError

_PARQUET = {"ReadParquetFSSpec", "ReadParquetPyarrowFS"}
_IN_ORDER = {"Projection", "Drop", "DropnaFrame", "Fillna", "AsType", "Assign"}
"""Steps that give the same rows in the same order however often they run, and so are safe to optimise."""
_UNORDERED = ("diskshuffle", "p2pshuffle", "hashjoinp2p")
"""Tasks that give their rows in the order in which they happened to arrive."""
_AFTER_UNORDERED = ("blockwisemerge", "sort_index", *_UNORDERED)
"""Of all that made a persisted collection, only the last steps' names are left. These end joins and sorts."""
_ONE_FRAME = (
    "Take both from one Dask frame, with no .values, compute() or persist() on either; "
    "or persist() the frame before taking its columns."
)


def height_of(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def has_rows(values: Any) -> bool:
    """None and single numbers go with every row."""
    return is_collection(values) or (hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0)


def by_rows(values: Any, name: str) -> Any:
    """A collection with all the columns of a row in one partition, and no more of a file's than it needs."""
    if not hasattr(values, "npartitions") or not 1 <= getattr(values, "ndim", 0) <= 2:
        raise InputError(f"{name} must be an array or a frame of 1 or 2 dimensions, not {values!r}.")
    if isinstance(values, da.Array):
        return values.rechunk({1: -1}, method="tasks") if values.npartitions > values.numblocks[0] else values
    others = {type(step).__name__ for step in values.expr.walk()} - _IN_ORDER
    return values.simplify() if others <= _PARQUET else values


def known_heights(values: Any) -> tuple[int, ...] | None:
    known = isinstance(values, da.Array) and not np.isnan(values.shape[0])
    return values.chunks[0] if known else None


def keys_of(values: Any) -> list:
    return list(flatten(values.__dask_keys__()))


def titles_of(values: Any) -> list:
    """A Dask series has `columns` too."""
    return list(values.columns) if hasattr(values, "columns") and getattr(values, "ndim", 2) == 2 else []


def check_one_order(X: Any, others: Mapping[str, Any]) -> None:
    """A shuffle gives another order each time it runs, so X and the others must share every one of theirs.

    Whatever was made an array, persisted or computed by itself has had a run of its own.
    """
    ours = _steps(X)
    for name, own in others.items():
        if not has_rows(own):
            continue
        shuffles = [{step for step in steps if step.startswith(_UNORDERED)} for steps in (ours, _steps(own))]
        ours_ended, theirs_ended = map(_ended_shuffles, (X, own))
        if shuffles[0] != shuffles[1] or (ours_ended - theirs_ended and theirs_ended - ours_ended):
            raise InputError(
                f"X and {name} do not share one run of a shuffle, sort or merge, so their rows could come in "
                f"different orders. {_ONE_FRAME}"
            )


def _steps(values: Any) -> set[str]:
    keys = values.__dask_graph__() if is_collection(values) else ()
    return {str(key[0]) for key in keys if isinstance(key, tuple)}


def _ended_shuffles(values: Any) -> set[str]:
    steps = values.expr.walk() if is_collection(values) and not isinstance(values, da.Array) else ()
    persisted = {str(step.operand("keys")[0][0]) for step in steps if type(step).__name__ == "FromGraph"}
    return {name for name in persisted if any(word in name for word in _AFTER_UNORDERED)}


def check_one_index(X: Sequence[Any], others: Mapping[str, Sequence[Any]]) -> None:
    """Of the pandas pieces that hold the same rows of each. Labels that only ascend show no reordering."""

    def labels(pieces: Sequence[Any]) -> Any:
        return pieces[0].index.append([piece.index for piece in pieces[1:]])

    for name, own in others.items():
        reordered = all(hasattr(piece, "iloc") for piece in (*X, *own)) and not all(
            piece.index.is_monotonic_increasing for piece in (*X, *own)
        )
        if reordered and not labels(X).equals(labels(own)):
            raise InputError(
                f"The indexes of X and {name} show that their rows come in different orders. {_ONE_FRAME} "
                "If the rows do match by position, call reset_index(drop=True) on both."
            )
