"""Intervals against statsmodels, and their coverage in seeded simulations."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit

from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression


@pytest.mark.parametrize("errors", ["classical", "hc3"])
@pytest.mark.parametrize("fitted", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("asked", [np.asarray, sparse.csr_array])
def test_least_squares_intervals(errors, fitted, asked):
    random = np.random.default_rng(0)
    X, new = random.normal(5, 1, (80, 3)), random.normal(5, 3, (10, 3))
    y = X.sum(axis=1) + random.normal(size=80)
    model = LinearRegression().fit(fitted(X), y)
    summary = None if errors == "classical" else model.summary(fitted(X), y, errors=errors)
    fit = sm.OLS(y, sm.add_constant(X)).fit(cov_type="nonrobust" if summary is None else "HC3", use_t=True)
    expected = fit.get_prediction(sm.add_constant(new)).summary_frame(0.2).drop(columns="mean_se")
    np.testing.assert_allclose(
        np.transpose(model.predict(asked(new), interval=0.8, summary=summary)), expected, 1e-9
    )


@pytest.mark.parametrize(
    ("model", "family"),
    [(LogisticRegression, sm.families.Binomial), (PoissonRegression, sm.families.Poisson)],
)
def test_intervals_for_probabilities_and_rates(model, family):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    y = (random.random(300) < expit(X[:, 0])).astype(int)
    model = model().fit(X, y)
    expected = sm.GLM(y, sm.add_constant(X), family()).fit(tol=1e-14).get_prediction().summary_frame()
    found = model.predict(X, interval=0.95, summary=model.summary(X, y))
    np.testing.assert_allclose(np.transpose(found[:3]), expected.drop(columns="mean_se"), rtol=1e-6)
    with pytest.raises(InputError, match=r"summary\(X"):
        model.predict(X, interval=0.95)


def test_rows_off_a_dependence_get_no_interval():
    random = np.random.default_rng(0)
    X, y = random.normal(100, 1, size=(50, 2)), random.normal(size=50)
    wide = np.column_stack([X, X.sum(axis=1) + 3, np.full(50, 2.0)])
    new = wide[:3] + np.array([[0, 0, 0, 0], [0, 0, 0.01, 0], [0, 0, 0, 0.01]])
    found = LinearRegression().fit(wide, y).predict(new, interval=0.95)
    assert found.upper[0] == pytest.approx(LinearRegression().fit(X, y).predict(X, interval=0.95).upper[0])
    assert np.isnan(found.upper[1:]).all() and np.isfinite(found.prediction).all()


def draw(case, random, rows):
    X = random.normal(size=(rows, 3))
    eta, groups = 0.5 + X @ [0.5, -0.3, 0], np.arange(rows) % 60
    noise = random.normal(size=rows)
    if case == "logistic":
        return LogisticRegression(), X, random.random(rows) < expit(eta), {}
    if case == "poisson":
        return PoissonRegression(), X, random.poisson(np.exp(eta)), {}
    if case == "cluster":
        X += (shared := random.normal(size=(60, 3))[groups])
        y = eta + shared @ [0.5, -0.3, 0] + noise + random.normal(size=60)[groups]
        return LinearRegression(), X, y, {"clusters": groups}
    return (
        LinearRegression(),
        X,
        eta + noise * (1 if case == "classical" else np.abs(X[:, 0])),
        {"errors": case},
    )


@pytest.mark.parametrize(
    ("case", "rows"),
    [("classical", 10), ("hc1", 400), ("hc3", 100), ("cluster", 300), ("logistic", 400), ("poisson", 200)],
)
def test_95_percent_intervals_cover_95_percent(case, rows):
    random, truth, covered = np.random.default_rng(0), np.array([0.5, 0.5, -0.3, 0]), []
    for _ in range(400):
        model, X, y, options = draw(case, random, rows)
        summary = model.fit(X, y).summary(X, y, **options)
        covered.append((summary.lower < truth) & (truth < summary.upper))
    # 1,600 intervals have a standard error of 0.55 points.
    assert np.mean(covered) == pytest.approx(0.95, abs=0.017)


def test_prediction_intervals_cover_new_rows():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        model, X, y, _ = draw("classical", random, 40)
        found = model.fit(X[:12], y[:12]).predict(X[12:], interval=0.95)
        covered.append((found.lower < y[12:]) & (y[12:] < found.upper))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


def test_prediction_intervals_cover_new_counts():
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        X = random.normal(size=(110, 3))
        y = random.poisson(np.exp(7 + X[:, 0] / 4))
        model = PoissonRegression().fit(X[:10], y[:10])
        found = model.predict(X[10:], interval=0.95, summary=model.summary(X[:10], y[:10]))
        covered.append((found.lower <= y[10:]) & (y[10:] <= found.upper))
    assert np.mean(covered) == pytest.approx(0.952, abs=0.015)


@pytest.mark.parametrize("errors", ["classical", "hc1"])
def test_prediction_intervals_cover_overdispersed_counts(errors):
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 2))
    y = random.poisson(random.gamma(np.exp(5 + X[:, 0] / 2) / 4, 4))
    model = PoissonRegression().fit(X[:2000], y[:2000])
    found = model.predict(X[2000:], interval=0.95, summary=model.summary(X[:2000], y[:2000], errors=errors))
    assert np.mean((found.lower <= y[2000:]) & (y[2000:] <= found.upper)) == pytest.approx(0.953, abs=0.01)


@pytest.mark.parametrize(("rows", "columns"), [(300_000, 1), (3000, 200)])
def test_intervals_for_many_rows_and_many_columns(rows, columns):
    random = np.random.default_rng(0)
    X, y, new = (
        random.normal(size=(400, columns)),
        random.normal(size=400),
        random.normal(size=(rows, columns)),
    )
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(new)).conf_int(obs=True)
    np.testing.assert_allclose(
        np.transpose(LinearRegression().fit(X, y).predict(new, interval=0.95)[3:]), expected, atol=1e-9
    )


def test_intervals_follow_a_new_fit():
    model, X, y, _ = draw("classical", np.random.default_rng(0), 50)
    before = model.fit(X, y).predict(X, interval=0.95)
    np.testing.assert_allclose(model.fit(X, 3 * y).predict(X, interval=0.95), 3 * np.array(before))
