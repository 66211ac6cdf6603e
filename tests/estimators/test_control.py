"""Starting, watching, stopping and sharing a fit."""

import _thread
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import generated
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from steepest import LinearRegression


@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
def test_a_warm_start_begins_where_the_last_fit_ended(solver):
    X, y = generated.plain(rows=9000)
    model = LinearRegression(solver, warm_start=True).fit(X, y)
    ended, passes = np.append(model.coef_, model.intercept_), model.n_iter_
    assert model.fit(X, y).n_iter_ == 1 < passes
    assert_allclose(model.history_.path[0], ended)


def test_early_stopping_returns_the_best_pass():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 70))
    y = X[:, 0] + 2 * rng.normal(size=100)
    model = LinearRegression("gd", learning_rate=0.05, early_stopping=True, validation_fraction=0.3).fit(X, y)
    best = model.history_.validation_loss.argmin()
    assert model.n_iter_ == best + 1 + model.n_iter_no_change and not model.converged_
    assert_array_equal(model.coef_, model.history_.path[best + 1, :-1])


def test_a_callback_sees_each_pass_and_can_stop_the_fit(capsys):
    seen = []
    model = LinearRegression("sgd", verbose=True, callback=lambda now: seen.append(now) or now.n_iter == 2)
    model.fit(*generated.plain())
    assert [now.loss for now in seen] == model.history_.loss.tolist()
    assert model.n_iter_ == 2 and not model.converged_
    assert "pass 2" in capsys.readouterr().err


def test_several_targets_descend_apart():
    X, y = generated.plain()
    model = LinearRegression("minibatch").fit(X, np.column_stack([y, 1e6 * y**2]))
    assert len(model.history_) == 2
    assert_allclose(model.coef_[0], LinearRegression("minibatch").fit(X, y).coef_, rtol=1e-12)


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_ctrl_c_stops_a_fit_and_leaves_nothing_behind():
    X, y = generated.plain(rows=200_000)
    model = LinearRegression("sgd", learning_rate=1e-7, tol=None, max_iter=10**9).fit_normal(X, y)
    before = model.coef_.tolist(), threading.active_count(), blas_threads()
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(X, y)
    timer.join()
    assert (model.coef_.tolist(), threading.active_count(), blas_threads()) == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("eager_threads")
def test_fits_on_several_threads_and_after_a_fork_repeat_exactly():
    def fit_on_two_threads(solver):
        return LinearRegression(solver, n_jobs=2).fit(X, y).coef_

    X, y = generated.plain(rows=100_000)
    solvers = ["exact", "sgd", "minibatch"] * 2
    alone, before = [fit_on_two_threads(solver) for solver in solvers], blas_threads()
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(fit_on_two_threads, solvers)), alone)
    assert blas_threads() == before
    if "fork" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        context.Process(target=lambda: results.put(fit_on_two_threads("sgd")), daemon=True).start()
        assert_array_equal(results.get(timeout=60), alone[1])


def test_a_second_process_compiles_nothing():
    script = """
import numpy as np, steepest
from numba.core import event
X = np.random.default_rng(0).random((50_000, 8))
with event.install_recorder("numba:compile") as compiles:
    for solver in ("exact", "gd", "sgd", "minibatch"):
        steepest.LinearRegression(solver).fit(X, X.sum(axis=1))
print(len(compiles.buffer))
"""
    counts = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert counts[1].strip() == "0"
