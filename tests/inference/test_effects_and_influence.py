"""Ratios, average marginal effects and diagnostics, against marginaleffects, statsmodels and predictions."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose

import steepest
from steepest import InputError
from steepest.cli import main


@pytest.fixture(scope="module")
def table():
    i = np.arange(400.0)
    t = pd.DataFrame({"x": 3 + 2 * np.sin(i), "z": np.cos(i * i), "d": 1 * (np.sin(3.7 * i) > 0.2)})
    t = t.assign(g=np.array(list("abc"))[i.astype(int) * 7 % 11 % 3], firm=i % 40, w=1 + i % 3)
    eta, noise = 0.6 * np.log(t.x) - 0.4 * t.z * (t.g == "b") + 0.3 * t.d - 0.5, np.sin(i**3 % 101)
    return t.assign(
        y=np.exp(eta + noise / 2), b=1 * (eta + 1.5 * noise > 0), n=np.floor(np.exp(eta + noise + 0.5))
    )


def reloaded(model, folder):
    model.save(folder / "m.json")
    return steepest.load(folder / "m.json")


def effects(model, rows, **options):
    return model.margins(rows, **options).to_frame()[["estimate", "std_error"]]


# What avg_slopes of R's marginaleffects 0.32.0 gives for d, g[b], g[c], x and z: estimates, then errors.
# There poly is written as powers.
@pytest.mark.parametrize(
    ("formula", "options", "estimates", "errors"),
    [
        (
            "b ~ log(x) + z*g + d*x",
            {"loss": "logistic"},
            [0.0666678, 0.06620855, -0.1534601, 0.08063509, -0.03261856],
            [0.04802442, 0.05582773, 0.06068585, 0.0210279, 0.03255735],
        ),
        (
            "b ~ poly(x, 3) + z + g + d",
            {"loss": "logistic", "link": "probit"},
            [0.07132734, 0.06491742, -0.1586069, 0.07321201, -0.0335119],
            [0.04782245, 0.05560537, 0.06038708, 0.05098123, 0.03339552],
        ),
        (
            "n ~ sqrt(x)*d + I(z^2) + g",
            {"loss": "poisson"},
            [0.9006943, 0.8798881, -0.1004672, 0.722907, -0.05216616],
            [0.1588911, 0.185787, 0.1795068, 0.05651544, 0.01950717],
        ),
        (
            "y ~ x*z*g",
            {"weights": "w"},
            [0.2014888, -0.03424084, 0.3343637, -0.3068915],
            [0.06871435, 0.07411677, 0.02067518, 0.04115223],
        ),
    ],
)
def test_margins_agree_with_marginaleffects(table, formula, options, estimates, errors, tmp_path):
    found = effects(reloaded(steepest.fit(table, formula=formula, **options), tmp_path), table).sort_index()
    assert_allclose(found.T, [estimates, errors], rtol=1e-4)


@pytest.mark.parametrize("errors", ["classical", "cluster:firm"])
def test_margins_and_ratios_agree_with_statsmodels(table, errors):
    model = steepest.fit(table, "b", features="x,z,d", loss="logistic", errors=errors)
    more = {} if errors == "classical" else {"cov_type": "cluster", "cov_kwds": {"groups": table.firm}}
    peer = smf.logit("b ~ x + z + d", table).fit(disp=0, tol=1e-12, **more)
    expected = peer.get_margeff(dummy=True)
    assert_allclose(effects(model, table).T, [expected.margeff, expected.margeff_se], rtol=1e-4)
    ratios = model.ratios(0.9)
    assert_allclose(ratios.estimates, np.exp(peer.params), rtol=1e-5)
    assert_allclose(
        [ratios.lower, ratios.p_values], [np.exp(model.summary(0.9).lower), model.summary().p_values]
    )
    assert "Odds ratio" in repr(ratios)


def test_ratios_are_of_logarithms_only(table):
    one, other = (steepest.fit(table, formula=f"{own}(y) ~ x").ratios() for own in ("log", "log10"))
    assert_allclose(one.to_frame(), other.to_frame())
    assert "Rate ratio" in repr(steepest.fit(table, formula="n ~ x", loss="poisson").ratios())
    with pytest.raises(InputError, match="margins"):
        steepest.fit(table, formula="y ~ x").ratios()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x * g + z", {}),
        ("n ~ ns(x, df=3) * g + bs(z, df=5)", {"loss": "poisson"}),
        ("sqrt(y) ~ scale(x) * z + g", {}),
        ("y ~ x + g", {"loss": "gamma", "link": "inverse"}),
        ("b ~ 0 + g + x:g + I(x * (g == 'b') * z)", {"loss": "logistic", "link": "cloglog"}),
        ("n ~ x + C(g, 'b') + offset(log(x)) | firm", {"loss": "poisson"}),
        ("n ~ x + g + z", {"loss": "poisson", "exposure": "w", "alpha": 0.1}),
        ("y ~ x * g", {"loss": "quantile"}),
        ("y ~ g | x ~ I(x^2) + d", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Outside its knots")
def test_margins_are_the_mean_change_in_predictions(table, formula, options):
    model = steepest.fit(table, formula=formula, **options)
    found = effects(model, table).estimate

    def mean(**changed):
        return model.predict(table.assign(**changed)).mean()

    assert found["x"] == pytest.approx((mean(x=table.x + 1e-5) - mean(x=table.x - 1e-5)) / 2e-5, rel=1e-5)
    assert found["g[c]"] == pytest.approx(mean(g="c") - mean(g=model.baselines.get("g", "a")))


@pytest.mark.parametrize(
    "options", [{"formula": "b ~ x + C(w) * (z + g)"}, {"target": "b", "features": "x,g,d"}]
)
def test_errors_are_the_delta_methods_with_unseen_levels_too(table, options):
    model = steepest.fit(table, loss="logistic", errors="hc1", **options)
    rows = table.assign(g=table.g.mask(table.index < 90, "new"), w=table.w.mask(table.index > 300, 9))
    moves = np.eye(model.coef.size + 1) * 1e-6
    moved = [replace(model, coef=model.coef + own[:-1], intercept=model.intercept + own[-1]) for own in moves]
    found, order = effects(model, rows), [*model.encoder.names, "(intercept)"]
    slopes = np.array([effects(own, rows).estimate - found.estimate for own in moved]) / 1e-6
    variances = np.diag(slopes.T @ model.covariance().loc[order, order].to_numpy() @ slopes)
    assert_allclose(found.std_error, np.sqrt(variances), rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e9])
def test_slopes_do_not_depend_on_units_or_stumble_on_steps(table, unit):
    rows = table.assign(x=unit * np.exp(6 * table.x - 30), k=table.firm % 7, z=table.z.round(1) + 1e-17)
    model = steepest.fit(rows, formula="y ~ log(x) + k + I(k > 3) + floor(k / 2) + poly(z, 2, raw=True)")
    found, coef = effects(model, rows).estimate, model.coefficients
    assert found["x"] == pytest.approx(coef["log(x)"] * (1 / rows.x).mean(), rel=1e-6)
    assert [found["k"], found["I(k > 3)"]] == pytest.approx([coef["k"], coef["I(k > 3)"]])
    line, square = list(coef.values())[-2:]
    assert found["z"] == pytest.approx(line + 2 * square * rows.z.mean())


def test_margins_say_what_has_no_estimate(table):
    rows = table.assign(twin=2 * table.x, g=table.g.mask((table.b == 1) & (table.index < 9), "rare"))
    found = steepest.fit(rows, "b", features="x,twin,g", loss="logistic").margins(rows)
    assert found.absent == {"twin": "left out", "g[rare]": "separated"}
    assert np.isfinite(found.std_errors).tolist() == [True, False, True, True, False]
    rows = table[(table.g != "c") | (table.w != 3)]
    assert "do not settle" in steepest.fit(rows, formula="y ~ g * C(w)").margins(rows).notes[-1]
    found = steepest.fit(table, formula="n ~ x | firm", loss="poisson").margins(table)
    assert np.isnan(found.std_errors).all() and "absorbed" in found.notes[-1]


def test_frequencies_gaps_and_parts_count_as_in_the_fit(table):
    rows = table.assign(x=table.x.mask(table.index % 50 == 0))
    copies, options = rows.loc[rows.index.repeat(rows.w)], {"formula": "n ~ x * g", "loss": "poisson"}
    counted, plain = steepest.fit(rows, frequency="w", **options), steepest.fit(copies, **options)
    assert_allclose(effects(counted, [rows[:150], rows[150:]]), effects(plain, copies.dropna()), rtol=1e-5)
    with pytest.warns(UserWarning, match="no residual|Missing numbers"):
        found, expected = counted.diagnostics(rows), plain.diagnostics(copies)
    assert_allclose(found.to_numpy().repeat(rows.w, axis=0), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("errors", ["classical", "hc3", "cluster:firm"])
@pytest.mark.parametrize(
    ("y", "loss"), [("y", "squared"), ("b", "logistic"), ("n", "poisson"), ("y", "gamma")]
)
def test_diagnostics_agree_with_statsmodels(table, y, loss, errors, tmp_path):
    kinds = {"squared": sm.families.Gaussian(), "logistic": sm.families.Binomial()}
    kinds |= {"poisson": sm.families.Poisson(), "gamma": sm.families.Gamma(sm.families.links.Log())}
    formula, weights = f"{y} ~ x + z + C(w) * g", table.w if y == "y" else None
    peer = smf.glm(formula, table, family=kinds[loss], var_weights=weights).fit(tol=1e-13)
    leverage = peer.get_hat_matrix_diag(observed=False)
    standardized = peer.resid_pearson / np.sqrt(peer.scale * (1 - leverage))
    cook = peer.get_influence(observed=False).cooks_distance[0]
    model = steepest.fit(
        table.assign(v=table.w), formula=formula, loss=loss, errors=errors, weights="v" if y == "y" else None
    )
    model, rows = reloaded(model, tmp_path), table.assign(v=table.w)
    found = model.diagnostics(rows)[["residual", "standardized", "leverage", "cooks_distance"]]
    assert_allclose(found.T, [table[y] - peer.mu, standardized, leverage, cook], rtol=1e-4, atol=1e-5)
    assert (
        model.influential([rows[:99], rows[99:]], 5).index.tolist()
        == (np.argsort(-np.asarray(cook))[:5] + 1).tolist()
    )


def test_trials_count_as_in_statsmodels(table):
    rows = table.assign(tries=table.n + table.w)
    model = steepest.fit(rows, formula="n ~ x + g", trials="tries")
    peer = smf.glm("n + w ~ x + g", rows, family=sm.families.Binomial()).fit(tol=1e-13)
    leverage, found = peer.get_hat_matrix_diag(), model.diagnostics(rows)
    assert_allclose(found.leverage, leverage, rtol=1e-5)
    assert_allclose(found.standardized, peer.resid_pearson / np.sqrt(1 - leverage), atol=1e-5)
    slopes = peer.mu * (1 - peer.mu) * peer.params["x"]
    assert model.margins(rows).estimates[0] == pytest.approx(np.average(slopes, weights=rows.tries), rel=1e-5)


@pytest.mark.filterwarnings("ignore:Residuals are of")
def test_eliminated_levels_give_what_they_can_and_say_what_they_cannot():
    rng, n = np.random.default_rng(0), 40_000
    rows = {"x": rng.normal(size=n), "g": np.char.add("k", (np.arange(n) % 8000).astype(str))}
    rows["y"] = np.exp(rows["x"] / 3 + rng.normal(size=n))
    plain, robust = (steepest.fit(rows, formula="log(y) ~ x + g", errors=own) for own in ("classical", "hc1"))
    assert plain.diagnostics(rows).leverage.sum() == pytest.approx(8001)
    assert plain.test("g = 0").statistic == pytest.approx(
        steepest.anova(steepest.fit(rows, formula="log(y) ~ x"), plain).statistic
    )
    found = plain.margins(rows)
    assert found.terms == ["x"] and found.std_errors[0] > 0 and "--columns: 'g'" in found.notes[0]
    assert "eliminated" in robust.margins(rows).notes[-1]
    with pytest.raises(InputError, match="eliminated"):
        robust.influential(rows)


def test_cooks_distance_is_the_change_without_the_row(table):
    rows = table.assign(twin=2 * table.x, g=table.g.mask(table.index == 7, "alone"))
    model = steepest.fit(rows, "y", features="x,twin,g")
    found, without = model.diagnostics(rows), steepest.fit(rows.drop(3), "y", features="x,twin,g")
    change = ((model.predict(rows) - without.predict(rows)) ** 2).sum()
    assert found.cooks_distance[4] == pytest.approx(
        change / 5 / model.summary().statistics["residual_error"] ** 2
    )
    assert found.leverage[8] == 1 and np.isnan(found.cooks_distance[8])


def test_every_row_keeps_its_place(table):
    rows = table.assign(
        b=table.b.map({0: "no", 1: "yes"}).mask(table.index == 2), w=table.w * (table.index != 5)
    )
    model = steepest.fit(rows, "b", features="x,g", weights="w")
    with pytest.warns(UserWarning, match="no residual: 1 row"):
        assert_allclose(model.residuals(rows), table.b.mask(table.index == 2) - model.predict(rows))
    with pytest.raises(InputError, match="'b'"):
        model.residuals(rows.drop(columns="b"))


@pytest.mark.parametrize(
    ("formula", "options", "why"),
    [
        ("y ~ x | firm", {}, "absorbed"),
        ("y ~ d | x ~ z", {}, "instruments"),
        ("y ~ x", {"alpha": 1}, "penalty"),
        ("y ~ x", {"loss": "quantile"}, "likelihoods"),
    ],
)
def test_where_there_is_no_leverage_there_are_residuals_and_a_reason(table, formula, options, why):
    model = steepest.fit(table, formula=formula, **options)
    with pytest.warns(UserWarning, match=why):
        found = model.diagnostics(table)
    assert_allclose(found.residual, table.y - model.predict(table))
    assert found.leverage.isna().all()
    with pytest.raises(InputError, match=why):
        model.influential(table)


def test_the_commands(table, tmp_path):
    saved, data = str(tmp_path / "m.json"), str(tmp_path / "t.csv")
    table.to_csv(data, index=False)
    model = steepest.fit(data, formula="b ~ x * g", loss="logistic", out=saved)

    def run(*arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False).stdout

    (found,) = json.loads(run("margins", saved, data, "--columns", "x", "--json"))["terms"]
    assert found["estimate"] == pytest.approx(model.margins(table).estimates[0])
    assert "Odds ratio" in run("ratios", saved)
    written = pd.read_csv(io.StringIO(run("predict", saved, data, "--diagnostics", "--keep", "firm")))
    assert_allclose(written.leverage, model.diagnostics(table).leverage)
    (worst,) = json.loads(run("influential", saved, data, "--count", "1", "--keep", "g", "--json"))["rows"]
    assert worst["row"] == written.cooks_distance.argmax() + 1
    assert "cooks_distance" in run("influential", saved, data)
