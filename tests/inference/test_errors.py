"""Standard errors of the estimators, against certified values, statsmodels and the textbook formulas."""

import warnings

import generated_errors
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from public_data import NIST_DEGREES, TABLES, digits, needed, nist, table
from scipy import linalg, sparse
from scipy.special import expit

from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression

KINDS = ["classical", "hc1", "hc3", "cluster"]
MODELS = {"squared": LinearRegression, "logistic": LogisticRegression, "poisson": PoissonRegression}
FAMILIES = {"logistic": sm.families.Binomial, "poisson": sm.families.Poisson}


def made_up(loss, rows=600, columns=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) @ (np.eye(columns) + 0.3)
    eta = X @ random.normal(size=columns) / columns + 0.3
    y = {
        "squared": eta + random.normal(size=rows) * (1 + np.abs(X[:, 0])),
        "logistic": (random.random(rows) < expit(eta)).astype(float),
        "poisson": random.poisson(np.exp(eta)).astype(float),
    }[loss]
    X = X * np.logspace(-2, 3, columns) + np.arange(columns)
    return X, y, random.uniform(0.2, 3, rows), random.integers(40, size=rows)


def peer(loss, X, y, weights=None, **covariance):
    if loss == "squared":
        return sm.WLS(y, X, 1.0 if weights is None else weights).fit(method="qr", use_t=True, **covariance)
    with warnings.catch_warnings(action="ignore"):
        model = sm.GLM(y, X, FAMILIES[loss](), var_weights=weights)
        return model.fit(start_params=model.fit(tol=1e-13).params, **covariance)


def peer_errors(loss, X, y, weights, kind, groups):
    if kind == "cluster":
        return peer(loss, X, y, weights, cov_type="cluster", cov_kwds={"groups": groups}).bse
    if kind == "classical" or loss == "squared":
        return peer(loss, X, y, weights, cov_type=kind.upper().replace("CLASSICAL", "nonrobust")).bse
    # For these losses statsmodels gives HC0 under every name, so the corrections are applied here.
    found = peer(loss, X, y, weights)
    scores, bread = found.model.score_obs(found.params), found.cov_params()
    rest = 1 - found.get_influence().hat_matrix_diag if kind == "hc3" else np.sqrt(found.df_resid / len(y))
    return np.linalg.norm((scores.T / rest).T @ bread, axis=0)


def summary_of(model, X, y, weights, kind, groups):
    clusters = groups if kind == "cluster" else None
    return model.fit(X, y, weights).summary(X, y, weights, errors=kind, clusters=clusters)


@needed
@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_certified_errors(name, with_rows):
    X, y, intercept, estimates, certified = nist(name)
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    found = (model.summary(X, y) if with_rows else model.summary()).std_errors
    if certified.any():
        assert digits(found, certified) >= (6 if name == "Filip" else 10)
    else:
        assert (found <= 1e-12 * np.abs(estimates)).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", MODELS)
def test_errors_match_statsmodels(loss, kind, weighted):
    X, y, weights, groups = made_up(loss)
    weights = weights if weighted else None
    found = summary_of(MODELS[loss](), X, y, weights, kind, groups)
    expected = peer_errors(loss, sm.add_constant(X), y, weights, kind, groups)
    np.testing.assert_allclose(found.std_errors, expected, rtol=1e-7)


@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
@pytest.mark.parametrize("loss", MODELS)
def test_errors_do_not_depend_on_the_solver(loss, solver):
    X, y, weights, groups = made_up(loss, rows=8000)
    for kind in ("classical", "cluster"):
        found = summary_of(MODELS[loss](solver), X, y, weights, kind, groups)
        expected = peer_errors(loss, sm.add_constant(X), y, weights, kind, groups)
        np.testing.assert_allclose(found.std_errors, expected, rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", MODELS)
@pytest.mark.parametrize("intercept", [False, True])
def test_sparse_rows_over_several_blocks(loss, kind, intercept):
    X, y, _, groups = made_up(loss, rows=3000 if loss != "squared" else 140_000)
    X = X * (np.random.default_rng(1).random(X.shape) < 0.5)
    found = summary_of(MODELS[loss](fit_intercept=intercept), sparse.csr_array(X), y, None, kind, groups)
    expected = peer_errors(loss, sm.add_constant(X) if intercept else X, y, None, kind, groups)
    np.testing.assert_allclose(found.std_errors, expected, rtol=1e-7)


@needed
@pytest.mark.parametrize("name", TABLES)
def test_public_tables_wherever_errors_are_defined(name):
    X, y = table(name)
    groups, model = np.arange(len(y)) % 45, LinearRegression().fit(X, y)
    # statsmodels loses digits on raw columns, and rescaling changes no slope's t.
    Z = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0))
    with warnings.catch_warnings(action="ignore"):
        fit = sm.OLS(y, Z).fit()
        rows, rank = len(y), len(y) - fit.df_resid
        clustered = sm.OLS(y, Z).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
        clustered *= np.sqrt((rows - Z.shape[1]) / (rows - rank))  # It counts dependent columns too.
        expected = {"classical": fit.bse, "hc1": fit.HC1_se, "hc3": fit.HC3_se, "cluster": clustered}
    for kind, errors in expected.items():
        found = model.summary(X, y, errors=kind, clusters=groups if kind == "cluster" else None).std_errors[
            1:
        ]
        both = np.isfinite(found) & np.isfinite(errors[1:])
        np.testing.assert_allclose((found * X.std(axis=0))[both], errors[1:][both], rtol=1e-7)
        assert (
            np.isfinite(found).mean() > 0.5 if name.startswith(("ames", "ENB")) else np.isfinite(found).all()
        )


@needed
def test_robust_errors_are_withheld_just_where_losing_a_row_loses_the_coefficient():
    X, y = table("ames_train.csv")
    Z = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0))
    leverage = (linalg.orth(Z, 1e-10) ** 2).sum(axis=1)
    lost = np.abs(linalg.null_space(Z[leverage < 1 - 1e-9], 1e-10)).max(axis=1) > 1e-8
    for kind in ("hc1", "hc3"):
        found = LinearRegression().fit(X, y).summary(X, y, errors=kind).std_errors
        assert np.isnan(found[1:]).tolist() == lost[1:].tolist()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_least_squares_statistics_and_tests(weighted, intercept):
    X, y, weights, _ = made_up("squared")
    weights = weights if weighted else None
    found = LinearRegression(fit_intercept=intercept).fit(X, y, weights).summary(X, y, weights, level=0.9)
    fit = peer("squared", sm.add_constant(X) if intercept else X, y, weights)
    expected = {"r2" if intercept else "uncentred_r2": fit.rsquared, "adjusted_r2": fit.rsquared_adj}
    expected |= {"f": fit.fvalue, "f_p_value": fit.f_pvalue, "residual_error": np.sqrt(fit.scale)}
    expected |= {"log_likelihood": fit.llf, "aic": fit.aic, "bic": fit.bic}
    expected |= {"df_model": fit.df_model, "df_residual": fit.df_resid}
    assert found.statistics == pytest.approx(expected, rel=1e-8, abs=0)
    columns = [fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(0.1)]
    np.testing.assert_allclose(found.to_frame(), np.column_stack(columns), rtol=1e-8)


@pytest.mark.parametrize("loss", FAMILIES)
def test_likelihood_statistics_and_z_tests(loss):
    X, y, _, _ = made_up(loss)
    found, fit = MODELS[loss]().fit(X, y).summary(X, y), peer(loss, sm.add_constant(X), y)
    expected = {"log_likelihood": fit.llf, "aic": fit.aic, "total_deviance": fit.deviance}
    expected |= {"null_deviance": fit.null_deviance, "chi2": fit.null_deviance - fit.deviance}
    assert {name: found.statistics[name] for name in expected} == pytest.approx(expected, rel=1e-8)
    np.testing.assert_allclose(found.p_values, fit.pvalues, rtol=1e-6)


def test_exposure():
    X, y, exposure, _ = made_up("poisson")
    found = PoissonRegression().fit(X, y, exposure=exposure).summary(X, y, exposure=exposure)
    fit = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit(tol=1e-14)
    np.testing.assert_allclose(found.std_errors, fit.bse, rtol=1e-7)
    assert found.statistics["null_deviance"] == pytest.approx(fit.null_deviance, rel=1e-8)


@pytest.mark.parametrize("kind", ["hc1", "cluster"])
def test_robust_tests_use_the_robust_covariance(kind):
    X, y, _, groups = made_up("squared")
    found = summary_of(LinearRegression(), X, y, None, kind, groups)
    options = {"cov_kwds": {"groups": groups}} if kind == "cluster" else {}
    fit = peer("squared", sm.add_constant(X), y, cov_type=kind.replace("hc", "HC"), **options)
    assert found.inference.df == (39 if kind == "cluster" else 595)
    assert found.statistics["f"] == pytest.approx(fit.fvalue, rel=1e-8)
    assert found.statistics["f_p_value"] == pytest.approx(fit.f_pvalue, rel=1e-7, abs=0)
    np.testing.assert_allclose(found.p_values, fit.pvalues, rtol=1e-7)


def test_a_wide_fit_in_float32_needs_its_rows():
    X, y, _, _ = made_up("squared", rows=1400, columns=320)
    model = LinearRegression().fit(X, y)
    Z = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0))
    np.testing.assert_allclose(
        model.summary(X, y).std_errors[1:] * X.std(axis=0), sm.OLS(y, Z).fit().bse[1:], 1e-8
    )
    assert np.isnan(model.summary().std_errors).all()
    assert "summary(X, y)" in str(model.summary())


def test_chunks_and_several_targets_give_the_errors_of_one_fit():
    X, y, _, _ = made_up("squared")
    expected = LinearRegression().fit(X, y).summary().std_errors
    chunked = LinearRegression().partial_fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    np.testing.assert_allclose(chunked.summary().std_errors, expected, rtol=1e-10)
    both = np.column_stack([y**2, y])
    many = LinearRegression().fit(X, both)
    np.testing.assert_allclose(many.summary(target=1).std_errors, expected, rtol=1e-10)
    np.testing.assert_allclose(many.summary(X, both, target=1).std_errors, expected, rtol=1e-10)


@given(st.sampled_from(KINDS), st.integers(-8, 8), st.sampled_from([0, 1e3, 1e7]), st.integers(0, 99))
def test_units_origins_order_and_the_scale_of_weights_do_not_matter(kind, power, origin, seed):
    X, y, weights, groups = made_up("squared", rows=120, seed=seed)
    X = np.round(X * 1024) / 1024
    plain = summary_of(LinearRegression(), X, y, weights, kind, groups)
    order, unit = np.random.default_rng(seed).permutation(120), 2.0 ** (3 * power)
    moved = (X[order] + origin) * unit, y[order] * unit**2, weights[order] / unit
    found = summary_of(LinearRegression(), *moved, kind, groups[order])
    np.testing.assert_allclose(found.std_errors[1:], plain.std_errors[1:] * unit, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_of_weight_zero_are_absent(kind):
    X, y, weights, groups = made_up("squared")
    weights[groups < 3] = 0
    kept = weights > 0
    found = summary_of(LinearRegression(), X, y, weights, kind, groups)
    expected = summary_of(LinearRegression(), X[kept], y[kept], weights[kept], kind, groups[kept])
    np.testing.assert_allclose(found.to_frame(), expected.to_frame(), rtol=1e-9)
    assert found.heading == expected.heading


@pytest.mark.parametrize("kind", KINDS[1:])
def test_robust_errors_keep_their_digits_on_nearly_dependent_columns(kind):
    X, y, _, groups = made_up("squared")
    X = np.round(X * 1024) / 1024
    tangled = np.column_stack([X[:, :3], X[:, 2] + X[:, 3] / 2**26])
    found = summary_of(LinearRegression(), tangled, y, None, kind, groups).std_errors[-1] / 2**26
    assert found == pytest.approx(
        summary_of(LinearRegression(), X, y, None, kind, groups).std_errors[-1], 1e-7
    )


@pytest.mark.parametrize("kind", ["classical", "hc3"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_timestamps_in_a_sparse_matrix(loss, kind):
    X, y, _, _ = made_up(loss)
    X[:, 2] += 1e9
    found = []
    for rows in (X, sparse.csr_array(X)):
        model = MODELS[loss]().fit(rows, y)
        summary = model.summary(rows, y, errors=kind)
        found.append([*summary.std_errors, *model.predict(rows, interval=0.9, summary=summary).mean_upper])
    np.testing.assert_allclose(*found, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-14, 1e12])
def test_robust_poisson_errors_do_not_depend_on_the_unit_of_the_target(unit):
    X, y, _, _ = made_up("poisson")
    found, plain = (summary_of(PoissonRegression(), X, own, None, "hc1", None) for own in (y * unit, y))
    np.testing.assert_allclose(found.std_errors, plain.std_errors, rtol=1e-7)


# The seeds from 100 on have saturated outliers, leverages near 1, or clusters with their own levels.
@pytest.mark.parametrize("seed", [*range(60), 235, 453, 803, 1052, 1565, 2349, 3149, 4329])
def test_generated_problems_match_extended_precision(seed, tmp_path):
    assert generated_errors.judge(seed, tmp_path) in ("right", "undefined")


def test_long_cluster_labels_beside_floats_stay_distinct():
    X, y, _, groups = made_up("squared")
    labels = pd.DataFrame({"firm": 10**17 + groups, "year": np.arange(y.size) % 3 + 0.5})
    assert LinearRegression().fit(X, y).summary(X, y, clusters=labels).inference.ways == (40, 3)


def test_a_summary_never_ignores_or_mistakes_the_rows_it_is_given():
    X, y, weights, groups = made_up("squared")
    chunked = LinearRegression().partial_fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    with pytest.raises(InputError, match="not the rows"):
        chunked.summary(X, y[::-1], errors="hc1")
    with pytest.raises(InputError, match="beginning with X"):
        chunked.summary(sample_weight=weights)
    with pytest.raises(InputError, match="missing labels"):
        chunked.summary(X, y, clusters=[np.nan, *map(str, groups[1:])])
