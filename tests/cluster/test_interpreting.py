"""Marginal effects and diagnostics on Dask, against the same rows in memory."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import steepest


def test_margins_and_diagnostics_do_not_depend_on_where_the_rows_are(client, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(1, 5, 900), "g": np.sort(rng.choice(list("abc"), 900))})
    frame["y"] = rng.poisson(frame.x)
    for number in range(3):
        frame[300 * number :][:300].to_csv(tmp_path / f"{number}.csv", index=False)
    model = steepest.fit(tmp_path, formula="y ~ log(x) * g", loss="poisson", errors="hc1", cluster=client)
    assert_allclose(model.margins(tmp_path, cluster=client).to_frame(), model.margins(frame).to_frame(), 1e-6)
    assert_allclose(model.diagnostics(tmp_path, cluster=client), model.diagnostics(frame), 1e-6)
    assert list(model.influential(tmp_path, cluster=client).index) == list(model.influential(frame).index)
