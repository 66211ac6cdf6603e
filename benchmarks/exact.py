"""Least squares on dense arrays, against the fastest exact peers."""

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import Ridge

from benchmarks import problems
from benchmarks.harness import HEADER, compare
from steepest import LinearRegression

try:
    from sklearnex.linear_model import LinearRegression as Intelex
except ImportError:  # It is built for x86-64 only.
    Intelex = None

CASES = [
    (500, 13, "C", 1),
    (5_000_000, 10, "C", 2),
    (3_000_000, 23, "C", 2),
    (2_000_000, 47, "C", 2),
    (1_000_000, 100, "C", 2),
    (100_000, 1000, "C", 2),
    (5_000_000, 10, "F", 2),
    (1_000_000, 100, "F", 2),
]


def peers(X, y, weights=None):
    makers = {
        "`Ridge`": lambda: Ridge(alpha=0, solver="cholesky"),
        "glum": lambda: GeneralizedLinearRegressor(alpha=0),
    } | ({"intelex": Intelex} if Intelex else {})
    return {name: lambda make=make: make().fit(X, y, sample_weight=weights) for name, make in makers.items()}


def case(title, rows, columns, order, goal):
    X, y = problems.dense(rows, columns)
    X = np.asarray(X, order=order)
    compare(title, lambda: LinearRegression().fit(X, y), peers(X, y), problems.objective(X, y), goal, 1e-12)


def run(words):
    print(HEADER)
    for rows, columns, order, goal in CASES:
        title = f"{rows:,} × {columns:,}" + ", column-major" * (order == "F")
        if words in title:
            case(title, rows, columns, order, goal)
