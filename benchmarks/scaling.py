"""How time and extra memory grow with ten times the rows, or the columns."""

from functools import partial

from benchmarks import problems
from benchmarks.harness import duration, measure
from steepest import LinearRegression, LogisticRegression


def _dense(rows, columns, loss="squared"):
    return lambda factor: problems.dense(factor * rows, columns, loss, support=20)


def _wide(rows, columns, loss="squared"):
    return lambda factor: problems.dense(rows, factor * columns, loss, correlation=0.5, support=20)


def _words(rows, columns):
    return lambda factor: problems.words(factor * rows, factor * columns, 20, "tf-idf")


CASES = {
    "Least squares, 1M × 25: rows": (LinearRegression(), _dense(1_000_000, 25)),
    "`sgd`, 1M × 25: rows": (LinearRegression("sgd"), _dense(1_000_000, 25)),
    "Lasso path, 1M × 25: rows": (LinearRegression(alpha="cv", l1_ratio=1), _dense(1_000_000, 25)),
    "Logistic, 1M × 25: rows": (LogisticRegression(), _dense(1_000_000, 25, "logistic")),
    "Huber, 500k × 25: rows": (LinearRegression(loss="huber"), _dense(500_000, 25, "huber")),
    "Ridge, 500 × 20k: columns": (LinearRegression(alpha=0.1), _wide(500, 20_000)),
    "Lasso, 500 × 20k: columns": (LinearRegression(alpha=0.05, l1_ratio=1), _wide(500, 20_000)),
    "Logistic ridge, 500 × 20k: columns": (LogisticRegression(alpha=0.01), _wide(500, 20_000, "logistic")),
    "Sparse ridge, 200k × 50k: both": (LinearRegression(alpha=1e-6), _words(200_000, 50_000)),
}


def run(words):
    print("| Work, and what grows | Time | At ten times | Extra memory, at both |\n|---|---|---|---|")
    for title, (model, make) in CASES.items():
        if words in title:
            small, large = (measure(partial(model.fit, *make(factor))) for factor in (1, 10))
            times = f"{duration(small.seconds)} | {large.seconds / small.seconds:.1f}x"
            print(f"| {title} | {times} | {small.megabytes:.0f} and {large.megabytes:.0f} MB |")
