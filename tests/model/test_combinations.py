"""Options that are tested alone elsewhere, used together."""

import numpy as np
import pandas as pd
import pytest

import steepest
from steepest.errors import InputError

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(300, 4)), columns=["x", "z", "near", "y"]).assign(
    near=lambda own: own["z"] + own["near"] / 10, kind=RANDOM.choice(list("abc"), 300)
)


def test_a_splines_own_columns_raise_no_note_on_variance_inflation():
    assert not steepest.fit(TABLE, formula="y ~ bs(x, df=8)").notes
    (note,) = steepest.fit(TABLE, formula="y ~ bs(x, df=8) + z + near").notes
    assert "variance inflation" in note and "near (" in note and "bs(" not in note


@pytest.mark.parametrize("options", [{"target": "kind"}, {"target": "y", "loss": "quantile"}])
def test_pearsons_errors_are_refused_where_there_is_no_dispersion(options):
    with pytest.raises(InputError, match="no Pearson's dispersion"):
        steepest.fit(TABLE, errors="pearson", **options)
    assert steepest.fit(TABLE, errors="hc1", **options).inference.errors == "hc1"
