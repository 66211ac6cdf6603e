"""Where there is no standard error, what is said instead, and how a summary is shown."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from statsmodels.stats.outliers_influence import variance_inflation_factor

from steepest import ConvergenceWarning, InputError, LinearRegression, LogisticRegression, PoissonRegression


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "c"])
    return X, (X.a - X.b + random.normal(size=200)).to_numpy()


def lacking(summary):
    return [term for term, error in zip(summary.terms, summary.std_errors, strict=True) if np.isnan(error)]


def said(summary):
    return " ".join(summary.notes)


def test_a_plain_fit_has_nothing_to_report(rows):
    summary = LinearRegression().fit(*rows).summary()
    assert summary.notes == [] and lacking(summary) == []
    for word in (
        "Std. error",
        "R²",
        "adjusted R²",
        "F ",
        "residual error",
        "Log-likelihood",
        "AIC",
        "200 used",
    ):
        assert word in str(summary)


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (LinearRegression(alpha=0.1), "penalty"),
        (LinearRegression(alpha="cv", l1_ratio=1), "penalty"),
        (LinearRegression(loss="huber"), "Huber"),
        (LinearRegression("gd", learning_rate=0.01, max_iter=3, tol=None), "optimum"),
        (LinearRegression(early_stopping=True), "optimum"),
    ],
)
def test_fits_without_errors_say_why(rows, model, why):
    summary = model.fit(*rows).summary(*rows)
    assert lacking(summary) == summary.terms and why in said(summary) and "Std. error" not in str(summary)
    with pytest.raises(InputError, match=why):
        model.predict(rows[0], interval=0.95, summary=summary)


def test_separable_classes_have_no_errors(rows):
    X, y = rows[0], rows[0].a > 0
    with pytest.warns(ConvergenceWarning):
        summary = LogisticRegression(alpha=0).fit(X, y).summary(X, y)
    assert lacking(summary) == summary.terms and "separable" in said(summary)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("errors", ["classical", "hc1", "hc3"])
def test_no_degrees_of_freedom(rows, count, errors):
    X, y = rows[0][:count], rows[1][:count]
    summary = LinearRegression().fit(X, y).summary(X, y, errors=errors)
    assert lacking(summary) == summary.terms and "degrees of freedom" in said(summary)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("shift", [0, 7])
def test_dependent_columns_lose_their_errors_and_others_keep_theirs(rows, solver, shift):
    X, y = rows
    wide = X.assign(d=(X.a - X.b - shift) / 2, one=1.0)
    summary = LinearRegression(solver).fit(wide, y).summary(wide, y)
    assert lacking(summary) == ["(intercept)"] * bool(shift) + ["a", "b", "d", "one"]
    assert f"a = b + 2·d{' + 7' * bool(shift)}." in said(summary)
    narrow = LinearRegression().fit(X, y).summary()
    assert summary.std_errors[3] == pytest.approx(narrow.std_errors[3], rel=1e-9)
    assert summary.statistics == pytest.approx(narrow.statistics, rel=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("errors", ["hc1", "hc3", "cluster"])
@pytest.mark.parametrize("model", [LinearRegression, PoissonRegression])
def test_a_robust_error_that_rests_on_one_row(rows, model, errors, container):
    X, y = container(np.column_stack([rows[0], np.arange(200) == 5])), np.round(np.exp(rows[1] / 2)) + 1
    model, clusters = model().fit(X, y), np.arange(200) // 4 if errors == "cluster" else None
    summary = model.summary(X, y, errors=errors, clusters=clusters)
    assert lacking(summary) == ["x3"] and "rests on a single" in said(summary)
    assert lacking(model.summary(X, y)) == []
    bounds = model.predict(X, interval=0.9, summary=summary).mean_lower
    assert np.flatnonzero(np.isnan(bounds)).tolist() == [5]


def test_fixed_effects_of_the_clusters_themselves(rows):
    groups = np.arange(200) % 40
    X, y = np.column_stack([rows[0], np.eye(40)[groups][:, 1:]]), rows[1]
    summary = LinearRegression().fit(X, y).summary(X, y, clusters=groups)
    assert np.flatnonzero(np.isfinite(summary.std_errors)).tolist() == [1, 2, 3]
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
    np.testing.assert_allclose(summary.std_errors[1:4], expected[1:4], rtol=1e-8)


def test_a_treatment_given_to_one_cluster(rows):
    groups = np.arange(200) % 40
    X, y = rows[0].assign(treated=1.0 * (groups == 3)), rows[1]
    assert lacking(LinearRegression().fit(X, y).summary(X, y, clusters=groups)) == ["treated"]


@pytest.mark.parametrize("count", [2, 3, 29, 30])
def test_few_clusters_keep_their_errors_with_a_warning(rows, count):
    (X, y), groups = rows, np.arange(200) % count
    summary = LinearRegression().fit(X, y).summary(X, y, clusters=groups)
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
    np.testing.assert_allclose(summary.std_errors, expected, rtol=1e-8)
    assert f"{count} clusters; t tests on {count - 1} degree" in str(summary)
    assert ("only" in said(summary)) == (count < 30)
    assert ("f" in summary.statistics) == (count > 3)


def test_one_cluster(rows):
    summary = LinearRegression().fit(*rows).summary(*rows, clusters=["all"] * 200)
    assert lacking(summary) == summary.terms and "one cluster" in said(summary)


def test_each_column_of_clusters_is_a_way_whatever_its_type(rows):
    model, number = LinearRegression().fit(*rows), np.arange(200)
    labels = pd.DataFrame({"firm": [f"f{at % 7}" for at in number], "year": 2000 + number % 5})
    mixed, plain = (model.summary(*rows, clusters=own) for own in (labels, np.c_[number % 7, number % 5]))
    assert mixed.inference.ways == (7, 5)
    np.testing.assert_allclose(mixed.std_errors, plain.std_errors, rtol=1e-12)


def test_variance_inflation(rows):
    X, y = rows[0].assign(c=rows[0].a + rows[0].c / 10), rows[1]
    factor = variance_inflation_factor(sm.add_constant(X).to_numpy(), 1)
    notes = said(LinearRegression().fit(X, y).summary())
    assert f"a ({factor:.0f})" in notes and "c (" in notes and "b (" not in notes


@pytest.mark.parametrize("decimals", [3, 15])
def test_a_leak_is_named(rows, decimals):
    X = rows[0]
    notes = said(LinearRegression().fit(X, np.round(X.a + X.c, decimals)).summary())
    assert "from a and c" in notes and "leaks" in notes


def test_an_exact_fit_makes_nothing_significant_by_rounding(rows):
    X = np.round(rows[0] * 100)
    model, y = LinearRegression().fit(X, X.a + X.c), X.a + X.c
    assert not model.summary().std_errors.any() and np.isnan(model.summary().p_values).all()
    robust = model.summary(X, y, errors="hc1")
    assert lacking(robust) == robust.terms and "only rounding" in said(robust) and "leaks" in said(robust)


def test_overdispersed_counts(rows):
    X, random = rows[0], np.random.default_rng(1)
    for y, expected in ((random.poisson(5, 200), False), (random.negative_binomial(1, 0.15, 200), True)):
        assert ("scatter" in said(PoissonRegression().fit(X, y).summary(X, y))) == expected


def test_a_loose_tolerance_is_reported():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    y = X.sum(axis=1) + random.normal(size=20_000)
    summary = LinearRegression("gd", learning_rate=0.1, tol=0.3).fit(X, y).summary(X, y)
    assert "standard errors from the optimum" in said(summary)
    np.testing.assert_allclose(
        summary.std_errors, LinearRegression().fit(X, y).summary().std_errors, rtol=1e-9
    )


def test_requests_that_cannot_be_met(rows):
    X, y = rows
    model = LinearRegression().fit(X, y)
    for arguments, options, message in [
        ((), {"errors": "hc1"}, "keeps no rows"),
        ((X, y), {"errors": "hc2"}, "must be one of"),
        ((X, y), {"errors": "cluster"}, "go together"),
        ((X, y), {"clusters": [1, 2]}, "each of 200 rows"),
        ((X, y), {"clusters": [np.nan, 1] * 100}, "missing labels"),
        ((X, y), {"clusters": [None, "a"] * 100}, "missing labels"),
        ((X[:100], y[:100]), {}, "not the rows of the fit"),
        ((X * 2, y), {}, "not the rows of the fit"),
        ((X, y, np.arange(1, 201)), {}, "not the rows of the fit"),
        ((), {"level": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(InputError, match=message):
            model.summary(*arguments, **options)
    with pytest.raises(InputError, match="another fit"):
        model.predict(X, interval=0.9, summary=LinearRegression().fit(X, -y).summary())


def test_a_fit_keeps_no_rows_and_ignores_later_parameters(rows):
    X, y = rows
    model, tall = LinearRegression().fit(X, y), LinearRegression().fit(pd.concat([X] * 50), np.tile(y, 50))
    before = str(model.summary(X, y, errors="hc3"))
    assert abs(len(pickle.dumps(tall)) - len(pickle.dumps(model))) < 100
    assert str(model.set_params(fit_intercept=False, alpha=1).summary(X, y, errors="hc3")) == before


def test_names_stay_text(rows):
    X = rows[0].set_axis(["<script>x</script>", "\x1b[31m", "宽度"], axis=1)
    summary = LinearRegression().fit(X, rows[1]).summary()
    assert "<script>" not in summary._repr_html_() and "&lt;script&gt;" in summary._repr_html_()
    assert "\x1b" not in str(summary) + summary._repr_html_()
    assert summary.to_frame("polars")["term"].to_list() == summary.to_frame().index.tolist() == summary.terms
