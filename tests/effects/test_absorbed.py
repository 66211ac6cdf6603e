"""Absorbed effects give the fit with a column for every level."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from dummies import assert_same, dense_fit, indicators, panel
from hypothesis import given
from hypothesis import strategies as st

import steepest
from steepest.cli import main
from steepest.errors import InputError
from steepest.linalg.level_system import LevelSystem

FORMULA = "y ~ x + z | a + b + c"


def noted(model, words):
    return any(words in note for note in model.notes)


@pytest.fixture(params=["numpy", "compiled", "streamed"])
def route(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr("steepest.data.level_sums.is_worth_compiling", lambda cells: True)
    if request.param == "streamed":
        monkeypatch.setattr("steepest.design.kept.MEMORY_BYTES", 0)
        monkeypatch.setattr("steepest.data.streamed.BLOCK_BYTES", 1 << 14)
        monkeypatch.setattr("steepest.data.level_sums._WAITING_ROWS", 200)


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic", "gamma"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_equal_to_dense_dummies(loss, weights, route):
    frame = panel(loss=loss)
    model, dense = (
        steepest.fit(frame, formula=FORMULA, loss=loss, weights=weights),
        dense_fit(frame, "abc", loss, weights),
    )
    assert_same(model, dense)
    np.testing.assert_allclose(model.predict(frame), dense.fittedvalues, 1e-6, 1e-7)
    assert model.inference.statistics["df_residual"] == dense.df_resid


def test_statistics_credit_the_effects_and_the_within_r2_does_not():
    frame = panel()
    found, dense = steepest.fit(frame, formula=FORMULA, weights="w"), dense_fit(frame, "abc", weights="w")
    within = 1 - dense.ssr / dense_fit(frame, "abc", weights="w", features=()).ssr
    test = dense.f_test(np.eye(2, dense.params.size))
    expected = {
        "r2": dense.rsquared,
        "adjusted_r2": dense.rsquared_adj,
        "within_r2": within,
        "aic": dense.aic,
        "f": test.fvalue,
    }
    assert {name: found.summary().statistics[name] for name in expected} == pytest.approx(expected)
    assert (found.r2, found.scores["within_r2"], found.score(frame)) == pytest.approx(
        (dense.rsquared, within, dense.rsquared)
    )


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_robust_errors(loss):
    frame = panel(loss=loss)
    clustered = dense_fit(frame, "abc", loss, cov_type="cluster", cov_kwds={"groups": frame.g})
    assert_same(steepest.fit(frame, formula=FORMULA, loss=loss, errors="cluster:g"), clustered)
    plain, robust = (
        dense_fit(frame, "abc", loss, cov_type="HC0"),
        steepest.fit(frame, formula=FORMULA, loss=loss, errors="hc1"),
    )
    assert robust.std_errors["x"] == pytest.approx(plain.bse[0] * (600 / plain.df_resid) ** 0.5)


def test_an_effect_nested_in_clusters_costs_them_nothing(route):
    frame = panel().assign(g=lambda own: own.a // 2)
    dense = dense_fit(frame, "abc", cov_type="cluster", cov_kwds={"groups": frame.g})
    counted = 2 + indicators(frame, "bc").shape[1]
    found = steepest.fit(frame, formula=FORMULA, errors="cluster:g").std_errors["x"]
    assert found == pytest.approx(dense.bse[0] * (dense.df_resid / (600 - counted)) ** 0.5)


@given(st.integers(0, 10**6), st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_sparse_designs_have_the_rank_and_the_fit_of_dense_dummies(seed, sizes):
    frame, effects = panel(seed, 40 + sum(sizes), sizes), "abcd"[: len(sizes)]
    frame[list(effects)] += 50 * (frame.index.to_numpy() % (1 + seed % 3))[:, None] * (np.array(sizes) < 15)
    dense = dense_fit(frame, effects)
    if dense.df_resid > 2:
        model = steepest.fit(frame, "y", features="x,z", absorb=list(effects))
        assert_same(model, dense)
        assert model.inference.df == dense.df_resid
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("warnings.warn", lambda *_, **__: None)
            np.testing.assert_allclose(model.predict(frame), dense.fittedvalues, atol=1e-5)


def test_a_dependence_among_three_effects_is_counted(route):
    frame = panel(sizes=(8, 9)).assign(c=lambda own: own.a - own.b)  # age is year less cohort
    assert (
        steepest.fit(frame, formula=FORMULA).inference.df
        == dense_fit(frame, "abc").df_resid
        == 600 - 2 - (8 + 9 + 16 - 3)
    )


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
def test_a_column_absorbed_along_a_chain_is_named(unit, route):
    i = np.arange(600)
    w, x = i // 3, np.sin(i)
    f = w + (i % 3 == 2)
    table = {
        "w": w,
        "f": f,
        "x": x,
        "c": unit * (np.sqrt(w) + np.cos(f)),
        "y": 2 * x + w / 10 - f / 7 + np.cos(i**2),
    }
    model = steepest.fit(table, formula="y ~ x + c | w + f")
    assert model.coefficients == {"x": pytest.approx(1.937354, abs=1e-6), "c": None}
    assert noted(model, "absorbed, for varying only as the effects do: 'c'")


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_columns_that_depend_on_each_other_beside_the_effects(loss):
    frame = panel(loss=loss).assign(v=lambda own: own.x + 1e3 * np.sqrt(own.a) - own.b)
    model = steepest.fit(frame, formula="y ~ x + z + v | a + b + c", loss=loss)
    assert model.left_out == ("v",) and noted(model, "'x', 'v' are linearly dependent")
    assert_same(model, dense_fit(frame, "abc", loss))


def test_disconnected_sets():
    table = {"a": list("aaaabbbbccccdddd"), "b": list("ppqqppqqrrssrrss")}
    table |= {
        "x": [1, 2, 4, 3, 5, 9, 2, 6, 1, 7, 3, 8, 2, 4, 9, 5],
        "y": [2, 5, 7, 7, 9, 20, 5, 11, 3, 13, 8, 15, 6, 8, 19, 12],
    }
    model = steepest.fit(table, "y", absorb="a,b")
    assert (model.coefficients["x"], model.std_errors["x"], model.inference.df) == pytest.approx(
        (1.781197, 0.148428, 9), abs=1e-6
    )
    assert noted(model, "2 sets")
    with pytest.warns(UserWarning, match="for 1 row"):
        model.predict({"a": ["a", "a"], "b": ["p", "r"], "x": [0, 0]})


@pytest.mark.parametrize("lone", [0, 3])
def test_one_row_groups_change_nothing(lone):
    g, x, y = (
        "aabbccddeefgh",
        [1, 3, 2, 7, 4, 5, 0, 6, 3, 9, 1, 2, 3],
        [2, 5, 1, 9, 6, 6, 1, 8, 2, 14, 5, 0, 7],
    )
    table = pd.DataFrame({"g": list(g), "x": x, "y": y})[: 10 + lone]
    model = steepest.fit(table, "y", absorb="g", errors="cluster:g")
    assert (model.coefficients["x"], model.std_errors["x"]) == pytest.approx((1.568627, 0.247640), abs=1e-6)
    assert (model.rows_used, model.rows_dropped, model.inference.clusters) == (10, lone, 5)
    np.testing.assert_allclose(model.predict(table)[10:], y[10 : 10 + lone], atol=1e-12)


def test_effects_alone():
    table = {"g": list("aabb"), "y": [1, 5, 2, 8]}
    for loss in ("poisson", "squared"):
        np.testing.assert_allclose(
            steepest.fit(table, formula="y ~ 1 | g", loss=loss).predict(table), [3, 3, 5, 5]
        )


def test_a_row_that_two_effects_separate(route):
    table = {"a": list("aaabbb"), "b": list("ppqqqq"), "x": [1, 2, 5, 0, 3, 1], "y": [2, 3, 0, 1, 4, 2]}
    model = steepest.fit(table, formula="y ~ x | a + b", loss="poisson")
    assert (model.coefficients["x"], model.std_errors["x"]) == pytest.approx((0.418165, 0.292575), abs=1e-6)
    assert model.converged and model.rows_used == 5 and noted(model, "row 3 ")


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_separated_levels_and_columns(loss, route):
    frame = panel(loss=loss).assign(v=lambda own: 1.0 * (own.index < 7))
    gone = (frame.a == 3) | (frame.v == 1)
    frame.loc[gone, "y"] = 0
    model = steepest.fit(frame, formula="y ~ x + z + v | a + b + c", loss=loss)
    assert_same(model, dense_fit(frame[~gone], "abc", loss))
    assert model.effects["a"]["3"] is None and model.separated == ("v",) and model.rows_dropped == gone.sum()
    assert noted(model, "a '3'")
    assert 0.3 < model.predict(frame[frame.a == 3].assign(v=0.0)).sum() < 0.7


def test_exposure_and_a_category_among_the_features():
    frame = panel(loss="poisson")
    model = steepest.fit(frame, formula="y ~ x + z + C(c) | a + b", loss="poisson", exposure="w")
    dense = dense_fit(frame, "abc", "poisson", offset=np.log(frame.w.to_numpy()))
    assert_same(model, dense)
    np.testing.assert_allclose(model.predict(frame), dense.fittedvalues, 1e-6)


def test_poorly_connected_levels_turn_to_the_factors(monkeypatch):
    monkeypatch.setattr("steepest.data.level_sums.is_worth_compiling", lambda cells: True)
    systems, start = [], LevelSystem.__init__
    monkeypatch.setattr(
        LevelSystem, "__init__", lambda own, *a, **k: (start(own, *a, **k), systems.append(own))[0]
    )
    frame, rng = panel(rows=2400), np.random.default_rng(1)
    frame["a"] = frame.index // 8
    frame["b"], frame["c"] = (
        frame.a // 2 + rng.integers(2, size=2400),
        frame.a // 3 + rng.integers(3, size=2400),
    )
    assert_same(steepest.fit(frame, formula=FORMULA), dense_fit(frame, "abc"))
    assert systems[0].factored and systems[0].steps < 150


def test_a_ridge_leaves_the_effects_alone():
    frame = panel()
    X = np.column_stack([frame.x, frame.z, indicators(frame, "abc")])
    best = np.linalg.solve(X.T @ X / 600 + np.diag(0.3 * (np.arange(X.shape[1]) < 2)), X.T @ frame.y / 600)
    np.testing.assert_allclose(
        steepest.fit(frame, formula=FORMULA, alpha=0.3, standardize=False).predict(frame), X @ best, atol=1e-6
    )
    frame = panel(loss="poisson")
    model = steepest.fit(frame, formula=FORMULA, alpha=0.3, standardize=False, loss="poisson")
    gradient = X.T @ (model.predict(frame) - frame.y) / 600
    np.testing.assert_allclose(gradient, np.pad(-0.3 * model.coef, (0, X.shape[1] - 2)), atol=1e-8)


def test_a_saved_model_predicts_from_any_container(tmp_path):
    frame = panel().assign(b=lambda own: "shop " + own.b.astype(str), a=lambda own: own.a * 10**15 - 7)
    model = steepest.fit(frame, formula="y ~ x | a + b^c", out=tmp_path / "m.json")
    loaded, expected = steepest.load(tmp_path / "m.json"), model.predict(frame)
    assert loaded.effects == model.effects and repr(loaded.summary()) == repr(model.summary())
    frame.to_csv(tmp_path / "rows.csv", index=False, float_format="%.17g")
    for rows in (
        frame.astype({"c": float, "a": str, "b": "category"}),
        pl.from_pandas(frame),
        tmp_path / "rows.csv",
    ):
        np.testing.assert_allclose(loaded.predict(rows), expected, 1e-13)
    row = frame.iloc[0]
    by_hand = (
        model.coefficients["x"] * row.x
        + model.effects["a"][str(row.a)]
        + model.effects["b^c"][f"{row.b}^{row.c}"]
    )
    assert expected[0] == pytest.approx(by_hand)
    with pytest.warns(UserWarning, match="never saw.*'a' 600"):
        assert loaded.predict(frame.assign(a=1)).mean() == pytest.approx(frame.y.mean())
    with pytest.raises(InputError, match="never saw the level '1'"):
        loaded.predict(frame.assign(a=1), missing="error")


def test_blank_labels_are_a_level():
    frame = panel()
    model = steepest.fit(frame.assign(a=frame.a.where(frame.a != 5)), formula=FORMULA)
    assert_same(model, dense_fit(frame, "abc"))
    assert noted(model, "'a' is (blank)") and "7" in model.effects["a"]


def test_the_command(tmp_path):
    (frame := panel()).drop(columns=["w", "g"]).to_csv(tmp_path / "panel.csv", index=False)
    result = CliRunner().invoke(main, ["fit", str(tmp_path / "panel.csv"), "--absorb", "a,b^c", "--json"])
    found = json.loads(result.stdout)
    assert found["absorbed"] == {"a": 30, "b^c": 48}
    assert found["coefficients"]["x"] == pytest.approx(
        dense_fit(frame.assign(b=4 * frame.b + frame.c), "ab").params[0]
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"absorb": "y"}, "both --target and --absorb"),
        ({"absorb": "nobody"}, "--absorb"),
        ({"absorb": "w"}, "fit every row exactly"),
        ({"absorb": "a", "loss": "huber"}, "not with the huber loss"),
        ({"absorb": "a", "loss": "poisson", "alpha": "cv"}, "only a ridge"),
        ({"absorb": "a", "errors": "hc3"}, "Use hc1"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        steepest.fit(panel(loss="poisson"), "y", features="x", **options)
