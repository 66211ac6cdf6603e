"""A fit with its standard errors, against statsmodels and glum. The data are made up."""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.files import _file, _process
from benchmarks.harness import HEADER, compare, duration
from steepest import LinearRegression, LogisticRegression

ROWS = (  # title, rows, columns, loss, errors, peers, goal
    ("Classical errors, 1M × 100", 1_000_000, 100, "squared", "classical", ["statsmodels"], 25),
    ("HC1 errors, 1M × 100", 1_000_000, 100, "squared", "hc1", ["glum"], 2),
    ("HC3 errors, 400k × 30", 400_000, 30, "squared", "hc3", ["statsmodels"], 2),
    ("5,000 clusters, 400k × 30", 400_000, 30, "squared", "cluster", ["statsmodels", "glum"], 2),
    ("Logistic, classical errors, 400k × 30", 400_000, 30, "logistic", "classical", ["statsmodels"], 2),
    ("Logistic, HC1 errors, 400k × 30", 400_000, 30, "logistic", "hc1", ["glum"], 2),
    ("Classical errors, 500 × 10", 500, 10, "squared", "classical", ["statsmodels"], 1),
)
STREAMED = (
    "--errors=classical",
    "--errors=hc3",
    "--errors=cluster:town",
    "--formula=y ~ . + x0:x1 + I(x2**2)",
)


def _steepest(X, y, loss, errors, groups):
    model = (LinearRegression if loss == "squared" else LogisticRegression)().fit(X, y)
    rows = () if (loss, errors) == ("squared", "classical") else (X, y)
    return model.summary(*rows, errors=errors, clusters=groups).std_errors


def _statsmodels(X, y, loss, errors, groups):
    import statsmodels.api as sm

    kind = {"classical": "nonrobust", "hc3": "HC3"}.get(errors, errors)
    options = {"cov_type": kind, "cov_kwds": None if groups is None else {"groups": groups}}
    return (sm.OLS(y, X).fit(**options) if loss == "squared" else sm.Logit(y, X).fit(disp=0, **options)).bse


def _glum(X, y, loss, errors, groups):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="normal" if loss == "squared" else "binomial", alpha=0)
    return model.fit(X, y).std_errors(X, y, robust=True, clusters=groups)


def _compare(title, rows, columns, loss, errors, peers, goal):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    X += 0.5 * random.standard_normal((rows, 1))
    y = X @ random.standard_normal(columns) / np.sqrt(columns)
    y = y + random.standard_normal(rows) if loss == "squared" else 1.0 * (y > random.logistic(size=rows))
    groups = random.integers(5000, size=rows) if errors == "cluster" else None
    # statsmodels is given its column of ones for free.
    given = {"statsmodels": (_statsmodels, np.column_stack([np.ones(rows), X])), "glum": (_glum, X)}
    works = {name: lambda own=given[name]: own[0](own[1], y, loss, errors, groups) for name in peers}
    ours = _steepest(X, y, loss, errors, groups)
    # A peer counts as accurate if its errors agree with ours, which the tests check, to four digits.
    compare(
        title,
        lambda: _steepest(X, y, loss, errors, groups),
        works,
        lambda found: 1 + np.abs(found / ours - 1).max(),
        goal,
        tolerance=1e-4,
    )


def run(words: str) -> None:
    print(HEADER)
    for row in ROWS:
        if words in row[0]:
            _compare(*row)
    if words in "Streamed":
        _streamed()


def _streamed() -> None:
    print("\n| Streamed Parquet, whole process | 2M × 20 | 8M × 20 |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("STEEPEST_BENCH_FILES", scratch))
        paths = [_file(folder, rows, "parquet", levels=4800) for rows in (2_000_000, 8_000_000)]
        for option in STREAMED:
            target = [] if "formula" in option else ["--target=y"]
            runs = [
                _process("-m", "steepest", "fit", path, "--json", "--drop=town", option, *target)
                for path in paths
            ]
            print(f"| `{option}` |", *(f"{duration(run.seconds)}, {run.megabytes:.0f} MB |" for run in runs))
