"""Errors against a baseline class, and what happens where some class has no optimum."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special
from several_classes import classes_of
from sklearn.datasets import load_iris

import steepest
from steepest import LogisticRegression
from steepest.fitting import planner


def mnlogit(X, y, **more):
    return sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-13, maxiter=200, **more)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_errors_and_statistics_are_statsmodels(solver, wrap):
    X, y = classes_of()
    summary, peer = LogisticRegression(solver).fit(wrap(X), y).summary(wrap(X), y), mnlogit(X, y)
    assert summary.terms[:2] == ["1: (intercept)", "1: x0"] and "against 0" in summary.about[0]
    assert_allclose(summary.estimates, peer.params.T.ravel(), atol=1e-7 if solver == "auto" else 1e-2)
    assert_allclose(summary.std_errors, peer.bse.T.ravel(), rtol=1e-6)
    for ours, theirs in {
        "log_likelihood": "llf",
        "aic": "aic",
        "chi2": "llr",
        "df_model": "df_model",
    }.items():
        assert summary.statistics[ours] == pytest.approx(getattr(peer, theirs))


@pytest.mark.parametrize("errors", ["hc1", "hc3", "cluster", "two ways"])
def test_robust_errors_are_the_textbooks(errors):
    (X, y), rng = classes_of(300, 3, 3), np.random.default_rng(1)
    peer, Z, ways = mnlogit(X, y), sm.add_constant(X), rng.integers(40, size=(300, 2))
    bread, scores, mean = (
        peer.cov_params(),
        peer.model.score_obs(peer.params.ravel("F")),
        peer.predict()[:, 1:],
    )

    def by(keys):
        sums = np.array([scores[keys == key].sum(axis=0) for key in np.unique(keys)])
        return sums.T @ sums * 40 / 39 * 299 / 292

    if errors == "hc3":  # One Newton step from the fit to the fit without each row.
        own = [np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z)) for p, z in zip(mean, Z, strict=True)]
        moves = np.linalg.solve(np.linalg.inv(bread) - own, scores[:, :, None])[:, :, 0]
        expected = moves.T @ moves
    else:
        meat = scores.T @ scores * 300 / 292 if errors == "hc1" else by(ways[:, 0])
        meat = meat + by(ways[:, 1]) - by(ways @ [100, 1]) if errors == "two ways" else meat
        expected = bread @ meat @ bread
    asked = {"cluster": {"clusters": ways[:, 0]}, "two ways": {"clusters": ways}}.get(
        errors, {"errors": errors}
    )
    summary = LogisticRegression().fit(X, y).summary(X, y, **asked)
    assert_allclose(summary.std_errors, np.sqrt(expected.diagonal()), rtol=1e-6)
    slopes, tested = peer.params[1:].T.ravel(), np.flatnonzero(np.arange(8) % 4)
    assert summary.statistics["chi2"] == pytest.approx(
        slopes @ np.linalg.solve(expected[tested][:, tested], slopes)
    )


def test_intervals_follow_the_delta_method_on_each_log_odds():
    X, y = classes_of(300, 3, 3)
    model, peer = LogisticRegression().fit(X, y), mnlogit(X, y)
    found, at = model.predict(X[:9], interval=0.9, summary=model.summary(X, y)), peer.params.ravel("F")

    def odds(parameters):
        return special.logit(peer.model.predict(parameters.reshape(4, 2, order="F"))[:9])

    slopes = np.stack([(odds(at + own) - odds(at - own)) / 2e-6 for own in 1e-6 * np.eye(8)], axis=2)
    half = special.ndtri(0.95) * np.sqrt((slopes @ peer.cov_params() * slopes).sum(axis=2))
    assert_allclose(found[:3], special.expit([odds(at), odds(at) - half, odds(at) + half]), rtol=1e-6)


def test_a_class_without_weight_and_a_repeated_column_leave_the_other_errors_alone():
    X, y = classes_of()
    weights, twice = 1.0 * (y != 0), np.column_stack([X, 2 * X[:, 0]])
    summary = LogisticRegression().fit(twice, y, weights).summary(twice, y, weights)
    found = summary.std_errors.reshape(2, 7)
    assert "against 1" in summary.about[0] and np.isnan(found[:, [1, 6]]).all()
    assert_allclose(
        found[:, [0, 2, 3, 4, 5]], mnlogit(X[y > 0], y[y > 0]).bse.T[:, [0, 2, 3, 4, 5]], rtol=1e-6
    )


def test_iris_takes_a_penalty_unless_alpha_is_given():
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression().fit(X, y)
    assert model.converged_ and model.alpha_ > 0 and model.score(X, y) > 0.96
    assert "150 rows" in model.notes_[-1] and "cross-validation" in model.notes_[-1]
    with pytest.warns(steepest.ConvergenceWarning, match="no optimum"):
        assert not LogisticRegression(alpha=0).fit(X, y).converged_


@pytest.mark.parametrize("route", ["joint", "kronecker", "diagonal", "sgd"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_level_that_lacks_a_class_leaves_the_other_estimates_at_their_limit(route, wrap, monkeypatch):
    X, y = classes_of(500, 3, 3)
    level = (np.arange(500) < 40) & (y != 2)
    X = np.column_stack([X, level])
    if route in ("kronecker", "diagonal"):
        monkeypatch.setattr(planner, "_joint_passes", lambda *_: np.inf)
        monkeypatch.setattr(planner, "HESSIAN_COLUMNS", 2000 * (route == "kronecker"))
    model = LogisticRegression("sgd" if route == "sgd" else "auto", tol=1e-10).fit(wrap(X), y)
    assert model.converged_ and not model.alpha_ and f"x3 singles out {level.sum()} rows" in model.notes_[-1]
    assert model.predict_proba(X)[level, 2].sum() == pytest.approx(0.5, abs=0.01)
    with pytest.warns(sm.tools.sm_exceptions.ConvergenceWarning):
        peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, maxiter=25)
    summary = model.summary(wrap(X), y)
    assert summary.absent == {"2: x3": "separated"}
    assert_allclose(summary.estimates[:-1], peer.params.T.ravel()[:-1], atol=1e-4)
    assert_allclose(summary.std_errors[:-1], peer.bse.T.ravel()[:-1], rtol=1e-5)


def test_a_combination_of_columns_that_rules_out_a_class_is_found():
    X, y = classes_of(500, 3, 3)
    level = (np.arange(500) < 40) & (y != 2)
    X = np.column_stack([X, X[:, 0] + level * np.linspace(1, 9, 500)])
    model = LogisticRegression().fit(X, y)
    assert model.converged_ and f"x0 and x3 single out {level.sum()} rows" in model.notes_[-1]
