"""Absorbed effects and large categories on workers are those of one machine."""

import dask.dataframe as dd
import numpy as np
import pytest
from dummies import panel

import steepest


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_absorbed_effects(client, tmp_path, loss):
    frame = panel(loss=loss).assign(b=lambda own: "shop " + own.b.astype(str))
    frame.loc[[5, 400], "a"] = [98, 99]
    frame.loc[frame.a == 3, "y"] = 0
    options = {"formula": "y ~ x + z | a + b^c + g", "loss": loss, "weights": "w", "errors": "cluster:a"}
    alone = steepest.fit(frame, **options)
    for at in range(3):
        frame[200 * at :][:200].to_parquet(tmp_path / f"{at}.parquet")
    for rows in (dd.from_pandas(frame, npartitions=4), tmp_path):
        model = steepest.fit(rows, cluster=client, **options)
        assert model.coefficients == pytest.approx(alone.coefficients)
        assert model.std_errors == pytest.approx(alone.std_errors)
        assert model.effects["b^c"] == pytest.approx(alone.effects["b^c"], abs=1e-6)
        assert model.notes == alone.notes
    np.testing.assert_allclose(model.predict(tmp_path, cluster=client), alone.predict(frame), atol=1e-6)
