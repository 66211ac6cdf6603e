import tracemalloc

import generated
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from steepest import LinearRegression, LogisticRegression, PoissonRegression

WAYS = [{"solver": solver} for solver in ("exact", "gd", "sgd", "minibatch")]
WAYS += [
    {"solver": "sgd", "learning_rate": 1e-7, "tol": None, "max_iter": 1},
    {"alpha": "cv"},
    {"loss": "huber"},
]


def wide_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def repeated_entries(X):
    matrix = sparse.csr_array(X / 2)
    return sparse.csr_array((matrix.data.repeat(2), matrix.indices.repeat(2), 2 * matrix.indptr), X.shape)


def unsorted(X):
    matrix = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((matrix.data, X.shape[1] - 1 - matrix.indices, matrix.indptr), X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = generated.CONTAINERS | {
    "float32": lambda X: X.astype(np.float32),
    "float32 column-major": lambda X: X.astype(np.float32, order="F"),
    "float16": lambda X: X.astype(np.float16),
    "integers": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "some columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "read-only": read_only,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "integer csr": lambda X: sparse.csr_matrix(X.astype(int)),
    "coo": sparse.coo_array,
    "bsr": sparse.bsr_array,
    "64-bit indices": wide_indices,
    "repeated entries": repeated_entries,
    "unsorted": unsorted,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("eager_threads")
def test_the_container_does_not_matter_and_is_not_changed(form, monkeypatch):
    monkeypatch.setattr("steepest.data.arrays._BLOCK_CELLS", 1 << 17)
    X, y = generated.plain(rows=40_000, columns=11)
    X = np.round(10 * X / X.std(axis=0))
    given, expected = FORMS[form](X), LinearRegression().fit(X, y)
    stored = given.data.copy() if sparse.issparse(given) else None
    assert_allclose(LinearRegression(n_jobs=3).fit(given, y).coef_, expected.coef_, rtol=1e-9)
    assert_allclose(LinearRegression("sgd").fit(given, y).predict(given), expected.predict(X), atol=5e-3)
    assert_array_equal(*((given.data, stored) if sparse.issparse(given) else (np.asarray(given, float), X)))


@pytest.mark.parametrize("make", [sparse.lil_array, sparse.dok_matrix, sparse.dia_array])
def test_the_other_sparse_formats(make):
    X, y = generated.plain(rows=40)
    assert_allclose(LinearRegression().fit(make(X), y).coef_, LinearRegression().fit(X, y).coef_)


@pytest.mark.parametrize("solver", ["exact", "sgd"])
def test_a_timestamp_in_a_sparse_matrix_keeps_its_digits(solver):
    X, y = generated.plain()
    X[:, 1] = 1.7e9 + X[:, 1] / X[:, 1].std()
    model = LinearRegression(solver).fit(sparse.csr_array(X), y)
    assert_allclose(
        model.predict(X), LinearRegression().fit(X, y).predict(X), atol=1e-3 if solver == "sgd" else 1e-6
    )


@pytest.mark.parametrize("way", WAYS[:5])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.usefixtures("eager_threads")
def test_a_large_x_is_not_copied(way, order):
    X = np.asarray(np.random.default_rng(0).random((300_000, 100), np.float32), order=order)
    y = X[:, :5].sum(axis=1, dtype=float) + np.arange(300_000) % 2
    model = LinearRegression(n_jobs=2, **way).fit(X[:50_000], y[:50_000])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / (10 if way["solver"] == "exact" else 5)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("rows", [50, 200_000])
def test_a_bad_number_is_found(way, value, word, rows):
    X, y = generated.plain(rows=rows)
    bad = X.copy()
    bad[33, 4] = value
    for given in (bad, sparse.csr_array(bad)):
        with pytest.raises(ValueError, match=f"X contains {word} at row 33.*column x4"):
            LinearRegression(**way).fit(given, y)
    y[7] = value
    with pytest.raises(ValueError, match=f"y contains {word} at row 7"):
        LinearRegression(**way).fit(X, y)


X, Y = generated.plain(rows=20, columns=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearRegression().fit(X, Y[:-1]), "X has 20 rows but y has 19"),
        (lambda: LinearRegression().fit(X, Y, np.ones(3)), "sample_weight has 3"),
        (lambda: LinearRegression().fit(X[:0], Y[:0]), "0 sample"),
        (lambda: LinearRegression().fit(X, Y, -np.arange(20)), "cannot be negative, but row 1"),
        (lambda: LinearRegression().fit(X, Y, np.zeros(20)), "weights are zero"),
        (lambda: LinearRegression().fit(X * [1, 1e200], Y), "Column x1 is outside the sizes"),
        (lambda: LinearRegression().fit(X * [1e-200, 1], Y), "Column x0 is outside the sizes"),
        (lambda: LinearRegression().fit(np.ma.masked_less(X, 0), Y), "masked"),
        (lambda: LinearRegression("gd").fit(X, Y, coef_init=[1]), "coef_init"),
        (lambda: LinearRegression("sdg").fit(X, Y), "Did you mean 'sgd'"),
        (lambda: LinearRegression(loss="hubber").fit(X, Y), "Did you mean 'huber'"),
        (
            lambda: LinearRegression(alpha=-1).fit(X, Y),
            "alpha must be 'cv', 'path' or a number of 0 or more; got -1",
        ),
        (lambda: LinearRegression(l1_ratio=2).fit(X, Y), "l1_ratio must be a number between 0 and 1"),
        (lambda: LinearRegression(max_iter=1.5).fit(X, Y), "max_iter must be a whole number"),
        (lambda: LinearRegression(fit_intercept="no").fit(X, Y), "fit_intercept must be True or False"),
        (lambda: LinearRegression("sgd", learning_rate="optimal").fit(X, Y), "learning_rate must be 'auto'"),
        (lambda: LinearRegression("sgd", learning_rate=lambda t: -1).fit(X, Y), "schedule gave the rate -1"),
        (lambda: LinearRegression(learning_rate=0.1).fit(X, Y), "takes no learning rate"),
        (lambda: LinearRegression("exact", alpha=1, l1_ratio=1).fit(X, Y), "'exact' cannot serve an L1"),
        (lambda: LinearRegression(alpha="cv").fit(X[:4], Y[:4]), "too few rows for 5-fold"),
        (lambda: LinearRegression("exact").fit(sparse.eye_array(30_000), np.ones(30_000)), "up to 20,000"),
        (lambda: LogisticRegression("exact").fit(X, Y > 0), "'exact' cannot serve the logistic loss"),
        (lambda: LogisticRegression().fit(X, np.ones(20)), "only one class"),
        (lambda: PoissonRegression().fit(X, -np.arange(20)), "poisson loss needs a target that is 0 or more"),
        (lambda: PoissonRegression().fit(X, Y**2, exposure=np.arange(20)), "exposure must be above 0"),
        (lambda: LinearRegression().fit(X, Y).predict(X[:, :1]), "expecting 2 features"),
        (lambda: LinearRegression(alpha=1e9, l1_ratio=1).fit(X, Y).predict(X * np.nan), "NaN at row 0"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_predict_before_fit():
    with pytest.raises(NotFittedError):
        LinearRegression().predict(X)


@pytest.mark.parametrize("make", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [("indices", 3, 10**6), ("indices", 0, -1), ("indptr", 1, 10**6), ("indptr", -1, 10**6)],
)
def test_a_malformed_sparse_matrix_is_refused(make, part, at, value):
    matrix = make(X)
    getattr(matrix, part)[at] = value
    with pytest.raises(ValueError, match="malformed"):
        LinearRegression("sgd").fit(matrix, Y)
    with pytest.raises(ValueError, match="malformed"):
        LinearRegression().fit(X, Y).predict(matrix)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_dates_are_refused_as_features_and_as_the_target(series):
    dates = series(np.array(["2020-01-01", "NaT", "2020-01-03"], "datetime64[ms]"))
    with pytest.raises(ValueError, match="dates"):
        LinearRegression().fit(dates.to_frame(), [1, 2, 3])
    with pytest.raises(ValueError, match="dates"):
        LinearRegression().fit([[1], [2], [3]], dates)
