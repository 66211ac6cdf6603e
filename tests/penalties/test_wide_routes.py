import generated
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

from steepest import LogisticRegression
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.variances import survey
from steepest.fitting import planner
from steepest.linalg.one_hot import complete_categories


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("squared", {"fit_intercept": False}),
        ("logistic", {"l1_ratio": 0.5}),
        ("poisson", {"bounds": (0, None)}),
        ("gamma", {"penalty_weights": 1.0 * (np.arange(220) > 1)}),
    ],
)
def test_folds_that_share_passes_find_what_each_would_alone(loss, options, monkeypatch):
    X, y = generated.plain(loss, 45, 220)
    X[:, 5], X[:, 6], weights = 7, X[:, 6] + 1e4, np.arange(45) % 4
    options = {"alphas": [0.5, 0.2, 0.1, 0.05], "l1_ratio": 1, "standardize": True, "folds": 3} | options
    shares, answers = planner.shares_passes, []
    monkeypatch.setattr(
        planner, "shares_passes", lambda *own: answers.append(shares(*own)) or len(answers) < 2
    )
    together, alone = (generated.estimator(loss, **options).fit(X, y, weights).cv_ for _ in range(2))
    assert answers == [True, True]
    assert_allclose(together.fold_losses, alone.fold_losses, rtol=5e-3)
    assert_allclose(*(own.coefs @ X.T + own.intercepts[:, None] for own in (together, alone)), atol=1e-2)


def test_one_hot_columns_are_recognised_and_cost_few_passes():
    rng = np.random.default_rng(0)
    codes = (np.array([2500, 300, 6]) ** rng.random((30_000, 3))).astype(int)
    X = sparse.csr_array(OneHotEncoder().fit_transform(codes))
    y = generated.target("logistic", X @ rng.normal(size=X.shape[1]), rng)
    model = LogisticRegression(alpha=1 / y.size).fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    assert model.converged_ and model.n_iter_ < 25
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-3)


def test_flags_are_not_taken_for_a_category():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(3)[rng.integers(3, size=99)], rng.normal(size=99), rng.random((99, 9)) < 0.3])
    assert complete_categories(survey(Arrays(Block(X, X[:, :1])))) == (range(3),)
