import pickle

import generated
import numpy as np
import public_data
import pytest
from generated import LOSSES
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import excess
from scipy import sparse

from steepest import DivergenceError, InverseTime, LinearRegression


def in_chunks(model, X, y, cuts, weights=None):
    classes = {"classes": [0, 1]} if hasattr(model, "predict_proba") else {}
    for rows in np.array_split(np.arange(len(y)), cuts):
        model.partial_fit(
            X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **classes
        )
    return model


@given(
    st.sets(st.integers(1, 79), max_size=12),
    st.booleans(),
    st.sampled_from([{}, {"alpha": 0.1}, {"alpha": 0.05, "l1_ratio": 1.0, "standardize": True}]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_any_chunking_gives_the_whole_fit(cuts, intercept, penalty, wrap):
    X, y = generated.plain(rows=80)
    X = np.column_stack(
        [X, X[:, 0] + 1e3 * X[:, 0].std(), np.full(80, 0.1)] if intercept and not penalty else [X]
    )
    y, weights, options = (
        np.column_stack([y, y**2]),
        np.arange(80.0) % 3,
        {"fit_intercept": intercept, **penalty},
    )
    whole = LinearRegression(**options).fit(X, y, weights)
    chunked = in_chunks(LinearRegression(**options), wrap(X), y, sorted(cuts), weights)
    assert_allclose(chunked.coef_, whole.coef_, rtol=1e-8, atol=1e-11)
    assert_allclose(chunked.intercept_, whole.intercept_, rtol=1e-8)
    assert chunked.notes_ == whole.notes_


@public_data.needed
@pytest.mark.parametrize("name", ["Longley", "Filip", "Wampler1", "Wampler5"])
@pytest.mark.parametrize("chunks", [1, 4, 16])
def test_chunks_are_as_accurate_as_one_qr(name, chunks):
    X, y, _, certified, _ = public_data.nist(name)
    # QR's own digits vary with the order of the rows, so take its median.
    rows, rng = np.column_stack([np.ones(y.size), X, y]), np.random.default_rng(0)
    roots = [np.linalg.qr(rng.permutation(rows), mode="r") for _ in range(21)]
    by_qr = np.median(
        [public_data.digits(np.linalg.solve(R[:-1, :-1], R[:-1, -1]), certified) for R in roots]
    )
    model = in_chunks(LinearRegression(), X, y, chunks)
    assert public_data.digits(np.r_[model.intercept_, model.coef_], certified) > by_qr - 1


def test_large_chunks_and_a_fit_before_them():
    X, y = generated.plain(rows=90_000)
    X[:, 0] += 1e6
    model = in_chunks(LinearRegression().fit(X[:100], y[:100]), X[100:], y[100:], 3)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("solver", ["exact", "sgd"])
def test_memory_does_not_grow_with_rows(solver):
    model, sizes = LinearRegression(solver), []
    for seed in range(12):
        sizes.append(len(pickle.dumps(model.partial_fit(*generated.plain(seed=seed)))))
    assert max(sizes) < 1.5 * sizes[0] < 20_000


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "gd", "sgd", "minibatch"])
@pytest.mark.parametrize(("rows", "chunks"), [(4000, 20), (300, 100)])
def test_one_stream_of_raw_chunks_lands_within_the_sampling_noise(loss, solver, rows, chunks):
    X, y = generated.plain(loss, rows)
    model = in_chunks(generated.estimator(loss, solver), X, y, chunks)
    assert 1e-6 * excess(model, X, y) < X.shape[1] / rows


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_a_stream_sorted_by_its_target_and_one_that_follows_a_fit(solver):
    X, y = generated.plain(rows=3000)
    X, y = X[y.argsort()], np.sort(y)
    assert 1e-6 * excess(in_chunks(LinearRegression(solver), X, y, 30), X, y) < 1e-4
    assert (
        1e-6
        * excess(in_chunks(LinearRegression(solver).fit(X[:2000], y[:2000]), X[2000:], y[2000:], 5), X, y)
        < 1e-4
    )


@pytest.mark.parametrize("rate", ["auto", InverseTime(1, 100)])
def test_pickling_and_weightless_chunks_change_nothing(rate):
    X, y = generated.plain()
    X /= X.std(axis=0)
    straight = in_chunks(LinearRegression("sgd", learning_rate=rate, random_state=3), X, y, 6)
    model = LinearRegression("sgd", learning_rate=rate, random_state=3)
    for rows in np.split(np.arange(300), 6):
        model.partial_fit(X[:9], y[:9], np.zeros(9))
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows])
    assert_array_equal(model.coef_, straight.coef_)


def test_a_schedule_carries_on_across_chunks():
    X, y = generated.plain(rows=30, columns=2)
    X, expected = X / X.std(axis=0), np.zeros(3)
    for t, row in enumerate(np.column_stack([X, np.ones(30)])):
        expected -= 2 / (t + 50) * (row @ expected - y[t]) * row
    model = in_chunks(LinearRegression("sgd", learning_rate=InverseTime(2, 50)), X, y, 30)
    assert_allclose(np.append(model.coef_, model.intercept_), expected)
    with pytest.raises(DivergenceError):
        in_chunks(LinearRegression("sgd", learning_rate=9.0), X, y, 30)


def test_a_refused_chunk_loses_nothing():
    X, y = generated.plain()
    model = LinearRegression().partial_fit(X[:150], y[:150])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:5] * np.nan, y[:5])
    assert_allclose(model.partial_fit(X[150:], y[150:]).coef_, LinearRegression().fit(X, y).coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_chunk_after_a_fit_in_float32_is_near_the_optimum_and_claims_no_more(fit_intercept):
    rng = np.random.default_rng(0)
    X = 0.03 * rng.normal(size=(903, 320)) + rng.normal(size=(903, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(3, size=903)
    model = LinearRegression(fit_intercept=fit_intercept).fit(X[:900], y[:900]).partial_fit(X[900:], y[900:])
    ones = np.column_stack([X, np.full(903, fit_intercept)])
    assert ((model.predict(X) - y) ** 2).sum() == pytest.approx(
        ((ones @ np.linalg.lstsq(ones, y)[0] - y) ** 2).sum(), rel=1e-6
    )
    assert not model.converged_
