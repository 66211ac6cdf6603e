"""The fitted line, the surface, learning curves and blow-ups show what they say."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import steepest
from steepest import DivergenceError, InputError, LinearRegression, LogisticRegression, plots

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 2, (80, 1))
Y = 4 + 3 * X[:, 0] + X[:, 0] ** 2 + RANDOM.normal(size=80)


def descent(solver="gd", rate=0.1, **options):
    return LinearRegression(solver, learning_rate=rate, max_iter=8, tol=None, **options).fit(X, Y)


def test_the_line_is_the_prediction():
    pipeline = make_pipeline(PolynomialFeatures(5), LinearRegression()).fit(X, Y)
    for model in (descent(), pipeline):
        dots, curve = plots.line(model, X, Y).lines
        assert_allclose(dots.get_xydata(), np.column_stack([X, Y]))
        assert_allclose(curve.get_ydata(), model.predict(curve.get_xdata()[:, None]))
    model = LogisticRegression().fit(X, Y > 8)
    x, chance = plots.line(model, X, Y > 8).lines[1].get_data()
    assert_allclose(chance, model.predict_proba(x[:, None])[:, 1])
    model = steepest.fit(table := {"x": X[:, 0], "y": Y}, formula="y ~ bs(x, df=5)")
    x, y = plots.line(model, table).lines[1].get_data()
    assert_allclose(y, model.predict({"x": x}))


def test_other_features_are_taken_out_of_the_dots():
    other = RANDOM.normal(5, 1, 80)
    both, y = np.column_stack([X, other]), 3 * X[:, 0] + 9 * other
    dots, _ = plots.line(LinearRegression().fit(both, y), both, y, feature=0).lines
    assert_allclose(dots.get_ydata(), 3 * X[:, 0] + 9 * other.mean())


def test_the_line_moves_beside_the_path(tmp_path):
    left, right = plots.descent(model := descent(), X, Y, file=tmp_path / "line.gif")
    assert_allclose(left.lines[1].get_ydata(), 0, atol=1e-12)
    assert_allclose(left.lines[-1].get_ydata(), model.predict(left.lines[-1].get_xdata()[:, None]))
    assert_allclose(right.lines[1].get_xydata(), model.history_.path)
    with Image.open(tmp_path / "line.gif") as film:
        assert film.n_frames == 9


def test_the_height_of_the_surface_is_the_loss():
    ax = plots.surface(model := descent(alpha=0.3), X, Y)
    assert_allclose(ax.lines[0].get_data_3d()[2][1:], model.history_.loss)
    with pytest.raises(InputError, match="three dimensions"):
        plots.surface(model, X, Y, ax=pyplot.subplots()[1])


def test_a_path_shows_every_update():
    assert len(plots.path(descent("sgd", 0.01, every_update=True), X, Y).lines[1].get_xdata()) == 8 * 80 + 1


@pytest.mark.parametrize("against", ["rows", "passes"])
def test_learning_curves_end_at_the_fits_two_losses(against):
    model = LinearRegression("gd", alpha=0.1).fit(X[:50], Y[:50])
    ax = plots.learning(model, X[:50], Y[:50], held_out=(X[50:], Y[50:]), against=against)
    squares = (model.predict(X) - Y) ** 2 / 2
    ends = [line.get_ydata()[-1] for line in ax.lines]
    assert_allclose(ends, [squares[:50].mean(), squares[50:].mean()], rtol=1e-3)


@pytest.mark.parametrize("update", ["plain", "nesterov"])
def test_a_blow_up_is_drawn(update):
    with pytest.raises(DivergenceError) as caught:
        descent(rate=1.0, update=update)
    error = caught.value
    assert len(error.history) > 5
    for given in (error, error.history):
        assert_allclose(plots.loss(given).lines[0].get_ydata(), error.history.loss)
    assert_allclose(plots.path(error, X, Y).lines[1].get_xydata()[:2], error.history.path[:2])


def test_compare_takes_arrays_solvers_and_rules():
    race = steepest.compare(X, Y, solver=["gd", "newton"], update=["plain", "adam"], learning_rate=0.1)
    entrants = [(trial.solver, trial.update, trial.learning_rate) for trial in race.trials]
    assert entrants == [
        ("exact", None, None),
        ("gd", "plain", 0.1),
        ("gd", "adam", 0.1),
        ("newton", None, None),
    ]
    adam = LinearRegression("gd", update="adam", learning_rate=0.1, max_iter=100, tol=None).fit(X, Y)
    least = np.mean((LinearRegression().fit(X, Y).predict(X) - Y) ** 2) / 2
    assert race.trials[2].loss_gap == pytest.approx(adam.history_.loss[-1] / least - 1)
    assert_allclose(race.plot().axes[1].lines[1].get_xydata(), adam.history_.path)
    assert "gd, adam" in repr(race)
    with pytest.raises(InputError, match="one value for each of the 80 rows"):
        steepest.compare(X, Y[1:])
