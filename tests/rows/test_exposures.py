"""Offsets that should have been exposures, and exposures of 0."""

import numpy as np
import pytest

import steepest
from steepest import InputError, PoissonRegression

rng = np.random.default_rng(0)
X, SIZE = rng.normal(size=200), rng.integers(300, 900, 200).astype(float)
COUNTS = rng.poisson(0.05 * SIZE * np.exp(0.3 * X))


@pytest.mark.parametrize("piece", [200, 50])
def test_scores_agree_where_the_offsets_exponential_overflows(piece):
    table = {"x": X, "size": SIZE, "y": COUNTS}
    model = steepest.fit(table, "y", loss="poisson", offset="size")
    parts = [{name: own[at : at + piece] for name, own in table.items()} for at in range(0, 200, piece)]
    assert model.score(parts) == pytest.approx(model.inference.statistics["pseudo_r2"])
    assert model.scores["d2"] == pytest.approx(model.inference.statistics["pseudo_r2"])


def test_a_row_with_no_exposure_and_no_count_is_dropped():
    size, counts = np.r_[0, SIZE[1:]], np.r_[0, COUNTS[1:]]
    without = PoissonRegression().fit(X[1:, None], counts[1:], exposure=size[1:])
    model = PoissonRegression().fit(X[:, None], counts, exposure=size)
    table = steepest.fit({"x": X, "size": size, "y": counts}, "y", loss="poisson", exposure="size")
    assert model.coef_ == pytest.approx(without.coef_) and table.coef == pytest.approx(without.coef_)
    assert model.summary(X[:, None], counts, exposure=size).std_errors[1] == pytest.approx(
        table.std_errors["x"]
    )
    with pytest.raises(InputError, match=r"Row 0 .* exposure of 0"):
        PoissonRegression().fit(X[:, None], COUNTS, exposure=size)


def test_an_offset_of_raw_sizes_earns_advice_that_works():
    table = {"x": X, "size": SIZE, "y": COUNTS}
    assert "give it to --exposure" in steepest.fit(table, "y", loss="poisson", offset="size").notes[0]
    exposed = steepest.fit(table, "y", loss="poisson", exposure="size")
    logged = steepest.fit(table | {"size": np.log(SIZE)}, "y", loss="poisson", offset="size")
    assert exposed.notes == logged.notes == () and exposed.coef == pytest.approx([0.3], abs=0.03)
