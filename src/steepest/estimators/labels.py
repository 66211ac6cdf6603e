"""Clusters' labels of any type, as the keys that blocks carry."""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.errors import InputError
from steepest.kernels.shuffling import scramble


def cluster_keys(clusters: Any, rows: int) -> ndarray:
    """One key for each distinct row of labels."""
    names = getattr(clusters, "column_names", getattr(clusters, "columns", None))
    # NumPy would turn a list's missing labels into text, and its long whole numbers into floats.
    labels = (
        np.asarray(clusters, object if isinstance(clusters, list | tuple) else None)
        if names is None
        else clusters
    )
    if len(labels.shape) not in (1, 2) or labels.shape[0] != rows or 0 in labels.shape:
        raise InputError(
            f"clusters needs labels for each of {rows:,} rows, but has the shape {labels.shape}."
        )
    # One array for all a frame's columns would round long whole numbers that stand beside floats.
    columns = labels.reshape(rows, -1).T if names is None else [labels[name] for name in names]
    keys, *others = (_keys(np.asarray(column)) for column in columns)
    for other in others:
        keys = scramble(scramble(keys) + other)
    return keys


def _keys(labels: ndarray) -> ndarray:
    if labels.dtype.kind in "biu":
        return labels.astype(np.uint64)
    if labels.dtype.kind in "OU":
        values = labels.tolist()
        seen = {value: code for code, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(seen.__getitem__, values), np.intp, len(values))
        missing = any(not isinstance(own, str) and str(own) in ("None", "nan", "NaT", "<NA>") for own in seen)
    else:
        codes, missing = np.unique(labels, return_inverse=True)[1], bool((labels != labels).any())
    if missing:
        raise InputError("clusters has missing labels. Give those rows a label, or fit without them.")
    return codes.astype(np.uint64)
