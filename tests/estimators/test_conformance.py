import generated
import numpy as np
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import estimator_checks_generator

from steepest import LinearRegression, LogisticRegression
from steepest.core.settings import DESCENTS
from steepest.estimators.base import LinearModel

# The checks are of the interface. Other tests run each loss under each solver, so these few need only two.
BRIEF = ("binomial", "negative-binomial", "quantile", "tweedie")
CASES = [
    (loss, solver)
    for loss in LOSSES
    for solver in (("auto", "gd") if loss in BRIEF else ("auto", "exact", *DESCENTS))
    if solver != "exact" or loss == "squared"
]
# The other solvers that have names serve only some penalties and shapes.
CASES += [("squared", "cg"), ("logistic", "newton"), ("poisson", "lbfgs")]


# Many of scikit-learn's toy problems are separable, which is rightly warned of.
@pytest.mark.filterwarnings("ignore:.*no optimum:steepest.ConvergenceWarning")
@pytest.mark.parametrize(("loss", "solver"), CASES)
def test_scikit_learns_checks(loss, solver, monkeypatch):
    if loss == "binomial":  # No tag tells the checks that targets are shares.
        read = LinearModel._targets
        monkeypatch.setattr(
            LinearModel, "_targets", lambda *a, **k: (y := read(*a, **k)) / (3 + np.abs(y).clip(0, 1e9))
        )
    for estimator, check in estimator_checks_generator(generated.estimator(loss, solver)):
        tighter = solver in (*DESCENTS, "cg", "lbfgs") and "weight_equivalence" in check.func.__name__
        check(generated.estimator(loss, solver, tol=1e-15) if tighter else estimator)


def test_in_a_pipeline_and_a_search_on_two_processes():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    grid = {"linearregression__alpha": [0.1, 1e4], "linearregression__solver": ["exact", "sgd"]}
    pipeline = make_pipeline(PolynomialFeatures(), LinearRegression(standardize=True))
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=3, error_score="raise").fit(X, y)
    scores = search.cv_results_["mean_test_score"]
    assert search.best_params_["linearregression__alpha"] == 0.1
    assert_allclose(scores[::2], scores[1::2], atol=1e-4)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [2.0, 7.0]])
def test_labels_of_any_type(labels):
    X, y = generated.plain("logistic")
    model, plain = (
        LogisticRegression().fit(X, np.array(labels)[y.astype(int)]),
        LogisticRegression().fit(X, y),
    )
    assert model.classes_.tolist() == labels
    assert_array_equal(model.predict(X), np.array(labels)[plain.predict(X).astype(int)])
    assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-plain.decision_function(X))))


def test_three_classes_together_or_each_against_the_rest():
    X, y = load_iris(return_X_y=True)
    assert LogisticRegression().fit(X, y).coef_.shape == (3, 4)
    assert OneVsRestClassifier(LogisticRegression(alpha=1e-3)).fit(X, y).score(X, y) > 0.9
