"""Options that take routes of their own give on workers what they give on one machine."""

import numpy as np
import pandas as pd
import pytest

import steepest


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "quantile", "errors": "cluster:firm"},
        {"loss": "quantile", "alpha": 0.01, "l1_ratio": 1},
        {"loss": "huber", "by": "side"},
    ],
)
def test_a_fit_on_workers_is_the_same(options, client, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 2)), columns=["x", "y"])
    table = table.assign(firm=np.arange(400) % 40, side=np.arange(400) % 2)
    table.to_csv(tmp_path / "a.csv", index=False)
    table[:50].assign(y=np.nan).to_csv(tmp_path / "b.csv", index=False)  # A share with no row to use.
    alone, spread = (
        steepest.fit(tmp_path, "y", features="x", cluster=own, **options) for own in (None, client)
    )
    np.testing.assert_allclose(spread.predict(table), alone.predict(table), atol=1e-6)
