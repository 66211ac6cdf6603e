"""Where larger coefficients always fit better, the culprits are named and the rest of the fit stands."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from made_up_tables import in_small_pieces
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score

import steepest
from steepest import ConvergenceWarning, LinearRegression, LogisticRegression

RARE = pd.DataFrame(
    {
        "x": [*range(1, 11)] * 3 + [4, 6],
        "g": list("a" * 15 + "b" * 15 + "cc"),
        "y": list(map(int, "00101101110001011011010010111111")),
    }
)


def fitted(frame, source, **options):
    if source == "streamed":
        with in_small_pieces(40):
            return steepest.fit(frame, **options)
    return steepest.fit(dd.from_pandas(frame, 3) if source == "dask" else frame, **options)


@pytest.mark.parametrize("source", ["memory", "streamed", "dask"])
@pytest.mark.parametrize("how", [{}, {"formula": "y ~ x + g"}, {"solver": "sgd", "alpha": 0}])
def test_a_rare_separated_level_costs_only_its_own_estimate(source, how, tmp_path):
    fitted(RARE, source, loss="logistic", out=tmp_path / "m.json", **how)
    model = steepest.load(tmp_path / "m.json")
    assert model.converged and model.coefficients["g[c]"] is None and model.separated == ("g[c]",)
    assert model.coefficients["x"] == pytest.approx(0.514401, abs=2e-3 if "solver" in how else 1e-6)
    assert model.std_errors["x"] == pytest.approx(0.196554, abs=1e-6)
    assert "g[c] singles out 2 rows" in " ".join(model.notes) and "separated" in str(model.summary())
    assert model.predict(RARE[-2:]).mean() == pytest.approx(2 / 2.5, abs=1e-3)
    with pytest.warns(UserWarning, match="average level"):
        a, b, new = model.predict({"x": [5] * 3, "g": ["a", "b", "z"]})
    assert min(a, b) < new < max(a, b)


@pytest.mark.parametrize("formula", [None, "y ~ x + g"])
def test_a_separated_baseline_hands_over_to_the_next_level(formula):
    model = steepest.fit(RARE.replace({"g": {"c": "A"}}), loss="logistic", formula=formula)
    plain = steepest.fit(RARE[:30], loss="logistic")
    assert model.baselines == {"g": "a"} and model.separated == ("g[A]",)
    assert model.coefficients == pytest.approx(plain.coefficients | {"g[A]": None})
    assert model.std_errors == pytest.approx(plain.std_errors | {"g[A]": None})


@pytest.mark.parametrize("errors", ["classical", "hc3"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_columns_that_separate_only_together_are_found(errors, wrap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = rng.poisson(np.exp(0.5 * X[:, 0]))
    X[:, 2] = X[:, 1]
    X[:7, 2], y[:7] = X[:7, 1] + rng.uniform(0.5, 2, 7), 0
    model = steepest.PoissonRegression().fit(wrap(X), y)
    summary = model.summary(wrap(X), y, errors=errors)
    peer = steepest.PoissonRegression().fit(X[7:, :2], y[7:]).summary(X[7:, :2], y[7:], errors=errors)
    assert model.converged_ and "x1 and x2 single out 7 rows" in model.notes_[-1] and len(summary.notes) == 1
    assert_allclose(
        [summary.estimates[:2], summary.std_errors[:2]], [peer.estimates[:2], peer.std_errors[:2]]
    )
    assert np.isnan([summary.estimates[2:], summary.std_errors[2:]]).all()
    assert 0.01 < model.predict(wrap(X[:7])).sum() < 1


def test_separation_beside_a_dependent_column():
    frame = RARE.assign(twice=2 * RARE.x)[["x", "twice", "g", "y"]]
    model = steepest.fit(frame, loss="logistic")
    assert model.left_out == ("twice",) and model.separated == ("g[c]",)
    assert model.std_errors["x"] == pytest.approx(0.196554, abs=1e-6)


def many_levels():
    rng = np.random.default_rng(0)
    level, x = np.arange(21_000) // 10, rng.normal(size=21_000)
    y = rng.random(x.size) < 1 / (1 + np.exp(1 - 0.5 * x))
    return level, x, y, np.bincount(level, y)[level] == 0


def test_thousands_of_levels_get_the_same_treatment():
    level, x, y, empty = many_levels()
    frame = pd.DataFrame({"x": x, "g": [f"g{own:04}" for own in level], "y": y})
    model, plain = steepest.fit(frame, loss="logistic"), steepest.fit(frame[~empty], loss="logistic")
    assert model.converged and len(model.separated) == empty.sum() // 10
    assert model.coefficients["x"] == pytest.approx(plain.coefficients["x"], rel=1e-4)
    assert model.std_errors["x"] == pytest.approx(plain.std_errors["x"], rel=1e-6)
    with pytest.warns(UserWarning, match="average level"):
        assert model.predict({"x": [0], "g": ["new"]})[0] == pytest.approx(0.27, abs=0.03)


def test_past_the_whole_hessian_a_combination_of_columns_is_found_too():
    level, x, y, empty = many_levels()
    level, x, y = level[~empty], x[~empty], y[~empty]
    other, y[:4] = x + np.where(np.arange(x.size) < 4, 1.0, 0), True
    levels = sparse.csr_array((np.ones(x.size), (np.arange(x.size), level)), shape=(x.size, 2100))
    model = LogisticRegression().fit(sparse.hstack([levels, np.column_stack([x, other])]).tocsr(), y)
    assert model.converged_ and "x2100 and x2101 single out" in model.notes_[-1]


def test_separable_data_gets_a_penalty_that_predicts_well_in_any_units():
    X, y = load_breast_cancer(return_X_y=True)
    assert -cross_val_score(LogisticRegression(), X, y, scoring="neg_log_loss").mean() < 0.09
    model, other = LogisticRegression().fit(X, y), LogisticRegression().fit(X / X.std(axis=0), y)
    assert model.converged_ and model.alpha_ > 0 and "chosen by cross-validation" in model.notes_[-1]
    assert_allclose(model.predict_proba(X), other.predict_proba(X / X.std(axis=0)), atol=1e-6)
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        assert not LogisticRegression(alpha=0).fit(X, y).converged_


def test_hashed_clicks_are_predicted_as_well_as_by_a_tuned_peer():
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.3, (12_000, 8)) * np.arange(1, 16, 2) % 20_000
    X = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(12_001) * 8), shape=(12_000, 20_000)
    )
    y = rng.random(12_000) < 1 / (1 + np.exp(1 - X @ rng.normal(0, 0.5, 20_000)))
    ours = LogisticRegression().fit(X[:8000], y[:8000]).predict_proba(X[8000:])[:, 1]
    peers = [
        linear_model.LogisticRegression(C=C).fit(X[:8000], y[:8000]).predict_proba(X[8000:])[:, 1]
        for C in (0.1, 0.3, 1)
    ]
    assert log_loss(y[8000:], ours) < 1.01 * min(log_loss(y[8000:], own) for own in peers)
    assert roc_auc_score(y[8000:], ours) > max(roc_auc_score(y[8000:], own) for own in peers) - 0.01


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_a_direction_too_flat_for_the_gradient_does_not_pass_for_convergence(solver, monkeypatch):
    monkeypatch.setattr("steepest.fitting.planner.HESSIAN_COLUMNS", 0)
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(2000, 4)), rng.normal(size=2000)
    X[:, 1] = X[:, 0] + 1e-11 * hidden
    y = rng.poisson(np.exp(0.3 * hidden))
    best = sm.GLM(y, sm.add_constant(np.column_stack([X[:, [0, 2, 3]], hidden])), sm.families.Poisson()).fit()
    model = steepest.PoissonRegression(solver)
    if solver == "auto":
        assert model.fit(X, y).converged_
        assert model.score(X, y) == pytest.approx(1 - best.deviance / best.null_deviance, rel=1e-3)
    else:
        with pytest.warns(ConvergenceWarning, match="nearly dependent.*the solver 'auto'"):
            assert not model.fit(X, y).converged_


def test_exact_dependence_does_not_stop_a_wide_fit_from_converging():
    rng = np.random.default_rng(0)
    codes = rng.integers(1500, size=(20_000, 2)) + np.array([0, 1500])
    X = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(20_001) * 2))
    model = LinearRegression("gd").fit(X, y := X @ rng.normal(size=3000) + rng.normal(size=20_000))
    assert model.converged_ and np.abs(X.T @ (model.predict(X) - y)).max() < 1e-3


def test_coefficients_that_run_away_get_a_penalty_though_no_rows_are_proved_the_cause():
    rng = np.random.default_rng(0)
    X = np.vstack(
        [rng.lognormal(24, 3, (90, 1)) * rng.lognormal(0, 0.3, (90, 7)), rng.lognormal(7, 1, (90, 7))]
    )
    model = LogisticRegression().fit(X, np.arange(180) < 90)
    assert model.converged_ and model.alpha_ > 0
