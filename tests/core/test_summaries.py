"""Summaries of blocks merge to the summary of the whole, however the rows are cut."""

import operator
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics

from steepest import families
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, Sparse
from steepest.data.sums import Sums
from steepest.data.variances import survey
from steepest.families.common.scores import Scores

cuts = st.sets(st.integers(1, 149), max_size=5).map(lambda inner: list(pairwise([0, *sorted(inner), 150])))


@given(
    st.integers(0, 70),
    st.sampled_from([0, 3, 1600]),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from("CF"),
    cuts,
)
def test_sums_give_the_weighted_covariance(dense, levels, targets, compiled, order, spans):
    rng = np.random.default_rng(dense)
    X, y, weights = (
        rng.integers(-9, 9, (150, dense)),
        rng.normal(size=(150, targets)),
        np.arange(150.0) // 9 % 3,
    )
    codes = sparse.random_array((150, levels), density=min(0.5, 5 / (levels + 1)), rng=rng, format="csr")
    whole = Block(
        np.asarray(X + 1e12, order=order),
        y,
        weights=weights,
        sparse=Sparse.of(codes) if levels else None,
        compiled=compiled,
    )
    moments = reduce(operator.add, (Sums.of(whole.slice(*span)) for span in spans)).moments()
    columns = np.hstack([X, codes.toarray(), y])
    expected = np.atleast_2d(np.cov(columns.T, aweights=weights, bias=True))
    assert_allclose(moments.covariance, expected, atol=1e-11)
    assert_allclose(survey(Arrays(whole)).variance, expected.diagonal(), atol=1e-11)
    assert moments.rows == np.count_nonzero(weights)


@given(cuts)
def test_scores_match_scikit_learn(spans):
    rng = np.random.default_rng(0)
    eta, weights = np.round(rng.normal(size=150), 1), np.arange(150.0) % 3

    def scores(loss, y):
        return reduce(
            operator.add,
            (Scores.of(families.named(loss)(), y[a:b], eta[a:b], weights[a:b]) for a, b in spans),
        ).values()

    def peers(y, prediction, **functions):
        return pytest.approx(
            {name: score(y, prediction, sample_weight=weights) for name, score in functions.items()}
        )

    y, mae = rng.poisson(np.exp(eta)) * 1.0, metrics.mean_absolute_error
    assert scores("squared", y) == peers(
        y, eta, r2=metrics.r2_score, rmse=metrics.root_mean_squared_error, mae=mae
    )
    assert scores("poisson", y) == peers(
        y,
        np.exp(eta),
        deviance=metrics.mean_poisson_deviance,
        mae=mae,
        d2=lambda *pair, **options: metrics.d2_tweedie_score(*pair, power=1, **options),
    )
    assert scores("logistic", (y > 1) * 1.0) == peers(
        y > 1,
        1 / (1 + np.exp(-eta)),
        log_loss=metrics.log_loss,
        auc=metrics.roc_auc_score,
        accuracy=lambda truth, chance, **options: metrics.accuracy_score(truth, chance > 0.5, **options),
    )
