"""A row with a frequency is so many rows."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from made_up_tables import in_small_pieces

import steepest
from steepest import InputError
from steepest.cli import main

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=80), "g": rng.choice(list("abc"), 80), "n": rng.integers(0, 7, 80)})
ROWS = ROWS.assign(
    w=rng.uniform(size=80), v=rng.uniform(0.5, 2, 80), firm=np.arange(80) % 9, t=np.arange(80) // 2
)
MEAN = np.exp(0.5 * ROWS.x)
TARGETS = {
    "squared": MEAN + rng.normal(size=80),
    "logistic": 1 * (rng.exponential(size=80) < MEAN),
    "poisson": rng.poisson(MEAN * rng.exponential(size=80)),
    "negative-binomial": rng.poisson(3 * MEAN * rng.exponential(size=80)),
    "tweedie": rng.poisson(MEAN) * rng.gamma(3, size=80),
    "gamma": MEAN * rng.gamma(3, size=80),
}


def both(rows, **options):
    copies = rows.loc[rows.index.repeat(rows.n)]
    return steepest.fit(rows, frequency="n", **options), steepest.fit(copies, **options)


def assert_alike(model, copies):
    assert model.coefficients == pytest.approx(copies.coefficients, rel=1e-4)
    assert model.std_errors == pytest.approx(copies.std_errors, rel=1e-4, nan_ok=True)
    assert model.inference.statistics == pytest.approx(copies.inference.statistics, rel=1e-4)
    assert model.scores == pytest.approx(copies.scores, rel=1e-4)
    assert (model.inference.df, model.copies) == (copies.inference.df, copies.rows_used)


def test_four_rows_that_stand_for_a_hundred(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y,n\n1,1,10\n2,3,20\n3,2,30\n4,5,40\n")
    shown = CliRunner().invoke(
        main, ["fit", str(path), "--frequency", "n", "--out", str(tmp_path / "m.json")]
    )
    model = steepest.load(tmp_path / "m.json")
    assert (model.coefficients["x"], model.std_errors["x"]) == pytest.approx((1.2, 0.088641), abs=1e-6)
    assert "98 degrees" in shown.stdout and "stand for 100" in shown.stdout
    assert str(model.summary()).startswith(shown.stdout.strip())
    assert model.score(path) == pytest.approx(model.r2)
    assert steepest.fit(path, weights="n").std_errors["x"] == pytest.approx(0.620484, abs=1e-6)


@pytest.mark.parametrize("errors", ["classical", "hc1", "hc3", "cluster:firm", "cluster:firm,t", "hac:t"])
@pytest.mark.parametrize("weights", [None, "v"])
@pytest.mark.parametrize("loss", TARGETS)
def test_all_that_is_said_is_that_of_the_copies(loss, weights, errors):
    options = {
        "formula": "y ~ scale(x) + g + ns(w, df=2)",
        "loss": loss,
        "weights": weights,
        "errors": errors,
    }
    model, copies = both(ROWS.assign(y=TARGETS[loss]), **options)
    assert_alike(model, copies)
    if errors == "classical":
        bounds = [own.predict(ROWS[:3], interval=0.9) for own in (model, copies)]
        assert bounds[0].mean_upper == pytest.approx(bounds[1].mean_upper, rel=1e-4)
        assert loss == "logistic" or bounds[0].upper == pytest.approx(bounds[1].upper, rel=1e-4)


@pytest.mark.parametrize("errors", ["classical", "hc3"])
def test_a_streamed_file_counts_its_copies(errors, tmp_path):
    rows, options = ROWS.assign(y=TARGETS["squared"]), {"target": "y", "features": "x,g", "errors": errors}
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    with in_small_pieces(1000):
        assert_alike(steepest.fit(path, frequency="n", **options), both(rows, **options)[1])


def test_a_table_of_counts_with_as_many_rows_as_coefficients_or_a_separated_level():
    rows = pd.DataFrame({"g": list("aabbc"), "y": ["no", "yes"] * 2 + ["no"], "n": [30, 10, 15, 25, 4]})
    model, copies = both(rows, formula="y ~ g")
    assert model.std_errors["g[b]"] == pytest.approx((1 / 30 + 1 / 10 + 1 / 15 + 1 / 25) ** 0.5, rel=1e-5)
    assert model.inference.statistics == pytest.approx(copies.inference.statistics, rel=1e-4)


@pytest.mark.parametrize("count", [1.5, -1])
def test_a_frequency_is_a_count(count):
    with pytest.raises(InputError, match="a frequency is a count of rows"):
        steepest.fit({"x": [1, 2, 3], "y": [1, 3, 2], "n": [1, count, 2]}, "y", frequency="n")


@pytest.mark.parametrize("errors", ["classical", "hc1", "cluster:firm"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_row_with_copies_is_not_alone_in_its_absorbed_level(loss, errors):
    rows = ROWS.assign(y=TARGETS[loss], unit=np.minimum(np.arange(80), 30 + np.arange(80) % 5))
    assert_alike(*both(rows, formula="y ~ x | unit + g", loss=loss, weights="v", errors=errors))


@pytest.mark.parametrize("errors", ["classical", "hc1", "cluster:firm"])
@pytest.mark.parametrize("formula", ["y ~ g | x ~ z", "y ~ w | g | x ~ z + v"])
def test_instruments_count_copies(formula, errors):
    rows = ROWS.assign(y=TARGETS["squared"], z=ROWS.x + np.sin(np.arange(80)))
    model, copies = both(rows, formula=formula, errors=errors)
    assert_alike(model, copies)
    shown, expected = (
        str(own.summary()).split("Errors:")[1].split("Note")[0].strip() for own in (model, copies)
    )
    assert shown == expected


def test_levels_with_few_rows_and_many_copies_are_no_identifier():
    rows = {
        "state": [f"s{at // 2}" for at in range(60)],
        "y": ["no", "yes"] * 30,
        "n": np.arange(60)[::-1] + 5,
    }
    assert len(steepest.fit(rows, "y", frequency="n").coef) == 29
