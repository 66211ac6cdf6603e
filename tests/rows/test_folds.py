"""Held-out rows are really held out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import model_selection as splitters
from sklearn.linear_model import LassoCV, Ridge

from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression
from steepest.core.settings import Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.deals import Equally, HoldingOut, deal
from steepest.data.extents import Layout
from steepest.fitting.cross_validation import paths_over_alpha
from steepest.solvers.objective import Objective


def twins(seed, groups=80, size=10):
    """Groups of nearly equal neighbours, which share their noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(groups, 100))
    y = X[:, :5].sum(axis=1) / 3 + rng.normal(size=groups)
    X, y = X.repeat(size, axis=0), y.repeat(size)
    return X + 0.01 * rng.normal(size=X.shape), y + 0.01 * rng.normal(size=y.size)


def plain(rows=60, columns=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 0] + rng.normal(size=rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("seed", "groups", "size"), [(0, 80, 10), (1, 83, 10), (2, 77, 7)])
def test_neighbouring_twins_do_not_leak(seed, groups, size):
    rows, new = twins(seed, groups, size), twins(99, 2000, 1)
    peer = LassoCV(tol=1e-2).fit(*rows).score(*new)
    assert LinearRegression(alpha="cv", l1_ratio=1).fit(*rows).score(*new) > peer - 0.08


def test_scattered_twins_do_not_leak_once_their_groups_are_given():
    order, new = np.random.default_rng(0).permutation(800), twins(99, 2000, 1)
    (X, y), model = (own[order] for own in twins(0)), LinearRegression(alpha="cv", l1_ratio=1)
    assert model.fit(X, y).score(*new) < -0.3
    assert model.fit(X, y, groups=order // 10).score(*new) > 0
    by_number = model.cv_.fold_losses
    assert_allclose(model.fit(X, y, groups=[f"g{own}" for own in order // 10]).cv_.fold_losses, by_number)


def test_early_stopping_watches_whole_groups():
    order = np.random.default_rng(0).permutation(800)
    X, y = (own[order] for own in twins(0))
    model = LinearRegression(early_stopping=True, validation_fraction=0.2)
    leaked = model.fit(X, y).history_.validation_loss.min()
    assert model.fit(X, y, groups=order // 10).history_.validation_loss.min() > 0.2 > 10 * leaked


@pytest.mark.parametrize("columns", [3, 210])
@pytest.mark.parametrize("estimator", [LinearRegression, PoissonRegression])
def test_rows_of_weight_zero_are_as_if_removed(estimator, columns):
    X, y = plain(columns=columns)
    for seed in range(20 if estimator is LinearRegression else 1):
        live = np.random.default_rng(seed).permutation(60) < 12
        model = estimator(alpha="cv", random_state=seed)
        removed = model.fit(X[live], y[live] ** 2).cv_.fold_losses
        assert_allclose(model.fit(X, y**2, 1.0 * live).cv_.fold_losses, removed, rtol=1e-2)


@given(st.integers(2, 12), st.integers(0, 3000), st.floats(0.01, 0.99), st.integers(0, 99))
def test_parts_have_their_exact_shares_in_few_runs(count, more, share, seed):
    ids = np.arange(rows := count + more)
    folds = deal(Layout(rows), Equally(count), seed).at(ids)
    assert np.ptp(np.bincount(folds, minlength=count)) <= 1 and np.count_nonzero(np.diff(folds)) < 40
    assert abs(deal(Layout(rows), HoldingOut(share), seed).at(ids).sum() - share * rows) <= 0.5 + 1e-9


def test_another_seed_holds_out_other_rows():
    first, second = (deal(Layout(1000), HoldingOut(0.2), seed).at(np.arange(1000)) for seed in (0, 1))
    assert (first != second).any()


@given(st.lists(st.integers(1, 200), min_size=5, max_size=40), st.integers(0, 99), st.integers(1, 4))
def test_every_part_gets_whole_groups_however_the_rows_come(sizes, seed, pieces):
    keys = np.random.default_rng(seed).permutation(np.arange(len(sizes), dtype=np.uint64).repeat(sizes))
    chunked = sum((Layout.of(own.size, None, own) for own in np.array_split(keys, pieces)), Layout())
    for plan in (Equally(5), HoldingOut(0.1)):
        parts = deal(chunked, plan, seed).at(keys)
        assert np.bincount(parts, minlength=plan.shares.size).all()
        assert (parts == deal(Layout.of(keys.size, None, ~keys), plan, seed).at(~keys)).all()


def test_a_rare_class_at_the_end_reaches_every_fold():
    y = np.arange(1000) >= 980
    X = np.random.default_rng(0).normal(size=(1000, 3)) + y[:, None]
    path = LogisticRegression(alpha="cv").fit(X, y).cv_
    assert_allclose(path.fold_losses[0], -0.02 * np.log(0.02) - 0.98 * np.log(0.98), rtol=1e-2)


@pytest.mark.parametrize("columns", [3, 210])
@pytest.mark.parametrize(
    "splitter",
    [
        splitters.TimeSeriesSplit(3),
        splitters.ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0),
        splitters.GroupKFold(3),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_splitters_folds_are_obeyed(splitter, columns):
    X, y = plain(columns=columns)
    groups = [f"g{own % 9}" for own in range(60)] if isinstance(splitter, splitters.GroupKFold) else None
    pairs = list(splitter.split(X, y, groups))
    for folds in (splitter, pairs):
        path = LinearRegression(alpha="cv", folds=folds).fit(X, y, groups=groups).cv_
        for (train, test), found in zip(pairs, path.fold_losses[50], strict=True):
            peer = Ridge(path.alphas[50] * train.size).fit(X[train], y[train])
            assert found == pytest.approx(np.mean((peer.predict(X[test]) - y[test]) ** 2) / 2)


def test_a_splitter_serves_paths_that_are_refitted():
    X, y = plain()
    splitter, y = splitters.TimeSeriesSplit(2), y > 0
    path, (train, test) = (
        LogisticRegression(alpha="cv", folds=splitter).fit(X, y).cv_,
        next(splitter.split(X)),
    )
    chances = LogisticRegression(alpha=path.alphas[9]).fit(X[train], y[train]).predict_log_proba(X[test])
    assert path.fold_losses[9, 0] == pytest.approx(
        -chances[np.arange(test.size), 1 * y[test]].mean(), rel=1e-3
    )


def test_a_least_squares_path_takes_one_pass():
    class Counted(Arrays):
        passes = 0

        def reduce(self, *work):
            self.passes += 1
            return super().reduce(*work)

    X, y = plain()
    paths_over_alpha(data := Counted(Block(X, y[:, None])), Objective(alpha="cv"), Settings(), None)
    assert data.passes == 1


@pytest.mark.parametrize(
    ("folds", "rows", "message"),
    [
        (5, {"groups": np.arange(60) % 3}, "too few groups for 5-fold cross-validation: 3. Set folds to 3"),
        (5, {"groups": [1, 2]}, "groups needs labels for each of 60 rows"),
        (5, {"groups": [None, "a"] * 30}, "groups has missing labels"),
        (5, {"sample_weight": np.arange(60) < 4}, "too few rows"),
        (5, {"sample_weight": np.zeros(60)}, "zero"),
        (splitters.KFold(3), {"sample_weight": np.arange(60) < 40}, "Fold 2 .* to hold out"),
        ([([0, 1], [60])], {}, "among the fit's 60 rows"),
        ([], {}, "no splits"),
        ("five", {}, "a splitter or"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(folds, rows, message):
    with pytest.raises(InputError, match=message):
        LinearRegression(alpha="cv", folds=folds).fit(*plain(), **rows)
