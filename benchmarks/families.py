"""Claims on a table with categories, and quantile regression beside R's quantreg, which needs Rscript."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import rustystats
from glum import GeneralizedLinearRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import steepest
from benchmarks import problems
from benchmarks.harness import HEADER, Run, compare, measure, report

LEVELS = (5, 12, 30, 80, 200)
QUANTREG = """
given <- commandArgs(TRUE)
cells <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), as.integer(given[2]))
X <- cbind(cells[, -1], 1)
y <- cells[, 1]
best <- Inf
for (run in 1:2) {
  took <- system.time(fit <- quantreg::rq.fit(X, y, as.numeric(given[3]), method = "pfn"))[["elapsed"]]
  best <- min(best, took)
}
cat(format(c(best, fit$coefficients), digits = 17))
"""


def claims(title, loss, rows=1_000_000):
    """Each tool takes a frame with categorical columns."""
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(6, rows)), [rng.integers(count, size=rows) for count in LEVELS]
    eta = 0.1 * numbers.sum(axis=0) + sum(0.2 * rng.normal(size=own.max() + 1)[own] for own in codes)
    mean, power = np.exp(eta), 1.5 if loss == "tweedie" else 2
    y = rng.gamma(rng.poisson(0.5 * mean**0.5), 2 * mean**0.5) if power < 2 else rng.gamma(2, mean / 2)
    columns = {f"x{at}": own for at, own in enumerate(numbers)}
    columns |= {f"c{at}": pl.Series(own).cast(pl.String).cast(pl.Categorical) for at, own in enumerate(codes)}
    table = pl.DataFrame(columns | {"y": y})
    X = table.drop("y").to_pandas()
    terms = {name: {"type": "linear" if name[0] == "x" else "categorical"} for name in columns}

    def judge(model):
        return mean_tweedie_deviance(
            y, model.predict(X if isinstance(model, GeneralizedLinearRegressor) else table), power=power
        )

    def ours():
        return steepest.fit(table, "y", loss=loss, errors="none")

    def glum(tol):
        return GeneralizedLinearRegressor(family=loss, alpha=0, drop_first=True, gradient_tol=tol).fit(X, y)

    peers = {
        "glum": problems.loosest(glum, judge, judge(ours())),
        "rustystats": lambda: rustystats.glm_dict("y", terms, table, family=loss, link="log").fit(),
    }
    compare(title, ours, peers, judge, 4)


def quantile(title, share, rows=1_000_000, columns=20):
    """R times its own fit, without starting up or reading."""
    X, y = problems.dense(rows, columns, "huber")
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([y, X.T]).tofile(cells := Path(folder) / "cells")
        (script := Path(folder) / "fit.R").write_text(QUANTREG)
        printed = subprocess.check_output(["Rscript", script, cells, str(rows), str(share)], text=True)
    seconds, *found = map(float, printed.split())

    def ours():
        model = steepest.LinearRegression(loss="quantile", quantile=share).fit(X, y)
        return [*model.coef_, model.intercept_]

    def judge(own):
        return mean_pinball_loss(y, X @ own[:-1] + own[-1], alpha=share)

    report(title, measure(ours), {"quantreg's `pfn`": Run(seconds, np.nan, found)}, judge, 5, 1e-10)


def run(words):
    print(HEADER)
    for loss in ("tweedie", "gamma"):
        if words in (title := f"{loss.title()}, 1,000,000 rows, 6 numbers, 5 categories of 5 to 200 levels"):
            claims(title, loss)
    for share in (0.5, 0.9) if shutil.which("Rscript") else ():
        if words in (title := f"Quantile {share}, 1,000,000 × 20"):
            quantile(title, share)
