import generated
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

from steepest import LinearRegression

PEERS = {
    "squared": metrics.r2_score,
    "logistic": metrics.accuracy_score,
    "poisson": lambda *pair, **more: metrics.d2_tweedie_score(*pair, **more, power=1),
}


@pytest.mark.parametrize("loss", PEERS)
@pytest.mark.parametrize("rows", [40, 450_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_scores_equal_scikit_learns(loss, rows, weighted):
    X, y = generated.plain(loss, rows, 2)
    model, weights = generated.estimator(loss).fit(X[:40], y[:40]), np.arange(rows) % 3 if weighted else None
    expected = PEERS[loss](y, model.predict(X), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_target_is_refused_with_its_row(bad):
    X, y = generated.plain()
    model, y[7] = LinearRegression().fit(X, y), bad
    with pytest.raises(ValueError, match=r"y contains .* at row 7"):
        model.score(X, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_must_have_the_columns_of_the_fit_in_their_order(frame):
    X = frame({"a": [1.0, 2, 3, 5], "b": [1, 0, 2, 2]})
    model = LinearRegression().fit(X, [3, 4, 8, 12])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.predict(X) == pytest.approx([3, 4, 8, 12])
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["b", "a"]])
