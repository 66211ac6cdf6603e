import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from steepest import DivergenceError, InputError, InverseTime, check_gradient, maximize, minimize

METHODS = ["auto", "gd", "momentum", "adam"]
HIMMELBLAU = [[-3.779310, -3.283186], [-2.805118, 3.131312], [3, 2], [3.584428, -1.848126]]


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2


@pytest.mark.parametrize(("size", "grad"), [(2, None), (2, rosen_der), (100, None), (100, rosen_der)])
def test_the_default_solves_rosenbrock(size, grad):
    found = minimize(rosen, np.tile([-1.2, 1.0], size // 2), grad)
    assert found.success
    assert_allclose(found.x, 1, atol=1e-6)
    assert found.path.shape == (found.nit + 1, size)
    assert_allclose(found.history.loss, [rosen(x) for x in found.path[1:]])


@pytest.mark.parametrize(("height", "width"), [(1e-30, 1), (1e30, 1), (1, 1e-8), (1, 1e6)])
def test_units_do_not_matter(height, width):
    found = minimize(lambda x: height * rosen(x / width), np.array([-1.2, 1]) * width)
    assert found.success
    assert_allclose(found.x / width, 1, atol=1e-5)


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x: (1e4 * x[0] * x[1] - 1) ** 2 + (np.exp(-x).sum() - 1.0001) ** 2, [0, 1.2]),
        (lambda x: (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2, [1, 1]),
        (lambda x: 1e8 * rosen(x), [-1.2, 1]),
    ],
    ids=["Powell's", "Brown's", "tall"],
)
def test_differences_neither_mislead_nor_creep_on_badly_scaled_functions(f, x0):
    found = minimize(f, x0)
    assert found.success and found.nit < 300
    assert found.fun < 1e-15 * f(np.array(x0, float))


def test_most_differences_are_one_sided():
    curvatures = np.geomspace(1, 1000, 30)
    found = minimize(lambda x: curvatures @ (x - 1) ** 2, np.zeros(30))
    assert_allclose(found.x, 1, atol=1e-7)
    assert found.nfev < 2 * 30 * found.nit


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 10_000), size=st.integers(1, 5))
def test_every_method_solves_a_quadratic(method, seed, size):
    random = np.random.default_rng(seed)
    root, pull = random.normal(size=(size, size)), random.normal(size=size)
    matrix = root @ root.T + np.eye(size)
    found = minimize(
        lambda x: x @ matrix @ x / 2 - pull @ x, np.zeros(size), lambda x: matrix @ x - pull, method
    )
    assert found.success
    assert_allclose(found.x, np.linalg.solve(matrix, pull), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"learning_rate": 0.1}, [1, 0.8, 0.64]),
        ({"learning_rate": InverseTime(1, 4)}, [1, 0.5, 0.3]),
        ({"learning_rate": 0.1, "method": "momentum"}, [1, 0.8, 0.8 - 0.1 * (0.9 * 2 + 1.6)]),
        (
            {"learning_rate": 0.1, "method": "adam"},
            [1, 0.9, 0.9 - 0.1 * (0.36 / 0.19) / math.sqrt((0.999 * 0.004 + 0.00324) / 0.001999)],
        ),
    ],
)
def test_a_given_rate_is_the_textbook_update(options, path):
    found = minimize(lambda x: x * x, 1, lambda x: 2 * x, max_iter=2, **options)
    assert_allclose(found.path[:, 0], path, atol=1e-8)
    assert (found.status, found.success, found.nit) == ("limit", False, 2)


def test_without_a_tolerance_every_step_is_taken():
    found = minimize(lambda x: x * x, 1, learning_rate=0.4, max_iter=100, tol=None)
    assert (found.nit, found.success) == (100, True)


def test_maximize_reports_in_the_users_sign():
    seen = []
    found = maximize(
        lambda x, top: top - (x - 2) ** 2, 0, lambda x, _: 4 - 2 * x, args=(5,), callback=seen.append
    )
    assert (found.x, found.fun, seen[-1].loss, found.history.loss[-1]) == pytest.approx((2, 5, 5, 5))
    assert len(seen) == found.nit
    assert "rises without end" in maximize(lambda x: x * x, 1).message


def test_x_keeps_its_shape_and_the_start_is_untouched():
    def spoiler(x):
        x -= np.eye(2)
        return (x * x).sum()

    start = np.zeros((2, 2))
    assert_allclose(minimize(spoiler, start).x, np.eye(2), atol=1e-7)
    assert not start.any()


@pytest.mark.parametrize("seed", range(5))
def test_thirty_starts_find_all_of_himmelblaus_minima(seed):
    found = minimize(himmelblau, starts=30, box=[(-5, 5), (-5, 5)], seed=seed)
    assert_allclose(sorted(optimum.x.tolist() for optimum in found.optima), HIMMELBLAU, atol=1e-5)
    assert len(found.runs) == 30


def test_the_best_of_listed_starts_comes_first():
    found = minimize(lambda x: x**4 - 2 * x * x + x / 4, starts=[2, 0.9, -2])
    roots = np.sort(np.roots([4, 0, -4, 0.25]))
    assert_allclose([found.x, *(optimum.x for optimum in found.optima)], roots[[0, 0, 2]], atol=1e-6)


def test_a_flat_bottom_is_one_optimum_and_equal_wells_are_several():
    assert len(minimize(lambda x: (x**4).sum(), [1, 1], starts=8, box=(-2, 2)).optima) == 1
    assert len(minimize(np.cos, starts=[3, 3 + 2 * np.pi, 3 + 4 * np.pi]).optima) == 3


@pytest.mark.parametrize(
    ("f", "x0", "options", "status"),
    [
        (lambda x: x, 0, {}, "unbounded"),
        (lambda x: x, 0, {"learning_rate": 0.1, "max_iter": 20}, "unbounded"),
        (lambda x: x**3, 0, {}, "unbounded"),
        (lambda x: -math.log(x), 1, {}, "unbounded"),
        (lambda x: -math.exp(x), 0, {}, "unbounded"),
        (lambda x: x[0] ** 2 - x[1] ** 2, [1, 0], {}, "unbounded"),
        (lambda x: x[0] ** 2 + math.exp(x[1]), [1, 1], {}, "asymptote"),
        (lambda x: math.nan, 1, {}, "nan"),
        (np.sqrt, 1, {}, "nan"),
        (math.sqrt, 1, {"learning_rate": 0.1}, "nan"),
        (np.cos, 0, {"learning_rate": 0.1}, "saddle"),
        (lambda x: abs(x - 0.3), 1, {"grad": lambda x: 1 if x >= 0.3 else -1}, "stalled"),
        (lambda x: (x - 1) ** 2, 3, {"grad": lambda x: 2 * x}, "stalled"),
        (rosen, [-1.2, 1], {"max_iter": 5}, "limit"),
        (rosen, [-1.2, 1], {"callback": lambda progress: progress.n_iter == 3}, "stopped"),
    ],
)
def test_a_failure_is_reported_as_what_it_is(f, x0, options, status):
    found = minimize(f, x0, **options)
    assert (found.status, found.success, found.optima) == (status, False, ())
    assert np.isfinite(found.x).all()


def test_the_default_leaves_a_saddle_and_backs_off_from_the_domains_edge():
    found = minimize(lambda x: x[0] ** 2 - x[1] ** 2 + x[1] ** 4, [1, 0])
    assert found.fun == pytest.approx(-0.25)
    assert found.nit < 50
    assert minimize(lambda x: x * math.log(x), 50).x == pytest.approx(1 / math.e)


def test_divergence_raises_unless_another_start_succeeds():
    with pytest.raises(DivergenceError, match="learning rate is too large"):
        minimize(lambda x: x * x, 1, learning_rate=1.1)
    found = minimize(lambda x: x * x + x**4, starts=[0.5, 10], learning_rate=0.1)
    assert found.success
    assert "1 of 2 starts found no optimum: diverged 1" in found.message


def test_a_bug_in_the_function_is_not_hidden():
    assert "ValueError" in minimize(math.sqrt, 1, learning_rate=0.1).message
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: 1 / 0, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x0": [np.nan, 1]}, "finite"),
        ({"x0": None}, "starting point"),
        ({"method": "Adam"}, "Did you mean 'adam'"),
        ({"method": "lbfgs", "learning_rate": 0.1}, "no learning rate"),
        ({"learning_rate": -1}, "above 0"),
        ({"starts": 5}, "box"),
        ({"box": (0, 1)}, "does not confine"),
        ({"starts": 5, "box": [(0, 1)] * 3}, "one for each variable"),
        ({"starts": [[1, 2, 3]]}, "shape"),
        ({"f": lambda x: x}, "one real number"),
        ({"f": lambda x: None}, "one real number"),
        ({"grad": lambda x: [1.0]}, "2 real numbers"),
    ],
)
def test_bad_input_names_its_cause(options, words):
    with pytest.raises(InputError, match=words):
        minimize(**{"f": rosen, "x0": [0, 0]} | options)


@given(
    x=st.lists(st.sampled_from([0, 1, -1.2, 1e-9, 30]), min_size=2, max_size=4), power=st.integers(-12, 12)
)
def test_check_gradient_accepts_the_right_one_and_names_a_wrong_part(x, power):
    def f(x):
        return 10.0**power * rosen(x)

    assert check_gradient(f, lambda x: 10.0**power * rosen_der(x), x)
    wrong = check_gradient(f, lambda x: 10.0**power * rosen_der(x) * np.r_[1, 1.01, 1, 1][: x.size], x)
    assert not wrong
    assert wrong.wrong == (1,)
    assert "grad[1]" in repr(wrong)


@pytest.mark.parametrize("start", [20, 30])
def test_a_well_seen_from_a_far_plateau_is_not_unbounded(start):
    found = minimize(lambda x: -np.exp(-x * x), start)
    assert found.success and found.fun == pytest.approx(-1)
