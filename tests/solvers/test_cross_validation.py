from types import SimpleNamespace

import generated
import numpy as np
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose
from reference import Reference, excess, terms
from scipy import sparse
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from steepest import LinearRegression
from steepest.data.deals import Equally, deal
from steepest.data.extents import Layout


def fold_of(ids, count, seed):
    return deal(Layout(ids.size), Equally(count), seed).at(ids)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_fold_errors_equal_refits_that_scale_inside_each_fold(l1_ratio, wrap):
    X, y = generated.plain(rows=100)
    path = LinearRegression(alpha="cv", l1_ratio=l1_ratio, standardize=True).fit(wrap(X), y).cv_
    folds = PredefinedSplit(fold_of(np.arange(100), 5, 0))
    for alpha, losses in list(zip(path.alphas, path.fold_losses, strict=True))[5::30]:
        peer = (
            ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**5) if l1_ratio else Ridge(80 * alpha)
        )
        scores = cross_val_score(
            make_pipeline(StandardScaler(), peer), X, y, cv=folds, scoring="neg_mean_squared_error"
        )
        assert_allclose(losses, -scores / 2, rtol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("solver", "l1_ratio"), [("auto", 0.0), ("sgd", 1.0)])
def test_the_best_alpha_is_refitted_and_the_path_kept(loss, solver, l1_ratio):
    X, y = generated.plain(loss, rows=(rows := 300 if loss == "logistic" else 120))
    weights = 1.0 + np.arange(rows) % 2
    fixed = {generated.FIXED[loss]: 1.0} if loss in generated.FIXED else {}
    model = generated.estimator(loss, solver, alpha="cv", l1_ratio=l1_ratio, folds=3, **fixed).fit(
        X, y, weights
    )
    path, best = model.cv_, model.cv_.loss.argmin()
    assert best > 0 and model.alpha_ == path.alphas[best]
    assert excess(model, X, y, weights) <= 1
    assert_allclose(path.coefs[best] * X.std(axis=0), np.ravel(model.coef_) * X.std(axis=0), atol=2e-3)
    assert not (l1_ratio and path.coefs[0].any())
    test = fold_of(np.arange(rows), 3, 0) == 1
    refit = generated.estimator(loss, alpha=model.alpha_, l1_ratio=l1_ratio, **fixed).fit(
        X, y, weights * ~test
    )
    losses = terms(loss, y, X @ np.ravel(refit.coef_) + refit.intercept_, 1.0)[0]
    assert path.fold_losses[best, 1] == pytest.approx(np.average(losses, weights=weights * test), rel=1e-3)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_ridge_on_more_columns_than_rows_equals_refits(standardize, fit_intercept, wrap):
    X, y = generated.plain(rows=30, columns=210)
    X, weights = X / X.std(axis=0) * np.linspace(1, 3, 210), np.arange(30.0) % 4
    options = {"standardize": standardize, "fit_intercept": fit_intercept}
    filled = np.where(weights[:, None] > 0, X, 1e200)
    path = LinearRegression(alpha="cv", **options).fit(wrap(filled), y, weights).cv_

    def refit(alpha, weights):
        unit = StandardScaler().fit(X, sample_weight=weights).scale_ if standardize else 1
        peer = Ridge(alpha * weights.sum(), fit_intercept=fit_intercept).fit(X / unit, y, weights)
        return peer.predict(X / unit)

    test = np.zeros(30, bool)
    test[weights > 0] = fold_of(np.arange(22), 5, 0) == 2
    for at in (10, 50, 99):
        errors = (refit(path.alphas[at], weights * ~test) - y) ** 2 / 2
        assert path.fold_losses[at, 2] == pytest.approx(np.average(errors, weights=weights * test), rel=1e-8)
        assert_allclose(X @ path.coefs[at] + path.intercepts[at], refit(path.alphas[at], weights), atol=1e-8)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("shape", [(200, 5), (12_000, 10), (30, 210)])
def test_each_fit_on_a_path_is_at_its_optimum(loss, shape):
    X, y = generated.plain(loss, *shape)
    path = generated.estimator(loss, alpha="cv", standardize=True, folds=2).fit(X, y).cv_
    for at in (3, 15, 29):
        truth = Reference(X, y, loss=loss, alpha=path.alphas[at], standardize=True)
        assert truth.excess(SimpleNamespace(coef_=path.coefs[at], intercept_=path.intercepts[at])) <= 1


def test_the_path_reaches_columns_in_small_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) * [1e4, 1e-4]
    y = X @ [1e-4, 1e4] + 0.1 * rng.normal(size=500)
    for l1_ratio in (0, 1):
        assert LinearRegression(alpha="cv", l1_ratio=l1_ratio).fit(X, y).score(X, y) > 0.99
