"""The estimators on Dask arrays and frames, against the same rows in memory."""

import pickle
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression
from steepest.cluster import partitions, shards
from steepest.estimators import distributed

pytestmark = pytest.mark.usefixtures("client", "unjoined")
ROWS = 3000
CUTS = st.lists(st.integers(0, 200), max_size=20)


def problem(loss="squared", rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    z = random.normal(size=(rows, 5)) + random.normal(size=(rows, 1))
    eta = z @ [0.6, -0.4, 0.3, 0, 0]
    y = {
        "logistic": 1.0 * (random.random(rows) < expit(2 * eta)),
        "poisson": 1.0 * random.poisson(np.exp(eta)),
    }.get(loss, eta + 0.3 * random.standard_t(3, rows))
    return z * [1, 100, 0.01, 1, 5] + [0, 1000, 0, -3, 0], y


def estimator(loss, **options):
    if loss in ("squared", "huber"):
        return LinearRegression(loss=loss, **options)
    return (LogisticRegression if loss == "logistic" else PoissonRegression)(**options)


def cut(*arrays, rows=1000):
    return dask.persist(*(da.from_array(own, chunks=(rows, *own.shape[1:]), asarray=False) for own in arrays))


def parameters(model):
    return np.append(model.coef_, model.intercept_)


@settings(max_examples=12)
@given(CUTS, CUTS, st.booleans(), st.booleans())
def test_least_squares_is_numpys_however_the_rows_are_cut(cuts, other_cuts, weighted, joined):
    X, y = problem(rows=200)
    w = np.random.default_rng(1).integers(0, 3, 200) if weighted else np.ones(200)
    heights, others = (tuple(np.diff([0, *sorted(own), 200]).tolist()) for own in (cuts, other_cuts))
    rows = da.from_array(X, chunks=(heights, 2)), da.from_array(y, chunks=(others,)), w if weighted else None
    with mock.patch.multiple(partitions, SMALL_CELLS=150 * joined, JOINED_CELLS=400 * joined):
        model = LinearRegression().fit(*rows)
    expected = np.linalg.lstsq(np.c_[X, np.ones(200)] * np.sqrt(w)[:, None], y * np.sqrt(w))[0]
    assert_allclose(parameters(model), expected, rtol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "poisson"])
@pytest.mark.parametrize(
    ("solver", "alpha", "l1_ratio"), [("auto", 0, 0), ("auto", 0.02, 1), ("gd", 0.02, 0.5)]
)
def test_every_loss_and_penalty_equals_the_fit_on_one_machine(loss, solver, alpha, l1_ratio):
    X, y = problem(loss)
    model = estimator(loss, solver=solver, alpha=alpha, l1_ratio=l1_ratio, standardize=True)
    here, there = clone(model).fit(X, y), model.fit(*cut(X, y))
    assert (there.solver_, there.converged_) == (here.solver_, True)
    assert_allclose(parameters(there), parameters(here), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_stochastic_solvers_meet_the_tolerance_on_partitions_sorted_by_target(solver, loss):
    X, y = problem(loss)
    X, y = X[y.argsort()], np.sort(y)

    def objective(model):
        eta = X @ model.coef_.ravel() + model.intercept_
        return np.mean((y - eta) ** 2 / 2 if loss == "squared" else np.logaddexp(0, eta) - y * eta)

    model = estimator(loss, solver=solver).fit(*cut(X, y, rows=500))
    assert (model.solver_, model.converged_) == (solver, True)
    assert objective(model) <= objective(estimator(loss).fit(X, y)) * (1 + 1e-6)


def test_newtons_head_start_on_thinned_shards_saves_passes_over_all_the_rows(monkeypatch):
    X, y = problem("logistic", rows=100_000)
    rows = cut(X[y.argsort()], np.sort(y), rows=50_000)
    plain = LogisticRegression().fit(*rows)
    monkeypatch.setattr(shards, "_WORTH_THINNING", 0)
    quick = LogisticRegression().fit(*rows)
    assert quick.n_iter_ < plain.n_iter_
    assert_allclose(quick.predict_proba(X), plain.predict_proba(X), atol=1e-4)


def test_a_given_rate_is_obeyed_by_gd_and_refused_by_the_others():
    X, y = problem()
    model = LinearRegression("gd", learning_rate=0.1, standardize=True, max_iter=3, tol=None)
    assert_allclose(parameters(clone(model).fit(*cut(X, y))), parameters(model.fit(X, y)), rtol=1e-10)
    for solver in ("sgd", "minibatch"):
        with pytest.raises(InputError, match="one after another"):
            LinearRegression(solver, learning_rate=0.01).fit(*cut(X, y))


def test_cross_validation_has_the_same_folds():
    X, y = problem()
    here, there = (
        LinearRegression(alpha="cv", l1_ratio=1).fit(*rows) for rows in ((X, y), cut(X, y, rows=701))
    )
    assert there.alpha_ == pytest.approx(here.alpha_, rel=1e-10)
    assert_allclose(there.cv_.fold_losses, here.cv_.fold_losses, rtol=1e-8)


def test_hubers_median_is_found_without_gathering_the_residuals(client, monkeypatch):
    X, y = problem("huber", rows=100_000)
    rows, sizes, gather = cut(X, y, rows=50_000), [], client.gather

    def weighed(*arguments, **options):
        found = gather(*arguments, **options)
        sizes.extend(len(pickle.dumps(own)) for own in found)
        return found

    monkeypatch.setattr(client, "gather", weighed)
    there = LinearRegression(loss="huber").fit(*rows)
    assert there.threshold_ == pytest.approx(LinearRegression(loss="huber").fit(X, y).threshold_, rel=1e-3)
    assert max(sizes) < 40_000


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_robust_errors_equal_those_on_one_machine(loss):
    X, y = problem(loss)
    model, groups = estimator(loss).fit(X, y), np.random.default_rng(2).integers(0, 40, ROWS) / 2
    far_X, far_y, far_groups = cut(X, y, groups)
    for here, there in [({"errors": "hc3"},) * 2, ({"clusters": groups}, {"clusters": far_groups})]:
        found, expected = model.summary(far_X, far_y, **there), model.summary(X, y, **here)
        assert_allclose(found.std_errors, expected.std_errors, rtol=1e-8)


def test_a_frame_with_empty_partitions_and_unknown_lengths_gives_the_fit_in_memory():
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=y, row=np.arange(ROWS))
    far = dd.from_pandas(frame, npartitions=10)
    frame, far = (own[(own.row > 700) & ((own.row < 1400) | (own.row > 2200))] for own in (frame, far))
    columns = list("abcde")
    here, there = (LinearRegression().fit(own[columns], own.y) for own in (frame, far))
    assert list(there.feature_names_in_) == columns
    assert_allclose(parameters(there), parameters(here), rtol=1e-9)
    assert_allclose(there.predict(far[columns]).compute(), here.predict(frame[columns]), rtol=1e-9)
    assert there.score(far[columns], far.y) == pytest.approx(here.score(frame[columns], frame.y))
    recut = LinearRegression().fit(far[columns].values, far.y.repartition(npartitions=3))
    assert_allclose(parameters(recut), parameters(here), rtol=1e-9)


def test_features_and_target_stay_in_line_after_a_random_step():
    X, _ = problem()
    frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "y": 3 * X[:, 0]}), npartitions=3)
    mixed = frame.map_partitions(lambda rows: rows.sample(frac=1))
    for y in (mixed.y, mixed.y.repartition(npartitions=2)):
        assert LinearRegression().fit(mixed[["a"]], y).coef_ == pytest.approx([3])


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_arrays_that_each_repeat_a_shuffle_are_refused(method):
    frame = dd.from_pandas(pd.DataFrame({"a": np.arange(90.0), "k": np.arange(90) % 7}), npartitions=3)
    mixed = frame.assign(y=3 * frame.a).shuffle("k", shuffle_method=method)
    for y in (mixed.y, mixed.y.values):
        with pytest.raises(InputError, match="different orders"):
            LinearRegression().fit(mixed[["a"]].values, y)
    cells = mixed.values
    for rows in ((mixed[["a"]], mixed.y), (cells[:, :1], cells[:, 2])):
        assert LinearRegression().fit(*rows).coef_ == pytest.approx([3])


def test_only_the_columns_used_are_read_from_parquet(tmp_path):
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=y)
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path, write_index=False)
    for path in tmp_path.iterdir():
        column = parquet.read_metadata(path).row_group(0).column(4)
        with path.open("r+b") as file:
            file.seek(column.dictionary_page_offset)
            file.write(bytes(100))  # Reading "e" would now fail.
    far = dd.read_parquet(tmp_path)
    model = LinearRegression().fit(far.drop(columns=["e", "y"]).astype(float), far.y)
    assert_allclose(parameters(model), parameters(LinearRegression().fit(X[:, :4], y)), rtol=1e-9)
    assert_allclose(model.predict(far[list("abcd")]).compute(), model.predict(frame[list("abcd")]))


def test_as_many_partitions_need_not_be_cut_alike():
    X, y = problem("poisson")
    frame, (far_y, exposure) = dd.from_pandas(pd.DataFrame(X), npartitions=3), cut(y, y + 1, rows=1400)
    here, there = PoissonRegression().fit(X, y), PoissonRegression().fit(frame, far_y)
    assert_allclose(there.predict(frame, exposure).compute(), here.predict(X, y + 1), rtol=1e-7)


def test_many_small_partitions_are_one_shard_and_wide_rows_need_no_gram_matrix(monkeypatch):
    X, y = problem()
    monkeypatch.undo()
    with distributed.shards(LinearRegression(), *cut(X, y, rows=100), None, None, reset=True) as data:
        assert len(data.shards) == 1
    X = np.random.default_rng(0).normal(size=(20, 30_000))
    here, there = (LinearRegression("exact").fit(*rows) for rows in ((X, y[:20]), cut(X, y[:20], rows=7)))
    assert_allclose(there.coef_, here.coef_, rtol=1e-9)


def test_scores_of_a_constant_target_and_of_strange_labels_are_those_in_memory():
    X, y = problem("logistic")
    for model, target in ((LinearRegression(), 0 * y), (LogisticRegression(), y + (np.arange(ROWS) > 2900))):
        model.fit(X, y)
        assert model.score(*cut(X, target)) == pytest.approx(model.score(X, target))


def test_sparse_partitions_and_several_targets():
    random = np.random.default_rng(3)
    X, y = (
        sparse.random_array((ROWS, 30), density=0.1, rng=random, format="csr"),
        random.normal(size=(ROWS, 2)),
    )
    here, there = (LinearRegression(alpha=0.01).fit(*rows) for rows in ((X, y), cut(X, y)))
    assert_allclose(there.coef_, here.coef_, rtol=1e-9)
    assert_allclose(there.predict(cut(X)[0]).compute(), here.predict(X), rtol=1e-9)


def test_classes_are_agreed_though_each_partition_has_one():
    X, y = problem("logistic")
    X, labels = X[np.argsort(-y)], np.where(np.sort(y)[::-1], "yes", "no")
    far_X, far_labels = cut(X, labels, rows=int(y.sum()))
    here, there = LogisticRegression().fit(X, labels), LogisticRegression().fit(far_X, far_labels)
    assert list(there.classes_) == ["no", "yes"]
    assert_array_equal(there.predict(far_X).compute(), here.predict(X))
    assert_allclose(there.predict_proba(far_X).compute(), here.predict_proba(X), rtol=1e-7)
    assert there.score(far_X, far_labels) == pytest.approx(here.score(X, labels))
    three = np.arange(ROWS) // 1000
    here, there = LogisticRegression().fit(X, three), LogisticRegression().fit(*cut(X, three))
    assert_allclose(there.predict_proba(X), here.predict_proba(X), atol=1e-3)


def test_exposure_goes_with_its_rows():
    X, y = problem("poisson")
    exposure = np.random.default_rng(4).uniform(1, 2, ROWS)
    (far_X, far_y), (far,) = cut(X, y), cut(exposure, rows=700)
    here, there = (
        PoissonRegression().fit(X, y, exposure=exposure),
        PoissonRegression().fit(far_X, far_y, exposure=far),
    )
    assert_allclose(there.predict(far_X, far).compute(), here.predict(X, exposure), rtol=1e-7)
    assert there.score(far_X, far_y, exposure=far) == pytest.approx(here.score(X, y, exposure=exposure))


def test_predictions_and_intervals_stay_lazy():
    X, y = problem()
    model = LinearRegression().fit(X, y)
    unreadable = cut(X)[0].map_blocks(lambda rows: 1 / 0, meta=X[:0])
    assert model.predict(unreadable).shape == (ROWS,)
    assert_allclose(
        model.predict(cut(X)[0], interval=0.9).upper.compute(), model.predict(X, interval=0.9).upper
    )


def test_rows_in_memory_go_to_a_given_client_which_clones_share_and_pickles_drop(client):
    X, y = problem()
    model = clone(LinearRegression(cluster=client))
    assert model.cluster is client
    for rows in (X, pd.DataFrame(X, index=np.arange(ROWS)[::-1])):
        assert_allclose(parameters(model.fit(rows, y)), parameters(LinearRegression().fit(X, y)), rtol=1e-9)
    saved = pickle.loads(pickle.dumps(model))
    assert saved.cluster is None
    assert_array_equal(saved.predict(X), model.predict(X))


def test_partial_fit_takes_collections():
    X, y = problem()
    model = LinearRegression().partial_fit(*cut(X[:2000], y[:2000])).partial_fit(*cut(X[2000:], y[2000:]))
    assert_allclose(parameters(model), parameters(LinearRegression().fit(X, y)), rtol=1e-8)


@pytest.mark.parametrize(("loss", "rtol"), [("squared", 1e-8), ("huber", 1e-2)])
def test_partial_fit_forgets_alike_in_collections(loss, rtol):
    (X, y), here, there = problem(), *(LinearRegression(loss=loss, half_life=700) for _ in range(2))
    for rows in (slice(2000), slice(2000, None)):
        here.partial_fit(X[rows], y[rows])
        there.partial_fit(*cut(X[rows], y[rows]))
    assert_allclose(parameters(there), parameters(here), rtol=rtol)


def test_bad_input_is_named_by_its_row_in_the_whole():
    X, y = problem()
    with pytest.raises(InputError, match="X has 3,000 rows but y has 2,999"):
        LinearRegression().fit(*cut(X, y[1:]))
    with pytest.raises(InputError, match="999 rows, but its Dask array says 1,000"):
        LinearRegression().fit(cut(X)[0].map_blocks(lambda rows: rows[1:]), y)
    with pytest.raises(InputError, match=r"In partition 2 .* NaN at row 345"):
        LinearRegression().fit(X, y).predict(*cut(np.where(X[2345, 0] == X, np.nan, X))).compute()
    y[2345] = np.nan
    with pytest.raises(InputError, match="y contains NaN at row 2345"):
        LinearRegression().fit(*cut(X, y))
    frame = dd.from_pandas(pd.DataFrame({"a": ["x", "y"] * 5, "y": np.arange(10.0)}), npartitions=2)
    with pytest.raises(ValueError, match="column 'a' holds something other than numbers"):
        LinearRegression().fit(frame[["a"]], frame.y)
    with pytest.raises(InputError, match="no rows"):
        LinearRegression().fit(frame[frame.y < 0][["y"]], frame.y[frame.y < 0])
