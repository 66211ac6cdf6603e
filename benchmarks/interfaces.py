"""The estimators on the inputs that users really have, beside the fastest of scikit-learn's own."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model as sk

from benchmarks import problems
from benchmarks.harness import HEADER, compare
from steepest import LinearRegression, LogisticRegression

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "integers": lambda X: (100 * X).astype(np.int64),
    "pandas": pd.DataFrame,
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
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


def apply(title, method, X, y, rows, goal=1):
    ours, peer = LinearRegression().fit(X[:500], y[:500]), sk.LinearRegression().fit(X[:500], y[:500])
    given = (X[:rows], y[:rows])[: 1 + (method == "score")]
    peers = {"`LinearRegression`": lambda: getattr(peer, method)(*given)}
    compare(title, lambda: getattr(ours, method)(*given), peers, lambda out: np.mean(np.abs(out)), goal, 1e-4)


def small(title, ours, peer, loss, rows, **penalty):
    X, y = dense(rows, 13, loss)
    judge = problems.objective(X, y, loss, **penalty)
    compare(title, lambda: ours.fit(X, y), {"scikit-learn": lambda: peer.fit(X, y)}, judge, 1)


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
    "`score`, 2 × 13": lambda title: apply(title, "score", *dense(500, 13), 2),
    "`score`, 10M × 10": lambda title: apply(title, "score", *dense(10_000_000, 10), None),
    **{
        f"Logistic, {rows:,} × 13": lambda title, rows=rows: small(
            title,
            LogisticRegression(),
            sk.LogisticRegression(C=np.inf, solver="newton-cholesky"),
            "logistic",
            rows,
        )
        for rows in (500, 20_000)
    },
    "Lasso, 500 × 13": lambda title: small(
        title,
        LinearRegression(alpha=0.01, l1_ratio=1),
        sk.Lasso(0.01),
        "squared",
        500,
        alpha=0.01,
        l1_ratio=1,
    ),
}


def run(words):
    print(HEADER)
    for title, case in CASES.items():
        if words in title:
            case(title)
