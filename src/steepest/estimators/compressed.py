"""Sparse matrices, checked and brought into the one form that kernels read."""

from typing import Any

import numpy as np
from scipy import sparse

from steepest import kernels
from steepest.data.arithmetic import is_worth_compiling
from steepest.errors import InputError
from steepest.kernels.memory import read_only


def compressed_rows(X: Any) -> Any:
    """Well-formed CSR with float values and no repeated entries. Nothing checks bounds later."""
    if X.ndim != 2:
        raise InputError(f"X must have 2 dimensions, but has the shape {X.shape}.")
    unordered = X.format in ("csr", "csc", "bsr") and _check_compressed(X)
    if X.format == "coo":
        for index, size in zip(X.coords, X.shape, strict=True):
            if index.shape != X.data.shape or (index.size and not 0 <= index.min() <= index.max() < size):
                raise InputError("The sparse matrix is malformed: its coordinates do not fit its shape.")
    if X.format != "csr":
        X = X.tocsr()
        unordered = _check_compressed(X)
    if X.dtype.kind in "iub" or (X.dtype.kind == "f" and X.dtype not in (np.float32, np.float64)):
        X = sparse.csr_array((X.data.astype(np.float64), X.indices, X.indptr), shape=X.shape)
    parts = [np.ascontiguousarray(part) for part in (X.data, X.indices, X.indptr)]
    # A few rows are copied sooner than the kernel that looks for repeats would load.
    if unordered and (
        not is_worth_compiling(X.nnz)
        or kernels.indices.has_repeats(*map(read_only, parts[1:]), np.full(X.shape[1], -1))
    ):
        X = sparse.csr_array(tuple(parts), shape=X.shape, copy=True)
        X.sum_duplicates()
    elif not all(part.flags.c_contiguous for part in (X.data, X.indices, X.indptr)):
        X = sparse.csr_array(tuple(parts), shape=X.shape)
    return X


def _check_compressed(X: Any) -> bool:
    """Refuse bad indices, and say whether any are out of order."""
    major, minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        major, minor = major // X.blocksize[0], minor // X.blocksize[1]
    starts, indices = X.indptr, X.indices
    whole = (
        starts.dtype.kind == indices.dtype.kind == "i" and starts.shape == (major + 1,) and indices.ndim == 1
    )
    if (
        not whole
        or starts[0] != 0
        or starts[-1] > min(indices.size, len(X.data))
        or (starts[1:] < starts[:-1]).any()
    ):
        raise InputError(
            "The sparse matrix is malformed: indptr must rise from 0 to the number of stored values."
        )
    if is_worth_compiling(starts[-1]):
        outside, unordered = kernels.indices.count_faults(read_only(indices), read_only(starts), minor)
    else:
        own = indices[: starts[-1]]
        falls = np.zeros(own.size + 1, bool)
        np.less_equal(own[1:], own[:-1], out=falls[1:-1])
        falls[starts] = False
        inside = not own.size or 0 <= own.min() <= own.max() < minor
        outside, unordered = 0 if inside else np.count_nonzero((own < 0) | (own >= minor)), falls.any()
    if outside:
        raise InputError(
            f"The sparse matrix is malformed: {outside:,} of its indices are outside 0 to {minor - 1}."
        )
    return bool(unordered)
