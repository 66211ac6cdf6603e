import generated
import numpy as np
import pytest
from generated import LOSSES
from numpy.testing import assert_allclose
from reference import terms
from scipy import sparse
from scipy.optimize import linprog, minimize, nnls
from scipy.special import logsumexp

import steepest
from steepest import ConvergenceWarning, InputError, LinearRegression, LogisticRegression

SMOOTH = [loss for loss in LOSSES if not LOSSES[loss].is_kinked]


def least(value_and_slope, X, l1, l2, lower, upper, count=1):
    """SciPy's minimum, with each coefficient split in its two signs. Also gives J at any parameters."""
    spread, size = X.std(axis=0), X.shape[1]

    def objective(coef, intercept):
        value, slope = value_and_slope(X @ coef.T + intercept)
        return value + (l1 * np.abs(coef) + l2 * coef**2 / 2).sum(), slope

    def split(x):
        up, down = x[:-count].reshape(2, count, size) / spread
        value, slope = objective(up - down, x[-count:])
        smooth = slope.T @ X + l2 * (up - down)
        gradient = np.append([(smooth + l1) / spread, (l1 - smooth) / spread], slope.sum(axis=0))
        return value + (l1 * (up + down - np.abs(up - down))).sum(), gradient

    sides = np.array([np.maximum([lower, upper], 0), np.maximum([-upper, -lower], 0)]) * spread
    box = [tuple(own) for side in sides for _ in range(count) for own in side.T] + [(None, None)] * count
    options = {"ftol": 1e-16, "gtol": 1e-11, "maxiter": 5000}
    best = minimize(split, np.zeros(len(box)), jac=True, bounds=box, options=options).fun
    return best, lambda model: objective(np.atleast_2d(model.coef_), model.intercept_)[0]


def restrictions(X, seed):
    """Bounds of every kind, some of which exclude 0, and weights that leave some columns unpenalised."""
    rng, size = np.random.default_rng(seed), X.shape[1]
    kinds = np.array([(0, np.inf), (-np.inf, 0), (-0.05, 0.05), (0.02, 0.3), (0.01, 0.01), (-np.inf, np.inf)])
    lower, upper = kinds[rng.permutation(size) % 6].T / X.std(axis=0)
    return lower, upper, rng.choice([0, 0.5, 1, 3], size)


def check(loss, solver, seed, alpha, l1_ratio, wrap=np.asarray, shape=(200, 8), bounded=True, **more):
    X, y = generated.plain(loss, *shape, seed=seed)
    lower, upper, weights = restrictions(X, seed)
    if not bounded:
        lower, upper = np.full((2, shape[1]), np.inf) * [[-1], [1]]
    fixed = {generated.FIXED[loss]: 1.0} if loss in generated.FIXED else {}
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "standardize": True, **fixed, **more}
    model = generated.estimator(loss, solver, bounds=(lower, upper), penalty_weights=weights, **options)
    model.fit(wrap(X), y)

    def value_and_slope(eta):
        value, slope, _ = terms(loss, y, eta[:, 0], 1.0)
        return value.mean(), slope[:, None] / y.size

    each = alpha * weights * X.std(axis=0)
    best, value = least(
        value_and_slope, X, l1_ratio * each, (1 - l1_ratio) * each * X.std(axis=0), lower, upper
    )
    assert model.converged_ and (lower <= model.coef_).all() and (model.coef_ <= upper).all()
    assert value(model) <= best * (1 + 1e-6)
    return model


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.1, 0), (0.03, 1)])
def test_every_loss_reaches_its_optimum_within_bounds(loss, alpha, l1_ratio):
    check(loss, "auto", len(loss), alpha, l1_ratio, sparse.csr_array if alpha == 0.1 else np.asarray)


@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch", "lbfgs", "newton", "coordinate", "working-set"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_so_does_every_solver(loss, solver):
    check(loss, solver, 1, 0.02, 0.5)


@pytest.mark.parametrize(("solver", "rate"), [("gd", 0.2), ("minibatch", 0.2)])
def test_a_given_rate_is_projected(solver, rate):
    check("squared", solver, 2, 0.02, 0.5, learning_rate=rate, batch_size=200)


@pytest.mark.parametrize(("l1_ratio", "bounded"), [(0, False), (1, False), (1, True)])
def test_wide_fits_leave_columns_unpenalised(l1_ratio, bounded):
    X, y = generated.plain("squared", 60, 400)
    weights, bounds = 1.0 * (np.arange(400) > 2), (0, None) if bounded else None
    options = {"alpha": 0.1, "l1_ratio": l1_ratio, "standardize": True}
    model = LinearRegression(penalty_weights=weights, bounds=bounds, **options).fit(X, y)
    each, lower = 0.1 * weights * X.std(axis=0), np.full(400, 0 if bounded else -np.inf)
    best, value = least(
        lambda eta: (np.mean((eta[:, 0] - y) ** 2) / 2, (eta - y[:, None]) / 60),
        *(X, l1_ratio * each, (1 - l1_ratio) * each * X.std(axis=0), lower, np.full(400, np.inf)),
    )
    assert model.converged_ and value(model) <= best * (1 + 1e-6)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.05, 0), (0.01, 1)])
@pytest.mark.parametrize("bounded", [False, True])
def test_several_classes(alpha, l1_ratio, bounded):
    X, y = generated.plain(rows=300)
    y, (lower, upper, weights) = np.digitize(y, np.quantile(y, [0.3, 0.7])), restrictions(X, 0)
    lower, upper = (lower, upper) if bounded else np.full((2, 6), np.inf) * [[-1], [1]]
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "bounds": (lower, upper), "penalty_weights": weights}
    model = LogisticRegression(**options).fit(X, y)

    def value_and_slope(eta):
        logs = eta - logsumexp(eta, axis=1, keepdims=True)
        return -logs[np.arange(300), y].mean(), (np.exp(logs) - np.eye(3)[y]) / 300

    each = alpha * weights
    best, value = least(value_and_slope, X, l1_ratio * each, (1 - l1_ratio) * each, lower, upper, 3)
    assert model.converged_ and (lower <= model.coef_).all() and (model.coef_ <= upper).all()
    assert value(model) <= best * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_quantile_within_bounds_is_the_linear_programmes(seed):
    X, y = generated.plain(rows=150, seed=seed)
    lower, upper, _ = restrictions(X, seed)
    model = LinearRegression(loss="quantile", quantile=0.8, bounds=(lower, upper)).fit(X, y)
    best = linprog(
        np.r_[np.zeros(7), [0.8] * 150, [0.2] * 150],
        A_eq=np.hstack([X, np.ones((150, 1)), np.eye(150), -np.eye(150)]),
        b_eq=y,
        bounds=[*zip(lower, upper, strict=True), (None, None), *[(0, None)] * 300],
    )
    residual = y - model.predict(X)
    assert model.converged_ and (lower <= model.coef_).all() and (model.coef_ <= upper).all()
    assert_allclose(np.maximum(0.8 * residual, -0.2 * residual).sum(), best.fun, rtol=1e-6)


@pytest.mark.parametrize("shape", [(50, 10), (700, 300)])
def test_positive_least_squares_is_scipys_whole_or_in_chunks(shape):
    X, y = generated.plain("squared", *shape)
    expected, chunked = nnls(X - X.mean(axis=0), y - y.mean())[0], LinearRegression(bounds=(0, None))
    for rows in np.array_split(np.arange(y.size), 2):
        chunked.partial_fit(X[rows], y[rows])
    for model in (LinearRegression(bounds=(0, None)).fit(X, y), chunked):
        assert_allclose(model.coef_, expected, rtol=1e-6)


TABLE = {"x1": [100, 200, 300, 400, 500, 600], "x2": [1, 3, 2, 5, 4, 6], "y": [3, 3, 8, 7, 12, 12]}


@pytest.mark.parametrize("bounds", ["x2>=0", " 0 ≤ X2 <= 7, ", ["x1>0", "x2=0"], {"x2": (0, None)}])
def test_a_bound_is_in_the_users_units_and_moves_the_other_coefficients(bounds, tmp_path):
    steepest.fit(TABLE, "y", bounds=bounds, out=tmp_path / "model.json")
    model = steepest.load(tmp_path / "model.json")
    assert_allclose([model.intercept, *model.coef], [0.4, 0.0202857142857, 0], rtol=1e-9)
    assert "Bounds: " in str(model.summary()) and "at its bound, as for x2" in " ".join(model.notes)


def test_bounds_that_do_not_bind_change_nothing():
    free, bounded = steepest.fit(TABLE, "y"), steepest.fit(TABLE, "y", bounds="x1>=0,x2<=0")
    assert_allclose(bounded.coef, free.coef)
    assert_allclose(bounded.inference.std_errors, free.inference.std_errors)


def test_a_name_stands_for_all_of_a_terms_coefficients():
    rng = np.random.default_rng(0)
    table = {"g": rng.choice(list("abc"), 90), "x": rng.normal(size=90), "y": rng.normal(size=90)}
    model = steepest.fit(table, formula="y ~ g + poly(x, 2)", alpha=1e9, unpenalised="g")
    assert_allclose(model.predict(table), steepest.fit(table, formula="y ~ g").predict(table), atol=1e-7)
    model = steepest.fit(table, formula="y ~ g * x", bounds="g:x>=2,g[b]<=-3")
    found = dict(zip(model.encoder.names, model.coef, strict=True))
    assert (found["g[b]:x"], found["g[c]:x"], found["g[b]"]) == (2, 2, -3)


def test_only_an_open_direction_separates():
    X, y = generated.plain("logistic")
    X = np.column_stack([X, (y == 0) & (np.arange(300) < 20)])
    closed = LogisticRegression(bounds=([None] * 6 + [-3], None)).fit(X, y)
    assert closed.converged_ and closed.coef_[0, 6] == -3 and not closed.notes_
    for options in ({"bounds": (None, 0)}, {"alpha": 0.1, "penalty_weights": [1] * 6 + [0]}):
        model = LogisticRegression(**options).fit(X, y)
        assert model.converged_ and "x6 singles out" in model.notes_[0] and -10 < model.coef_[0, 6] < 0
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        LogisticRegression(alpha=0.1, penalty_weights=[0, 1]).fit(X[:, :2], X[:, 0] > X[:, 0].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 0)}, "No coefficient can keep"),
        ({"bounds": ([0, 0], None)}, "each of the 6 columns, and has 2"),
        ({"bounds": 0}, "must be a pair"),
        ({"bounds": (np.nan, 1)}, "must be a number"),
        ({"bounds": (0, None), "solver": "exact"}, "with bounds"),
        ({"penalty_weights": [-1] * 6}, "0 or more"),
        ({"penalty_weights": [1]}, "each of the 6 columns"),
        ({"alphas": [0, 1]}, "above 0"),
        ({"alphas": [1, 2], "alpha": 1}, "Leave one out"),
    ],
)
def test_estimators_refuse(options, message):
    with pytest.raises(InputError, match=message):
        LinearRegression(**options).fit(*generated.plain())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": "x2"}, "comparisons with numbers"),
        ({"bounds": "x3>0"}, "no feature 'x3'"),
        ({"bounds": "x2>1,x2<0"}, "at least 1 and at most 0"),
        ({"unpenalised": "y"}, "no feature 'y'"),
        ({"penalty_weights": "x1=-1"}, "0 or more"),
    ],
)
def test_tables_refuse(options, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(TABLE, "y", **options)
