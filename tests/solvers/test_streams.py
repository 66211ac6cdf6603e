"""partial_fit on streams that are sorted, that hold an extreme row, that follow a fit, or that drift."""

import pickle
from functools import partial

import generated
import numpy as np
import pytest
from generated import LOSSES
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression
from steepest.fitting import planner


def streamed(model, X, y, cuts, start=0, weights=None):
    classes = {"classes": np.unique(y)} if hasattr(model, "predict_proba") else {}
    for rows in np.array_split(np.arange(start, len(y)), cuts):
        model.partial_fit(
            X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **classes
        )
    return model


def drawn(loss, rows, columns=4, size=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return X, generated.target(loss, X @ np.resize([size, -size], columns) / columns**0.5, rng)


def apart(model, whole):
    return np.linalg.norm(model.coef_ - whole.coef_) / np.linalg.norm(whole.coef_)


@pytest.mark.parametrize("loss", LOSSES)
def test_more_rows_after_a_fit_with_fewer_rows_than_columns(loss):
    (X, y), make = drawn(loss, 450, 300), partial(generated.estimator, loss, alpha=0.05)
    assert apart(streamed(make().fit(X[:250], y[:250]), X, y, 1, 250), make().fit(X, y)) < 0.1


def test_least_squares_after_such_a_fit_is_exact():
    X, y = drawn("squared", 450, 300)
    model = LinearRegression().fit(given := X[:250].copy(), y[:250])
    given[:] = 0
    assert streamed(model, X, y, 2, 250).converged_
    assert apart(model, LinearRegression().fit(X, y)) < 1e-9


def test_a_penalty_that_the_fit_chose_is_outweighed_by_more_rows():
    X, y = drawn("logistic", 120, 50, size=5)
    model = LogisticRegression().fit(X[:40], y[:40])
    alpha = model.alpha_
    assert streamed(model, X, y, 2, 40).alpha_ == pytest.approx(alpha / 3)
    assert apart(model, LogisticRegression(alpha=alpha / 3).fit(X, y)) < 0.3


@pytest.mark.parametrize(("room", "within"), [(8000, 0.03), (1500, 0.15)])
@pytest.mark.parametrize("loss", LOSSES)
def test_chunks_sorted_by_their_target(loss, room, within, monkeypatch):
    monkeypatch.setattr(planner, "RESERVOIR_ROWS", room)
    X, y = drawn(loss, 5000)
    order = y.argsort(kind="stable")
    model = streamed(generated.estimator(loss), X[order], y[order], 20)
    assert apart(model, generated.estimator(loss).fit(X, y)) < within
    assert len(pickle.dumps(model)) < 120 * room


@pytest.mark.parametrize(("fitted", "at"), [(0, 5), (0, 3000), (3000, 3000), (3000, 5000)])
def test_one_extreme_count(fitted, at):
    X, y = drawn("poisson", 6000)
    y[at] = 1e6
    whole = PoissonRegression().fit(X, y)
    model = PoissonRegression().fit(X[:fitted], y[:fitted]) if fitted else PoissonRegression()
    assert streamed(model, X, y, 12, fitted).score(X, y) > whole.score(X, y) - 0.01


def test_one_far_row_among_dense_and_sparse_chunks():
    X, y = drawn("logistic", 3000)
    X[5], y[5] = [1e6, -1e6, 1e6, -1e6], 1
    model = LogisticRegression("sgd")
    for at, rows in enumerate(np.array_split(np.arange(3000), 10)):
        model.partial_fit(sparse.csr_array(X[rows]) if at % 3 == 2 else X[rows], y[rows], classes=[0, 1])
    assert apart(model, LogisticRegression().fit(X, y)) < 0.05


@given(st.sets(st.integers(1, 79), max_size=12), st.floats(5, 500), st.sampled_from([0.0, 0.1]))
def test_forgetting_is_a_weighted_fit_whatever_the_chunks(cuts, half_life, alpha):
    (X, y), weights = drawn("squared", 80), np.arange(80.0) % 3
    later = (weights > 0)[::-1].cumsum()[::-1] - 1
    whole = LinearRegression(alpha=alpha).fit(X, y, weights * 0.5 ** (later / half_life))
    model = streamed(LinearRegression(alpha=alpha, half_life=half_life), X, y, sorted(cuts), 0, weights)
    assert_allclose([*model.coef_, model.intercept_], [*whole.coef_, whole.intercept_], rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_slope_that_flips_is_followed(loss, solver):
    X, y = drawn(loss, 8000)
    X[4000:] *= -1
    model = generated.estimator(loss, solver, half_life=500).fit(X[:1000], y[:1000])
    whole = generated.estimator(loss).fit(X, y, sample_weight=0.5 ** (np.arange(8000)[::-1] / 500))
    assert apart(streamed(model, X, y, 35, 1000), whole) < 0.1


@pytest.mark.parametrize("solver", ["auto", "minibatch"])
def test_a_chunk_may_be_thousands_of_half_lives_long(solver):
    X, y = drawn("squared", 120_000, 2)
    whole = LinearRegression().fit(X[-2000:], y[-2000:], 0.5 ** (np.arange(2000)[::-1] / 20))
    assert apart(streamed(LinearRegression(solver, half_life=20), X, y, 4), whole) < 0.01


@pytest.mark.parametrize("options", [{"half_life": 0}, {"half_life": 10, "learning_rate": 0.1}])
def test_a_half_life_that_cannot_be_kept_is_refused(options):
    with pytest.raises(InputError, match="half_life"):
        LinearRegression("sgd", **options).partial_fit(*drawn("squared", 10))
