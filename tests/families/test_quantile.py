"""Quantile regression reaches the linear programme's optimum, and knows how sure it is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import linprog

import steepest
from steepest import ConvergenceWarning, InputError, LinearRegression
from steepest.solvers import narrowing


def pinball(residuals, quantile, weights=None):
    return np.average(np.maximum(quantile * residuals, (quantile - 1) * residuals), weights=weights)


def optimum(X, y, quantile, weights=None):
    """J*, as the value of the dual programme."""
    weights, Z = np.ones(y.size) if weights is None else weights, np.column_stack([X, np.ones(y.size)])
    bounds = np.outer(weights, [quantile - 1, quantile])
    return -linprog(-y, A_eq=Z.T, b_eq=np.zeros(Z.shape[1]), bounds=bounds).fun / weights.sum()


def awkward(kind, rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    noise = rng.standard_t(3, rows) * (1 + np.abs(X[:, 0]))
    if kind in ("ties", "mostly zero"):
        X = rng.integers(0, 3, X.shape).astype(float)
    if kind == "rare levels":
        X = np.column_stack([X, np.eye(rows, 24)[:, ::-1].reshape(rows, 6, 4).sum(axis=2)])
    if kind == "far rows":
        X /= np.abs(rng.normal(size=(rows, 1))) + 1e-3
    y = X[:, :4] @ [1, -2, 0.5, 0] + noise * (rng.random(rows) < 0.3 if kind == "mostly exact" else 1)
    y = {"ties": y.round(), "mostly zero": (y.round() - 3).clip(0)}.get(kind, y)
    order = y.argsort() if kind == "sorted" else slice(None)
    return X[order], y[order]


KINDS = ["plain", "ties", "mostly zero", "mostly exact", "rare levels", "far rows", "sorted"]


@pytest.mark.parametrize("unit", [1, 1e-8, 1e12])
def test_the_fit_is_a_vertex_in_any_units(unit):
    y = unit * np.array([2, 1, 7, 4, 12, 6, 20, 9, 13])
    model = steepest.fit({"x": np.arange(1, 10), "y": y}, loss="quantile", quantile=0.25)
    assert_allclose([model.intercept, model.coefficients["x"]], [-5 / 3 * unit, 4 / 3 * unit], rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("quantile", [0.003, 0.5, 0.9])
def test_every_solver_reaches_the_linear_programmes_optimum(kind, quantile):
    (X, y), weights = awkward(kind, 400), np.arange(400.0) % 4
    least = optimum(X, y, quantile, weights)
    for solver in ("auto", "gd", "sgd", "minibatch"):
        model = LinearRegression(solver, loss="quantile", quantile=quantile).fit(X, y, weights)
        assert model.converged_
        found = pinball(y - model.predict(X), quantile, weights)
        assert found == pytest.approx(least, rel=1e-8 if solver == "auto" else 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_near_the_fit_finish_it(kind, monkeypatch):
    (X, y), held, gather = awkward(kind, 9000), [], narrowing.globbed
    monkeypatch.setattr(narrowing, "globbed", lambda *given: held.append(gather(*given)) or held[-1])
    least = optimum(X, y, 0.8)
    for rows in (X, sparse.csr_array(X)):
        model = LinearRegression(loss="quantile", quantile=0.8).fit(rows, y)
        assert model.converged_ and pinball(y - model.predict(X), 0.8) == pytest.approx(least, rel=1e-8)
    assert all(own.data.shape.rows < 1200 for own in held if own)
    assert any(held) or kind in ("ties", "mostly zero", "mostly exact")


@pytest.mark.parametrize("kind", KINDS)
def test_the_lower_bound_is_one(kind, monkeypatch):
    """Even far from the optimum, where Newton's step pushes multipliers out of their box."""
    (X, y), bounds, own = awkward(kind, 300), [], narrowing.duality.lower_bound
    monkeypatch.setattr(
        narrowing.duality, "lower_bound", lambda *given: bounds.append(own(*given)) or bounds[-1]
    )
    monkeypatch.setattr(narrowing, "_SETTLED", 1e3)
    for tol in (10, 0.1, 1e-3):
        LinearRegression(loss="quantile", quantile=0.3, tol=tol).fit(X, y)
    assert 0.99 < max(bounds) / optimum(X, y, 0.3) <= 1 + 1e-9


def test_convergence_is_never_assumed(monkeypatch):
    monkeypatch.setattr(narrowing.duality, "lower_bound", lambda *_: 0.0)
    with pytest.warns(ConvergenceWarning):
        assert not LinearRegression(loss="quantile").fit(*awkward("plain", 100)).converged_


def test_far_outliers_do_not_move_the_fit():
    X, y = awkward("plain", 500)
    near, far = (LinearRegression(loss="quantile").fit(X, y + own * (y > 8)) for own in (0, 1e9))
    assert (y > near.predict(X))[y > 8].all()
    assert_allclose(far.coef_, near.coef_, atol=1e-5)


def test_errors_are_powells_sandwich(tmp_path):
    (X, y), z = awkward("plain", 2000), stats.norm.ppf(0.75)
    table = {"y": y} | {f"x{at}": own for at, own in enumerate(X.T)}
    files = {"out": tmp_path / "m.json", "report": tmp_path / "r.html"}
    steepest.fit(table, "y", loss="quantile", quantile=0.75, **files)
    model, Z = steepest.load(files["out"]), np.column_stack([np.ones(y.size), X])
    residuals = y - model.predict(table)
    reach = (1.5 * 1.959964**2 * stats.norm.pdf(z) ** 2 / (2 * z * z + 1) / y.size) ** (1 / 3)
    bandwidth = np.ptp(stats.norm.ppf([0.75 - reach, 0.75 + reach])) * stats.iqr(residuals) / 1.34
    bread = np.linalg.inv(Z.T * stats.norm.pdf(residuals, scale=bandwidth) @ Z)
    errors = np.sqrt(np.diag(0.75 * 0.25 * bread @ Z.T @ Z @ bread))
    assert_allclose(model.summary().std_errors, errors, rtol=0.02)
    robust = steepest.fit(table, "y", loss="quantile", quantile=0.75, errors="hc1")
    assert_allclose(robust.summary().std_errors, errors, rtol=0.1)
    assert model.scores["pinball"] == pytest.approx(pinball(residuals, 0.75))
    assert model.scores["below"] == pytest.approx(0.75, abs=0.003)
    null = pinball(y - np.quantile(y, 0.75), 0.75)
    assert model.summary().statistics["pseudo_r2"] == pytest.approx(1 - model.scores["pinball"] / null)
    bounds = model.predict(table, interval=0.9)
    assert bounds.lower is None and (bounds.mean_lower < bounds.prediction).all()
    assert "Quantile: 0.75" in files["report"].read_text(encoding="utf-8")


def test_intervals_cover_where_the_spread_varies():
    rng, truth, covered = (
        np.random.default_rng(0),
        np.array([0, 1]) + stats.norm.ppf(0.8) * np.array([1, 2]),
        [],
    )
    for _ in range(100):
        x = rng.random((500, 1))
        y = x[:, 0] + (1 + 2 * x[:, 0]) * rng.normal(size=500)
        summary = LinearRegression(loss="quantile", quantile=0.8).fit(x, y).summary(x, y, level=0.9)
        covered.append((summary.lower < truth) & (truth < summary.upper))
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.07)


def test_ties_and_perfect_fits_are_noted():
    X, y = awkward("mostly zero", 500)
    assert "many ties" in " ".join(LinearRegression(loss="quantile").fit(X, y).summary(X, y).notes)
    perfect = steepest.fit({"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}, loss="quantile")
    assert perfect.converged and perfect.coefficients["x"] == pytest.approx(2, rel=1e-10)
    assert "no residual is left" in perfect.notes[-1]


def test_the_quantile_is_checked():
    X, y = awkward("plain", 20)
    with pytest.raises(InputError, match="between 0 and 1, exclusive; got 90"):
        LinearRegression(loss="quantile", quantile=90).fit(X, y)
    with pytest.raises(InputError, match="quantile needs --loss quantile"):
        LinearRegression(quantile=0.9).fit(X, y)
