"""Errors and intervals of table fits: in memory, streamed, saved, and through the command."""

import io
import json
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from made_up_tables import design_matrix, in_small_pieces, shops

import steepest
from steepest import InputError
from steepest.cli import main
from steepest.model import sections

FEATURES = ["town", "change", "visits", "late"]


@pytest.fixture
def frame():
    frame, random = shops(600).drop(columns="opened"), np.random.default_rng(1)
    return frame.assign(
        firm=[f"f{number}" for number in random.integers(12, size=600)],
        year=random.integers(2020, 2024, 600),
        w=random.uniform(0.5, 4, 600).round(2),
        busy=(frame.sales > 900).astype(int),
        calls=random.poisson(np.exp(frame.visits / 50_000)),
    )


def peer(frame, loss="squared", weights=None, **covariance):
    X = design_matrix(frame[FEATURES])
    if loss == "squared":
        return sm.WLS(frame.sales, X, 1.0 if weights is None else frame[weights]).fit(
            "qr", use_t=True, **covariance
        )
    y, family = (
        (frame.busy, sm.families.Binomial) if loss == "logistic" else (frame.calls, sm.families.Poisson)
    )
    model = sm.GLM(y, X, family())
    return model.fit(start_params=model.fit(tol=1e-13).params, **covariance)


def errors_of(model):
    return model.summary().to_frame().std_error.to_dict()


@pytest.mark.parametrize("reading", [nullcontext, in_small_pieces])
@pytest.mark.parametrize("solver", ["auto", "minibatch"])
@pytest.mark.parametrize("errors", ["classical", "hc1", "hc3", "cluster:firm^year"])
def test_weighted_least_squares(tmp_path, frame, errors, solver, reading):
    frame.assign(w=frame.w.mask(frame.index < 9, 0)).to_csv(path := tmp_path / "t.csv", index=False)
    with reading():
        model = steepest.fit(path, "sales", features=FEATURES, weights="w", errors=errors, solver=solver)
    frame = frame[9:].reset_index(drop=True)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": frame.groupby(["firm", "year"]).ngroup()}}
    covariance = {} if errors == "classical" else clustered if ":" in errors else {"cov_type": errors.upper()}
    fit = peer(frame, weights="w", **covariance)
    assert errors_of(model) == pytest.approx(fit.bse.to_dict(), rel=1e-8)
    expected = {"adjusted_r2": fit.rsquared_adj, "f": fit.fvalue, "log_likelihood": fit.llf, "aic": fit.aic}
    assert {name: model.summary().statistics[name] for name in expected} == pytest.approx(expected, rel=1e-8)
    assert model.inference.clusters == (48 if ":" in errors else None)


@pytest.mark.parametrize("reading", [nullcontext, in_small_pieces])
@pytest.mark.parametrize("errors", [None, "cluster:firm"])
@pytest.mark.parametrize(("loss", "target"), [("logistic", "busy"), ("poisson", "calls")])
def test_other_losses(tmp_path, frame, loss, target, errors, reading):
    frame.to_parquet(path := tmp_path / "t.parquet")
    with reading():
        model = steepest.fit(path, target, features=FEATURES, loss=loss, errors=errors)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": frame.groupby("firm").ngroup()}}
    fit = peer(frame, loss, **(clustered if errors else {}))
    assert errors_of(model) == pytest.approx(fit.bse.to_dict(), rel=1e-7)
    assert model.summary().statistics["log_likelihood"] == pytest.approx(fit.llf, rel=1e-9)


def test_a_logistic_offset(frame):
    model = steepest.fit(frame, "busy", features=FEATURES, loss="logistic", offset="w")
    fit = sm.GLM(frame.busy, design_matrix(frame[FEATURES]), sm.families.Binomial(), offset=frame.w).fit(
        tol=1e-14
    )
    assert errors_of(model) == pytest.approx(fit.bse.to_dict(), rel=1e-6)
    assert model.summary().statistics["null_deviance"] == pytest.approx(fit.null_deviance, rel=1e-9)


def test_classical_errors_take_one_reading(tmp_path, frame):
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    labels = set()
    with in_small_pieces():
        model = steepest.fit(
            path, "sales", features=FEATURES, weights="w", progress=lambda label, _: labels.add(label)
        )
    assert labels == {"Reading"} and None not in model.std_errors.values()


def test_clusters_never_change_the_fit(frame):
    frame = frame[["firm", "year", "change", "sales"]].assign(who=[f"p{at // 2}" for at in range(600)])
    for columns, count in (("year", 4), ("firm", 12), ("who", 300), ("5", 300)):
        for drop in ((), columns):
            model = steepest.fit(frame, "sales", drop=drop, errors=f"cluster:{columns}")
            assert model.coefficients == pytest.approx(steepest.fit(frame, "sales", drop=drop).coefficients)
            assert model.inference.clusters == count
            assert any("features too" in note for note in model.notes) == (count < 300 and not drop)
    assert steepest.fit(frame, errors="cluster:who").target == "sales"


def test_memory_for_clusters_does_not_grow_with_rows(tmp_path):
    peaks = []
    for rows in (10_000, 10_000, 60_000):
        random = np.random.default_rng(0)
        table = pd.DataFrame(random.normal(size=(rows, 5)), columns=list("abcdy"))
        table.assign(g=random.integers(500, size=rows)).to_parquet(path := tmp_path / "t.parquet")
        with in_small_pieces(cells=6000):
            tracemalloc.start()
            steepest.fit(path, "y", drop="g", errors="cluster:g")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < peaks[1] + 50_000 * 8


@pytest.mark.parametrize("weights", [None, "w"])
def test_intervals_from_a_saved_model(tmp_path, frame, weights):
    model = steepest.fit(frame, "sales", features=FEATURES, weights=weights, out=tmp_path / "m.json")
    found = steepest.load(tmp_path / "m.json").predict(frame, interval=0.9)
    expected = peer(frame, weights=weights).get_prediction().summary_frame(0.1).drop(columns="mean_se")
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-8)
    assert np.array_equal(found, model.predict(frame, interval=0.9))


def test_rows_without_a_weight_take_the_mean_one(frame):
    model = steepest.fit(frame, "sales", features=FEATURES, weights="w")
    expected = model.predict(frame[:3].assign(w=frame.w.mean()), interval=0.9)
    for rows in (frame[:3].drop(columns="w"), frame[:3].assign(w=[0, None, 0])):
        with pytest.warns(UserWarning, match="mean weight"):
            np.testing.assert_allclose(model.predict(rows, interval=0.9), expected, rtol=1e-12)


def test_many_levels_keep_a_small_file_and_exact_intervals(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=3000), "shop": [f"s{at % 300:03}" for at in range(3000)]})
    frame = frame.assign(kind=random.choice(list("abc"), 3000), y=frame.x + random.normal(size=3000))
    steepest.fit(frame, errors="hc3", out=(path := tmp_path / "m.json"))
    assert path.stat().st_size < 100_000
    X = design_matrix(frame.drop(columns="y"))
    average = X[:2].assign(**X.filter(like="shop").mean())
    expected = (
        sm.OLS(frame.y, X).fit(cov_type="HC3", use_t=True).get_prediction(pd.concat([X[:300], average]))
    )
    with pytest.warns(UserWarning, match="average level"):
        found = steepest.load(path).predict(
            pd.concat([frame[:300], frame[:2].assign(shop="new")]), interval=0.95
        )
    np.testing.assert_allclose(np.transpose(found[1:3]), expected.conf_int(), rtol=1e-8)


def test_a_covariance_too_large_to_save(tmp_path, frame, monkeypatch):
    monkeypatch.setattr(sections, "MOST_SAVED", 10)
    model = steepest.fit(frame, "sales", features=FEATURES, out=tmp_path / "m.json")
    assert steepest.load(tmp_path / "m.json").std_errors == model.std_errors
    with pytest.raises(InputError, match="too many coefficients"):
        steepest.load(tmp_path / "m.json").predict(frame, interval=0.95)


@pytest.mark.parametrize(
    ("options", "why"), [({"alpha": 0.1}, "penalty"), ({"errors": "none"}, "without them")]
)
def test_no_intervals_without_errors(frame, options, why):
    model = steepest.fit(frame, "sales", features=FEATURES, **options)
    assert set(model.std_errors.values()) == {None} and "R²" in str(model.summary())
    with pytest.raises(InputError, match=why):
        model.predict(frame, interval=0.95)


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ("hc2", "one of"),
        ("cluster", "cluster:firm"),
        ("hc1:firm", "cluster:firm"),
        ("cluster:frm", "mean 'firm'"),
    ],
)
def test_bad_requests(frame, errors, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(frame, "sales", errors=errors)


def test_the_command(tmp_path, frame, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("t.csv", index=False)
    frame[:0].to_csv("none.csv", index=False)

    def run(*words):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    fit = (
        "fit",
        "t.csv",
        "--formula",
        "busy ~ town + change",
        "--loss",
        "logistic",
        "--errors",
        "cluster:firm",
    )
    shown = run(*fit, "--out", "m.json")
    assert "12 clusters; t tests on 11 degrees" in shown.stdout and "only 12 clusters" in shown.stderr
    assert run("show", "m.json").stdout == shown.stdout
    found = json.loads(run(*fit, "--json").stdout)
    assert found["std_errors"] == steepest.load("m.json").std_errors and (found["clusters"], found["df"]) == (
        12,
        11,
    )
    for name in ("none.csv", "t.csv"):
        bounds = pd.read_csv(io.StringIO(run("predict", "m.json", name, "--interval", "0.95").stdout))
        assert list(bounds) == ["prediction", "mean_lower", "mean_upper", "class"]
    assert ((bounds.mean_lower < bounds.prediction) & (bounds.prediction < bounds.mean_upper)).sum() == 600


def test_a_small_file_loads_no_heavy_library(tmp_path, frame):
    frame.to_csv(tmp_path / "t.csv", index=False)
    script = """
import sys, steepest
for errors in ("classical", "hc3", "cluster:firm"):
    str(steepest.fit("t.csv", "sales", features="change,town", errors=errors).summary())
steepest.load("m.json").predict("t.csv", interval=0.95)
print({"numba", "scipy.stats", "pandas", "formulaic", "sklearn"} & set(sys.modules))
"""
    steepest.fit(frame, formula="sales ~ log(visits) * town", out=tmp_path / "m.json")
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_a_wide_table_is_not_factorised_to_learn_that_it_has_no_errors(monkeypatch):
    monkeypatch.delattr("steepest.inference.infer.locate")
    cells = np.random.default_rng(0).normal(size=(601, 30))
    model = steepest.fit({f"x{at}": column for at, column in enumerate(cells)})
    assert any("no degrees of freedom" in note for note in model.notes)
