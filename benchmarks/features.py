"""Each feature of the estimators on tiny, medium, wide and sparse data, beside scikit-learn's fastest way."""

from functools import partial

import numpy as np
from sklearn import linear_model as sk

from benchmarks import problems
from benchmarks.harness import measure, once
from steepest import LinearRegression, LogisticRegression, PoissonRegression

SHAPES = {
    "700 × 9": (700, 9, False),
    "30k × 24": (30_000, 24, False),
    "300 × 4,000": (300, 4000, False),
    "Sparse 40k × 12k": (40_000, 12_000, True),
}


def _smooth(make, columns):
    solvers = ["lbfgs"] + ["newton-cholesky"] * (columns < 500)
    return [lambda tol, solver=solver: make(solver=solver, tol=tol, max_iter=2000) for solver in solvers]


def _liblinear(strength, l1_ratio, rows):
    """It penalises the intercept too, which a large scaling makes slight."""
    options = {"C": 1 / (rows * strength), "solver": "liblinear", "intercept_scaling": 100, "max_iter": 100}
    return [lambda tol: sk.LogisticRegression(l1_ratio=l1_ratio, tol=tol, **options)]


def _to_the_optimum(rows, columns, sparse):
    """Each feature's loss, our estimator, and makers of peers from their tolerance."""
    small, l1 = 1 / rows, 1e-4 if sparse else 0.02
    return {
        "Ridge": (
            "squared",
            LinearRegression(alpha=small),
            [lambda tol: sk.Ridge(1, tol=tol, solver="sparse_cg" if sparse else "cholesky")],
        ),
        "Lasso": (
            "squared",
            LinearRegression(alpha=l1, l1_ratio=1),
            [lambda tol: sk.Lasso(l1, tol=tol, precompute=columns < 500)],
        ),
        "Logistic, ridge": (
            "logistic",
            LogisticRegression(alpha=small),
            _smooth(sk.LogisticRegression, columns) + _liblinear(small, 0, rows),
        ),
        "Logistic, lasso": ("logistic", LogisticRegression(alpha=l1, l1_ratio=1), _liblinear(l1, 1, rows)),
        "Poisson, ridge": (
            "poisson",
            PoissonRegression(alpha=0.01),
            _smooth(partial(sk.PoissonRegressor, alpha=0.01), columns),
        ),
    }


def _like_for_like(rows, columns, sparse):
    """Each feature's loss, our estimator, the peer that does the same job, and the method."""
    rate = {"max_iter": 20, "tol": None}
    given = LinearRegression("sgd", learning_rate=1e-4, **rate)
    constant = sk.SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, **rate)
    solver = "newton-cholesky" if columns < 500 else "lbfgs"
    found = {
        "20 passes at a given rate": ("squared", given, constant, "fit"),
        "`partial_fit` at a given rate": ("squared", given, constant, "partial_fit"),
    }
    if not sparse:
        lasso = sk.LassoCV(eps=1e-3 if rows > columns else 1e-2)
        logistic = sk.LogisticRegressionCV(Cs=30, scoring="neg_log_loss", solver=solver)
        found |= {
            "Ridge path": (
                "squared",
                LinearRegression(alpha="cv"),
                sk.RidgeCV(np.logspace(-3, 5, 100)),
                "fit",
            ),
            "Lasso path": ("squared", LinearRegression(alpha="cv", l1_ratio=1), lasso, "fit"),
            "Logistic path": ("logistic", LogisticRegression(alpha="cv"), logistic, "fit"),
        }
    if columns < 500:
        found["Huber"] = ("huber", LinearRegression(loss="huber"), sk.HuberRegressor(alpha=0), "fit")
    return found


def _data(rows, columns, sparse, loss):
    if sparse:
        return problems.words(rows, columns, 25, "tf-idf", loss, seed=11)
    return problems.dense(rows, columns, loss, correlation=0.7, support=min(columns, 20), seed=11)


def _ratio(ours, peers):
    return f"{min(measure(peer, 0.2).seconds for peer in peers) / measure(ours, 0.2).seconds:.2f}x"


def _race(X, y, loss, ours, makers):
    judge = problems.objective(X, y, loss, ours.alpha, ours.l1_ratio)
    best = judge(ours.fit(X, y))
    peers = [problems.loosest(lambda tol, make=make: make(tol).fit(X, y), judge, best) for make in makers]
    values = [judge(once(peer).result) for peer in peers]
    if best > min(values) * (1 + 1e-6):
        raise AssertionError(f"{ours} reached {best}, but a peer reached {min(values)}.")
    accurate = [peer for peer, value in zip(peers, values, strict=True) if value <= best * (1 + 1e-6)]
    return _ratio(lambda: ours.fit(X, y), accurate or peers) + " (peer short)" * (not accurate)


def run(words):
    table = {}
    for title, shape in SHAPES.items():
        for name, (loss, ours, makers) in _to_the_optimum(*shape).items():
            if words in name:
                table.setdefault(name, {})[title] = _race(*_data(*shape, loss), loss, ours, makers)
        for name, (loss, ours, peer, method) in _like_for_like(*shape).items():
            if words in name:
                calls = [partial(getattr(model, method), *_data(*shape, loss)) for model in (ours, peer)]
                once(calls[0])
                table.setdefault(name, {})[title] = _ratio(calls[0], calls[1:])
    print("| Work |", " | ".join(SHAPES), "|\n|---|" + "---|" * len(SHAPES))
    for name, cells in table.items():
        print(f"| {name} |", " | ".join(cells.get(title, "") for title in SHAPES), "|")
