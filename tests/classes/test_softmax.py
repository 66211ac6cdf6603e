"""Three or more classes, through the estimator, against scikit-learn and the textbook's updates."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from several_classes import classes_of
from sklearn import linear_model

from steepest import LogisticRegression
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block, Sparse
from steepest.data.pointwise import Predictor
from steepest.errors import InputError
from steepest.families.common.softmax import Softmax
from steepest.fitting import planner


def peer_of(X, y, weights=None, alpha=0.0, l1_ratio=0.0, **more):
    total = len(y) if weights is None else weights.sum()
    solver = "saga" if l1_ratio else "newton-cg"
    own = {"C": 1 / (alpha * total) if alpha else np.inf, "l1_ratio": l1_ratio, "solver": solver}
    return linear_model.LogisticRegression(**own, tol=1e-11, max_iter=20_000, **more).fit(X, y, weights)


def value(model, X, y, weights, alpha=0.0, l1_ratio=0.0):
    losses = -special.log_softmax(X @ model.coef_.T + model.intercept_, axis=1)[np.arange(len(y)), y]
    penalty = l1_ratio * np.abs(model.coef_).sum() + (1 - l1_ratio) * (model.coef_**2).sum() / 2
    return np.average(losses, weights=weights) + alpha * penalty


PENALTIES = [{}, {"alpha": 0.01}, {"alpha": 0.02, "l1_ratio": 0.5}]


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("intercept", [True, False])
def test_fits_equal_scikit_learns(penalty, intercept):
    (X, y), weights = classes_of(), np.arange(400.0) % 3
    ours = LogisticRegression(fit_intercept=intercept, **penalty).fit(X, y, weights)
    peer = peer_of(X, y, weights, fit_intercept=intercept, **penalty)
    assert ours.converged_ and ours.solver_ == "newton"
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-6)
    assert_allclose(ours.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-5)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert ours.score(X, y, weights) == pytest.approx(peer.score(X, y, weights))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("hessian", ["joint", "kronecker", "diagonal"])
def test_every_solver_reaches_the_tolerance_with_every_hessian(penalty, hessian, monkeypatch):
    (X, y), weights = classes_of(), np.arange(400.0) % 3
    if hessian != "joint":
        monkeypatch.setattr(planner, "JOINT_PARAMETERS", 0)
    if hessian == "diagonal":
        monkeypatch.setattr(planner, "HESSIAN_COLUMNS", 0)
    best = value(peer_of(X, y, weights, **penalty), X, y, weights, **penalty)
    for solver in ("auto", "gd", "sgd", "minibatch"):
        for rows in (X, sparse.csr_array(X)):
            ours = LogisticRegression(solver, **penalty).fit(rows, y, weights)
            assert ours.converged_ and value(ours, X, y, weights, **penalty) <= best * (1 + 1e-6)


@pytest.mark.parametrize("classes", [3, 8, 19])
@pytest.mark.parametrize("layout", ["C", "F", "float32", "mixed"])
def test_the_kernel_gives_numpys_sums(classes, layout):
    X, y = classes_of(203, 11, classes)
    X, weights, rng = X.astype(np.float32).astype(float), np.arange(203.0) % 3, np.random.default_rng(0)
    dense = X[:, :4] if layout == "mixed" else X.astype(layout) if layout == "float32" else X.copy(layout)
    stored = Sparse.of(sparse.csr_array(X[:, 4:])) if layout == "mixed" else None
    family = Softmax(classes=classes)
    predictor = Predictor(3 * rng.normal(size=(classes, 11)), rng.normal(size=classes), np.full(4, 0.1))
    predictor = predictor if stored else predictor._replace(centre=np.full(11, 0.1))
    found = []
    for compiled in (False, True):
        rows = arithmetic(Block(dense, y[:, None] * 1.0, weights=weights, sparse=stored, compiled=compiled))
        eta = np.hstack([own for _, own in rows.predictors_by_slab(predictor, 50)])
        found.append(
            [*rows.loss_sums(family, predictor), rows.curvatures(family, predictor, 0.0)[weights > 0], eta]
        )
    for plain, compiled in zip(*found, strict=True):
        assert_allclose(compiled, plain, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["gd", "minibatch", "sgd"])
def test_a_given_rate_makes_the_textbooks_updates(solver, wrap):
    X, y = classes_of(60)
    # Single rows are fed one at a time, so that their order is known.
    pieces = [[row] for row in range(60)] if solver == "sgd" else [np.arange(60)] * 5
    ours = LogisticRegression(solver, learning_rate=0.05, alpha=0.1, l1_ratio=0.3, batch_size=60)
    coef, bias = np.zeros((4, 5)), np.zeros(4)
    for at in pieces:
        ours.partial_fit(wrap(X[at]), y[at], classes=range(4))
        slope = (special.softmax(X[at] @ coef.T + bias, axis=1) - np.eye(4)[y[at]]) / len(at)
        coef, bias = coef - 0.05 * (slope.T @ X[at] + 0.07 * coef), bias - 0.05 * slope.sum(axis=0)
        coef = np.sign(coef) * np.maximum(np.abs(coef) - 0.05 * 0.03, 0)
    assert_allclose(ours.coef_, coef, atol=1e-12)
    assert_allclose(ours.intercept_, bias, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3.0, "b": 0.5}])
def test_class_weight_is_scikit_learns(classes, class_weight):
    (X, y), weights = classes_of(classes=classes), 1 + np.arange(400.0) % 3
    y = np.array(list("abcd"))[y]
    ours = LogisticRegression(class_weight=class_weight).fit(X, y, weights)
    peer = peer_of(X, y, weights, class_weight=class_weight)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    assert ours.score(X, y) == peer.score(X, y)


@pytest.mark.parametrize(
    ("class_weight", "words"),
    [("even", "None, 'balanced' or"), ({"0": 2}, "names '0'"), ({0: -1}, "of 0 must")],
)
def test_a_bad_class_weight_is_named(class_weight, words):
    with pytest.raises(InputError, match=words):
        LogisticRegression(class_weight=class_weight).fit(*classes_of())


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_class_without_weight_has_no_chance(solver):
    x, y = np.array([[0, 0, 0, 0, 1, 1, 1, 1, 0, 1]]).T, np.array(list("aaababbbcc"))
    model = LogisticRegression(solver, tol=1e-12).fit(x, y, 1.0 * (y != "c"))
    found = model.predict_proba([[0], [1]])
    assert model.converged_ and not found[:, 2].any()
    assert_allclose(found[:, 1], [0.25, 0.75], atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_cross_validation_ends_with_the_fit_at_its_best_alpha(l1_ratio):
    X, y = classes_of(150, 12, 3)
    model = LogisticRegression(alpha="cv", l1_ratio=l1_ratio).fit(X, y)
    best = model.cv_.loss.argmin()
    assert model.cv_.coefs.shape[1:] == (3, 12) and 0 < best < len(model.cv_.alphas) - 1
    assert_allclose(model.coef_, peer_of(X, y, None, model.alpha_, l1_ratio).coef_, atol=1e-5)


@pytest.mark.parametrize("joint", [True, False])
def test_one_pass_in_chunks_is_nearer_the_whole_fit_than_its_noise(joint, monkeypatch):
    X, y = classes_of(6000)
    if not joint:
        monkeypatch.setattr(planner, "JOINT_PARAMETERS", 0)
    model = LogisticRegression()
    for at in np.split(np.arange(6000), 30):
        model.partial_fit(X[at], y[at], classes=range(4))
    # Sampling alone leaves a gap of parameters / (2·rows).
    assert value(model, X, y, None) - value(peer_of(X, y), X, y, None) < 0.3 * 18 / 12_000


@pytest.mark.parametrize("alpha", [None, 1e-5])
def test_a_large_fit_shows_its_optimum_without_an_array_of_rows_by_classes(alpha):
    X, y = classes_of(250_000, 12, 24)
    LogisticRegression(alpha=alpha).fit(X[:100_000], y[:100_000])  # Kernels load.
    tracemalloc.start()
    model = LogisticRegression(alpha=alpha, n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_ and model.solver_ == "lbfgs" and peak < 0.4 * 8 * 24 * len(X)
    best = LogisticRegression("newton", alpha=alpha).fit(X, y, None, model.coef_, model.intercept_)
    assert value(model, X, y, None, alpha or 0) <= value(best, X, y, None, alpha or 0) * (1 + 1e-6)
