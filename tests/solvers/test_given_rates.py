"""A rate that the user gives is the textbook update, checked against loops written by hand."""

import generated
import numpy as np
import public_data
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose
from reference import terms
from scipy import sparse

from steepest import DivergenceError, InverseScaling, InverseTime, LinearRegression
from steepest.data.arrays import Arrays

X4, Y4 = np.array([[1.0, 4], [2, 5], [5, 1], [4, 2]]), np.array([19.0, 26, 19, 20])


def four_rows(solver, rate, **options):
    return LinearRegression(solver, learning_rate=rate, fit_intercept=False, **options).fit(
        X4, Y4, coef_init=[1, 1]
    )


@pytest.fixture
def orders(monkeypatch):
    """The rows of each shuffled pass, in the order in which they were handed out."""
    seen, sweep = [], Arrays.sweep

    def spy(self, walk, seed, in_sequence=False):
        def listed(visits, rows):
            visits = list(visits)
            seen.append(np.concatenate([block.row_ids()[order] for block, order in visits]))
            return walk(iter(visits), rows)

        return sweep(self, listed, seed, in_sequence)

    monkeypatch.setattr(Arrays, "sweep", spy)
    return seen


def by_hand(X, y, weights, batches, rate, loss="squared", alpha=0.0, l1_ratio=0.0, standardize=False):
    mean = np.average(X, axis=0, weights=weights) * standardize
    spread = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights)) ** standardize
    Z, coef, bias, weights = (
        (X - mean) / spread,
        np.zeros(X.shape[1]),
        0.0,
        weights / weights[weights > 0].mean(),
    )
    for t, rows in enumerate(batches):
        slopes = weights[rows] * terms(loss, y[rows], Z[rows] @ coef + bias, 0.5)[1]
        coef = coef - rate(t) * (slopes @ Z[rows] / len(rows) + alpha * (1 - l1_ratio) * coef)
        coef = np.sign(coef) * np.maximum(np.abs(coef) - rate(t) * alpha * l1_ratio, 0)
        bias -= rate(t) * slopes.mean()
    return np.append(coef / spread, bias - mean @ (coef / spread))


def test_batch_steps_on_the_four_rows():
    assert_allclose(four_rows("gd", 0.1, max_iter=1, tol=None).coef_, [5.325, 5.8], rtol=1e-15)
    assert_allclose(four_rows("gd", 0.1, max_iter=37, tol=None).coef_, [3.00202645, 4.00202645], atol=5e-9)


def test_divergence_names_the_largest_stable_rate():
    with pytest.raises(DivergenceError, match=r"0\.1096.*standardise"):
        four_rows("gd", 0.11)


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_stochastic_steps_solve_the_four_rows(solver):
    model = four_rows(solver, 0.01, batch_size=2)
    assert model.converged_
    assert_allclose(model.coef_, [3, 4], atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (2, 0), (0.1, 1), (0.2, 0.5)])
def test_updates_match_the_textbook(loss, solver, wrap, standardize, alpha, l1_ratio, orders):
    X, y = generated.plain(loss, rows=61)
    X, weights, rate = X / X.std(axis=0), np.arange(61.0) % 4, InverseTime(1, 80)
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "standardize": standardize}
    model = generated.estimator(
        loss, solver, learning_rate=rate, batch_size=7, max_iter=3, tol=None, **options
    )
    model.set_params(**{generated.FIXED[loss]: 0.5} if loss in generated.FIXED else {}).fit(
        wrap(X), y, weights
    )
    size = {"gd": 61, "sgd": 1, "minibatch": 7}[solver]
    passes = [order[weights[order] > 0] for order in orders or [np.arange(61)] * 3]
    batches = [rows[begin : begin + size] for rows in passes for begin in range(0, rows.size, size)]
    expected = by_hand(X, y, weights, batches, rate, loss, **options)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("order", "CF")
def test_batches_run_on_across_the_pieces_of_a_large_pass(order, orders):
    X, y = generated.plain(rows=300_001, columns=4)
    X, rate = np.asarray(X / X.std(axis=0), order=order), InverseScaling(0.05, 0.25)
    model = LinearRegression("minibatch", learning_rate=rate, batch_size=777, max_iter=1, tol=None).fit(X, y)
    batches = np.split(orders[0], range(777, y.size, 777))
    expected = by_hand(X, y, np.ones(y.size), batches, lambda t: 0.05 / (t + 1) ** 0.25)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, rtol=1e-9)


@pytest.mark.parametrize("rows", [50, 40_003])
def test_each_pass_is_a_fresh_shuffle_of_every_row(rows, orders):
    LinearRegression("sgd", learning_rate=1e-6, max_iter=2, tol=None).fit(*generated.plain(rows=rows))
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(rows))
    assert abs(np.corrcoef([*orders, np.arange(rows)])[np.triu_indices(3, 1)]).max() < 0.4


def test_any_function_is_a_schedule_of_updates_counted_from_zero():
    asked = []
    four_rows("sgd", lambda t: asked.append(t) or 0.01, max_iter=2, tol=None)
    assert sorted(set(asked)) == list(range(8))


def test_a_decaying_schedule_may_overshoot_and_recover():
    model = four_rows("gd", InverseTime(3, 1))
    assert model.converged_ and model.history_.loss.max() > 1e20


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
@pytest.mark.parametrize(("rows", "options"), [(300, {}), (200_000, {"max_iter": 1, "tol": None})])
def test_no_diverged_fit_is_returned_and_the_advice_works(loss, solver, rows, options):
    X, y = generated.plain(loss, rows)
    model = generated.estimator(loss, solver, learning_rate=5.0, **options)
    with pytest.raises(DivergenceError) as caught:
        model.fit(X, y)
    assert not hasattr(model, "coef_")
    model.set_params(learning_rate=0.99 * caught.value.safe_rate, max_iter=3, tol=None).fit(X, y)
    assert model.history_.loss[-1] < model.history_.loss[0]


def test_the_course_spellings_differentiate_the_mean_squared_error(orders):
    X, y = generated.plain(rows=40, columns=2)
    X, ones = X / X.std(axis=0), np.ones(40)
    assert LinearRegression("sgd", learning_rate=9.0).fit_normal(X, y).solver_ == "exact"
    with pytest.warns(UserWarning, match="did not converge in 5 passes"):
        model = LinearRegression().fit_gd(X, y, eta=0.01, n_iters=5)
    assert_allclose(model.history_.path[-1], by_hand(X, y, ones, [np.arange(40)] * 5, lambda t: 0.02))
    assert LinearRegression().fit_gd(X, y, eta=0.1, n_iters=1e4).n_iter_ < 1e4
    for given, (t0, t1) in [({"t0": 2}, (2, 50)), ({"t1": 99}, (5, 99))]:
        orders.clear()
        model = LinearRegression().fit_sgd(X, y, n_iters=3, **given)
        expected = by_hand(X, y, ones, np.concatenate(orders)[:, None], InverseTime(2 * t0, t1))
        assert_allclose(np.append(model.coef_, model.intercept_), expected)
    assert model.n_iter_ == 3 and model.get_params() == LinearRegression().get_params()
    assert LinearRegression().fit_gd(X, y).converged_ and LinearRegression().fit_sgd(X, y).converged_
    with pytest.raises(DivergenceError, match=r"eta under 0\.05479"):
        LinearRegression(fit_intercept=False).fit_gd(X4, Y4, eta=0.06)


@public_data.needed
def test_the_answer_of_andrew_ngs_first_exercise():
    model = LinearRegression("gd", learning_rate=0.01, max_iter=1500, tol=None).fit(
        *public_data.table("ex1data1.txt")
    )
    assert_allclose([model.intercept_, *model.coef_], [-3.6303, 1.1664], atol=5e-5)
    assert not model.converged_


def test_divergence_in_a_rare_column_of_a_large_table_is_seen():
    X, y = generated.plain(rows=200_000)
    X /= X.std(axis=0)
    X[:, 0] = 1e3 * (np.arange(200_000) % 40_000 == 5)
    with pytest.raises(DivergenceError):
        LinearRegression("sgd", learning_rate=1e-3, max_iter=1, tol=None).fit(X, y)
