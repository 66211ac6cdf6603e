"""Turns what scikit-learn users pass into a block, without copying X where that can be helped."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Shape
from steepest.errors import InputError
from steepest.estimators.compressed import compressed_rows


def features(estimator: Any, X: Any, reset: bool) -> tuple[ndarray, Sparse | None]:
    """X's dense and sparse parts, one of which is empty. Whether values are finite is left to the passes."""
    if type(X) is not ndarray and sparse.issparse(X):
        X = compressed_rows(X)
    cells, names = _plain(X)
    if cells is None or not (reset or _is_expected(estimator, cells.shape[1], names)):
        cells = _validated(estimator, X, reset)
        # scikit-learn 1.7 does not see the names of a Polars frame.
        if names and not reset and names != (known := list(getattr(estimator, "feature_names_in_", names))):
            raise InputError(f"X must have the columns of the fit, in the same order: {known}.")
    elif reset:
        estimator.n_features_in_ = cells.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    if names and reset:
        estimator.feature_names_in_ = np.array(names, object)
    if not isinstance(cells, ndarray):
        return np.empty((cells.shape[0], 0)), Sparse.of(cells)
    return (cells if cells.dtype.kind in "fiub" and cells.itemsize <= 8 else cells.astype(np.float64)), None


def _plain(X: Any) -> tuple[Any, list[str]]:
    """The cells and column names, where scikit-learn's slow checks would have nothing to do."""
    names: list[str] = []
    if type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None):
        # Columns of mixed kinds would first become Python objects, a cell at a time.
        numeric = len(X) <= 100 or all(kind.kind in "fiu" for kind in set(X.dtypes))
        names = X.columns.tolist()
        names = names if set(map(type, names)) == {str} and X.columns.is_unique else []
        X = X.to_numpy() if numeric and names else None
    elif type(X) is getattr(sys.modules.get("polars"), "DataFrame", None):
        names, X = X.columns, X.to_numpy() if all(kind.is_numeric() for kind in X.dtypes) else None
    elif type(X) is list:
        X = np.asarray(X)
    elif type(X) is not ndarray and not sparse.issparse(X):
        X = None
    return X if X is not None and X.ndim == 2 and all(X.shape) and X.dtype.kind in "fiub" else None, names


def _is_expected(estimator: Any, columns: int, names: list[str]) -> bool:
    return columns == estimator.n_features_in_ and names == list(getattr(estimator, "feature_names_in_", ()))


def _validated(estimator: Any, X: Any, reset: bool) -> Any:
    if np.ma.is_masked(X):
        raise InputError("X has masked values. Drop or fill them first.")
    try:
        cells = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype="numeric", ensure_all_finite=False
        )
        _refuse_times(cells, "X")
        return cells.astype(np.float64) if cells.dtype == object else cells
    except (TypeError, ValueError):
        _check_columns(X)
        raise


def _refuse_times(values: Any, name: str) -> None:
    """As numbers they would be in an unseen unit, and a missing one would be −9·10¹⁸."""
    if hasattr(values, "__array__") and np.asarray(values).dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert them to numbers, or use steepest.fit.")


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
        _refuse_times(values, name)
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


def block(parts: tuple[ndarray, Sparse | None], offset: Any = None) -> Block:
    """With no targets."""
    rows = len(parts[0])
    offset = None if offset is None else np.ascontiguousarray(numbers(offset, "offset", rows))
    return Block(parts[0], np.empty((rows, 0)), sparse=parts[1], offset=offset)


def with_targets(rows: Block, y: ndarray, weights: Any) -> Block:
    weights = None if weights is None else np.ascontiguousarray(numbers(weights, "sample_weight", len(rows)))
    rows = replace(rows, y=np.ascontiguousarray(y).reshape(len(rows), -1), weights=weights)
    if rows.offset is None or not (unexposed := rows.offset == -np.inf).any():
        return rows
    if (wrong := unexposed & (rows.y[:, 0] != 0) & (rows.row_weights() != 0)).any():
        raise InputError(
            f"Row {wrong.argmax()} (counting from 0) has an exposure of 0 or an offset of -inf, yet y is "
            f"{rows.y[wrong.argmax(), 0]:g}. Every exposure must be above 0, unless its count is 0."
        )
    # No count where nothing was exposed says nothing.
    return replace(rows.reweighted(~unexposed), offset=np.where(unexposed, 0.0, rows.offset))


def one_column(y: Any) -> Any:
    return y if (type(y) is ndarray and y.ndim == 1) or np.ma.is_masked(y) else column_or_1d(y, warn=True)


def start(coef: Any, intercept: Any, shape: Shape, predictors: int) -> ndarray | None:
    """Each target's starting coefficients, followed by its intercept."""
    if coef is None and intercept is None:
        return None
    out = np.zeros((shape.targets * predictors, shape.columns + 1))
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
