"""An ordinary category with many levels is eliminated, and gives the fit that a whole matrix does."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from dummies import panel

import steepest
from steepest.cli import main
from steepest.fitting import planner
from steepest.linalg.level_system import LevelSystem


def both(monkeypatch, frame, **options):
    """Fits with the levels eliminated, and by a whole matrix."""
    whole = steepest.fit(frame, **options)
    monkeypatch.setattr(planner, "HESSIAN_COLUMNS", 10)
    monkeypatch.setattr(planner, "LARGE_CATEGORY", 8)
    solved, solve = [], LevelSystem.solve
    monkeypatch.setattr(LevelSystem, "solve", lambda *given: solved.append(1) or solve(*given))
    model = steepest.fit(frame, **options)
    assert solved and model.converged
    assert (model.left_out, model.separated) == (whole.left_out, whole.separated)
    assert model.coefficients == pytest.approx(whole.coefficients, abs=2e-6)
    assert model.intercept == pytest.approx(whole.intercept, abs=2e-6)
    return model, whole


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
@pytest.mark.parametrize("formula", ["y ~ x + z + C(a) + C(c)", "y ~ 0 + C(a) + x", "y ~ C(a)"])
def test_one_category_keeps_every_error_and_interval(monkeypatch, tmp_path, loss, formula):
    frame = panel(loss=loss)
    model, whole = both(monkeypatch, frame, formula=formula, loss=loss, weights="w")
    np.testing.assert_allclose(model.summary().std_errors, whole.summary().std_errors, 1e-6)
    assert model.summary().statistics == pytest.approx(whole.summary().statistics)
    model.save(tmp_path / "m.json")
    found = steepest.load(tmp_path / "m.json").predict(frame, interval=0.9)
    np.testing.assert_allclose(found.mean_upper, whole.predict(frame, interval=0.9).mean_upper, 1e-5, 1e-6)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("errors", [None, "hc1", "cluster:g"])
def test_the_other_coefficients_keep_their_errors(monkeypatch, loss, errors):
    model, whole = both(
        monkeypatch, panel(loss=loss), formula="y ~ x + z + C(b) + C(a) + C(c)", loss=loss, errors=errors
    )
    for name in ("x", "z", "c[2]"):
        assert model.std_errors[name] == pytest.approx(whole.std_errors[name], rel=1e-6)
    assert model.std_errors["a[3]"] is None and model.inference.df == whole.inference.df


@pytest.mark.parametrize(
    "formula",
    ["y ~ x + v + C(a) + C(b)", "y ~ x + C(b) + C(a)", "y ~ x + C(a) + C(d)", "y ~ x + C(d) + C(a)"],
)
def test_the_same_columns_are_left_out(monkeypatch, formula):
    frame = panel(rows=900).assign(v=lambda own: np.sqrt(own.a), d=lambda own: own.a // 3)
    frame["b"] = frame.b % 4 + 4 * (frame.a % 3)  # three sets that no row joins
    model, whole = both(monkeypatch, frame, formula=formula)
    assert model.left_out and model.std_errors["x"] == pytest.approx(whole.std_errors["x"])
    model.predict(frame)
    with pytest.warns(UserWarning, match="1 row"):
        model.predict(frame[:1].assign(a=1, b=0, d=5))


@pytest.mark.parametrize("level", [0, 3])
def test_a_level_of_zero_counts(monkeypatch, level):
    frame = panel(loss="poisson").assign(y=lambda own: own.y * (own.a != level))
    model, whole = both(monkeypatch, frame, formula="y ~ x + C(a)", loss="poisson")
    assert model.separated == (f"a[{level}]",)
    assert model.std_errors == pytest.approx(whole.std_errors)
    np.testing.assert_allclose(model.predict(frame), whole.predict(frame), 1e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_ridge(monkeypatch, loss):
    both(monkeypatch, panel(loss=loss), formula="y ~ x + C(a) + C(b)", loss=loss, alpha=1e-3)


def test_a_bound_holds_beside_a_large_category(monkeypatch):
    monkeypatch.setattr(planner, "HESSIAN_COLUMNS", 10)
    monkeypatch.setattr(planner, "LARGE_CATEGORY", 8)
    model = steepest.fit(panel(), formula="y ~ x + z + C(a)", bounds="x<=0.1")
    assert model.converged and model.coefficients["x"] == pytest.approx(0.1)


def test_raw_powers_of_a_year_beside_many_levels():
    rng = np.random.default_rng(0)
    year, firm = rng.integers(2000, 2024, 150_000), rng.integers(25_000, size=150_000)
    t = (year - 2011.5) / 11.5
    frame = pd.DataFrame({f"p{power}": year.astype(float) ** power for power in range(1, 6)})
    frame["firm"], frame["y"] = (
        firm,
        8 * t**5 - 9 * t**3 + rng.normal(size=25_000)[firm] + rng.normal(size=150_000),
    )
    model = steepest.fit(frame, "y", categorical="firm")
    scaled = pd.DataFrame(t[:, None] ** np.arange(1, 6)).assign(y=frame.y)
    within = (scaled - scaled.groupby(firm).transform("mean")).to_numpy()
    least = np.linalg.lstsq(within[:, :5], within[:, 5])[1][0]
    assert model.converged and model.std_errors["p5"]
    # In floats, terms of 1e13 would round each prediction by more than the tolerance.
    found = model.coefficients
    curve = [
        Fraction(model.intercept)
        + sum(Fraction(found[f"p{k}"]) * Fraction(float(own) ** k) for k in range(1, 6))
        for own in range(2000, 2024)
    ]
    fitted = np.array(curve, float)[year - 2000] + [found.get(f"firm[{own}]", 0) for own in firm]
    assert np.sum((fitted - frame.y) ** 2) == pytest.approx(least, rel=1e-6)
    printed = repr(model.summary())
    assert printed.count("firm[") < 3 and f"firm ({len(set(firm)):,} levels)" in printed
    assert len(model.summary(all_levels=True).cells()) > len(model.summary().to_frame()) > 24_000


def test_levels_that_are_nearly_nested():
    rng = np.random.default_rng(0)
    a = rng.integers(20_000, size=200_000)
    b, x = (
        np.where(rng.random(a.size) < 0.97, a // 10, rng.integers(2000, size=a.size)),
        rng.normal(size=a.size),
    )
    y = rng.poisson(np.exp(1 + 0.3 * x + 0.3 * rng.normal(size=20_000)[a] + 0.3 * rng.normal(size=2000)[b]))
    table = {"a": a, "b": b, "x": x, "y": y}
    model = steepest.fit(table, "y", categorical="a,b", loss="poisson")
    assert model.converged and model.n_iter < 15 and model.std_errors["x"]
    absorbed = steepest.fit(table, "y", absorb="a,b", loss="poisson")
    assert model.coefficients["x"] == pytest.approx(absorbed.coefficients["x"], rel=1e-9)
    assert model.std_errors["x"] == pytest.approx(absorbed.std_errors["x"], rel=1e-7)
    with pytest.warns(UserWarning, match="3 rows"):
        residuals = y - model.predict(table)
    # At the optimum each level's residuals add up to 0, but for the half events of 12 separated rows.
    assert np.count_nonzero(np.abs(np.bincount(a, residuals)) > 1e-6) <= 12


def test_the_command_folds_levels_unless_asked(tmp_path):
    panel(rows=1500, sizes=(120, 3)).to_csv(tmp_path / "rows.csv", index=False)
    fit = [
        "fit",
        str(tmp_path / "rows.csv"),
        "--formula",
        "y ~ C(a) + x + C(b)",
        "--out",
        str(tmp_path / "m.json"),
    ]
    for command in (fit, ["show", fit[-1]]):
        short, whole = (CliRunner().invoke(main, command + more) for more in ([], ["--all-levels"]))
        lines = [line.split("  ")[0] for line in short.stdout.splitlines()]
        assert lines[lines.index("(intercept)") :][1:5] == ["a (120 levels)", "x", "b[0]", "b[1]"]
        assert "--all-levels" in short.stderr and whole.stdout.count("\na[") == 120
