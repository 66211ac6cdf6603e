import json

import generated
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.model_selection import KFold

import steepest
from steepest import LinearRegression, plots
from steepest.cli.commands import main


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shape", [(100, 6), (50, 260)])
def test_given_alphas_are_cross_validated_as_by_scikit_learn(positive, shape):
    X, y = generated.plain("squared", *shape)
    X, alphas, bounds = X / X.std(axis=0), [0.05, 1, 0.2, 0.1], (0, None) if positive else None
    peer = LassoCV(alphas=alphas, cv=KFold(3), positive=positive, tol=1e-12, max_iter=10**5).fit(X, y)
    model = LinearRegression(alphas=alphas, l1_ratio=1, folds=KFold(3), bounds=bounds).fit(X, y)
    assert model.alpha_ == peer.alpha_ and model.cv_ is model.path_
    assert_allclose(2 * model.cv_.fold_losses, peer.mse_path_, rtol=1e-4)
    assert_allclose(model.coef_, peer.coef_, atol=1e-4)


def test_a_path_needs_no_folds():
    X, y = generated.plain(rows=4, columns=3)
    model = LinearRegression(alpha="path", alphas=7, l1_ratio=1).fit(X, y)
    path = model.path_
    expected = lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=path.alphas, tol=1e-14, max_iter=10**6)[1]
    assert model.cv_ is None and path.alphas.size == 7 and model.alpha_ == path.alphas[-1]
    assert_allclose(path.coefs, expected.T, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_lasso_path_starts_where_the_first_penalised_column_enters(loss):
    X, y = generated.plain(loss)
    options = {"l1_ratio": 1, "standardize": True, "penalty_weights": [0, 0, 1, 1, 2, 1]}
    path = generated.estimator(loss, alpha="path", **options).fit(X, y).path_
    assert_allclose(path.coefs[0, :2], generated.estimator(loss).fit(X[:, :2], y).coef_, rtol=1e-3)
    assert_allclose(path.coefs[0, 2:] * X.std(axis=0)[2:], 0, atol=1e-4)
    assert path.coefs[1, 2:].any()


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((80, 5), {}),
        ((80, 5), {"l1_ratio": 1}),
        ((30, 250), {"standardize": True}),
        ((80, 5), {"loss": "huber"}),
    ],
)
def test_each_target_gets_the_alpha_that_it_would_alone(shape, options):
    X, y = generated.plain("squared", *shape)
    Y = np.column_stack([y, 100 * np.random.default_rng(1).normal(size=y.size)])
    model = LinearRegression(alpha="cv", alphas=8, **options).fit(X, Y)
    for target in range(2):
        alone = LinearRegression(alpha="cv", alphas=8, **options).fit(X, Y[:, target])
        assert_allclose(model.alpha_[target], alone.alpha_)
        assert_allclose(model.cv_[target].loss, alone.cv_.loss)
        assert_allclose(model.predict(X)[:, target], alone.predict(X), atol=1e-8)


def test_the_command_prints_saves_and_draws_a_path(tmp_path):
    X, y = generated.plain(columns=3)
    pd.DataFrame(X, columns=["a", "$b", "c"]).assign(y=y).to_csv(data := tmp_path / "t.csv", index=False)
    command = ["fit", str(data), "--alpha", "path", "--l1-ratio", "1", "--unpenalised", "c"]
    text = CliRunner().invoke(main, [*command, "--out", str(out := tmp_path / "m.json")]).stdout
    assert "Unpenalised: 'c'" in text and "1  +c" in text and "+a" in text
    shown = json.loads(CliRunner().invoke(main, [*command, "--alphas", "0.1,9", "--json"]).stdout)["path"]
    assert shown["alphas"] == [9, 0.1] and shown["coefficients"]["a"][0] == 0
    model = steepest.load(out)
    ax = plots.coefficients(model)
    drawn = dict(zip((own.get_text() for own in ax.get_legend().get_texts()), ax.lines, strict=True))
    assert_allclose(drawn["c"].get_ydata(), model.path.coefs[:, 2] * X[:, 2].std())
