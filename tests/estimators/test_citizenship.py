"""What scikit-learn's tools, and an editor, expect of an estimator."""

import warnings

import generated
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import exceptions
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import SelectFromModel

import steepest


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
