"""The report's shares are differences of R², and its profiles are predictions with their errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import steepest
from steepest.model.importance import profile, shares
from steepest.model.overview import overview
from steepest.plots.fits import table_reader

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300), "noise": rng.normal(size=300)}
)
FRAME["z"] = FRAME.x + rng.normal(size=300)
FRAME["y"] = FRAME.x * (1 + (FRAME.g == "b")) + FRAME.z + rng.normal(size=300)


def fitted(formula, **options):
    model = steepest.fit(FRAME, formula=formula, **options)
    with model.open_table(FRAME, {}, None) as table:
        raw = table_reader(replace(model, formula=None), table, model.selection)(
            lambda raws: overview(model, raws)
        )
    return model, raw.sample()


def test_shares_are_what_refitting_would_give():
    def r2(terms):
        return smf.ols(f"y ~ {terms}", FRAME).fit().rsquared

    found, whole = (
        {own.column: own for own in shares(*fitted("y ~ x * g + z + noise"))},
        r2("x * g + z + noise"),
    )
    assert list(found)[-1] == "noise"
    assert found["x"].unique == pytest.approx(1 - r2("g + z + noise") / whole)
    assert found["g"].unique == pytest.approx(1 - r2("x + z + noise") / whole)
    assert found["z"].alone == pytest.approx(r2("z") / whole)


def test_a_profile_is_the_average_prediction_with_the_error_of_its_distance():
    (model, raw), peer = fitted("y ~ x * g + z"), smf.ols("y ~ x * g + z", FRAME).fit()
    for column in "xg":
        found = profile(model, raw, column)
        assert_allclose(
            found.means[0], [peer.predict(FRAME.assign(**{column: own})).mean() for own in found.at]
        )
    found = profile(model, raw, "z")
    width = np.ptp(peer.conf_int().loc["z"])
    assert_allclose(np.ptp(found.band, axis=0), width * np.abs(found.at - FRAME.z.mean()))


def test_absorbed_effects_are_ranked_and_drawn_as_levels_are():
    (absorbed, rows), (plain, raw) = fitted("y ~ x | g"), fitted("y ~ x + g")
    assert [own.column for own in shares(absorbed, rows)] == [own.column for own in shares(plain, raw)]
    assert_allclose(profile(absorbed, rows, "g").means, profile(plain, raw, "g").means)
