"""The estimators on the inputs that users really have, beside the fastest of scikit-learn's own."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model as sk

from benchmarks import problems
from benchmarks.harness import HEADER, compare
from steepest import LinearRegression, LogisticRegression, PoissonRegression

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": lambda X: np.frombuffer(X.tobytes()).reshape(X.shape),
    "integers": lambda X: (100 * X).astype(np.int64),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
}
PAIRS = {
    "squared": lambda: (LinearRegression(), sk.LinearRegression()),
    "logistic": lambda: (LogisticRegression(), sk.LogisticRegression(C=np.inf, tol=1e-10)),
    "poisson": lambda: (PoissonRegression(), sk.PoissonRegressor(alpha=0, tol=1e-10)),
}
dense = cache(problems.dense)


def fit(title, X, y, weights=None, goal=1):
    peers = {"`Ridge`": lambda: sk.Ridge(0, solver="cholesky").fit(X, y, weights)}
    if X.shape[0] * X.shape[1] < 2e7:
        peers["`LinearRegression`"] = lambda: sk.LinearRegression().fit(X, y, weights)

    def error(model):
        squares = (np.asarray(X, float) @ model.coef_.T + model.intercept_ - y) ** 2
        return np.average(squares, axis=0, weights=weights).mean()

    compare(title, lambda: LinearRegression().fit(X, y, weights), peers, error, goal)


def apply(title, method, X, y, rows, goal=1, loss="squared"):
    ours, peer = (model.fit(X[:500], y[:500]) for model in PAIRS[loss]())
    peer.coef_, peer.intercept_ = ours.coef_.astype(peer.coef_.dtype), ours.intercept_
    given = (X[:rows], y[:rows])[: 1 + (method == "score")]
    peers = {"scikit-learn": lambda: getattr(peer, method)(*given)}
    compare(title, lambda: getattr(ours, method)(*given), peers, lambda out: np.mean(np.abs(out)), goal, 1e-4)


def targets(rows, columns, count):
    X, y = dense(rows, columns)
    return X, y[:, None] + np.random.default_rng(0).normal(size=(rows, count))


def converted(form, rows, columns):
    X, y = dense(rows, columns)
    return FORMS[form](X), y


CASES = {
    "`fit`, 500 × 13": lambda title: fit(title, *dense(500, 13), goal=2),
    "`fit`, 20k × 30": lambda title: fit(title, *dense(20_000, 30)),
    "`fit`, 5M × 1": lambda title: fit(title, *dense(5_000_000, 1)),
    "`fit`, 12k × 5,000": lambda title: fit(title, *problems.dense(12_000, 5000)),
    **{
        f"`fit`, 700k × 40, {form}": lambda title, form=form: fit(title, *converted(form, 700_000, 40))
        for form in FORMS
    },
    "`fit`, 700k × 40, weights": lambda title: fit(title, *dense(700_000, 40), 1 + np.arange(700_000) % 7.0),
    "`fit`, 100k × 20, 300 targets": lambda title: fit(title, *targets(100_000, 20, 300)),
    "`predict`, 1 × 13": lambda title: apply(title, "predict", *dense(500, 13), 1, goal=2),
    "`predict`, 10M × 10": lambda title: apply(title, "predict", *dense(10_000_000, 10), None),
    "`predict`, 10M × 10, float32": lambda title: apply(
        title, "predict", *converted("float32", 10_000_000, 10), None
    ),
    "`predict`, 1 × 13, pandas": lambda title: apply(title, "predict", *converted("pandas", 500, 13), 1),
    "`predict`, sparse 3M × 2,000": lambda title: apply(
        title, "predict", *problems.words(3_000_000, 2000, 8, "uniform"), None
    ),
    "`predict_proba`, 10M × 10": lambda title: apply(
        title, "predict_proba", *problems.dense(10_000_000, 10, "logistic"), None, loss="logistic"
    ),
    "`score`, 2 × 13": lambda title: apply(title, "score", *dense(500, 13), 2),
    "`score`, 10M × 10": lambda title: apply(title, "score", *dense(10_000_000, 10), None),
    "`score`, Poisson, 10M × 10": lambda title: apply(
        title, "score", *problems.dense(10_000_000, 10, "poisson"), None, loss="poisson"
    ),
}


def run(words):
    print(HEADER)
    for title, case in CASES.items():
        if words in title:
            case(title)
