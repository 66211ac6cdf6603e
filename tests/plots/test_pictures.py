import sys
from importlib import reload

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose
from PIL import Image
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import steepest
from steepest import InputError, LinearRegression, LogisticRegression, PoissonRegression, plots
from steepest.data.blocks import Block
from steepest.model.sampling import Pool
from steepest.penalties.elastic_net import Penalty
from steepest.plots.heights import loss_surface
from steepest.solvers.objective import Objective

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
ETA = X @ [1.0, 0.1, -0.7] + 0.5
Y = ETA + RANDOM.normal(size=400)
CLASSES, COUNTS = RANDOM.random(400) < 1 / (1 + np.exp(-ETA)), RANDOM.poisson(np.exp(ETA))


def descended(**options):
    return LinearRegression("gd", learning_rate=0.3, max_iter=8, tol=None, **options)


def arrows(ax):
    return [np.column_stack([q.X, q.Y, q.U, q.V]) for q in ax.collections if isinstance(q, Quiver)]


def star(ax):
    return next(line for line in ax.lines if line.get_marker() == "*").get_xydata()


def test_loss_shows_each_history_on_a_log_scale_on_the_given_axes():
    fits = {"_mine": descended().fit(X, Y), "exact": LinearRegression().fit(X, Y)}
    history, ax = fits["_mine"].history_, Figure().subplots()
    least = np.mean((Y - fits["exact"].predict(X)) ** 2) / 2
    assert plots.loss(fits, ax=ax) is ax
    assert ax.get_yscale() == "log"
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([np.arange(1, 9), history.loss]))
    assert_allclose(ax.lines[1].get_ydata(), least)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(fits)
    ax = plots.loss(fits["_mine"], "time", optimum=fits["exact"])
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([history.seconds, history.loss - least]))


def test_a_negative_function_is_drawn_as_its_distance_from_the_best():
    found = steepest.minimize(lambda x: x * x - 5, 1, learning_rate=0.25)
    assert_allclose(plots.loss(found).lines[0].get_ydata()[:3], [1 / 4, 1 / 16, 1 / 64], rtol=1e-6)


@pytest.mark.parametrize(("parameters", "pair"), [(None, [0, 2]), (("intercept", 1), [3, 1])])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_path_has_an_arrow_per_step_and_marks_the_true_optimum(parameters, pair, form):
    fit = descended().fit(form(X), Y)
    ax, path = plots.path(fit, form(X), Y, parameters=parameters), fit.history_.path[:, pair]
    assert_allclose(arrows(ax)[0], np.hstack([path[:-1], np.diff(path, axis=0)]))
    assert_allclose(star(ax)[0], np.linalg.lstsq(np.column_stack([X, np.ones(400)]), Y)[0][pair], rtol=1e-4)


def test_a_table_model_is_drawn_like_the_estimator():
    frame = pd.DataFrame(X, columns=list("abc")).assign(d=np.where(CLASSES, "yes", "no"), y=Y)
    coded = np.column_stack([X, CLASSES])
    model = steepest.fit(frame, solver="gd", learning_rate=0.3, max_iter=8, tol=None)
    fit = descended().fit(coded, Y)
    own, other = (
        plots.path(model, frame, parameters=("a", "d[yes]")),
        plots.path(fit, coded, Y, parameters=(0, 3)),
    )
    assert_allclose(arrows(own), arrows(other), atol=1e-12)
    assert_allclose(star(own), star(other))
    for picture in (plots.predicted, plots.residuals, plots.qq):
        assert_allclose(
            picture(model, frame).lines[0].get_xydata(), picture(fit, coded, Y).lines[0].get_xydata()
        )


@pytest.mark.parametrize(
    ("loss", "y", "formula"),
    [
        ("squared", Y, lambda y, eta: (y - eta) ** 2 / 2),
        ("logistic", CLASSES, lambda y, eta: np.logaddexp(0, eta) - y * eta),
        ("poisson", COUNTS, lambda y, eta: np.exp(eta) - y * eta),
    ],
)
@pytest.mark.parametrize(
    ("copies", "tolerance"), [(1, 1e-10), (50, 3 / np.sqrt(2000))]
)  # Three sampling errors.
def test_the_contours_are_the_objective(loss, y, formula, copies, tolerance):
    anchor, axes, weights = np.array([1, 0.1, -0.7, 0.5]), np.eye(4)[:, [0, 3]], np.linspace(1, 2, 400)
    blocks = iter([Block(X, y[:, None] * 1.0, weights=weights)] * copies)
    surface = loss_surface(
        blocks, Objective(loss=loss, alpha=0.2), Penalty(l1=np.zeros(3), l2=np.full(3, 0.2)), anchor, axes
    )
    steps = np.array([[0, 0], [0.5, 0], [-1, 0.5], [1e-4, -1e-4]])
    points = anchor + steps @ axes.T
    exact = [np.average(formula(y, X @ p[:3] + p[3]), weights=weights) + 0.1 * p[:3] @ p[:3] for p in points]
    heights, exact = surface(steps) - surface(steps)[0], np.subtract(exact, exact[0])
    assert_allclose(heights, exact, atol=tolerance * np.ptp(exact))
    assert heights[-1] == pytest.approx(exact[-1], rel=1e-3)  # The slope at the anchor is that of all rows.


def test_every_start_of_a_function_is_drawn_and_one_variable_is_a_curve():
    def wells(x):
        return (x[0] ** 2 - 1) ** 2 + x[1] ** 2

    ax = plots.path(steepest.minimize(wells, starts=[[2, 1], [-2, 1], [0.5, -1]]), wells)
    assert len(arrows(ax)) == 3
    assert_allclose(sorted(star(ax).tolist()), [[-1, 0], [1, 0]], atol=1e-6)
    ax = plots.path(steepest.maximize(np.sin, 1), np.sin)
    assert_allclose(star(ax), [[np.pi / 2, 1]], atol=1e-6)


def test_the_gif_gains_a_step_each_frame(tmp_path):
    fit = LinearRegression("gd", learning_rate=0.1, max_iter=5, tol=None).fit(X, Y)
    plots.animate(fit, X, Y, file=tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        blue = []
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red, _, own = np.asarray(gif.convert("RGB"), int).T
            blue.append(np.count_nonzero(own - red > 100))
    assert len(blue) == 6
    assert blue[0] == 0
    assert (np.diff(blue) > 0).all()


def test_the_qq_plot_and_the_roc_curve_match_their_peers():
    fit = LinearRegression().fit(X, Y)
    normal = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    assert_allclose(plots.qq(fit, X, Y).lines[0].get_data(), [normal, np.sort(Y - fit.predict(X))], atol=1e-9)
    labels = np.where(CLASSES, "spam", "ham")
    fit = LogisticRegression().fit(X, labels)
    false, true = plots.roc(fit, X, labels).lines[0].get_data()
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(CLASSES, fit.decision_function(X)))
    assert_allclose(*plots.predicted(fit, X, labels).lines[0].get_data(), atol=0.2)


@pytest.mark.parametrize(("kind", "y"), [(LogisticRegression, CLASSES), (PoissonRegression, COUNTS)])
def test_quantile_residuals_of_a_true_model_are_normal(kind, y):
    assert stats.kstest(plots.qq(kind().fit(X, y), X, y).lines[0].get_ydata(), "norm").pvalue > 0.01


def test_a_lone_outlier_among_many_rows_is_drawn():
    x = np.random.default_rng(1).normal(size=(300_000, 2))
    y = x.sum(axis=1)
    y[123_456] += 99
    fit = LinearRegression().fit(x[:, :1], y)
    for picture in (plots.predicted, plots.residuals, plots.qq):
        heights = np.concatenate([line.get_ydata() for line in picture(fit, x[:, :1], y).lines])
        assert heights.size < 2000
        assert heights.max() > 90


@given(rows=st.integers(1, 3000), pieces=st.integers(1, 9))
def test_a_sample_stands_for_all_rows_however_they_are_cut(rows, pieces):
    scores = np.random.default_rng(rows).normal(size=rows)
    whole = Pool(100, 5).with_rows([scores], None, scores, np.arange(rows)).sample()
    in_turn, apart = Pool(100, 5), Pool(100, 5)
    for ids in np.array_split(np.arange(rows), pieces):
        in_turn = in_turn.with_rows([scores[ids]], None, scores[ids], ids)
        apart += Pool.of(100, 5, rows).with_rows([scores[ids]], None, scores[ids], ids)
    cut = in_turn.sample()
    assert_allclose(cut.columns, whole.columns)
    assert_allclose(apart.sample().columns, whole.columns)
    assert cut.weights.sum() == pytest.approx(rows)
    assert set(np.sort(scores)[:5]) | set(np.sort(scores)[-5:]) <= set(cut.columns[0])


def test_cross_validation_marks_the_chosen_alpha():
    fit = LinearRegression(alpha="cv").fit(X, Y)
    assert plots.cross_validation(fit).lines[1].get_xdata() == [fit.alpha_]


def test_names_are_never_read_as_tex():
    frame = pd.DataFrame(X[:, :2], columns=[r"$\oops{$", "a\0b"])
    fit = descended().fit(frame, Y)
    ax = plots.path({r"$\frac$": fit, "other": fit}, frame, Y)
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"Coefficient of $\oops{$"


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda: plots.loss(LinearRegression()), "not fitted"),
        (lambda: plots.loss(LinearRegression().fit(X, Y)), "solved directly"),
        (lambda: plots.loss("model.json"), "estimator or model"),
        (lambda: plots.loss(descended().fit(X, X)), "one target"),
        (lambda: plots.path(descended().fit(X, Y), X, Y, parameters=("x0", "x9")), "'x9'"),
        (lambda: plots.path(descended().fit(X, Y), X, Y, parameters=(1, 1)), "two different"),
        (lambda: plots.qq(descended().fit(X, Y), X, Y * np.nan), "NaN"),
        (lambda: plots.roc(descended().fit(X, Y), X, Y), "two classes"),
        (lambda: plots.cross_validation(descended().fit(X, Y)), "alpha='cv'"),
        (lambda: plots.animate(descended().fit(X, Y), X, Y, file="a.mp4"), ".gif"),
    ],
)
def test_what_cannot_be_drawn_says_why(draw, words):
    with pytest.raises(InputError, match=words):
        draw()


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        reload(plots)


def test_the_optimum_of_a_formula_with_several_categories_is_the_true_one():
    frame = pd.DataFrame(
        {"x": X[:, 0], "a": np.where(CLASSES, "u", "v"), "b": np.array(list("pqr"))[COUNTS % 3], "y": Y}
    )
    formula, pair = "y ~ x * a + b", ("b[r]", "x:a[v]")
    best, fit = (steepest.fit(frame, formula=formula, solver=solver) for solver in ("exact", "gd"))
    assert_allclose(
        star(plots.path(fit, frame, parameters=pair))[0], [best.coefficients[name] for name in pair]
    )
