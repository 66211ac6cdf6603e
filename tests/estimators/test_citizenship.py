"""What scikit-learn's tools, and an editor, expect of an estimator."""

import doctest
import inspect
import re
import warnings
from typing import get_args

import generated
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import exceptions
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import SelectFromModel

import steepest
from steepest import families
from steepest.core.settings import SOLVERS
from steepest.core.update_rules import RULES, RuleName
from steepest.families.common.choices import AnyLink, Loss


@pytest.mark.parametrize("alpha", [0.1, "cv"])
def test_select_from_model_keeps_what_a_lasso_does(alpha):
    chooser = SelectFromModel(steepest.LinearRegression(alpha=alpha, l1_ratio=1))
    kept = chooser.fit(*load_diabetes(return_X_y=True)).get_support()
    assert_array_equal(kept, chooser.estimator_.coef_ != 0)
    assert kept.sum() >= 7


@pytest.mark.parametrize("kind", [exceptions.ConvergenceWarning, steepest.ConvergenceWarning])
def test_either_filter_catches_the_warning_of_an_estimator_or_a_table(kind):
    X, y = generated.plain("logistic")
    table = {"y": y, **dict(zip("abcdef", np.transpose(X), strict=True))}
    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.simplefilter("error", kind)
        with pytest.raises(kind):
            steepest.LogisticRegression("gd", max_iter=1).fit(X, y)
        with pytest.raises(kind):
            steepest.fit(table, "y", loss="logistic", solver="gd", max_iter=1)


ESTIMATORS = ["LinearRegression", "LogisticRegression", "PoissonRegression", "GeneralizedLinearRegression"]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_docstring_has_each_parameter_and_an_example_that_runs(name):
    kind = getattr(steepest, name)
    assert sorted(re.findall(r"^(\w+) : ", kind.__doc__, re.MULTILINE)) == sorted(kind().get_params())
    failed, tried = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(kind.__doc__, {name: kind}, name, "", 0)
    )
    assert tried and not failed


def test_the_types_list_the_choices():
    links = {link.name for name in families.names() for link in families.named(name)().links}
    assert set(get_args(AnyLink)) == links
    assert set(get_args(Loss)) == {families.AUTO, *families.names()}
    assert set(get_args(RuleName)) == set(RULES)
    for name in ESTIMATORS:
        solver = inspect.signature(getattr(steepest, name)).parameters["solver"]
        assert get_args(solver.annotation) == SOLVERS
