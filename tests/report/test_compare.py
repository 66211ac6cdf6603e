import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose
from PIL import Image

import steepest
from steepest.cli.compare import compare

HOUSES = str(Path(__file__).parents[2] / "examples" / "houses.csv")
FOUR_ROWS = {"a": [1, 2, 5, 4], "b": [4, 5, 1, 2], "y": [19, 26, 19, 20]}


def steps(ax):
    (arrows,) = (own for own in ax.collections if isinstance(own, Quiver))
    return np.column_stack([arrows.X, arrows.Y]), np.column_stack([arrows.U, arrows.V])


def test_the_command_prints_all_four_solvers_and_draws(tmp_path):
    result = CliRunner().invoke(compare, [HOUSES, "--target", "price", "--plot", str(tmp_path / "a.png")])
    rows = [line.split() for line in result.stdout.splitlines()[3:]]
    assert [(row[0], row[-1]) for row in rows] == [
        (own, "converged") for own in ("exact", "gd", "sgd", "minibatch")
    ]
    assert all(float(row[-3]) <= 1e-6 for row in rows)
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.width > 2 * picture.height


def test_a_formula_chooses_the_features(tmp_path):
    words = ["--formula", "log(price) ~ log(area) + age", "--parameters", "log(area),age", "--json"]
    found = json.loads(
        CliRunner().invoke(compare, [HOUSES, *words, "--plot", str(tmp_path / "a.svg")]).stdout
    )
    assert found["target"] == "log(price)"
    assert [trial["outcome"] for trial in found["trials"]] == ["converged"] * 4
    assert "Coefficient of log(area)" in (tmp_path / "a.svg").read_text()


def test_the_table_agrees_with_descent_by_hand():
    X, y, theta = np.array([FOUR_ROWS["a"], FOUR_ROWS["b"]]).T, np.array([19, 26, 19, 21]), np.zeros(2)
    for _ in range(5):
        theta = theta - 0.01 * X.T @ (X @ theta - y) / 4
    best, (least,), *_ = np.linalg.lstsq(X, y)
    trial = steepest.compare(FOUR_ROWS | {"y": y}, no_intercept=True, learning_rate=0.01, max_iter=5).trials[
        1
    ]
    assert (trial.solver, trial.passes, trial.outcome) == ("gd", 5, "stopped short")
    assert trial.loss_gap == pytest.approx(((X @ theta - y) ** 2).sum() / least - 1)
    assert trial.distance == pytest.approx(np.linalg.norm(theta - best) / np.linalg.norm(best))


def test_each_arrow_is_one_textbook_update(tmp_path):
    X, y = np.array([FOUR_ROWS["a"], FOUR_ROWS["b"]]).T, np.array(FOUR_ROWS["y"])
    batch, _, single = (
        steepest.compare(FOUR_ROWS, no_intercept=True, learning_rate=0.01).plot(tmp_path / "a.svg").axes
    )
    points, moves = steps(batch)
    assert_allclose(moves, -0.01 * (points @ X.T - y) @ X / 4, atol=1e-12)
    rows = [
        np.flatnonzero(np.isclose(-0.01 * (X @ point - y)[:, None] * X, move).all(axis=1)).item()
        for point, move in list(zip(*steps(single), strict=True))[:8]
    ]
    assert sorted(rows[:4]) == sorted(rows[4:]) == [0, 1, 2, 3]


def test_several_rates_are_called_too_small_right_and_diverging(tmp_path):
    found = steepest.compare(
        HOUSES, features="area,bedrooms", standardize=True, learning_rate=[0.003, 0.1, 3]
    )
    panels = np.reshape(found.plot(tmp_path / "a.png").axes, (3, 4))[:, :3]
    assert [{ax.texts[0].get_text() for ax in row} for row in panels] == [
        {"rate 0.003: too small"},
        {"rate 0.1: about right"},
        {"rate 3: diverges"},
    ]
    assert [trial.outcome for trial in found.trials[-3:]] == ["diverged"] * 3
    assert any("largest stable rate" in note for note in found.notes)


def test_stochastic_steps_jitter_and_batch_steps_do_not(tmp_path):
    def turning(ax):
        moves = steps(ax)[1]
        return np.abs(np.diff(np.unwrap(np.arctan2(*moves.T)))).mean()

    batch, _, single = map(turning, steepest.compare(HOUSES).plot(tmp_path / "a.png").axes)
    assert batch < 0.2 < 1 < single


@pytest.mark.parametrize(
    "words",
    ["--loss logistic --target garden", "--loss poisson --target bedrooms", "--loss huber --alpha 0.1"],
)
def test_a_loss_with_no_exact_solver_has_a_stand_in(words):
    trials = json.loads(CliRunner().invoke(compare, [HOUSES, "--json", *words.split()]).stdout)["trials"]
    assert [trial["solver"] for trial in trials] == ["newton", "gd", "sgd", "minibatch"]
    assert max(trial["loss_gap"] for trial in trials) <= 1e-6


def test_at_the_rates_chosen_for_a_picture_each_descent_arrives(tmp_path):
    ends = [steps(ax) for ax in steepest.compare(HOUSES).plot(tmp_path / "a.png").axes]
    batch, *others = (moves.sum(axis=0) for _, moves in ends)
    assert max(np.linalg.norm(own - batch) for own in others) < 0.1 * np.linalg.norm(batch)


def test_a_gif_is_animated(tmp_path):
    steepest.compare(FOUR_ROWS, no_intercept=True, plot=tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames > 10


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--plot a.csv", "must end in .png"),
        ("--plot nowhere/a.png", "no folder"),
        ("--learning-rate 0.1,fast", "not a list of numbers"),
        ("--learning-rate 0", "above 0"),
        ("--plot a.png --parameters area,aeg", "Did you mean 'age'"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(compare, [HOUSES, *words.split()])
    assert result.exit_code
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_jitter_that_undoes_the_progress_is_not_about_right(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    found = steepest.compare({"x": x, "y": y}, learning_rate=[0.3])
    batch, _, single = (ax.texts[0].get_text() for ax in found.plot(tmp_path / "a.png").axes[:3])
    assert (batch, single) == ("rate 0.3: about right", "rate 0.3: too large")
