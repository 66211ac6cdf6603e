"""Covariances, Wald tests and anova, against statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import steepest
from steepest import InputError
from steepest.cli import main


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 600
    t = pd.DataFrame({"x": rng.normal(50, 2, n), "z": rng.normal(size=n), "firm": rng.integers(0, 40, n)})
    t = t.assign(g=rng.choice(list("abcdefg"), n), h=rng.choice(["u", "v"], n))
    eta = 0.1 * (t.x - 50) + 0.3 * t.z * (t.g == "b") + 0.3 * (t.g == "c")
    return t.assign(
        y=eta + rng.normal(size=n), n=rng.poisson(np.exp(eta)), b=1 * (rng.logistic(size=n) < eta)
    )


def respelt(peer):
    return [name.replace("T.", "").replace("Intercept", "(intercept)") for name in peer.params.index]


def reloaded(model, folder):
    model.save(folder / "m.json")
    return steepest.load(folder / "m.json")


@pytest.mark.parametrize("errors", ["classical", "hc1", "hc3", "cluster:firm"])
@pytest.mark.parametrize("right", ["x + z + g + h", "x + z * g + h", "g * h + x + z"])
def test_least_squares_agrees_with_statsmodels(table, right, errors, tmp_path):
    kind = {"classical": "nonrobust", "cluster:firm": "cluster"}.get(errors, errors.upper())
    more = {"cov_kwds": {"groups": table.firm}} if kind == "cluster" else {}
    peer = smf.ols(f"y ~ {right}", table).fit(cov_type=kind, use_t=True, **more)
    model, names = (
        reloaded(steepest.fit(table, formula=f"y ~ {right}", errors=errors), tmp_path),
        respelt(peer),
    )
    assert_allclose(model.covariance().loc[names, names], peer.cov_params(), rtol=1e-6, atol=1e-12)
    found = model.test("g[b] = g[c] = g[a], 2*x - z/2 = 0.1")
    expected = peer.f_test("g[T.b] = g[T.c], g[T.c] = 0, 2*x - 0.5*z = 0.1")
    assert (found.statistic, found.p_value) == pytest.approx((expected.fvalue, expected.pvalue))
    if kind != "cluster":
        expected = sm.stats.anova_lm(peer, typ=2, robust=None if kind == "nonrobust" else errors)[:-1]
        found = model.tests().to_frame().loc[expected.index]
        assert_allclose(found[["df", "statistic", "p_value"]], expected[["df", "F", "PR(>F)"]], rtol=1e-6)


@pytest.mark.parametrize(("y", "loss", "fit"), [("b", "logistic", smf.logit), ("n", "poisson", smf.poisson)])
def test_likelihoods_get_chi_squared_tests(table, y, loss, fit):
    small, large = (steepest.fit(table, y, features=own, loss=loss) for own in ("x", "x,z,g"))
    peers = [fit(f"{y} ~ {own}", table).fit(disp=0, tol=1e-12) for own in ("x", "x + z + g")]
    expected = peers[1].wald_test_terms(scalar=True).table
    for term, own in large.tests().items():
        assert own.statistic == pytest.approx(expected.statistic[term], rel=1e-5)
        assert own.statistic == pytest.approx(large.test(term).statistic)
    ratio = 2 * (peers[1].llf - peers[0].llf)
    found = steepest.anova(small, large)
    assert (found.statistic, found.p_value) == pytest.approx((ratio, stats.chi2.sf(ratio, 7)))


def test_several_classes_are_tested_together(table, tmp_path):
    rows = table.assign(k=np.array(list("pqr"))[np.minimum(table.n, 2)], code=np.minimum(table.n, 2))
    small, large = (reloaded(steepest.fit(rows, formula=f"k ~ {own}"), tmp_path) for own in ("x", "x + g"))
    peers = [smf.mnlogit(f"code ~ {own}", rows).fit(disp=0, tol=1e-12) for own in ("x", "x + g")]
    names = [f"{label}: {name}" for label in "qr" for name in respelt(peers[1])]
    covariance, values = peers[1].cov_params().to_numpy(), peers[1].params.to_numpy().T.ravel()
    assert_allclose(large.covariance().loc[names, names], covariance, rtol=1e-4, atol=1e-8)
    own = np.array(["g[" in name for name in names])
    wald = values[own] @ np.linalg.solve(covariance[own][:, own], values[own])
    assert [large.tests()["g"].statistic, large.test("g").statistic] == pytest.approx([wald] * 2, rel=1e-4)
    assert large.test("r: x = q: x").estimate == pytest.approx(values[-1] - values[7], rel=1e-4)
    assert steepest.anova(small, large).statistic == pytest.approx(2 * (peers[1].llf - peers[0].llf))
    assert_allclose(large.ratios().to_frame().estimate[names], np.exp(values), rtol=1e-3)
    for ask in (large.margins, large.residuals):
        with pytest.raises(InputError, match="two classes"):
            ask(rows)


def test_a_groups_model_answers_as_if_fitted_alone(table, tmp_path):
    saved, rows = str(tmp_path / "m.json"), table[table.h == "v"]
    groups, alone = (
        steepest.fit(table, formula="y ~ x + g", by="h", out=saved),
        steepest.fit(rows, formula="y ~ x + g"),
    )
    for ask in (
        lambda own: own.tests().to_frame(),
        lambda own: own.covariance(),
        lambda own: own.diagnostics(rows),
        lambda own: own.margins(rows).to_frame(),
    ):
        assert_allclose(ask(groups["v"]), ask(alone), rtol=1e-6, atol=1e-12)
    assert "a model for each group" in CliRunner().invoke(main, ["test", saved]).stderr
    with pytest.raises(InputError, match="group's own"):
        groups.write_predictions(table, tmp_path / "p.csv", diagnostics=True)


def test_no_baseline_changes_a_test_and_a_column_takes_all_its_terms(table):
    one, other = (steepest.fit(table, formula=f"y ~ z * {g}") for g in ("g", "C(g, 'd')"))
    assert_allclose(one.tests().to_frame(), other.tests().to_frame())
    dropped = steepest.anova(steepest.fit(table, formula="y ~ z"), one)
    assert one.tests("column")["g"].statistic == pytest.approx(dropped.statistic)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x", "x + g"),
        ("1", "z * g"),
        ("z", "bs(z, df=5)"),
        ("g", "0 + g + z"),
        ("z", "z + C(firm)"),
        ("0 + z", "z"),
    ],
)
def test_anova_agrees_with_statsmodels_in_either_order(table, small, large):
    expected = sm.stats.anova_lm(*(smf.ols(f"y ~ {own}", table).fit() for own in (small, large))).iloc[1]
    models = [steepest.fit(table, formula=f"y ~ {own}") for own in (small, large)]
    for found in (steepest.anova(*models), steepest.anova(*models[::-1])):
        assert [found.df, found.statistic, found.p_value] == pytest.approx(
            [*expected[["df_diff", "F", "Pr(>F)"]]]
        )


def test_absorbed_effects_are_tested_as_their_dummies_are(table):
    plain, absorbed, dummies = (
        steepest.fit(table, formula=f"y ~ z + g {own}") for own in ("", "| firm", "+ C(firm)")
    )
    assert absorbed.tests()["g"].p_value == pytest.approx(dummies.tests()["g"].p_value)
    assert steepest.anova(plain, absorbed).p_value == pytest.approx(dummies.test("firm").p_value)


def test_anova_allows_for_an_estimated_dispersion(table):
    rows, formulas = table.assign(n=table.n**2, y=np.exp(table.y / 2)), ("{} ~ x", "{} ~ x + g")

    def found(y, loss):
        return steepest.anova(*(steepest.fit(rows, formula=own.format(y), loss=loss) for own in formulas))

    small, large = (smf.negativebinomial(own.format("n"), rows).fit(disp=0, maxiter=300) for own in formulas)
    assert found("n", "negative-binomial").statistic == pytest.approx(2 * (large.llf - small.llf), rel=1e-4)
    gamma = sm.families.Gamma(sm.families.links.Log())
    small, large = (smf.glm(own.format("y"), rows, family=gamma).fit(tol=1e-12) for own in formulas)
    assert found("y", "gamma").chi2 == pytest.approx(
        (small.deviance - large.deviance) / large.scale, rel=1e-5
    )


def test_anova_with_robust_errors_is_their_wald_test(table):
    small, large = (steepest.fit(table, formula=f"y ~ {own}", errors="hc1") for own in ("x", "x + g"))
    assert steepest.anova(small, large).statistic == pytest.approx(large.test("g = 0").statistic)


def test_anova_refuses_what_it_cannot_compare(table):
    small = steepest.fit(table[:300], formula="y ~ x")
    for rows, formula, why in [
        (table, "y ~ x + z", "different rows: 300 and 600"),
        (table[300:], "y ~ x + z", "values of 'x' differ"),
        (table[:300].assign(y=table.y + table.z), "y ~ x + z", "values of 'y' differ"),
        (table[:300], "y ~ z + g", "not nested"),
        (table[:300], "n ~ x + z", "same target"),
        (table[:300], "y ~ x", "nothing to test"),
    ]:
        with pytest.raises(InputError, match=why):
            steepest.anova(small, steepest.fit(rows, formula=formula))


def test_names_may_hold_any_character(table):
    rows = table.rename(columns={"x": "a-b, c", "z": "2"}).assign(g=table.g + "=1 (x)")
    model = steepest.fit(rows, "y", features=["a-b, c", "2", "g"])
    found, coef = model.test("a-b, c - 2*`2` == g[b=1 (x)] + 1e-1"), model.coefficients
    assert found.estimate == pytest.approx(coef["a-b, c"] - 2 * coef["2"] - coef["g[b=1 (x)]"] - 0.1)
    curved = steepest.fit(table, formula="y ~ z + I(z^2)")
    assert curved.test("I(z**2)").p_value == pytest.approx(curved.summary().p_values[-1])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("zz = 0", "no coefficient or term 'zz'. Did you mean 'z'"),
        ("x * z = 1", "not linear"),
        ("x = 0, x = 1", "contradict"),
        ("x = ", "cannot be read"),
        ("x / 0 = 1", "divides by 0"),
        ("1 = 1", "of no coefficient"),
        ("twin = 0", "'twin': left out"),
    ],
)
def test_a_faulty_hypothesis_is_refused(table, text, why):
    with pytest.raises(InputError, match=why):
        steepest.fit(table.assign(twin=2 * table.x), "y", features="x,z,twin").test(text)


def test_coefficients_without_an_estimate_are_not_tested(table):
    rows = table.assign(twin=2 * table.x, g=table.g.mask((table.b == 1) & (table.index < 12), "rare"))
    model = steepest.fit(rows, "b", features="x,twin,g", loss="logistic")
    peer = steepest.fit(rows[rows.g != "rare"], "b", features="x,g", loss="logistic")
    found = model.tests()
    assert_allclose(found.to_frame().loc[["x", "g"]], peer.tests().to_frame(), rtol=1e-5)
    assert np.isnan(found["twin"].p_value) and "'twin', 'g'" in found.notes[0]
    assert model.covariance()[["twin", "g[rare]"]].isna().all(axis=None)


def test_too_few_clusters_or_no_errors_give_no_test(table):
    few = steepest.fit(table.assign(firm=table.firm % 4), formula="y ~ x + g", errors="cluster:firm").tests()
    assert np.isnan(few["g"].statistic) and few["x"].statistic > 0 and "4 clusters" in few.notes[0]
    with pytest.raises(InputError, match="penalty"):
        steepest.fit(table, formula="y ~ x", alpha=1).tests()


def test_a_large_category_is_tested_from_a_small_file(tmp_path):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.normal(size=6000), "g": np.arange(6000) % 600, "y": rng.normal(size=6000)})
    rows["h"] = rng.choice(list("abc"), 6000)
    small, large = (steepest.fit(rows, formula=f"y ~ x + h {own}") for own in ("", "+ C(g)"))
    assert reloaded(large, tmp_path).tests()["g"].statistic == pytest.approx(
        steepest.anova(small, large).statistic
    )
    assert (tmp_path / "m.json").stat().st_size < 200_000
    robust = steepest.fit(rows, formula="y ~ x + C(g)", errors="hc1")
    assert robust.tests()["g"].statistic > 0
    assert "file does not hold" in reloaded(robust, tmp_path).tests().notes[0]


def test_the_commands(table, tmp_path):
    small, large = (str(tmp_path / name) for name in ("s.json", "l.json"))
    steepest.fit(table, formula="y ~ x", out=small)
    expected = steepest.fit(table, formula="y ~ x + g", out=large).test("g").p_value

    def run(*arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False).stdout

    assert json.loads(run("test", large, "--json"))["tests"]["g"]["p_value"] == pytest.approx(expected)
    assert json.loads(run("anova", small, large, "--json"))["p_value"] == pytest.approx(expected)
    assert "on 2 and 592 df" in run("test", large, "x = 0", "g[b] = g[c]")
    assert run("covariance", small).startswith("term,(intercept),x\n")
