"""Labels of any type as 64-bit keys, on which all pieces of the data agree without sharing a list of them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.errors import InputError
from steepest.kernels.shuffling import scramble

CLUSTER = "cluster"
"""The name of the key, among a block's extras, of rows whose errors may be correlated.

It is that of the first way of clustering, or of the period. `ways_of` gives all ways.
"""
MOST_WAYS = 8
"""Each further way doubles the intersections to be summed."""


def as_ways(keys: Sequence[ndarray]) -> dict[str, ndarray]:
    """A block's extras, from the rows' keys in each way of clustering."""
    if len(keys) > MOST_WAYS:
        raise InputError(f"Errors can be clustered in up to {MOST_WAYS} ways; got {len(keys)}.")
    return {CLUSTER + "'" * way: own for way, own in enumerate(keys)}


def ways_of(extras: Mapping[str, ndarray]) -> list[ndarray]:
    """The inverse of `as_ways`."""
    return [extras[name] for way in range(MOST_WAYS) if (name := CLUSTER + "'" * way) in extras]


GROUP = "group"
"""And that of rows which are held out together."""


def distinct(keys: ndarray) -> tuple[ndarray, ndarray]:
    """The distinct keys in order, and each key's place among them. Keys that lie close need no sorting."""
    if not keys.size or keys.max() - (least := keys.min()) > 4 * keys.size:
        return np.unique(keys, return_inverse=True)
    steps = (keys - least).astype(np.intp)
    seen = np.bincount(steps) > 0
    return least + np.flatnonzero(seen).astype(keys.dtype), (seen.cumsum() - 1)[steps]


def number_keys(values: ndarray) -> ndarray:
    """Equal numbers get one key whatever their type, and so do all NaN."""
    if values.dtype.kind != "f":
        return values.astype(np.int64).view(np.uint64)
    values = np.where(np.isnan(values), np.nan, values).astype(np.float64)
    whole = (np.floor(values) == values) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64)).view(np.uint64)


def ordered_keys(values: ndarray) -> ndarray:
    """Keys that sort as these finite floats do."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(values < 0, ~bits, bits | np.uint64(1 << 63))


def text_keys(levels: Any, codes: ndarray) -> ndarray:
    import polars as pl

    return pl.Series(levels, dtype=pl.String).hash().to_numpy()[codes]


def joint_keys(columns: Iterable[ndarray]) -> ndarray:
    """One key for each combination of these."""
    return reduce(lambda keys, more: scramble(scramble(keys) + more), columns)


def keys_of(given: Any, rows: int, name: str) -> list[ndarray]:
    """Of each column of labels in an array, a list or a frame. None may be missing."""
    names = getattr(given, "column_names", getattr(given, "columns", None))
    # NumPy would turn a list's missing labels into text, and its long whole numbers into floats.
    labels = (
        given if names is not None else np.asarray(given, object if isinstance(given, list | tuple) else None)
    )
    if len(labels.shape) not in (1, 2) or labels.shape[0] != rows or 0 in labels.shape:
        raise InputError(f"{name} needs labels for each of {rows:,} rows, but has the shape {labels.shape}.")
    # One array for all a frame's columns would round long whole numbers that stand beside floats.
    columns = labels.reshape(rows, -1).T if names is None else [labels[own] for own in names]
    return [_column_keys(np.asarray(column), name) for column in columns]


def _column_keys(labels: ndarray, name: str) -> ndarray:
    if labels.dtype.kind in "biufmM":
        keys, missing = number_keys(labels), bool((labels != labels).any())
    else:
        values = labels.tolist()
        seen = {value: code for code, value in enumerate(dict.fromkeys(values))}
        missing = any(not isinstance(own, str) and str(own) in ("None", "nan", "NaT", "<NA>") for own in seen)
        whole = (int(own) if isinstance(own, float) and own.is_integer() else own for own in seen)
        texts = [own if isinstance(own, str) else f"\0{own}" for own in whole]
        keys = text_keys(texts, np.fromiter(map(seen.__getitem__, values), np.intp, len(values)))
    if missing:
        raise InputError(f"{name} has missing labels. Give those rows a label, or fit without them.")
    return keys
