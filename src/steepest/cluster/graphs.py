"""What can be told of a Dask array or frame without computing it."""

from collections.abc import Mapping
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
    """An array that is made from a frame gets its own copy of the frame's shuffle, with its own order."""
    for name, own in others.items():
        if is_collection(X) and is_collection(own) and da.Array in (type(X), type(own)):
            ours, theirs = _shuffles(X), _shuffles(own)
            if ours - theirs and theirs - ours:
                raise InputError(
                    f"X and {name} each run their own shuffle, sort or merge, so their rows could come in "
                    "different orders. Pass the Dask frame and series themselves, without .values or "
                    "to_dask_array(); or persist() the frame before taking its columns."
                )


def _shuffles(values: Any) -> set[str]:
    names = {key[0] for key in values.__dask_graph__() if isinstance(key, tuple)}
    return {name for name in names if str(name).startswith(_UNORDERED)}
