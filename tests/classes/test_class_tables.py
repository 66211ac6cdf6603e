"""Three or more classes in a table: the fit, its file, its predictions and its report."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from several_classes import classes_of

import steepest
from steepest import LogisticRegression
from steepest.cli.commands import main
from steepest.design import kept
from steepest.errors import InputError

X, CODES = classes_of(900, 3, 3)
TOWNS = np.array(["Bath", "Hull", "York"])[np.digitize(X[:, 2], [0.1, 1.5])]
TRIPS = pd.DataFrame(
    {"a": X[:, 0], "b": X[:, 1], "town": TOWNS, "mode": np.array(["bus", "car", "rail"])[CODES]}
)
PEER = smf.mnlogit("code ~ a + b + town", TRIPS.assign(code=CODES)).fit(disp=0, tol=1e-13)


@pytest.mark.parametrize("how", ["frame", "formula", "streamed", "numbers", "sgd"])
def test_a_table_fit_is_statsmodels_and_survives_its_file(how, tmp_path, monkeypatch):
    table, options = TRIPS.assign(mode=10 * CODES + 5) if how == "numbers" else TRIPS, {"target": "mode"}
    labels = sorted(set(table["mode"]))
    if how == "streamed":
        monkeypatch.setattr(kept, "MEMORY_BYTES", 100)
        TRIPS.to_csv(table := tmp_path / "trips.csv", index=False)
    options = {"formula": "mode ~ a + b + town"} if how == "formula" else options
    options |= {"numbers": {"loss": "logistic"}, "sgd": {"solver": "sgd", "tol": 1e-14}}.get(how, {})
    fitted = steepest.fit(table, **options, out=tmp_path / "m.json")
    for model in (fitted, steepest.load(tmp_path / "m.json")):
        assert (
            list(model.classes) == labels and model.converged and f"{labels[0]}: a" not in model.coefficients
        )
        for at, label in enumerate(labels[1:]):
            for ours, theirs in {"a": "a", "town[York]": "town[T.York]"}.items():
                assert model.coefficients[f"{label}: {ours}"] == pytest.approx(
                    PEER.params[at][theirs], rel=1e-5
                )
                assert model.std_errors[f"{label}: {ours}"] == pytest.approx(PEER.bse[at][theirs], rel=1e-5)
        assert_allclose(model.predict(table), PEER.predict(), atol=1e-6)
        assert_array_equal(model.classify(table), np.array(labels)[PEER.predict().argmax(axis=1)])
        assert model.scores["log_loss"] == pytest.approx(-PEER.llf / 900)
        assert model.score(table) == model.scores["accuracy"]
    assert repr(model.summary()) == repr(fitted.summary())


def test_intervals_are_the_estimators():
    rows = np.column_stack([X[:, :2], TOWNS == "Hull", TOWNS == "York"])
    estimator = LogisticRegression().fit(rows, CODES)
    expected = estimator.predict(rows, interval=0.9, summary=estimator.summary(rows, CODES, errors="hc1"))
    found = steepest.fit(TRIPS, errors="hc1").predict(TRIPS, interval=0.9)
    assert_allclose(found[:3], expected[:3], rtol=1e-6)
    assert found.lower is None


@pytest.mark.parametrize("errors", ["classical", "hc1", "hc3"])
def test_a_frequency_stands_for_so_many_rows(errors):
    counts = 1 + np.arange(900) % 3
    short = steepest.fit(TRIPS.assign(n=counts), "mode", frequency="n", errors=errors)
    long = steepest.fit(TRIPS.loc[TRIPS.index.repeat(counts)].reset_index(drop=True), errors=errors)
    assert short.std_errors == pytest.approx(long.std_errors)
    assert short.summary().statistics == pytest.approx(long.summary().statistics)


def test_a_query_predicts_the_same():
    duckdb, model = pytest.importorskip("duckdb"), steepest.fit(TRIPS)
    found = duckdb.from_df(TRIPS).query("trips", model.to_sql("trips")).df()
    assert_allclose(found.iloc[:, :3], model.predict(TRIPS), rtol=1e-12)
    assert_array_equal(found["class"], model.classify(TRIPS))


def test_a_declared_order_chooses_the_baseline():
    order = ["rail", "bus", "car"]
    model = steepest.fit(TRIPS.assign(mode=pd.Categorical(TRIPS["mode"], order)))
    assert list(model.classes) == order and "against rail" in model.summary().about[0]
    assert_allclose(model.predict(TRIPS), PEER.predict()[:, [2, 0, 1]], atol=1e-7)


def test_the_command_fits_reports_and_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRIPS.to_csv("trips.csv", index=False)

    def run(words):
        done = CliRunner().invoke(main, words.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    found = json.loads(run("fit trips.csv --alpha cv --test-size 0.2 --out m.json --report r.html --json"))
    assert found["classes"] == ["bus", "car", "rail"] and len(found["intercept"]) == 3
    assert "bus: a" in found["coefficients"] and found["test_scores"]["accuracy"] > 0.4
    assert "rail: town[York]" in (tmp_path / "r.html").read_text(encoding="utf-8")
    run("fit trips.csv --out m.json")
    run("predict m.json trips.csv --interval 0.9 --keep town --out p.csv")
    table = pl.read_csv("p.csv")
    assert table.columns[:2] == ["town", "prediction[bus]"] and table.columns[-2:] == [
        "mean_upper[rail]",
        "class",
    ]
    assert "accuracy" in run("score m.json trips.csv")


@pytest.mark.parametrize("town", ["Ayr", "Wells"])
def test_a_level_that_lacks_a_class_leaves_the_others_their_estimates(town):
    rare = (np.arange(900) < 40) & (CODES != 1)
    table = TRIPS.assign(town=np.where(rare, town, TOWNS))
    model = steepest.fit(table)
    assert model.converged and not model.alpha and model.baselines == {"town": "Bath"}
    assert [name for name, value in model.coefficients.items() if value is None] == [f"car: town[{town}]"]
    assert [name for name, value in model.std_errors.items() if value is None] == [f"car: town[{town}]"]
    assert model.predict(table)[rare, 1].sum() == pytest.approx(0.5, abs=0.02)


def test_a_dependent_column_is_left_out_for_every_class():
    model = steepest.fit(TRIPS.assign(c=TRIPS.a + TRIPS.b), "mode")
    assert model.left_out == ("c",) and model.coefficients["car: c"] is None
    assert model.coefficients["rail: a"] == pytest.approx(PEER.params[1]["a"])
    assert model.std_errors["rail: a"] == pytest.approx(PEER.bse[1]["a"])
    assert model.summary().std_errors[0] == pytest.approx(PEER.bse[0]["Intercept"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "a", "loss": "logistic"}, "text or whole numbers"),
        ({"target": "name"}, "that each recur"),
        ({"target": "mode", "drop": "name", "offset": "a"}, "offset is the same for every class"),
        ({"target": "mode", "drop": "name", "link": "probit"}, "probit link takes two classes"),
        ({"target": "mode", "drop": "name", "absorb": "town"}, "cannot be absorbed"),
    ],
)
def test_what_several_classes_cannot_have_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        steepest.fit(TRIPS.assign(name=[f"trip {number}" for number in range(900)]), **options)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"test_size": 0.2}])
@pytest.mark.filterwarnings("ignore:No interval for")
def test_each_group_is_fitted_to_the_classes_that_it_has(options, tmp_path):
    table = TRIPS[(TRIPS["town"] != "Hull") | (TRIPS["mode"] != "car")]
    fitted = steepest.fit(table, "mode", by="town", out=tmp_path / "m.json", **options)
    for towns in (fitted, steepest.load(tmp_path / "m.json")):
        chances, bounded = towns.predict(table), towns.predict(table, interval=0.9).mean_lower
        assert towns["Hull"].classes == ("bus", "rail") and "Bath" in str(towns)
        hull, bath = ((table["town"] == town).to_numpy() for town in ("Hull", "Bath"))
        rail = towns["Hull"].predict(table[hull])
        assert_allclose(chances[hull], np.column_stack([1 - rail, 0 * rail, rail]))
        assert_allclose(chances[bath], towns["Bath"].predict(table[bath]))
        assert np.isnan(bounded[hull]).all() and np.isnan(bounded[bath]).any() == ("alpha" in options)
        assert towns.score(table) == pytest.approx(np.mean(towns.classify(table) == table["mode"]))
    if not options:
        peer = smf.mnlogit("code ~ a + b", TRIPS.assign(code=CODES)[TRIPS["town"] == "Bath"]).fit(disp=0)
        assert_allclose(chances[bath], peer.predict(), atol=1e-6)
