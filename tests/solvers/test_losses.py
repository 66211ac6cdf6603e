import generated
import numpy as np
import public_data
import pytest
import statsmodels.api as sm
from generated import LOSSES
from numpy.testing import assert_allclose
from reference import excess
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.datasets import load_svmlight_file

from steepest import ConvergenceWarning, LinearRegression, LogisticRegression, PoissonRegression

SOLVERS = ["auto", "gd", "sgd", "minibatch"]


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_slope_and_curvature_are_the_derivatives_of_the_value(loss):
    rng = np.random.default_rng(0)
    eta = 2 * rng.normal(size=200)
    y = generated.target(loss.name, rng.normal(size=200), rng)
    below, at, above = (
        np.array(np.broadcast_arrays(*loss.with_parameter(0.7).terms(y, eta + step)))
        for step in (-1e-6, 0, 1e-6)
    )
    assert_allclose((above - below)[:2] / 2e-6, at[1:], atol=1e-6)
    assert at[0].min() >= 0 and at[2].max() <= loss.max_curvature
    assert_allclose(loss.link.of(loss.link.inverse(eta)), eta)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("shape", [(200, 12), (40, 300)])
def test_elastic_net_has_the_zeros_of_scikit_learn(solver, l1_ratio, shape):
    X, y = generated.plain("squared", *shape)
    X /= X.std(axis=0)
    model = LinearRegression(solver, alpha=0.1, l1_ratio=l1_ratio).fit(X, y)
    peer = linear_model.ElasticNet(0.1, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6).fit(X, y)
    assert (model.coef_ == 0).tolist() == (peer.coef_ == 0).tolist()
    assert_allclose(model.coef_, peer.coef_, atol=1e-7 if solver == "auto" else 2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_lasso_on_thousands_of_columns(solver):
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 2500), density=0.03, rng=rng).tocsr()
    y = X[:, :20].sum(axis=1) + 0.1 * rng.normal(size=400)
    model = LinearRegression(solver, alpha=2e-3, l1_ratio=1).fit(X, y)
    peer = linear_model.Lasso(2e-3, tol=1e-13, max_iter=10**5).fit(X.toarray(), y)
    ours, best = (np.mean((m.predict(X) - y) ** 2) / 2 + 2e-3 * np.abs(m.coef_).sum() for m in (model, peer))
    assert ours <= best * (1 + 1e-6) and np.count_nonzero(model.coef_) == np.count_nonzero(peer.coef_)


@pytest.mark.parametrize("solver", SOLVERS)
def test_hubers_threshold_follows_the_residuals_as_in_statsmodels(solver):
    X, y = generated.plain(rows=501)
    y[::25] += 1e6
    model = LinearRegression(solver, loss="huber").fit(X, y)
    peer = sm.RLM(y, sm.add_constant(X), sm.robust.norms.HuberT(1.345)).fit(
        tol=1e-13, maxiter=500, conv="coefs"
    )
    assert model.threshold_ == pytest.approx(1.345 * peer.scale, rel=1e-6 if solver == "auto" else 1e-2)
    assert_allclose(model.predict(X), peer.fittedvalues, atol=1e-6 if solver == "auto" else 2e-2)
    assert LinearRegression(solver, loss="huber", threshold=0.2).fit(X, y).threshold_ == 0.2


def test_the_median_is_exact_when_the_residuals_cannot_be_held(monkeypatch):
    X, y = generated.plain(rows=500)
    weights = 1 + np.arange(500) % 3
    held = LinearRegression(loss="huber").fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    monkeypatch.setattr("steepest.data.medians._HELD", 5)
    assert LinearRegression(loss="huber").fit(X, y, weights).threshold_ == pytest.approx(
        held.threshold_, rel=1e-8
    )


@public_data.needed
def test_logistic_coefficients_of_the_public_table():
    table = np.loadtxt(public_data.FOLDER / "tables" / "ex2data1.txt", delimiter=",")
    model = LogisticRegression().fit(table[:, :2], table[:, 2])
    assert_allclose(
        [*model.intercept_, *model.coef_[0]], [-25.16133357, 0.20623171, 0.20147160], atol=6e-9, rtol=0
    )


@public_data.needed
@pytest.mark.parametrize("solver", SOLVERS)
def test_sparse_logistic_ridge_reaches_the_objective_of_scikit_learn(solver):
    X, y = load_svmlight_file(public_data.FOLDER / "tables" / "a9a")
    peer = linear_model.LogisticRegression(C=1 / (y.size * 1e-4), solver="newton-cholesky", tol=1e-10).fit(
        X, y
    )
    model = LogisticRegression(solver, alpha=1e-4).fit(X, y)
    ours, best = (metrics.log_loss(y, m.predict_proba(X)) + 5e-5 * (m.coef_**2).sum() for m in (model, peer))
    assert ours <= best * (1 + 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_poisson_with_exposure_matches_statsmodels(solver):
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(400, 3)) * [1, 100, 0.01], 10 ** rng.uniform(3, 6, 400)
    y = rng.poisson(exposure * np.exp(X @ [0.3, 0.002, 20] - 9))
    model = PoissonRegression(solver).fit(X, y, exposure=exposure)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit(tol=1e-13)
    assert excess(model, X, y, offset=np.log(exposure)) <= 1
    assert_allclose(
        model.predict(X, offset=np.log(exposure)), peer.mu, rtol=1e-9 if solver == "auto" else 1e-3
    )
    assert model.score(X, y, exposure=exposure) == pytest.approx(1 - peer.deviance / peer.null_deviance)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_rare_group_that_lies_wholly_past_the_threshold_keeps_its_effect(solver):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200), np.arange(200) < 4])
    model = generated.estimator("huber", solver, alpha=0.01, l1_ratio=0.5, standardize=True)
    assert 8 < model.fit(X, X @ [1, 10] + rng.normal(size=200)).coef_[1] < 11


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rows", [60, 40_000])
@pytest.mark.parametrize("kind", ["separable", "one group separable", "a level of zeros"])
def test_a_problem_with_no_optimum_says_so_and_still_predicts(solver, rows, kind):
    loss = "poisson" if "zeros" in kind else "logistic"
    X, y = generated.plain(loss, rows, 3)
    X[:, 0] = np.arange(rows) % 20 == 3
    y = (X[:, 1] > np.median(X[:, 1])) * 1.0 if kind == "separable" else y * (X[:, 0] == 0)
    if kind == "separable":
        with pytest.warns(ConvergenceWarning, match="no optimum"):
            model = generated.estimator(loss, solver, alpha=0).fit(X, y)
        assert not model.converged_ and np.isfinite(model.coef_).all()
        assert_allclose(model.predict(X), y, atol=1e-3)
    else:
        model, chosen = generated.estimator(loss, solver).fit(X, y), X[:, 0] == 1
        assert model.converged_ and f"x0 singles out {rows // 20:,} rows" in model.notes_[-1]
        assert excess(model, X[~chosen], y[~chosen]) <= 1
        means = model.predict(X[chosen]) if "zeros" in kind else model.predict_proba(X[chosen])[:, 1]
        assert means.sum() == pytest.approx(0.5, rel=0.2)
    assert generated.estimator(loss, solver, alpha=1e-3).fit(X, y).converged_


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("label", [0, 1])
def test_extreme_margins_neither_overflow_nor_pass_for_separation(solver, label):
    X, y = generated.plain("logistic", columns=2)
    X[5, 0], y[5] = 1e7 * X[:, 0].std(), label
    model = LogisticRegression(solver).fit(X, y)
    assert excess(model, X, y) <= 1
    far = np.array([[1e30, 1e30], [-1e30, -1e30]])
    assert sorted(model.predict_proba(far).ravel()) == [0, 0, 1, 1]
    assert np.isfinite(model.predict_log_proba(far)).all()
