"""Small inputs on which other regression tools have failed their users."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from steepest import DivergenceError, LinearRegression

every_solver = pytest.mark.parametrize("solver", ["auto", "exact", "gd", "sgd", "minibatch"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@every_solver
def test_rank_does_not_depend_on_units(solver, rng):
    X = rng.normal(size=(200, 2)) * [1, 1e7]
    assert_allclose(LinearRegression(solver).fit(X, X @ [1, 1e-7]).coef_, [1, 1e-7], rtol=1e-5)


def test_many_float32_rows_never_lower_the_rank(rng):
    X = (rng.normal(size=(500_000, 1)) + 1e-3 * rng.normal(size=(500_000, 2))).astype(np.float32)
    y = (X @ [3, -2] + 1e-3 * rng.normal(size=500_000)).astype(np.float32)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(500_000)]), y.astype(float))[0]
    assert_allclose(LinearRegression().fit(X, y).coef_, expected[:2], rtol=1e-10)


@every_solver
@pytest.mark.parametrize("constant", [0.1, 1e6, 1e11])
def test_a_column_that_is_another_plus_a_constant(solver, constant, rng):
    x = rng.normal(size=1000)
    frame = pd.DataFrame({"a": x, "other": rng.normal(size=1000), "b": x + constant})
    model = LinearRegression(solver).fit(frame, 2 * x + 0.01 * rng.normal(size=1000))
    assert_allclose(model.coef_, [1, 0, 1], atol=0.01)
    assert model.notes_[0].startswith("a and b are linearly dependent")


@pytest.mark.parametrize("columns", [30, 300])
def test_whole_weights_repeat_and_remove_rows(columns, rng):
    X, y, weights = rng.random((15, columns)), rng.normal(size=15), np.arange(15) % 4
    weighted = LinearRegression().fit(X, y, weights)
    repeated = LinearRegression().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-12)


def test_sparse_with_unit_weights_is_the_dense_fit(rng):
    X, y = rng.normal(size=(200, 14)) * (rng.random((200, 14)) < 0.5), rng.normal(size=200)
    model = LinearRegression().fit(sparse.csr_matrix(X), y, np.ones(200))
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-12)


def test_sgd_finds_a_slope_without_scaling():
    x = np.arange(100)
    assert LinearRegression("sgd").fit(x[:, None], 3 * x).coef_ == pytest.approx([3], rel=1e-6)


@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
def test_the_targets_unit_changes_neither_passes_nor_accuracy(solver, rng):
    X = rng.normal(size=(9000, 5))
    y = X.sum(axis=1) + rng.normal(size=9000)
    small, plain, large = (LinearRegression(solver).fit(X, y * unit) for unit in (1e-6, 1, 1e6))
    assert small.n_iter_ == plain.n_iter_ == large.n_iter_
    assert_allclose([small.coef_ * 1e6, large.coef_ * 1e-6], [plain.coef_] * 2, rtol=1e-10)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("solver", "rate"),
    [("exact", "auto"), ("gd", "auto"), ("sgd", "auto"), ("minibatch", "auto"), ("gd", 0.1), ("sgd", 0.1)],
)
def test_a_column_of_ones_leaves_the_intercept_whole(solver, rate, wrap, rng):
    X = np.column_stack([np.ones(50), rng.normal(size=50)])
    model = LinearRegression(solver, learning_rate=rate).fit(wrap(X), 5 + 2 * X[:, 1])
    assert model.coef_[0] == 0 and model.intercept_ == pytest.approx(5, rel=1e-5)
    assert model.notes_ == ["x0 is constant, which the intercept covers, so its coefficient is 0."]


def test_a_rate_too_large_for_unscaled_data_names_the_stable_one(rng):
    X = 50 + rng.normal(size=(100, 1))
    stable = 2 / np.linalg.eigvalsh(np.array([[np.mean(X**2), X.mean()], [X.mean(), 1]]))[-1]
    with pytest.raises(DivergenceError, match=f"largest stable rate is {stable:.4g}"):
        LinearRegression("gd", learning_rate=1e-3).fit(X, X[:, 0])


def test_the_solver_that_ran_is_named_after_a_fallback(rng):
    X, y = rng.normal(size=(2400, 2100)), rng.normal(size=2400)
    passes = []
    assert LinearRegression(alpha=10.0).fit(X, y).solver_ == "cg"
    assert LinearRegression(callback=passes.append).fit(X, y).solver_ == "exact"
    assert passes


@pytest.mark.parametrize("offset", [0, 1e4, 1e9])
def test_dependent_rows_of_a_wide_table_with_an_offset(offset, rng):
    Z = rng.normal(size=(50, 5))
    X, y = Z @ rng.normal(size=(5, 260)) + offset, Z[:, 0] + rng.normal(size=50)
    assert_allclose(
        LinearRegression().fit(X, y).predict(X), LinearRegression().fit(Z, y).predict(Z), atol=1e-5
    )


@pytest.mark.parametrize("solver", ["auto", "gd", "sgd", "minibatch"])
@pytest.mark.parametrize("fill", [1e20, -9.97e36])
def test_a_fill_value_among_hubers_targets_is_an_outlier_like_any_other(solver, fill, rng):
    X = rng.normal(size=(300, 3))
    y = X @ [1, -1, 0.5] + rng.normal(size=300)
    wild, mild = (
        LinearRegression(solver, loss="huber").fit(X, np.r_[v, y[1:]]) for v in (fill, np.sign(fill) * 99)
    )
    assert_allclose(wild.coef_, mild.coef_, atol=2e-3)


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_a_nearly_dependent_pair_among_thousands_of_columns_is_not_overlooked(solver, rng):
    u, v = rng.normal(size=(2, 5000))
    rest = sparse.random_array((5000, 2010), density=0.005, rng=rng)
    X, y = sparse.hstack([rest, np.c_[u, u + 1e-8 * v]], format="csr"), v + rng.normal(size=5000)
    with warnings.catch_warnings(action="ignore"):
        model = LinearRegression(solver).fit(X, y)
    best = LinearRegression("exact").fit(sparse.hstack([rest, np.c_[u, v]]), y)
    found = 1 - model.score(X, y) <= (1 - best.score(sparse.hstack([rest, np.c_[u, v]]), y)) * (1 + 1e-6)
    assert found or (solver == "gd" and not model.converged_)
