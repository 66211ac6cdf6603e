"""`steepest.linear_model` gives what scikit-learn's classes of the same names do."""

import doctest
import inspect
import pickle
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import ShuffleSplit
from sklearn.utils.estimator_checks import estimator_checks_generator

from steepest import InputError
from steepest import linear_model as ours

TIGHT = {"tol": 1e-10, "max_iter": 100_000}
SPLITS = ShuffleSplit(3, test_size=0.3, random_state=0)
CASES = [
    ("LinearRegression", {"tol": 1e-12}),
    ("Ridge", {"alpha": 30, **TIGHT}),
    ("Lasso", {"alpha": 0.3, **TIGHT}),
    ("ElasticNet", {"alpha": 0.3, "l1_ratio": 0.2, **TIGHT}),
    ("RidgeCV", {"alphas": [0.1, 3, 100], "store_cv_results": True}),
    ("RidgeCV", {"alphas": [0.1, 3, 100], "scoring": "neg_mean_absolute_error"}),
    ("LassoCV", {"alphas": 8, **TIGHT}),
    ("ElasticNetCV", {"l1_ratio": [0.3, 0.9], "alphas": [0.01, 1, 0.1], "cv": SPLITS, **TIGHT}),
    ("Ridge", {"alpha": 30, "positive": True, **TIGHT}),
    ("LassoCV", {"alphas": 5, "positive": True, **TIGHT}),
    ("LogisticRegression", {"C": 0.3, "class_weight": "balanced", **TIGHT}),
    ("LogisticRegression", {"solver": "liblinear", "intercept_scaling": 0.2, **TIGHT}),
    ("PoissonRegressor", TIGHT),
    ("GammaRegressor", {"alpha": 0.1, **TIGHT}),
    ("TweedieRegressor", TIGHT),
    ("TweedieRegressor", {"power": 1.5, **TIGHT}),
    ("QuantileRegressor", {"quantile": 0.8, "alpha": 0.02}),
]


def drawn(rows=90, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, columns)) + 0.5) * rng.uniform(0.5, 3, columns)
    return X, np.exp(1 + X[:, :2] @ [0.3, -0.2]) * rng.gamma(9, 1 / 9, rows), rng.uniform(0.2, 4, rows)


def assert_alike(name, options, *rows, within=1e-4):
    found, expected = (getattr(own, name)(**options).fit(*rows) for own in (ours, theirs))
    public = {own for own in vars(expected) if own.endswith("_") and not own.startswith("_")}
    for own in sorted(public - {"rank_", "singular_", "solver_", "n_iter_"}):
        assert np.shape(getattr(found, own)) == np.shape(getattr(expected, own)), own
        assert_allclose(getattr(found, own), getattr(expected, own), within, within, err_msg=own)
    assert found.score(*rows[:2]) == pytest.approx(expected.score(*rows[:2]), abs=within)


@pytest.mark.parametrize(("name", "options"), CASES)
@pytest.mark.parametrize(
    ("container", "weighted", "intercept"),
    [(np.asarray, False, True), (np.asarray, True, False), (sparse.csc_array, True, True)],
)
def test_every_attribute_is_scikit_learns(name, options, container, weighted, intercept):
    X, y, weights = drawn()
    rows = container(X), 1 * (y > 4) if name == "LogisticRegression" else y, weights if weighted else None
    assert_alike(name, options | {"fit_intercept": intercept}, *rows)


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "RidgeCV"])
def test_targets_in_columns(name, targets):
    X, y, _ = drawn()
    assert_alike(name, TIGHT if name == "Lasso" else {}, X, y[:, None] ** np.linspace(1, 0.1, targets))


def test_a_strength_for_each_target():
    X, y, _ = drawn()
    Y = np.column_stack([y, np.sin(99 * y)])
    assert_alike("Ridge", {"alpha": np.array([1.0, 50])}, X, Y)
    assert_alike("RidgeCV", {"alphas": [0.1, 1e3], "alpha_per_target": True}, X, Y)


def test_real_tables():
    X, y = load_diabetes(return_X_y=True)
    assert ours.Ridge().fit(X, y).score(X, y) == pytest.approx(0.451, abs=1e-3)
    assert_alike("RidgeCV", {"cv": 4}, X, y)
    assert_alike("LinearRegression", {"positive": True}, X, y)
    assert_alike("LogisticRegression", {"solver": "newton-cg", **TIGHT}, *load_iris(return_X_y=True))


@given(st.integers(4, 30), st.integers(2, 30), st.booleans(), st.integers(0, 99))
def test_least_norm_and_leave_one_out_at_any_shape(rows, columns, intercept, seed):
    X, y, weights = drawn(rows, columns, seed)
    X = np.column_stack([X, 10 * X[:, 0] - X[:, 1] + 3])
    assert_alike("LinearRegression", {"fit_intercept": intercept, "tol": 1e-11}, X, y, weights)
    assert_alike("RidgeCV", {"fit_intercept": intercept, "store_cv_results": True}, X, y, weights)


# One check gives a class no weight, which is rightly warned of.
@pytest.mark.filterwarnings("ignore:.*no optimum:steepest.ConvergenceWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_checks(name):
    model = getattr(ours, name)(**{"LassoCV": {"alphas": 3}, "ElasticNetCV": {"alphas": 3}}.get(name, {}))
    for estimator, check in estimator_checks_generator(model):
        if name == "Ridge" and "n_iter" in check.func.__name__:
            continue  # As in scikit-learn, it is None after a direct solve.
        tighter = "tol" in vars(model) and "weight_equivalence" in check.func.__name__
        check(estimator.set_params(tol=1e-12) if tighter else estimator)


@pytest.mark.parametrize(
    ("model", "name"),
    [(ours.TweedieRegressor(power=-1), "power=-1"), (ours.LogisticRegression(max_iter=0), "max_iter=0")],
)
def test_what_cannot_be_honoured_is_refused_by_name(model, name):
    with pytest.raises(InputError, match=name):
        model.fit([[0], [1]], [1, 2])
    assert not hasattr(model, "n_features_in_")


def test_a_parameter_of_another_version_is_refused_unless_it_is_left_alone():
    class Later(ours.Ridge):
        __module__, _known = ours.Ridge.__module__, ours.Ridge._known.replace("copy_X", "")

    assert Later().fit([[0], [1]], [1, 2]).coef_ == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="copy_X=False"):
        Later(copy_X=False).fit([[0], [1]], [1, 2])


def test_a_pickle_is_its_coefficients():
    X, y, _ = drawn(400, 300)
    assert len(pickle.dumps(model := ours.Ridge().fit(X, y))) < model.coef_.nbytes + 1000


@pytest.mark.parametrize("name", ours.__all__)
def test_the_docstring_has_each_parameter_and_an_example_that_runs(name):
    kind = getattr(ours, name)
    assert [
        own for own in inspect.signature(kind).parameters if own in kind._known and own not in kind.__doc__
    ] in ([], ["n_alphas"])
    examples = doctest.DocTestParser().get_doctest(
        kind.__doc__, dict(vars(import_module(kind.__module__))), name, "", 0
    )
    failed, tried = doctest.DocTestRunner().run(examples)
    assert tried and not failed
