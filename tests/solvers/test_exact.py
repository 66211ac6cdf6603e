from fractions import Fraction

import numpy as np
import public_data
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

from steepest import LinearRegression
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block, Sparse


def rational_fit(X, y):
    """The exact least-squares solution of these float64 values, intercept first."""
    A = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), X, y]).astype(object))
    system = A[:, :-1].T @ A
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[:, -1].astype(float)


def least_norm_fit(X, y):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    return np.linalg.lstsq(Z, y - y.mean(), rcond=1e-11)[0] / X.std(axis=0)


@public_data.needed
@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("name", public_data.NIST_DEGREES)
def test_nist_certified_digits(name, wrap):
    X, y, intercept, certified, _ = public_data.nist(name)
    model = LinearRegression(fit_intercept=intercept).fit(wrap(X), y)
    found = np.r_[[model.intercept_] * intercept, model.coef_]
    assert public_data.digits(found, certified) >= (7 if name == "Filip" else 12.5)


@public_data.needed
@pytest.mark.parametrize("name", ["Wampler5", "Filip"])
@pytest.mark.usefixtures("eager_threads")
def test_digits_hold_on_many_rows_in_threads(name):
    X, y, _, certified, _ = public_data.nist(name)
    model = LinearRegression(n_jobs=3).fit(np.tile(X, (6000, 1)), np.tile(y, 6000))
    assert public_data.digits(np.r_[model.intercept_, model.coef_], certified) >= (
        7 if name == "Filip" else 12.5
    )


@given(st.integers(0, 10**6), st.integers(0, 12), st.integers(0, 7))
def test_equals_the_rational_solution_at_any_offset_scale_and_closeness(seed, offset, closeness):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 4))
    X[:, 1] = X[:, 0] + 10.0**-closeness * X[:, 1]
    y = X @ [1, 2, 3, 4] + rng.normal(size=25)
    X = (X + np.array([0, 0, 10.0**offset, 0])) * 10 ** rng.uniform(-12, 12, 4)
    model = LinearRegression().fit(X, y)
    assert_allclose(np.r_[model.intercept_, model.coef_], rational_fit(X, y), rtol=1e-12)


@pytest.mark.parametrize("shape", [(8, 30), (40, 700)])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_more_columns_than_rows_gives_the_least_scaled_norm(shape, wrap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 1, shape) * 10 ** rng.uniform(-6, 6, shape[1]), rng.normal(size=shape[0])
    X[1] = X[0]
    model = LinearRegression("exact").fit(wrap(X), y)
    assert_allclose(model.coef_ * X.std(axis=0), least_norm_fit(X, y) * X.std(axis=0), atol=1e-11)
    assert "more columns" in model.notes_[0]


def test_each_group_of_dependent_columns_is_named():
    rng = np.random.default_rng(0)
    base, dummies = rng.normal(size=(90_000, 3)), np.eye(3)[rng.integers(3, size=90_000)]
    X = np.column_stack([base, 1e9 * base[:, 0] - 1e-3 * 1e9 * base[:, 1], dummies])
    y = X[:, :3].sum(axis=1) + dummies[:, 0] + rng.normal(size=90_000)
    model = LinearRegression().fit(X, y)
    assert_allclose(model.coef_, least_norm_fit(X, y), rtol=1e-8)
    assert [note.split(" are ")[0] for note in model.notes_] == ["x0, x1 and x3", "x4, x5 and x6"]


@pytest.mark.parametrize("shape", [(200, 7), (30, 400), (2000, 350)])
@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_ridge_on_several_targets_matches_scikit_learn(shape, intercept):
    rng = np.random.default_rng(1)
    X, y, weights = rng.normal(1, 2, shape), rng.normal(size=(shape[0], 3)), rng.random(shape[0])
    model = LinearRegression(alpha=0.1, fit_intercept=intercept).fit(X, y, weights)
    peer = Ridge(0.1 * weights.sum(), fit_intercept=intercept, solver="svd").fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, atol=1e-11)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-10)


@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-6])
@pytest.mark.parametrize("scale", [1, 1e30])
def test_wide_blocks_keep_float64_accuracy(closeness, scale):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(1500, 310))
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    y = X.sum(axis=1) + rng.normal(size=1500)
    X = (X + 5) * scale
    model = LinearRegression("exact").fit(X, y)
    expected = least_norm_fit(X, y)
    assert_allclose(model.coef_, expected, atol=1e-8 * np.abs(expected).max())
    assert model.intercept_ == pytest.approx(y.mean() - X.mean(axis=0) @ model.coef_, abs=1e-9 / closeness)


@pytest.mark.parametrize("compiled", [False, True])
def test_residuals_for_refinement_have_twice_the_digits(compiled):
    rng = np.random.default_rng(0)
    X, coef, weights = (
        rng.normal(size=(20, 5)) * (rng.random((20, 5)) < 0.7),
        rng.normal(size=6),
        rng.random(20),
    )
    y = X @ coef[:-1] + coef[-1]
    block = Block(
        X[:, :3], y[:, None], weights=weights, sparse=Sparse.of(sparse.csr_array(X[:, 3:])), compiled=compiled
    )
    high, low, _ = arithmetic(block).precise_residuals(0, coef)
    exact = np.vectorize(Fraction, otypes=[object])
    rows = exact(np.column_stack([X, np.ones(20)]))
    expected = (exact(weights) * (exact(y) - rows @ exact(coef))) @ rows
    assert_allclose(high + low, expected.astype(float), rtol=1e-12)


def test_hundreds_of_targets_on_few_columns():
    rng = np.random.default_rng(3)
    X, y = rng.normal(2, 1, (9000, 4)), rng.normal(5, 1, (9000, 200))
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(9000)]), y)[0]
    model = LinearRegression().fit(X, y)
    assert_allclose(np.vstack([model.coef_.T, model.intercept_]), expected, atol=1e-12)
    assert_allclose(model.predict(np.tile(X, (30, 1)))[-9000:], X @ expected[:-1] + expected[-1])
