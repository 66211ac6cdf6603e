"""A solver's name tells the truth, and whatever can be reported can be asked for."""

import generated
import numpy as np
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose
from reference import excess
from scipy import sparse
from sklearn.datasets import load_diabetes

from steepest import InputError, LinearRegression

PENALTIES = [{}, {"alpha": 0.05}, {"alpha": 0.02, "l1_ratio": 1.0}]


def test_gd_steps_along_the_gradient_of_z_scores():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = LinearRegression("gd").fit(X, y)
    history, spread = model.history_, X.std(axis=0)
    downhill = ((X - X.mean(axis=0)) / spread).T @ y / y.size
    assert_allclose(history.path[1, :-1] * spread, history.step[0] * downhill)
    assert model.converged_ and model.n_iter_ > 20 and (np.diff(history.loss) < 0).all()
    assert "momentum" in model.reason_ and "precondition" not in model.reason_


def test_gd_has_a_history_even_on_one_column():
    X, y = generated.plain(columns=1)
    assert 4 <= LinearRegression("gd").fit(X, y).n_iter_ < 30


@pytest.mark.parametrize("solver", ["gd", "coordinate"])
def test_a_preconditioner_takes_over_only_a_hopeless_descent_and_says_so(solver):
    x = np.linspace(1, 2, 100)
    X, y = x[:, None] ** np.arange(1, 7), np.sin(9 * x)
    model = LinearRegression(solver).fit(X, y)
    assert model.converged_ and model.solver_ == solver
    assert model.score(X, y) == pytest.approx(LinearRegression().fit(X, y).score(X, y), abs=1e-6)
    assert "from pass 201 on, preconditioned steps, as they would have taken too long" in model.reason_
    assert "precondition" not in model.set_params(tol=None, max_iter=500).fit(X, y).reason_


def test_coordinate_takes_each_coefficient_in_turn():
    X, y = generated.plain()
    centred, coef = X - X.mean(axis=0), np.zeros(X.shape[1])
    for j, column in enumerate(centred.T):
        coef[j] = column @ (y - centred @ coef) / (column @ column)
    assert_allclose(LinearRegression("coordinate").fit(X, y).history_.path[1, :-1], coef)


def test_newton_takes_one_step_on_a_quadratic_and_cg_one_for_each_column():
    X, y = generated.plain(columns=5)
    exact = LinearRegression().fit(X, y).coef_
    assert_allclose(LinearRegression("newton").fit(X, y).history_.path[1, :-1], exact)
    path = LinearRegression("cg").fit(X, y).history_.path[:, :-1]
    assert_allclose(path[5], exact)
    assert not np.allclose(path[3], exact)


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "coordinate"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_every_loss_and_penalty(solver, loss, penalty, wrap):
    X, y = generated.plain(loss)
    model = generated.estimator(loss, solver, **penalty).fit(wrap(X), y)
    assert model.converged_ and model.solver_ == solver and len(model.history_) == model.n_iter_
    assert excess(model, X, y) <= 1


@pytest.mark.parametrize(("solver", "l1_ratio"), [("cg", 0), ("dual-newton", 0), ("working-set", 1)])
def test_the_solvers_for_one_kind_of_penalty(solver, l1_ratio):
    X, y = generated.plain()
    model = LinearRegression(solver, alpha=0.05, l1_ratio=l1_ratio).fit(X, y)
    assert model.converged_ and model.solver_ == solver and excess(model, X, y) <= 1
    with pytest.raises(InputError, match=f"'{solver}' needs"):
        model.set_params(l1_ratio=1 - l1_ratio).fit(X, y)
