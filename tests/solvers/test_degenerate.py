"""Problems at the edge: nothing to learn, nothing stored, or a start that makes no sense."""

import generated
import numpy as np
import pandas as pd
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose
from reference import excess
from scipy import sparse

from steepest import ConvergenceWarning, InputError, LinearRegression, LogisticRegression, PoissonRegression

every_solver = pytest.mark.parametrize("solver", ["auto", "gd", "sgd", "minibatch"])


@every_solver
@pytest.mark.parametrize("loss", LOSSES)
def test_a_sparse_matrix_with_no_entries_leaves_the_intercept(solver, loss):
    _, y = generated.plain(loss, rows=40)
    model = generated.estimator(loss, solver).fit(sparse.csr_array((40, 3)), y)
    assert not model.coef_.any() and excess(model, np.zeros((40, 3)), y) <= 1


@every_solver
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_constant_counts_converge_unless_they_are_zero(solver, alpha):
    X, _ = generated.plain()
    assert_allclose(PoissonRegression(solver, alpha=alpha).fit(X, np.full(300, 3)).predict(X), 3)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        assert PoissonRegression(solver, alpha=alpha).fit(X, np.zeros(300)).predict(X).max() < 0.01


@every_solver
def test_a_warm_start_that_no_longer_fits_the_data(solver):
    X, y = generated.plain("poisson")
    model = PoissonRegression(solver, alpha=0.1, fit_intercept=False, warm_start=True).fit(X, y)
    for changed in (X * [0, 1, 1, 1, 1, 1], X * 1e4):
        assert excess(model.fit(changed, y), changed, y) <= 1


@every_solver
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_a_row_of_weight_zero_may_hold_any_finite_number(solver, loss):
    X, y = generated.plain(loss)
    X[7], y[7] = 1e200, 1e200
    model = generated.estimator(loss, solver).fit(X, y, np.arange(300) != 7)
    assert excess(model, np.delete(X, 7, axis=0), np.delete(y, 7)) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_counts_that_arrive_two_at_a_time(seed):
    rng, model = np.random.default_rng(seed), PoissonRegression()
    X = rng.normal(size=(200, 3))
    y = rng.poisson(np.exp(X @ [0.3, 0.2, -0.3]))
    for rows in np.split(np.arange(200), 100):
        model.partial_fit(X[rows], y[rows])
    assert 1e-6 * excess(model, X, y) < 0.05


def test_huber_on_several_targets_in_chunks():
    X, y = generated.plain()
    model, Y = LinearRegression(loss="huber"), np.column_stack([y, 10 * y])
    model.partial_fit(X[:150], Y[:150]).partial_fit(X[150:], Y[150:])
    assert model.threshold_[1] == pytest.approx(10 * model.threshold_[0], rel=1e-2)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_elastic_net_path_suits_the_targets_unit(unit):
    X, y = generated.plain()
    best = LinearRegression().fit(X, y).score(X, y)
    assert LinearRegression(alpha="cv", l1_ratio=0.5).fit(X, y * unit).score(X, y * unit) > best - 0.02


@pytest.mark.parametrize(
    "odd", [["a", "b", "c"], pd.date_range("2020", periods=3), pd.Series([1, pd.NA, 2], dtype=object)]
)
def test_a_column_that_is_not_numbers_is_named(odd):
    with pytest.raises(InputError, match=r"'odd'.*steepest\.fit"):
        LinearRegression().fit(pd.DataFrame({"x": [1.0, 2, 4], "odd": odd}), [1, 2, 3])


@pytest.mark.parametrize("labels", [["a", None, "b"], pd.array(["a", None, "b"], "string")])
def test_a_missing_label_is_named(labels):
    with pytest.raises(InputError, match="missing label"):
        LogisticRegression().fit([[1], [2], [3]], labels)


@every_solver
def test_a_negligible_ridge_on_repeated_columns_leaves_small_coefficients(solver):
    X, y = generated.plain(columns=1)
    X = X / X.std() * [6e11, 12e11]
    assert np.abs(LinearRegression(solver, alpha=0.4).fit(X, y).coef_ * X.std(axis=0)).max() < 10
