"""Update rules, against transcriptions of the algorithms in the documentation of `torch.optim`."""

import pickle

import generated
import numpy as np
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose, assert_array_equal
from reference import excess, terms
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_wine

import steepest
from steepest import DivergenceError, InputError, InverseTime, LinearRegression, LogisticRegression, minimize
from steepest.solvers.updater import Updater


def torch_sgd(momentum=0.0, nesterov=False):
    buffer = None

    def update(theta, g, rate):
        nonlocal buffer
        if momentum:
            buffer = g if buffer is None else momentum * buffer + g
            g = g + momentum * buffer if nesterov else buffer
        return theta - rate * g

    return update


def torch_adagrad(eps=1e-10):
    total = 0.0

    def update(theta, g, rate):
        nonlocal total
        total = total + g**2
        return theta - rate * g / (np.sqrt(total) + eps)

    return update


def torch_rmsprop(alpha=0.99, eps=1e-8):
    v = 0.0

    def update(theta, g, rate):
        nonlocal v
        v = alpha * v + (1 - alpha) * g**2
        return theta - rate * g / (np.sqrt(v) + eps)

    return update


def torch_adam(betas=(0.9, 0.999), eps=1e-8):
    m = v = t = 0

    def update(theta, g, rate):
        nonlocal m, v, t
        t, m, v = t + 1, betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g**2
        return theta - rate * (m / (1 - betas[0] ** t)) / (np.sqrt(v / (1 - betas[1] ** t)) + eps)

    return update


NAMED = {
    "plain": torch_sgd,
    "momentum": lambda: torch_sgd(0.9),
    "nesterov": lambda: torch_sgd(0.9, True),
    "adagrad": torch_adagrad,
    "rmsprop": torch_rmsprop,
    "adam": torch_adam,
}
TORCH = NAMED | {
    steepest.Momentum(0.5): lambda: torch_sgd(0.5),
    "nesterov:0.7": lambda: torch_sgd(0.7, True),
    steepest.AdaGrad(epsilon=0.1): lambda: torch_adagrad(0.1),
    steepest.RMSProp(0.9, 0.01): lambda: torch_rmsprop(0.9, 0.01),
    "adam:0.5,0.9,0.01": lambda: torch_adam((0.5, 0.9), 0.01),
}
BATCHES = {"gd": 10**6, "sgd": 1, "minibatch": 7}


def by_hand(X, y, update, size, rate, passes, loss="squared", alpha=0.0, standardize=False):
    """The coefficients and the intercept, at the start and after each update, with the rows in order."""
    mean, spread = X.mean(axis=0) * standardize, X.std(axis=0) ** standardize
    Z, path = np.column_stack([(X - mean) / spread, np.ones(len(X))]), [np.zeros(X.shape[1] + 1)]
    for begin in list(range(0, len(X), size)) * passes:
        rows, theta = slice(begin, begin + size), path[-1]
        slopes = terms(loss, y[rows], Z[rows] @ theta, 0.5)[1]
        gradient = slopes @ Z[rows] / slopes.size + alpha * np.append(theta[:-1], 0)
        path.append(update(theta, gradient, rate(len(path) - 1)))
    coefs = np.array(path)[:, :-1] / spread
    return np.column_stack([coefs, np.array(path)[:, -1] - coefs @ mean])


def scaled(loss="squared", rows=45):
    X, y = generated.plain(loss, rows=rows)
    return X / X.std(axis=0), y


def parameters(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize("update", TORCH, ids=str)
@pytest.mark.parametrize("solver", BATCHES)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "standardize"), [(0, False), (0.3, False), (0.3, True)])
def test_every_update_is_the_published_one(update, solver, wrap, alpha, standardize):
    (X, y), rate = scaled(), InverseTime(0.2, 80)
    options = {"learning_rate": rate, "batch_size": 7, "max_iter": 3, "tol": None, "shuffle": False}
    model = LinearRegression(solver, update=update, alpha=alpha, standardize=standardize, **options)
    expected = by_hand(X, y, TORCH[update](), BATCHES[solver], rate, 3, "squared", alpha, standardize)
    assert_allclose(parameters(model.fit(wrap(X), y)), expected[-1], rtol=1e-8, atol=1e-12)
    history = model.set_params(every_update=True).fit(wrap(X), y).history_
    assert_allclose(history.path, expected, rtol=1e-8, atol=1e-12)
    assert len(history) == 3 and (solver == "gd" or history.passes[len(expected) // 3] == 1)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("update", NAMED)
@pytest.mark.parametrize("solver", BATCHES)
def test_every_family_takes_every_rule(loss, update, solver):
    X, y = scaled(loss)
    options = {"learning_rate": 1e-3, "batch_size": 7, "max_iter": 2, "tol": None, "shuffle": False}
    model = generated.estimator(loss, solver, update=update, **options)
    model.set_params(**{generated.FIXED[loss]: 0.5} if loss in generated.FIXED else {}).fit(X, y)
    expected = by_hand(X, y, TORCH[update](), BATCHES[solver], lambda t: 1e-3, 2, loss)[-1]
    assert_allclose(parameters(model), expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("update", TORCH, ids=str)
def test_minimize_takes_the_same_updates(update):
    X, y = scaled()
    Z = np.column_stack([X, np.ones(len(X))])
    f, grad = lambda x: np.mean((Z @ x - y) ** 2) / 2, lambda x: (Z @ x - y) @ Z / len(y)
    found = minimize(f, np.zeros(Z.shape[1]), grad, update, learning_rate=0.01, max_iter=9, tol=None)
    assert_allclose(found.path, by_hand(X, y, TORCH[update](), 99, lambda t: 0.01, 9), rtol=1e-9)


@pytest.mark.parametrize("update", NAMED)
def test_minimize_needs_no_rate(update):
    found = minimize(lambda x: (x[0] - 3) ** 2 + 5 * (x[1] + x[0]) ** 2, [1.0, 1.0], method=update)
    assert found.success
    assert_allclose(found.x, [3, -3], atol=1e-5)


@pytest.mark.parametrize("update", NAMED)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_batches_in_numpy_are_those_of_the_kernels(update, wrap, monkeypatch):
    (X, y), weights = scaled(), np.arange(45) % 3
    options = {"learning_rate": 0.01, "batch_size": 4, "max_iter": 2, "tol": None, "every_update": True}
    model = LinearRegression("minibatch", update=update, alpha=0.2, l1_ratio=0.5, standardize=True, **options)
    compiled = model.fit(wrap(X), y, weights).history_.path
    monkeypatch.setattr(Updater, "_compiled", Updater._in_numpy)
    assert_allclose(model.fit(wrap(X), y, weights).history_.path, compiled, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("update", ["momentum", "nesterov", "adagrad", "adam"])
def test_under_an_l1_penalty_a_rule_ends_at_the_optimum(update):
    X, y = scaled(rows=200)
    rate = {"adagrad": 0.5, "adam": 0.01}.get(update, 0.02)
    options = {"alpha": 0.2, "l1_ratio": 1.0, "standardize": True}
    model = LinearRegression("gd", update=update, learning_rate=rate, max_iter=5000, **options).fit(X, y)
    assert model.converged_ and excess(model, X, y) <= 1
    assert_array_equal(model.coef_ == 0, LinearRegression(**options).fit(X, y).coef_ == 0)


@pytest.mark.parametrize(("alpha", "l1_ratio", "error"), [(0, 0, 1e-9), (1e-3, 1, 1e-9), (1e-3, 0, 1e-6)])
@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_sparse_adagrad_is_lazy_and_agrees_with_dense(alpha, l1_ratio, error, solver, monkeypatch):
    rng, lazy, step = np.random.default_rng(0), [], steepest.kernels.rule_steps.step_by_rule
    X = sparse.random_array((900, 600), density=0.005, rng=rng, format="csr")
    y = X @ rng.normal(size=600) + 0.1 * rng.normal(size=900)
    monkeypatch.setattr(
        "steepest.kernels.rule_steps.step_by_rule", lambda *a: lazy.append(a[4].lazy) or step(*a)
    )
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "batch_size": 3, "max_iter": 3, "tol": None}
    model = LinearRegression(solver, update="adagrad", learning_rate=0.1, **options)
    found = parameters(model.fit(X, y))
    assert lazy and all(lazy)
    assert_allclose(found, parameters(model.fit(X.toarray(), y)), atol=error)


@pytest.mark.parametrize("update", NAMED)
def test_chunks_go_on_where_the_rule_left_off(update):
    X, y = scaled()
    options = {"update": update, "learning_rate": InverseTime(0.2, 80), "shuffle": False}
    model = LinearRegression("sgd", max_iter=1, tol=None, **options).fit(X[:20], y[:20])
    for rows in (slice(20, 21), slice(21, 45)):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows])
    assert_allclose(parameters(model), by_hand(X, y, TORCH[update](), 1, options["learning_rate"], 1)[-1])


@pytest.mark.parametrize("update", NAMED)
@pytest.mark.parametrize("solver", BATCHES)
@pytest.mark.parametrize("loss", LOSSES)
def test_with_no_rate_one_is_chosen_and_the_optimum_reached(update, solver, loss):
    X, y = generated.plain(loss, rows=200)
    model = generated.estimator(loss, solver, update=update, max_iter=90).fit(X, y)
    assert model.converged_ and excess(model, X, y) <= 1
    assert model.history_.step[0] == model.learning_rate_ > 0
    assert f"{update} updates on z-scores at the rate {model.learning_rate_:.3g}" in model.reason_


@pytest.mark.parametrize("update", NAMED)
@pytest.mark.parametrize("solver", BATCHES)
def test_a_chosen_rate_makes_headway_alone_in_any_units(update, solver):
    X, y = generated.plain(rows=500)
    model = LinearRegression(solver, update=update, max_iter=60, tol=None)
    loss = model.fit(X, y).history_.loss
    assert model.score(X, y) > 0.95 * LinearRegression().fit(X, y).score(X, y)
    assert "preconditioned" not in model.reason_
    # Dividing by a gradient's size magnifies the rounding of one that is 0.
    assert_allclose(model.fit(1e3 * X, 1e-7 * y).history_.loss[:5], 1e-14 * loss[:5], rtol=1e-3)


@pytest.mark.parametrize("update", NAMED)
def test_chunks_need_no_rate(update):
    X, y = generated.plain(rows=4000)
    model = LinearRegression("sgd", update=update)
    for rows in np.split(np.arange(4000), [1, 2, 4, *range(100, 4000, 100)]):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.9 * LinearRegression().fit(X, y).score(X, y)


@pytest.mark.parametrize("update", NAMED)
@pytest.mark.parametrize("solver", BATCHES)
def test_a_blow_up_has_a_history_and_advice_that_works(update, solver):
    X, y = generated.plain(rows=300)
    model = LinearRegression(solver, update=update, learning_rate=1e4, max_iter=1, tol=None)
    with pytest.raises(DivergenceError) as caught:
        model.fit(X, y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert len(error.history.path) == len(error.history) + 1
    assert not error.history.loss[-1] < np.mean(y * y)
    model.set_params(learning_rate=0.99 * error.safe_rate, max_iter=30).fit(X, y)
    assert model.history_.loss[-1] < np.mean(y * y) / 2


@pytest.mark.parametrize(("update", "limit"), [("momentum", 3.8), ("nesterov", 3.8 / 2.8)])
def test_the_largest_stable_rate_allows_for_momentum(update, limit):
    model = LinearRegression("gd", update=update, fit_intercept=False, max_iter=5000)
    with pytest.raises(DivergenceError, match=f"largest stable rate is {limit:.4g}"):
        model.set_params(learning_rate=1.01 * limit).fit([[1.0], [-1.0]], [3, -2])
    assert model.set_params(learning_rate=0.99 * limit).fit([[1.0], [-1.0]], [3, -2]).converged_


@pytest.mark.parametrize("memory", [1 << 30, 0])
def test_a_table_is_taken_in_order_too(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("steepest.design.kept.MEMORY_BYTES", memory)
    X, y = scaled(rows=3000)
    np.savetxt(file := tmp_path / "rows.csv", np.column_stack([X, y]), delimiter=",")
    options = {"solver": "sgd", "update": "adam", "learning_rate": 0.01, "max_iter": 1, "tol": None}
    model = steepest.fit(file, no_shuffle=True, **options)
    assert_allclose(model.history.path[-1], by_hand(X, y, torch_adam(), 1, lambda t: 0.01, 1)[-1])


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_untuned_descent_needs_no_shuffle_even_on_sorted_rows(solver):
    X, y = generated.plain(rows=3000)
    X, y = X[y.argsort()], np.sort(y)
    first, other = (LinearRegression(solver, shuffle=False, random_state=seed).fit(X, y) for seed in (0, 1))
    assert first.converged_ and excess(first, X, y) <= 1
    assert_array_equal(first.coef_, other.coef_)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"solver": "gd", "update": "adm"}, "Did you mean 'adam'"),
        ({"solver": "gd", "update": "adam:x"}, "adam:beta1,beta2,epsilon"),
        ({"solver": "gd", "update": "plain:1"}, "has no constants"),
        ({"solver": "gd", "update": "momentum:1"}, "momentum must be 0 or a number between 0 and 1"),
        ({"update": "adam"}, "takes no update rule"),
        ({"solver": "sgd", "every_update": True}, "Give a learning_rate, or an update"),
        ({"solver": "sgd", "shuffle": "no"}, "shuffle must be True or False"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(InputError, match=words):
        LinearRegression(**options).fit(*scaled())


def test_large_chunks_go_unsurveyed_and_take_the_same_steps(monkeypatch):
    (X, y), weights = scaled(rows=900), np.repeat([1.0, 3.0, 0.5], 300)

    def fitted():
        model = LinearRegression("sgd", update="adam", learning_rate=0.01)
        for rows in np.split(np.arange(900), [20, 400, 420, 800]):
            model.partial_fit(X[rows], y[rows], weights[rows])
        return model

    surveyed = fitted()
    monkeypatch.setattr("steepest.fitting.planner.MONITORED_CELLS", 1000)
    brief = fitted()
    assert brief._seen.unsurveyed[0] == 800
    assert_allclose(parameters(brief), parameters(surveyed), rtol=1e-9)
    X[5, 1] = np.nan
    with pytest.raises(InputError, match="NaN at row 5"):
        brief.partial_fit(X, y)


@pytest.mark.parametrize("update", NAMED)
def test_several_classes_take_the_published_updates(update):
    X, y = scaled()
    labels, Z = np.digitize(y, np.quantile(y, [0.3, 0.7])), np.column_stack([X, np.ones(45)])
    theta, step = np.zeros((3, Z.shape[1])), TORCH[update]()
    for rows in np.split(np.arange(45), 9):
        slopes = softmax(Z[rows] @ theta.T, axis=1) - np.eye(3)[labels[rows]]
        theta = step(theta, slopes.T @ Z[rows] / 5, 0.01)
    options = {"batch_size": 5, "max_iter": 1, "tol": None, "shuffle": False, "alpha": 0}
    model = LogisticRegression("minibatch", update=update, learning_rate=0.01, **options).fit(X, labels)
    assert_allclose(model.predict_proba(X), softmax(Z @ theta.T, axis=1), rtol=1e-6)


def test_adam_with_no_rate_reaches_the_optimum_of_several_classes():
    (X, y), options = load_wine(return_X_y=True), {"alpha": 0.01, "standardize": True}
    model = LogisticRegression("minibatch", update="adam", **options).fit(X, y)
    assert model.converged_
    assert_allclose(
        model.predict_proba(X), LogisticRegression(**options).fit(X, y).predict_proba(X), atol=2e-3
    )


def test_a_model_with_no_features_steps_too():
    options = {"solver": "sgd", "learning_rate": 0.5, "max_iter": 1, "tol": None, "shuffle": False}
    assert steepest.fit({"y": [4.0, 6.0, 0.0]}, formula="y ~ 1", **options).intercept == pytest.approx(2)


def test_a_table_reports_the_rate_that_was_chosen():
    model = steepest.fit({"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}, solver="gd", update="adam")
    assert f"at the rate {model.history.step[0]:.3g}" in " ".join(model.notes)
