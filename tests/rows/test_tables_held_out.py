"""Folds and held-out rows of tables."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from made_up_tables import in_small_pieces
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import steepest
from steepest import InputError, LinearRegression
from steepest.cli import main
from steepest.data.streamed import Streamed


def visits(scattered):
    """83 patients of 10 nearly equal rows, whose target the 60 columns know nothing of."""
    rng = np.random.default_rng(0)
    who = np.arange(830) // 10
    who = rng.permutation(who) if scattered else who
    frame = pd.DataFrame(rng.normal(size=(83, 61))[who] + 0.01 * rng.normal(size=(830, 61))).add_prefix("x")
    return frame.rename(columns={"x60": "y"}).assign(patient=[f"p{own}" for own in who])


def test_neighbours_are_held_out_together():
    rows = visits(False).drop(columns="patient")
    assert steepest.fit(rows, "y", test_size=0.3).test_scores["r2"] < 0
    assert steepest.fit(rows.sample(frac=1, random_state=0), "y", test_size=0.3).test_scores["r2"] > 0.5


@pytest.mark.parametrize("option", [{"groups": "patient"}, {"errors": "cluster:patient", "drop": "patient"}])
def test_groups_and_clusters_are_held_out_together(option, tmp_path):
    rows = visits(True)
    model = steepest.fit(rows, "y", test_size=0.3, **option)
    assert model.test_scores["r2"] < 0 and len(model.coef) == 60
    assert model.rows_held_out % 10 == 0 and 200 <= model.rows_held_out <= 300
    tuned = steepest.fit(rows, "y", alpha="cv", **option)
    arrays = LinearRegression(alpha="cv", standardize=True).fit(
        rows.iloc[:, :60], rows.y, groups=rows.patient
    )
    assert tuned.cv.fold_losses == pytest.approx(arrays.cv_.fold_losses)

    both = steepest.fit(rows, "y", alpha="cv", test_size=0.3, **option)
    rows.to_csv(path := tmp_path / "visits.csv", index=False)
    with in_small_pieces(100_000):
        streamed = steepest.fit(path, "y", alpha="cv", test_size=0.3, **option)
    assert streamed.test_scores == pytest.approx(both.test_scores) and streamed.alpha == pytest.approx(
        both.alpha
    )


def test_the_command_takes_groups_with_a_formula_and_a_report(tmp_path):
    visits(True).to_csv(path := tmp_path / "visits.csv", index=False)
    words = ["fit", str(path), "--formula", "y ~ .", "--groups", "patient", "--test-size", "0.3", "--json"]
    found = json.loads(CliRunner().invoke(main, [*words, "--report", str(tmp_path / "r.html")]).stdout)
    assert found["test_scores"] == pytest.approx(
        steepest.fit(path, "y", groups="patient", test_size=0.3).test_scores
    )
    assert f"{found['rows_used']:,}" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_dropped_rows_change_no_fold_and_cost_no_pass(tmp_path, monkeypatch):
    rows = visits(False)[["x0", "x1", "y"]]
    rows.loc[rows.index[100:400:2], "x0"] = np.nan
    rows.to_csv(path := tmp_path / "gaps.csv", index=False)
    passes, reduce = [], Streamed.reduce
    monkeypatch.setattr(Streamed, "reduce", lambda *work: passes.append(1) or reduce(*work))
    with in_small_pieces(2000):
        model = steepest.fit(path, "y", alpha="cv")
    assert model.cv.fold_losses == pytest.approx(steepest.fit(rows.dropna(), "y", alpha="cv").cv.fold_losses)
    assert len(passes) == 2, "one for the path, and one for the scores"


@pytest.mark.parametrize("seed", range(3))
def test_cases_above_controls_are_held_out_in_proportion(seed):
    x = np.random.default_rng(0).normal(size=400) + (np.arange(400) < 40)
    rows = {"x": x, "kind": ["case"] * 40 + ["control"] * 360}
    model = steepest.fit(rows, "kind", test_size=0.25, seed=seed)
    held = model.selection.holdout.deal.at(np.arange(400)) == 1
    assert (held[:40].sum(), held.sum(), model.rows_held_out) == (10, 100, 100)


def test_a_table_takes_splitters():
    rows = visits(False).assign(patient=np.arange(830) // 10)
    X, options = rows.iloc[:, :60], {"alpha": "cv", "standardize": True}
    found = steepest.fit(rows, "y", drop="patient", folds=TimeSeriesSplit(3), **options).cv.fold_losses
    assert found == pytest.approx(
        LinearRegression(folds=TimeSeriesSplit(3), **options).fit(X, rows.y).cv_.fold_losses
    )
    assert steepest.fit(rows, "y", groups="patient", folds=GroupKFold(3), **options).cv.loss.min() > 0.3


def test_groups_that_cannot_serve_are_explained():
    rows = visits(False).assign(site=["a", "b"] * 415)
    with pytest.raises(InputError, match="too few groups"):
        steepest.fit(rows, "y", features="x0", groups="site", alpha="cv")
    assert steepest.fit(rows, "y", features="x0", groups="site", test_size=0.2).rows_held_out == 415
    assert "--groups does nothing" in " ".join(steepest.fit(rows, "y", features="x0", groups="site").notes)
