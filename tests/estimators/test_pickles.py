"""A pickle holds no training rows, and can still be summarised and taught."""

import copy
import pickle

import generated
import numpy as np
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from steepest import InputError, LinearRegression, LogisticRegression


def drawn(loss, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return X, generated.target(loss, X @ np.resize([1, -1], columns) / columns**0.5, rng)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def leaked(model, X):
    """How many of X's cells are in the pickle, at any alignment."""
    saved = pickle.dumps(model)
    words = [np.frombuffer(saved[at:][: (len(saved) - at) // 8 * 8], np.uint64) for at in range(8)]
    return np.isin(np.ascontiguousarray(X).view(np.uint64), np.concatenate(words)).sum()


def apart(model, whole):
    return np.linalg.norm(model.coef_ - whole.coef_) / np.linalg.norm(whole.coef_)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("shape", [(100, 300), (1500, 250), (20, 50)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_fit_leaves_no_rows_and_little_but_coefficients(loss, shape, container):
    X, y = drawn(loss, *shape)
    model = generated.estimator(loss, alpha=0.05 * (shape[0] < shape[1])).fit(container(X), y)
    assert not leaked(model, X)
    assert len(pickle.dumps(model)) < 15_000 + 12 * model.coef_.nbytes
    assert_array_equal(reloaded(model).predict(X), model.predict(X))


def test_a_probe_of_ten_classes_is_about_its_coefficients():
    X, _ = drawn("squared", 1200, 300)
    model = LogisticRegression(alpha=0.01).fit(X, X[:, :10].argmax(axis=1))
    assert len(pickle.dumps(model)) < 3 * model.coef_.nbytes


@pytest.mark.parametrize("columns", [5, 100])
def test_summaries_survive(columns):
    X, y = drawn("squared", 400, columns)
    model = LinearRegression().fit(X, Y := np.column_stack([y, y**2]))
    loaded = reloaded(reloaded(model))
    for target in (0, 1):
        assert str(loaded.summary(target=target)) == str(model.summary(target=target))
        found, expected = (own.summary(X, Y, errors="hc3", target=target) for own in (loaded, model))
        assert_allclose(found.std_errors, expected.std_errors)
    assert_allclose(*(own.predict(X, interval=0.9, summary=found).upper for own in (loaded, model)))


def test_intervals_of_a_wide_pickle_say_what_they_need():
    X, y = drawn("squared", 400, 100)
    with pytest.raises(InputError, match=r"summary\(X_train, y_train\)"):
        reloaded(LinearRegression().fit(X, y)).predict(X, interval=0.9)


@pytest.mark.parametrize(("columns", "twin"), [(64, reloaded), (100, copy.deepcopy), (100, copy.copy)])
def test_least_squares_goes_on_exactly_from_a_narrow_pickle_or_any_copy(columns, twin):
    X, y = drawn("squared", 400, columns)
    model = twin(LinearRegression().fit(X[:200], y[:200])).partial_fit(X[200:], y[200:])
    assert model.converged_ and apart(model, LinearRegression().fit(X, y)) < 1e-10


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_wider_pickle_goes_on_within_the_sampling_noise(loss):
    X, y = drawn(loss, 4000, 80)
    whole, model = generated.estimator(loss).fit(X, y), generated.estimator(loss).fit(X[:2000], y[:2000])
    before, model = apart(model, whole), reloaded(model)
    for rows in np.split(np.arange(2000, 4000), 2):
        model.partial_fit(X[rows], y[rows])
    assert not model.converged_ and apart(model, whole) < 0.3 * before


@pytest.mark.parametrize("loss", LOSSES)
def test_a_stream_leaves_its_sample_behind_and_goes_on(loss):
    (X, y), model = drawn(loss, 3000, 4), generated.estimator(loss)
    for rows in np.split(np.arange(3000), 6):
        assert not leaked(model.partial_fit(X[rows], y[rows]), X)
        model = reloaded(model)
    assert apart(model, generated.estimator(loss).fit(X, y)) < 0.05


@pytest.mark.parametrize(("loss", "shape"), [("logistic", (2000, 4)), ("squared", (400, 300))])
def test_a_checkpoint_goes_on_as_if_it_had_not_stopped(loss, shape):
    X, y = drawn(loss, *shape)
    first, *rest = np.array_split(np.append(np.arange(100), 100 + y[100:].argsort()), 4)
    straight, saved = (generated.estimator(loss, checkpoint=True).fit(X[first], y[first]) for _ in range(2))
    for rows in rest:
        straight.partial_fit(X[rows], y[rows])
        saved = reloaded(saved).partial_fit(X[rows], y[rows])
    assert_allclose(saved.coef_, straight.coef_, rtol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_no_loss_keeps_anything_for_each_row(loss):
    X, y = drawn(loss, 6000, 4)
    model = generated.estimator(loss).fit(X, y)
    assert not leaked(model, X) and len(pickle.dumps(model)) < 15_000
