"""`steepest.linear_model` beside the scikit-learn class of the same name, with the same options."""

from functools import partial

import numpy as np
from sklearn import linear_model as sk

from benchmarks import problems
from benchmarks.harness import duration, measure
from steepest import linear_model

CASES = [
    ("Ridge", {}, "squared", 500, 13),
    ("Lasso", {"alpha": 0.01}, "squared", 500, 13),
    ("LinearRegression", {}, "squared", 100_000, 50),
    ("LinearRegression", {}, "squared", 300, 3000),
    ("Ridge", {}, "squared", 100_000, 50),
    ("RidgeCV", {}, "squared", 100_000, 50),
    ("Lasso", {"alpha": 0.01}, "squared", 100_000, 50),
    ("LassoCV", {}, "squared", 20_000, 50),
    ("LogisticRegression", {}, "logistic", 100_000, 50),
    ("PoissonRegressor", {"alpha": 1e-3}, "poisson", 100_000, 50),
    ("QuantileRegressor", {"alpha": 1e-3}, "huber", 2000, 10),
]


def run(words):
    print(
        "| Class | Rows × columns | steepest | scikit-learn | Ratio | Coefficients differ by |\n"
        + "|---" * 6
        + "|"
    )
    for name, options, loss, *shape in CASES:
        if words in name:
            rows = problems.dense(*shape, loss)
            ours, peer = (
                measure(partial(getattr(own, name)(**options).fit, *rows), 0.3) for own in (linear_model, sk)
            )
            apart = np.linalg.norm(ours.result.coef_ - peer.result.coef_) / np.linalg.norm(peer.result.coef_)
            call = f"`{name}({', '.join(f'{key}={value}' for key, value in options.items())})`"
            cells = call, "{:,} × {:,}".format(*shape), duration(ours.seconds), duration(peer.seconds)
            print("|", " | ".join(cells), f"| {peer.seconds / ours.seconds:.1f}x | {apart:.0e} |")
