"""With nothing set, every solver reaches the optimum of every loss and penalty."""

import generated
import numpy as np
import public_data
import pytest
import reference
from generated import LOSSES
from numpy.testing import assert_allclose, assert_array_equal
from reference import excess
from scipy import sparse

from steepest import ConvergenceWarning, LinearRegression
from steepest.core.settings import DESCENTS
from steepest.solvers import exact

PENALTIES = [
    {},
    {"alpha": 0.05},
    {"alpha": 0.02, "l1_ratio": 1.0},
    {"alpha": 0.03, "l1_ratio": 0.5, "standardize": True},
]


def squared_gap(model, X, y):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    best = np.mean((Z @ np.linalg.lstsq(Z, y - y.mean(), rcond=1e-11)[0] + y.mean() - y) ** 2)
    return (np.mean((model.predict(X) - y) ** 2) - best) / (1e-6 * best + 1e-12 * y.var())


@public_data.needed
@pytest.mark.parametrize("name", public_data.TABLES)
def test_raw_public_tables(name, monkeypatch):
    X, y = public_data.table(name)
    assert LinearRegression().fit(X, y).score(X, y) == pytest.approx(public_data.TABLES[name][-1], abs=1e-10)
    monkeypatch.delattr(exact, "solve")
    for solver in DESCENTS:
        model = LinearRegression(solver).fit(X, y)
        assert (
            model.converged_ and model.solver_ == solver and model.n_iter_ < (430 if solver == "gd" else 30)
        )
        assert squared_gap(model, X, y) <= 1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", *DESCENTS])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_every_loss_and_penalty(loss, solver, penalty, wrap):
    X, y = generated.plain(loss)
    weights = np.arange(y.size) % 3
    model = generated.estimator(loss, solver, **penalty).fit(wrap(X), y, weights)
    assert model.converged_
    assert excess(model, X, y, weights) <= 1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", *DESCENTS])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_loss_and_penalty_knowing_only_the_diagonal(loss, solver, penalty, monkeypatch):
    monkeypatch.setattr("steepest.fitting.planner.HESSIAN_COLUMNS", 0)
    X, y = generated.plain(loss, 600, 12, seed=1)
    model = generated.estimator(loss, solver, **penalty).fit(sparse.csr_array(X), y)
    assert model.converged_
    assert excess(model, X, y) <= 1


def awkward(kind, rng, rows=30_000):
    X = rng.normal(size=(rows, 12)) + rng.normal(size=(rows, 1))
    if kind == "heavy tails":
        X /= np.abs(rng.normal(size=(rows, 1))) + 1e-4
    if kind == "rare indicators":
        X[:, :6] = np.arange(rows)[:, None] % rows < np.arange(1, 7)
    if kind == "nearly dependent":
        X[:, 1:4] = X[:, :1] + X[:, 1:4] * [1e-3, 1e-6, 1e-9]
    if kind == "rare contrast":
        X[:, 1] = X[:, 0] + (np.arange(rows) == 77)
    y = X @ rng.normal(size=12) + rng.normal(size=rows) + 50 * (np.arange(rows) == 77)
    order = np.argsort(y) if kind == "sorted" else slice(None)
    return X[order], y[order]


@pytest.mark.parametrize("solver", DESCENTS)
@pytest.mark.parametrize(
    "kind", ["sorted", "heavy tails", "rare indicators", "nearly dependent", "rare contrast"]
)
def test_data_on_which_descent_stalls(solver, kind):
    X, y = awkward(kind, np.random.default_rng(0))
    model = LinearRegression(solver).fit(X, y)
    assert model.n_iter_ < (440 if solver == "gd" else 40)
    assert squared_gap(model, X, y) <= 1


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_generated_problems_are_never_wrong(first):
    assert {generated.judge(seed) for seed in range(first, first + 20)} <= {"right", "no optimum"}


@pytest.mark.parametrize("loss", sorted(set(LOSSES) - {"squared", "huber", "logistic", "poisson"}))
def test_generated_problems_of_every_other_family_are_never_wrong(loss):
    assert {generated.judge(seed, loss) for seed in range(40)} <= {"right", "no optimum"}


@pytest.mark.parametrize("seed", [-1, -2, -48, -74, -75, -77, -176, -197])
def test_generated_problems_with_more_columns_than_rows_converge(seed):
    assert generated.judge(seed) == "right"


@pytest.mark.parametrize("seed", [675, 2788, 2912, 5731, 14634, 15323])
def test_rows_that_a_step_has_thrown_far_out_still_show_that_there_is_no_optimum(seed):
    model, X, y, weights, *_ = generated.draw(seed)
    assert (
        reference.Reference(X, y, weights, model._objective().loss, fit_intercept=model.fit_intercept)
        .separated()
        .any()
    )
    assert generated.judge(seed) in ("no optimum", "right")


def test_one_outlying_row_is_not_taken_for_a_group_with_no_optimum():
    assert generated.judge(14735) == "right"


@pytest.mark.parametrize("batch_size", [1, 2, 50, 10**6])
def test_any_batch_size_converges(batch_size):
    X, y = generated.plain()
    assert squared_gap(LinearRegression("minibatch", batch_size=batch_size).fit(X, y), X, y) <= 1


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
@pytest.mark.usefixtures("eager_threads")
def test_the_seed_fixes_the_result(solver):
    X, y = generated.plain(rows=80_000)
    first, again, other = (
        LinearRegression(solver, random_state=seed, n_jobs=2).fit(X, y) for seed in (1, 1, 2)
    )
    assert_array_equal(first.coef_, again.coef_)
    assert not np.array_equal(first.coef_, other.coef_)


@pytest.mark.parametrize("solver", DESCENTS)
def test_history_follows_the_objective(solver):
    X, y = generated.plain()
    model = LinearRegression(solver, tol=None, max_iter=30).fit(X, y)
    history = model.history_
    assert model.n_iter_ == len(history) == 30 and model.converged_
    residuals = history.path[1:, :-1] @ X.T + history.path[1:, -1:] - y
    assert_allclose(history.loss, (residuals**2).mean(axis=1) / 2)
    gradients = np.column_stack([residuals @ X, residuals.sum(axis=1)]) / y.size
    assert_allclose(history.gradient_norm, np.linalg.norm(gradients, axis=1), atol=1e-9)


def test_stopping_short_is_said():
    X, y = generated.plain()
    with pytest.warns(ConvergenceWarning, match="sgd did not converge in 1 pass"):
        assert not LinearRegression("sgd", max_iter=1).fit(X, y).converged_


def test_sgd_on_hundreds_of_correlated_columns():
    X, y = generated.plain(rows=1500, columns=510)
    assert squared_gap(LinearRegression("sgd").fit(X, y), X, y) <= 1
