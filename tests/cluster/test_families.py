"""Each family gives one answer in memory, from a streamed file and on a cluster."""

import numpy as np
import pandas as pd
import pytest
from made_up_tables import in_small_pieces, terms
from numpy.testing import assert_allclose

import steepest

CASES = {
    "minutes": {"loss": "quantile", "quantile": 0.9},
    "cost": {"loss": "tweedie"},
    "claims": {"loss": "negative-binomial"},
    "won": {"trials": "n", "link": "probit"},
}


@pytest.mark.parametrize("target", CASES)
def test_where_the_rows_live_does_not_matter(target, client, tmp_path):
    rng, rows = np.random.default_rng(0), 6001
    frame = pd.DataFrame({"x": np.sort(rng.random(rows)), "town": rng.choice(list("abc"), rows), "n": 9})
    mean = np.exp(frame["x"] + (frame["town"] == "b") / 2)
    frame["minutes"], frame["claims"] = rng.gamma(3, mean), rng.poisson(rng.gamma(2, mean))
    frame["cost"], frame["won"] = rng.gamma(frame["claims"]), rng.binomial(9, mean / 5)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    options = {"formula": f"{target} ~ x + town", **CASES[target]}
    whole = steepest.fit(frame, **options)
    for cluster, memory in ((None, 0), (client, 1 << 26)):
        with in_small_pieces(50_000, memory=memory):
            model = steepest.fit(path, cluster=cluster, **options)
        assert model.converged and terms(model) == pytest.approx(terms(whole), abs=1e-5)
        assert_allclose(model.summary().std_errors, whole.summary().std_errors, rtol=1e-4)
        assert model.scores == pytest.approx(whole.scores, rel=2e-3)
