"""A table fit leaves dependent columns out, so that every number that it shows is an effect."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import steepest


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"errors": "hc1"}, {"formula": "y ~ code + sex"}])
def test_a_number_goes_before_the_level_that_it_repeats(options):
    table = {"sex": list("ffffmmmm"), "code": [0] * 4 + [1] * 4, "y": [1, 2, 3, 2, 5, 6, 7, 6]}
    model = steepest.fit(table, **options)
    assert model.coefficients == pytest.approx(
        {"sex[m]": 4, "code": None}
    ) and model.intercept == pytest.approx(2)
    assert model.std_errors == pytest.approx({"sex[m]": 3**-0.5, "code": None})
    assert model.left_out == ("code",) and "Left out code" in " ".join(model.notes)
    assert "left out" in str(model.summary()) and model.to_dict()["left_out"] == ["code"]


@pytest.mark.parametrize("errors", ["classical", "none"])
def test_a_pair_of_levels_never_seen_together_is_counted(errors, tmp_path):
    table = {"a": list("ppppqq"), "b": list("uuvvuu"), "y": [9, 11, 19, 21, 39, 41]}
    steepest.fit(table, formula="y ~ a*b", errors=errors, out=tmp_path / "m.json")
    model = steepest.load(tmp_path / "m.json")
    assert model.coefficients == pytest.approx({"a[q]": 30, "b[v]": 10, "a[q]:b[v]": None})
    with pytest.warns(UserWarning, match="does not say what to predict for 1 row"):
        assert_allclose(model.predict({"a": list("pqq"), "b": list("vuv")}), [20, 40, 50])


@pytest.mark.parametrize("treated", [int, bool])
def test_an_event_study_is_measured_from_its_stated_period(treated):
    unit, period = np.divmod(np.arange(120), 6)
    frame = pd.DataFrame(
        {"unit": [f"u{own}" for own in unit], "period": period + 1, "treated": (unit < 8).astype(treated)}
    )
    frame["y"] = unit + 0.3 * period + (unit < 8) * np.array([0, 0, 0, 2, 3, 4])[period]
    frame["y"] += np.random.default_rng(0).normal(0, 0.01, 120)
    model = steepest.fit(frame, formula="y ~ C(period, 3):treated + unit + C(period)")
    effects = [value for name, value in model.coefficients.items() if ":" in name]
    assert effects == pytest.approx([0, 0, None, 2, 3, 4], abs=0.03)


@given(st.integers(0, 999), st.sampled_from(["squared", "poisson"]), st.sampled_from(["classical", "hc1"]))
def test_what_stays_is_the_fit_without_the_later_columns(seed, loss, errors):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(80, 2)) * 10 ** rng.uniform(-4, 4, 2), columns=["a", "b"])
    frame = frame.assign(
        c=frame.a / frame.a.std() - frame.b / frame.b.std() + 5, one=1.0, g=rng.choice(list("pqr"), 80)
    )
    frame = frame.assign(h=frame.g.replace({"q": "p"}), y=rng.poisson(3, 80))
    model = steepest.fit(frame, loss=loss, errors=errors)
    plain = steepest.fit(frame, features="a,b,g", loss=loss, errors=errors)
    assert set(model.left_out) == {"c", "one", "h[r]"}
    ours, best = (own.summary().to_frame().dropna() for own in (model, plain))
    assert_allclose(ours, best, rtol=1e-6)
    assert_allclose(model.predict(frame, interval=0.9), plain.predict(frame, interval=0.9), rtol=1e-6)
    if loss == "squared":
        assert model.coefficients["a"] == pytest.approx(smf.ols("y ~ a + b + g", frame).fit().params["a"])
