"""Three or more classes on Dask, against the same rows in memory."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from several_classes import classes_of

import steepest
from steepest import LogisticRegression

X, Y = classes_of(900, 4, 3)
X, Y = X[Y.argsort()[::-1]], np.sort(Y)[::-1]


@pytest.mark.parametrize("solver", ["auto", "minibatch"])
def test_an_estimator_on_partitions_that_each_hold_one_class(client, unjoined, solver):
    rows, y = da.from_array(X, chunks=(150, 4)), da.from_array(Y, chunks=150)
    here = LogisticRegression(class_weight="balanced").fit(X, Y)
    there = LogisticRegression(solver, class_weight="balanced", tol=1e-12, cluster=client).fit(rows, y)
    assert_allclose(there.predict_proba(rows).compute(), here.predict_proba(X), atol=1e-5)
    assert there.score(rows, y) == pytest.approx(here.score(X, Y))
    found = there.predict(rows, interval=0.9, summary=there.summary(rows, y, errors="hc1"))
    expected = here.predict(X, interval=0.9, summary=here.summary(X, Y, errors="hc1"))
    assert_allclose(found.mean_upper.compute(), expected.mean_upper, atol=1e-5)


def test_a_table_whose_shares_meet_the_classes_in_another_order(client, tmp_path):
    town = np.where((np.arange(900) % 20 == 0) & (Y != 1), "Wells", "Bath")
    frame = pd.DataFrame(X, columns=list("abcd")).assign(town=town, mode=np.array(["bus", "car", "rail"])[Y])
    for number in range(3):
        frame[300 * number :][:300].to_csv(tmp_path / f"{number}.csv", index=False)
    here, there = steepest.fit(frame), steepest.fit(tmp_path, cluster=client)
    assert there.classes == here.classes and there.separated == ("town[Wells]",)
    assert there.std_errors == pytest.approx(here.std_errors)
    assert_allclose(there.predict(tmp_path, cluster=client), here.predict(frame), atol=1e-7)
