"""X is paired with its own y, or the fit is refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import steepest
from steepest import InputError, LinearRegression, PoissonRegression

ROWS = pd.DataFrame({"a": np.arange(90.0), "y": 2 * np.arange(90.0), "k": np.arange(90) % 7})
KEYS = pd.DataFrame({"k": range(7), "z": range(7)})
MIXERS = {
    "shuffle": lambda frame: frame.shuffle("k", shuffle_method="disk"),
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), broadcast=False, shuffle_method="disk"),
    "set_index": lambda frame: frame.set_index("k", shuffle_method="disk"),
}


@pytest.fixture
def no_client():
    """Other tests leave theirs open, and it would hold whatever is persisted."""
    with dask.config.set(scheduler="threads"):
        yield


@pytest.mark.parametrize("mix", MIXERS)
def test_a_shuffle_that_ran_twice_is_refused_and_the_advice_works(mix, no_client):
    mixed = MIXERS[mix](dd.from_pandas(ROWS, npartitions=3))
    X, y = mixed[["a"]], mixed.y
    apart = [(X.persist(), y), (X, y.persist()), (X, y.compute()), (X.compute(), y), (X.values.persist(), y)]
    for rows in apart + [(X.persist(), y.persist())] * (mix != "shuffle"):
        with pytest.raises(InputError, match="different orders"):
            LinearRegression(cluster="local").fit(*rows)
    kept = mixed.persist()
    for rows in ((X, y), (kept[["a"]], kept.y), (kept[["a"]], kept.y.compute())):
        assert LinearRegression().fit(*rows).coef_ == pytest.approx([2])


@pytest.mark.parametrize("joined", [True, False])
def test_indexes_in_different_orders_are_refused(joined, request):
    if not joined:
        request.getfixturevalue("unjoined")
    mixed = ROWS.sample(frac=1, random_state=0)
    X, y = dd.from_pandas(ROWS[["a"]], 3), dd.from_pandas(mixed.y, 3, sort=False)
    for other in (y, mixed.y):
        with pytest.raises(InputError, match="indexes of X and y"):
            LinearRegression().fit(X, other)
    with pytest.raises(InputError, match="indexes of X and offset"):
        PoissonRegression().fit(ROWS[["a"]], ROWS.y).predict(X, offset=y).compute()
    X = dd.from_pandas(mixed[["a"]], 4, sort=False)
    for rows in ((X, y), (X.persist(), y.persist()), (X.reset_index(drop=True), y.reset_index(drop=True))):
        assert LinearRegression().fit(*rows).coef_ == pytest.approx([2])


@pytest.mark.usefixtures("unjoined")
def test_partitions_change_no_fold_no_held_out_row_and_no_copy():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=300), "k": rng.integers(30, size=300), "n": rng.integers(4, size=300)}
    )
    rows["y"] = rows.x + rng.normal(size=300)
    far, model = dd.from_pandas(rows, 4), LinearRegression(alpha="cv")
    for names in ({"groups": "k"}, {"sample_weight": "n"}):
        here, there = (
            model.fit(own[["x"]], own.y, **{key: own[name] for key, name in names.items()}).cv_
            for own in (rows, far)
        )
        assert there.fold_losses == pytest.approx(here.fold_losses)
    for options in ({"groups": "k", "alpha": "cv"}, {"alpha": "cv"}, {"errors": "hc3"}):
        here, there = (steepest.fit(own, "y", frequency="n", test_size=0.2, **options) for own in (rows, far))
        assert (
            there.test_scores == pytest.approx(here.test_scores)
            and there.design.numbers[0].span == here.design.numbers[0].span
        )
        assert there.std_errors == pytest.approx(here.std_errors, nan_ok=True)
