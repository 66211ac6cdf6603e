"""Each of the planner's routes runs on a shape that calls for it, and reaches the optimum."""

import generated
import numpy as np
import pytest
from reference import excess
from scipy import sparse

from steepest.errors import DivergenceError
from steepest.fitting import cross_validation, planner, solve
from steepest.solvers.newton import Newton
from steepest.solvers.unmonitored import Unmonitored


def problem(loss, rows, columns, density=None):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(rows, columns))
        if density is None
        else sparse.random_array((rows, columns), density=density, rng=rng, format="csr")
    )
    return X, generated.target(loss, X[:, :5] @ np.ones(5) / 2, rng)


def gradient_is_balanced(model, X, y):
    """The conditions of optimality, for shapes that the reference solver would take long over."""
    mean = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    coef, alpha, ratio = model.coef_.ravel(), model.alpha_, model.l1_ratio
    gradient = X.T @ (mean - y) / y.size + alpha * (1 - ratio) * coef
    left = np.where(
        coef == 0, np.abs(gradient) - alpha * ratio, np.abs(gradient + alpha * ratio * np.sign(coef))
    )
    return left.max() < 2e-3 * np.abs(X.T @ (y - y.mean())).max() / y.size


@pytest.mark.parametrize(
    ("route", "loss", "shape", "penalty"),
    [
        ("exact", "squared", (300, 6), {}),
        ("float32", "squared", (700, 310), {}),
        ("dual", "squared", (40, 300), {"alpha": 0.1}),
        ("cg", "squared", (4000, 3000, 0.002), {"alpha": 1e-3}),
        ("coordinate", "squared", (300, 6), {"alpha": 0.1, "l1_ratio": 1}),
        ("working-set", "squared", (100, 2100), {"alpha": 0.2, "l1_ratio": 1}),
        ("newton", "logistic", (300, 6), {}),
        ("lbfgs", "logistic", (4000, 3000, 0.002), {"alpha": 1e-3}),
        ("dual-newton", "logistic", (40, 300), {"alpha": 0.1}),
    ],
)
def test_each_route_runs(route, loss, shape, penalty, monkeypatch):
    choose, (X, y) = planner.choose, problem(loss, *shape)
    monkeypatch.setattr(
        solve.planner, "choose", lambda *given, **more: first.extend(choose(*given, **more)[:1]) or first
    )
    first = []
    model = generated.estimator(loss, **penalty).fit(X, y)
    assert [own.name for own in first] == [route]
    assert model.converged_ and gradient_is_balanced(model, X, y)


def test_a_sample_preconditions_tall_wide_least_squares(monkeypatch):
    data = type("Rows", (), {"shape": planner.Shape(2_000_000, 1900), "in_memory": True})
    (route,) = planner.choose(data, planner.Objective(standardize=True), planner.Settings(), has_gram=False)[
        -1:
    ]
    assert route.name == "cg" and route.hessian.sample == 76_000
    monkeypatch.setattr(planner, "choose", lambda *_, **__: [route])
    X, y = problem("squared", 120_000, 5)
    model = generated.estimator("squared").fit(X, y)
    assert model.solver_ == "cg" and gradient_is_balanced(model, X, y)


def calls(monkeypatch, owner, name):
    found, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **more: found.append(1) or function(*given, **more))
    return found


@pytest.mark.parametrize(
    ("source", "loss", "shape"),
    [
        ("_from_summaries", "squared", (300, 6)),
        ("_from_rows", "squared", (40, 300)),
        ("by_refitting", "poisson", (300, 6)),
    ],
)
def test_each_source_of_a_path_runs(source, loss, shape, monkeypatch):
    ran, (X, y) = calls(monkeypatch, cross_validation, source), problem(loss, *shape)
    assert excess(generated.estimator(loss, alpha="cv").fit(X, y), X, y) <= 1 and ran


def test_newton_begins_on_a_sample_of_many_rows(monkeypatch):
    ran, (X, y) = calls(monkeypatch, Newton, "begin_on"), problem("logistic", 9000, 5)
    assert excess(generated.estimator("logistic").fit(X, y), X, y) <= 1 and ran


def test_a_fixed_number_of_large_passes_goes_unmonitored(monkeypatch):
    ran, (X, y) = calls(monkeypatch, Unmonitored, "advance"), problem("squared", 90_000, 5)
    model = generated.estimator("squared", "sgd", learning_rate=1e-4, max_iter=2, tol=None).fit(X, y)
    assert len(ran) == 2 and model.coef_ == pytest.approx([0.5] * 5, abs=0.05)


@pytest.mark.parametrize("passes", [1, 3])
@pytest.mark.parametrize("rate", [0.3, 3.0])
def test_unmonitored_passes_that_run_away_are_refused(rate, passes):
    X, y = problem("squared", 90_000, 5)
    with pytest.raises(DivergenceError):
        generated.estimator("squared", "sgd", learning_rate=rate, max_iter=passes, tol=None).fit(2 * X, y)
