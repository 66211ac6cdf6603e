"""Stochastic passes, descents to the optimum, and sparse ridge."""

import numpy as np
from cyanure.estimators import Regression
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks import problems
from benchmarks.harness import HEADER, compare, measure, report
from steepest import LinearRegression


def one_pass(title, X, y, rate, goal):
    """The same rate and penalty for both. Shuffles differ, so losses agree only to a few percent."""
    ours = LinearRegression("sgd", learning_rate=rate, alpha=1e-4, max_iter=1, tol=None, n_jobs=1)
    peer = SGDRegressor(learning_rate="constant", eta0=rate, alpha=1e-4, max_iter=1, tol=None, random_state=0)
    judge = problems.objective(X, y, alpha=1e-4)
    compare(title, lambda: ours.fit(X, y), {"`SGDRegressor`": lambda: peer.fit(X, y)}, judge, goal, 0.05)


def adam_pass(title, X, y, batch):
    """The same rate, constants and batches. The network starts from random weights, and we from zero."""
    shared = {"batch_size": batch, "max_iter": 1, "alpha": 0.0}
    ours = LinearRegression("minibatch", update="adam", learning_rate=1e-3, tol=None, n_jobs=1, **shared)
    peer = MLPRegressor(hidden_layer_sizes=(), learning_rate_init=1e-3, random_state=0, **shared)

    def judge(model):
        return np.mean((model.predict(X) - y) ** 2)

    compare(title, lambda: ours.fit(X, y), {"`MLPRegressor`": lambda: peer.fit(X, y)}, judge, 5, 0.05)


def to_the_optimum(title, rows, columns):
    """We get raw columns. Peers get standardised ones for free, and the loosest tolerance that is enough."""
    X, y = problems.dense(rows, columns, raw=True)
    Z = StandardScaler().fit_transform(X)
    raw, scaled = problems.objective(X, y), problems.objective(Z, y)
    best = raw(LinearRegression().fit(X, y))
    makers = {
        "`lsqr`": lambda tol: Ridge(0, solver="lsqr", tol=tol, copy_X=False).fit(Z, y),
        "`sag`": lambda tol: Ridge(0, solver="sag", tol=tol, random_state=0).fit(Z, y),
        "cyanure": lambda tol: Regression(
            penalty="l2", lambda_1=1e-9, tol=tol, max_iter=30, duality_gap_interval=1, verbose=False
        ).fit(Z, y),
    }
    peers = {name: problems.loosest(make, scaled, best) for name, make in makers.items()}
    peers["`SGDRegressor`"] = lambda: SGDRegressor(penalty=None, average=True, random_state=0).fit(Z, y)
    runs = {name: measure(work) for name, work in peers.items()}

    def judge(model):
        return raw(model) if isinstance(model, LinearRegression) else scaled(model)

    for solver, goal in {"minibatch": 5, "sgd": 2, "gd": 5}.items():
        own = measure(lambda solver=solver: LinearRegression(solver).fit(X, y))
        report(f"{title}, `{solver}`", own, runs, judge, goal)


def sparse_ridge(title, kind, rows, columns, goal):
    X, y = problems.words(rows, columns, 50, kind)
    ours, judge = LinearRegression(alpha=1 / rows), problems.objective(X, y, alpha=1 / rows)
    best = judge(LinearRegression(alpha=1 / rows, tol=1e-10).fit(X, y))
    peers = {
        f"`{solver}`": problems.loosest(
            lambda tol, solver=solver: Ridge(solver=solver, tol=tol).fit(X, y), judge, best
        )
        for solver in ("sparse_cg", "lsqr")
    }
    compare(title, lambda: ours.fit(X, y), peers, judge, goal)


CASES = {
    "One `sgd` pass, 5M × 10": lambda title: one_pass(title, *problems.dense(5_000_000, 10), 1e-4, 3),
    "One `sgd` pass, 1M × 100": lambda title: one_pass(title, *problems.dense(1_000_000, 100), 1e-4, 3),
    "One `sgd` pass, 250k × 370": lambda title: one_pass(title, *problems.dense(250_000, 370), 3e-5, 3),
    "One `sgd` pass, 100k × 1,000": lambda title: one_pass(title, *problems.dense(100_000, 1000), 1e-5, 3),
    "One `sgd` pass, sparse 1M × 100k": lambda title: one_pass(
        title, *problems.words(1_000_000, 100_000, 30, "uniform"), 1e-3, 2.5
    ),
    "One Adam pass, 1M × 100, batches of 200": lambda title: adam_pass(
        title, *problems.dense(1_000_000, 100), 200
    ),
    "One Adam pass, 1M × 100, batches of 32": lambda title: adam_pass(
        title, *problems.dense(1_000_000, 100), 32
    ),
    "To the optimum, 1M × 100": lambda title: to_the_optimum(title, 1_000_000, 100),
    "Sparse ridge, TF-IDF, 400k × 100k": lambda title: sparse_ridge(title, "tf-idf", 400_000, 100_000, 2),
    "Sparse ridge, counts, 400k × 100k": lambda title: sparse_ridge(title, "counts", 400_000, 100_000, 5),
}


def run(words):
    print(HEADER)
    for title, case in CASES.items():
        if words in title:
            case(title)
