"""Categories as features and as targets, and what is said of new rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from made_up_tables import in_small_pieces
from sklearn.linear_model import ElasticNet, LogisticRegression

import steepest
from steepest.cli import main

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"x": 50 * rng.normal(size=300), "g": rng.choice(list("abcd"), 300, p=[0.6, 0.3, 0.07, 0.03])}
)
ROWS["y"] = ROWS.x / 50 + ROWS.g.map({"a": 0, "b": 1, "c": -2, "d": 3}) + rng.normal(size=300)
CELLS = np.column_stack([ROWS.x / ROWS.x.std(ddof=0), pd.get_dummies(ROWS.g, drop_first=True)]).astype(float)
UNITS = [ROWS.x.std(ddof=0), 1, 1, 1]


@pytest.mark.parametrize(
    "request_", [{"target": "y"}, {"formula": "y ~ x + g"}, {"target": "y", "solver": "gd"}]
)
@pytest.mark.parametrize("l1_ratio", [0.01, 1])
def test_the_penalty_scales_numbers_and_leaves_indicators(request_, l1_ratio, tmp_path):
    model = steepest.fit(ROWS, alpha=0.05, l1_ratio=l1_ratio, tol=1e-12, out=tmp_path / "m.json", **request_)
    peer = ElasticNet(0.05, l1_ratio=l1_ratio, tol=1e-12).fit(CELLS, ROWS.y)
    assert model.coef * UNITS == pytest.approx(peer.coef_, abs=1e-4)
    assert steepest.load(tmp_path / "m.json").objective == model.objective


def test_a_streamed_logistic_path_leaves_indicators(tmp_path):
    ROWS.assign(y=ROWS.y > 0).to_csv(path := tmp_path / "rows.csv", index=False)
    with in_small_pieces(2000):
        model = steepest.fit(path, "y", alpha="cv")
    peer = LogisticRegression(C=1 / (300 * model.alpha), tol=1e-10).fit(CELLS, ROWS.y > 0)
    assert model.coef * UNITS == pytest.approx(peer.coef_[0], abs=5e-3)


def test_an_indicator_that_is_all_but_always_on_keeps_its_own_penalty():
    g = np.where(np.arange(120_000) == 0, "a", "b")
    rows = {"x": np.arange(120_000) % 7.0, "h": np.where(np.arange(120_000) % 2, "u", "v"), "g": g}
    rows["y"] = rows["x"] + 1000 * (g == "a") + np.arange(120_000) % 2
    exact, descent = (steepest.fit(rows, "y", alpha=0.1, solver=own, tol=1e-10) for own in ("exact", "gd"))
    assert descent.coef == pytest.approx(exact.coef, abs=1e-3) and abs(exact.coef[-1]) < 0.1


def test_declared_and_numeric_order_choose_the_baseline():
    dose = pd.Categorical(["high", "low", "placebo"] * 3, ["placebo", "low", "high"])
    rows = pd.DataFrame({"dose": dose, "k": [2] * 3 + [10] * 3 + [100] * 3, "y": [1, 4, 2, 8, 5, 7, 3, 9, 6]})
    assert steepest.fit(rows, formula="y ~ dose + C(k)").design.baselines == {"dose": "placebo", "k": "2"}


@pytest.mark.parametrize("flip", [False, True])
def test_declared_and_numeric_order_choose_the_class_that_counts_as_one(flip, tmp_path):
    high = (ROWS.y > 0).to_numpy()[:: -1 if flip else 1]
    x, words = ROWS.x.to_numpy()[:: -1 if flip else 1], np.where(high, "high", "low")
    slope = steepest.fit({"x": x, "y": 1 * high}, "y", loss="logistic").coef
    frame = pd.DataFrame({"x": x, "y": pd.Categorical(words, ["low", "unused", "high"])})
    frame.to_parquet(path := tmp_path / "rows.parquet")
    enum = pl.DataFrame({"x": x, "y": pl.Series(words, dtype=pl.Enum(["low", "high"]))})
    for source in (frame, path, enum):
        model = steepest.fit(source, "y")
        assert tuple(model.classes) == ("low", "high") and model.coef == pytest.approx(slope)
    model = steepest.fit({"x": x, "y": np.where(high, 10, 9)}, "y", categorical="y")
    assert tuple(model.classes) == ("9", "10") and model.coef == pytest.approx(slope)


@pytest.mark.parametrize(
    ("target", "loss"),
    [
        (np.where(ROWS.y > 0, "Yes", "No"), "logistic"),
        (ROWS.y > 0, "logistic"),
        (pd.Categorical(1 * (ROWS.y > 0)), "logistic"),
        (1 * (ROWS.y > 0), "squared"),
        (ROWS.y, "squared"),
    ],
)
@pytest.mark.parametrize("request_", [{}, {"formula": "y ~ x"}])
def test_the_default_loss_follows_the_targets_type(target, loss, request_):
    rows = ROWS[["x"]].assign(y=target)
    model = steepest.fit(rows, **request_)
    assert model.objective.loss == loss
    assert model.coef == pytest.approx(steepest.fit(rows, loss=loss).coef)


def test_the_command_says_which_loss_it_chose(tmp_path):
    ROWS[["x"]].assign(y=np.where(ROWS.y > 0, "Yes", "No")).to_csv(path := tmp_path / "rows.csv", index=False)
    found = CliRunner().invoke(main, ["fit", str(path), "--loss", "auto"])
    assert "Logistic fit of y = Yes" in found.stdout and "The loss is logistic, since 'y'" in found.stderr
    assert "Least squares" in CliRunner().invoke(main, ["fit", str(path), "--loss", "squared"]).stdout
    assert steepest.compare(path).trials[0].solver == "newton"


def test_notes_name_unseen_levels_and_count_far_rows(tmp_path):
    steepest.fit(ROWS, "y", out=tmp_path / "m.json")
    model, low, high = steepest.load(tmp_path / "m.json"), ROWS.x.min(), ROWS.x.max()
    x = [high + 0.9 * (high - low), 1e4, -1e4, np.nan, 0, 0, 0, 0]
    new = pd.DataFrame({"x": x, "g": list("zyxwvuaz"), "y": range(8)})
    for rows in (new, [new[:3], new[3:]]):
        notes = " ".join(model.evaluate(rows).notes)
        assert "'g' 7 ('u', 'v', 'w', 'x', 'y', ...)." in notes and "may not hold: 'x' 2." in notes
    assert model.evaluate(ROWS).notes == []


def test_identifiers_and_blank_cluster_labels_are_noted():
    rows = ROWS.assign(customer_id=rng.permutation(300) + 1000, firm=[None, "a", "b"] * 100)
    notes = " ".join(steepest.fit(rows, "y", drop="firm", errors="cluster:firm").notes)
    assert "only number or name the rows: 'customer_id'" in notes and "'firm' is blank in 100 rows" in notes


def test_notes_name_unseen_absorbed_levels():
    rows = ROWS.assign(k=np.arange(300) % 2)
    model = steepest.fit(rows, formula="y ~ x | g^k")
    assert "'g^k' 2 ('z^0', 'z^1')" in " ".join(model.evaluate(rows[:2].assign(g="z")).notes)


@pytest.mark.parametrize("order", "CF")
def test_the_span_encloses_each_column_in_any_memory_order(order):
    cells = np.asarray(np.random.default_rng(0).normal(size=(9001, 3)), order=order)
    cells[-1, 0], cells[77, 1] = 100, -100
    model = steepest.fit(pd.DataFrame(cells, columns=list("aby"), copy=False))
    for number, column in zip(model.design.numbers, cells.T, strict=False):
        low, high = number.span
        assert low <= column.min() < low + 21 and high - 21 < column.max() <= high
