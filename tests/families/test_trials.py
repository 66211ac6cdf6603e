"""Successes out of trials."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from numpy.testing import assert_allclose

import steepest
from steepest import InputError
from steepest.cli.commands import main

DOSES = {"dose": [1, 2, 3, 4, 5], "dead": [2, 5, 9, 14, 19], "n": [20] * 5}


@pytest.mark.parametrize("loss", [[], ["--loss", "logistic"]])
def test_the_deviance_is_that_of_the_grouped_rows(loss, tmp_path):
    pl.DataFrame(DOSES).write_csv(path := tmp_path / "doses.csv")
    run = CliRunner().invoke(main, ["fit", str(path), "--target", "dead", "--trials", "n", "--json", *loss])
    found = json.loads(run.stdout)
    assert found["coefficients"]["dose"] == pytest.approx(1.146517, abs=1e-6)
    assert found["std_errors"]["dose"] == pytest.approx(0.220134, abs=1e-6)
    assert found["statistics"]["total_deviance"] == pytest.approx(1.014235, abs=1e-6)


@pytest.mark.parametrize("role", ["weights", "frequency"])
def test_a_saved_fit_with_copies_is_that_of_statsmodels(role, tmp_path):
    rng = np.random.default_rng(0)
    x, trials, copies = rng.normal(size=60), rng.integers(0, 30, 60), rng.integers(1, 4, 60)
    won = rng.binomial(trials, 1 / (1 + np.exp(-x)))
    table, files = {"x": x, "n": trials, "k": copies, "won": won}, {"out": tmp_path / "m.json"}
    files["report"] = tmp_path / "r.html"
    steepest.fit(table, formula="won ~ x", trials="n", link="probit", **{role: "k"}, **files)
    model, each = steepest.load(files["out"]), np.repeat(np.arange(60), copies * (trials > 0))
    family = sm.families.Binomial(sm.families.links.Probit())
    peer = sm.GLM(np.column_stack([won, trials - won])[each], sm.add_constant(x[each]), family).fit(tol=1e-13)
    assert_allclose(model.summary().std_errors, peer.bse, rtol=1e-6)
    assert model.summary().statistics["log_likelihood"] == pytest.approx(peer.llf)
    assert_allclose(model.predict({"x": x[each]}), peer.fittedvalues, rtol=1e-6)
    assert model.score(table) == pytest.approx(1 - peer.deviance / peer.null_deviance)
    assert model.rows_dropped == np.count_nonzero(trials == 0) > 0


def test_a_penalised_fit_is_that_of_one_row_per_trial():
    outcomes = [trial < dead for dead in DOSES["dead"] for trial in range(20)]
    single = steepest.fit({"dose": np.repeat(DOSES["dose"], 20), "dead": outcomes}, alpha=0.1)
    assert steepest.fit(DOSES, "dead", trials="n", alpha=0.1).coefficients == pytest.approx(
        single.coefficients
    )


def test_a_saturated_fit_converges_and_a_level_with_no_successes_is_named():
    table = {"town": list("abc"), "won": [3, 50, 7], "n": [10, 100, 8]}
    model = steepest.fit(table, "won", trials="n")
    assert model.converged and model.std_errors["town[b]"] == pytest.approx((1 / 3 + 1 / 7 + 2 / 50) ** 0.5)
    model = steepest.fit(table | {"won": [3, 50, 0]}, "won", trials="n")
    assert model.converged and model.std_errors["town[c]"] is None and "town[c]" in " ".join(model.notes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"dead": [2, 5, 9, 14, 21]}, {}, "21 successes cannot come from 20 trials"),
        ({"dead": [0.1, 0.2, 0.5, 0.7, 0.9]}, {}, "counts successes, and 0.1 is not a count"),
        ({"n": [20, 20, -1, 20, 20]}, {}, "-1 is not a number of trials"),
        ({}, {"loss": "poisson"}, "--trials needs --loss logistic"),
    ],
)
def test_impossible_counts_are_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(DOSES | change, "dead", trials="n", **options)
