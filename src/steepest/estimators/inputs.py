"""Turns what scikit-learn users pass into a block, without copying X where that can be helped."""

import sys
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from steepest import kernels
from steepest.core.blocks import Block, Sparse
from steepest.core.dataset import Shape
from steepest.errors import InputError
from steepest.kernels.layout import read_only


def features(estimator: Any, X: Any, reset: bool) -> tuple[ndarray, Sparse | None]:
    """X's dense and sparse parts, one of which is empty. Whether values are finite is left to the passes."""
    if (cells := _plain_frame(estimator, X, reset)) is not None:
        return cells, None
    given, plain = X, type(X) is ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
    if plain and reset:
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    elif not plain or X.shape[1] != estimator.n_features_in_ or hasattr(estimator, "feature_names_in_"):
        if np.ma.is_masked(X):
            raise InputError("X has masked values. Drop or fill them first.")
        if sparse.issparse(X):
            X = _compressed_rows(X)
        try:
            X = validate_data(
                estimator, X, reset=reset, accept_sparse="csr", dtype="numeric", ensure_all_finite=False
            )
            X = X.astype(np.float64) if X.dtype == object else X
        except (TypeError, ValueError):
            _check_columns(given)
            raise
    if sparse.issparse(X):
        return np.empty((X.shape[0], 0)), Sparse.of(X)
    return (X if X.dtype.kind in "fiub" and X.dtype.itemsize <= 8 else X.astype(np.float64)), None


def _plain_frame(estimator: Any, X: Any, reset: bool) -> ndarray | None:
    """The cells of a pandas frame that leaves nothing to check: NumPy's numbers, under the expected names.

    scikit-learn's validation takes longer than a small fit.
    """
    if type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None) or not X.size:
        return None
    names = X.columns.tolist()
    if reset:
        suits = set(map(type, names)) == {str} and X.columns.is_unique
    else:
        suits = hasattr(estimator, "feature_names_in_") and names == estimator.feature_names_in_.tolist()
    # Columns of mixed kinds would first become Python objects, a cell at a time.
    if not suits or (len(X) > 100 and not all(kind.kind in "fiu" for kind in set(X.dtypes))):
        return None
    if (cells := X.to_numpy()).dtype.kind not in "fiu" or cells.dtype.itemsize > 8:
        return None
    if reset:
        estimator.n_features_in_, estimator.feature_names_in_ = len(names), np.array(names, object)
    return cells


def _check_columns(frame: Any) -> None:
    """Name the column that kept a frame from becoming numbers."""
    for name in getattr(frame, "columns", ()):
        try:
            column = np.asarray(frame[name])
            column.astype(np.float64, casting="unsafe" if column.dtype == object else "same_kind")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The column {name!r} holds something other than numbers. Estimators take numbers only; "
                "steepest.fit takes tables with text, dates and missing values."
            ) from error


def _compressed_rows(X: Any) -> Any:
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
    if unordered and kernels.indices.has_repeats(*map(read_only, parts[1:]), np.full(X.shape[1], -1)):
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
    outside, unordered = kernels.indices.count_faults(read_only(indices), read_only(starts), minor)
    if outside:
        raise InputError(
            f"The sparse matrix is malformed: {outside:,} of its indices are outside 0 to {minor - 1}."
        )
    return unordered > 0


def numbers(values: Any, name: str, rows: int, many: bool = False) -> ndarray:
    """A float64 value per row or, if `many`, perhaps several."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Drop those rows first.")
    if (
        isinstance(kind := getattr(values, "dtype", None), np.dtype)
        and kind.kind in "fiub"
        and np.ndim(values)
    ):
        values = np.asarray(values, np.float64)
    else:
        if np.isscalar(values) and not many and name != "y":
            values = np.full(rows, values)
        values = check_array(
            values, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name=name
        )
    if not 1 <= values.ndim <= 1 + many or 0 in values.shape[1:]:
        raise InputError(f"{name} must have 1 dimension{' or 2' * many}, but has the shape {values.shape}.")
    if len(values) != rows:
        raise InputError(
            f"Inconsistent numbers of samples: X has {rows:,} rows but {name} has {len(values):,}."
        )
    return values


def block(parts: tuple[ndarray, Sparse | None], y: ndarray, weights: Any, offset: ndarray | None) -> Block:
    rows = len(parts[0])
    weights = None if weights is None else np.ascontiguousarray(numbers(weights, "sample_weight", rows))
    return Block(parts[0], np.ascontiguousarray(y).reshape(rows, -1), weights, parts[1], offset)


def one_column(y: Any) -> Any:
    return y if (type(y) is ndarray and y.ndim == 1) or np.ma.is_masked(y) else column_or_1d(y, warn=True)


def offset(values: Any, rows: int) -> ndarray | None:
    return None if values is None else np.ascontiguousarray(numbers(values, "offset", rows))


def start(coef: Any, intercept: Any, shape: Shape) -> ndarray | None:
    """Each target's starting coefficients, followed by its intercept."""
    if coef is None and intercept is None:
        return None
    out = np.zeros((shape.targets, shape.columns + 1))
    for name, given, place in (("coef_init", coef, out[:, :-1]), ("intercept_init", intercept, out[:, -1])):
        if given is not None:
            given = np.asarray(given, np.float64)
            if given.size != place.size or (given.ndim == 2 and given.shape != out[:, :-1].shape):
                raise InputError(
                    f"{name}, or the warm start, has the shape {given.shape}; this data needs {place.shape}."
                )
            if not np.isfinite(given).all():
                raise InputError(f"{name} contains NaN or infinity.")
            place[...] = given.reshape(place.shape)
    return out
