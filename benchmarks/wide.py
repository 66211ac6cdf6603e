"""Wide data: lasso paths beside adelie and glmnet (which needs Rscript), categories, text and embeddings."""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import adelie
import numpy as np
import polars as pl
import snapml
from scipy import sparse
from sklearn import linear_model as sk

import steepest
from benchmarks import problems
from benchmarks.harness import HEADER, Run, duration, measure, once, report

try:
    from sklearnex.linear_model import LogisticRegression as Intelex
except ImportError:  # It is built for x86-64 only.
    Intelex = None

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}
GLMNET = """
given <- commandArgs(TRUE)
read <- function(at) readBin(given[at], "double", file.size(given[at]) / 8)
y <- read(2)
X <- matrix(read(1), length(y))
suppressMessages(library(glmnet))
seconds <- system.time(fit <- suppressWarnings(cv.glmnet(
  X, y, family = given[4], lambda = read(3), nfolds = 5, standardize = FALSE, thresh = 1e-10
)))[["elapsed"]]
cat(format(c(seconds, as.vector(coef(fit, s = as.numeric(given[5])))), digits = 17))
"""


def glmnet(X, y, loss, alphas, alpha):
    """R times its own fit, without starting up or reading."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("fit.R", "X", "y", "alphas")]
        paths[0].write_text(GLMNET)
        for path, values in zip(paths[1:], (X.T, y, alphas), strict=True):
            values.tofile(path)
        printed = subprocess.check_output(["Rscript", *paths, FAMILIES[loss], repr(alpha)], text=True)
    seconds, intercept, *coef = map(float, printed.split())
    return Run(seconds, np.nan, (coef, intercept))


def lasso_path(title, rows, columns, loss, correlation=0.6, support=50):
    """Five folds and all the rows, at our 30 alphas. The fits are judged at the alpha that we choose."""
    X, y = problems.dense(rows, columns, loss, correlation, support=support)
    X = np.asfortranarray(X)
    kinds = {"logistic": steepest.LogisticRegression, "poisson": steepest.PoissonRegression}
    ours = kinds.get(loss, steepest.LinearRegression)(alpha="cv", l1_ratio=1)
    ours.fit(X, y)  # Any compiling is done here.
    own = measure(lambda: ours.fit(X, y))
    alphas, at = ours.cv_.alphas, ours.cv_.chosen

    def by_adelie():
        family = getattr(adelie.glm, FAMILIES[loss])
        options = {"lmda_path": alphas, "tol": 1e-10, "early_exit": False, "progress_bar": False}
        for fold in range(6):  # The last holds no row out.
            weights = np.arange(rows) % 5 != fold
            fit = adelie.grpnet(X, family(y, weights=weights / weights.sum()), n_threads=THREADS, **options)
        return fit.betas[at].toarray(), fit.intercepts[at]

    runs = {"adelie": once(by_adelie)}
    if shutil.which("Rscript"):
        runs["glmnet"] = glmnet(X, y, loss, alphas, ours.alpha_)
    report(title, own, runs, problems.objective(X, y, loss, ours.alpha_, 1.0), 2)


def ridge(title, X, y, names):
    """Logistic, at scikit-learn's default strength."""
    ours, judge = (
        steepest.LogisticRegression(alpha=1 / y.size),
        problems.objective(X, y, "logistic", 1 / y.size),
    )
    makers = {
        "Snap ML": lambda tol: snapml.LogisticRegression(
            fit_intercept=True, tol=tol, max_iter=1000, n_jobs=THREADS
        ),
        "liblinear": lambda tol: sk.LogisticRegression(solver="liblinear", tol=tol, intercept_scaling=10),
        "`newton-cholesky`": lambda tol: sk.LogisticRegression(solver="newton-cholesky", tol=tol),
        "`newton-cg`": lambda tol: sk.LogisticRegression(solver="newton-cg", tol=tol),
        "`lbfgs`": lambda tol: sk.LogisticRegression(tol=tol, max_iter=1000),
        "intelex": Intelex and (lambda tol: Intelex(tol=tol, max_iter=1000)),
    }
    own, runs = measure(lambda: ours.fit(X, y)), {}
    rows, best = sparse.csr_matrix(X) if sparse.issparse(X) else X, judge(ours)
    for name in filter(makers.get, names):
        for tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-8)[2 * (name == "liblinear") :]:
            runs[name] = run = once(lambda name=name, tol=tol: makers[name](tol).fit(rows, y))
            if judge(run.result) <= best * (1 + 1e-6) or run.seconds > 4 * own.seconds:
                break
    report(title, own, runs, judge, 2)


def categories(rows, sizes, agreement=0.0):
    """Levels by a power law. In this share of its rows, a category follows what all have in common."""
    rng = np.random.default_rng(0)
    common = rng.random(rows)
    draws = [np.where(rng.random(rows) < agreement, common, rng.random(rows)) for _ in sizes]
    codes = np.column_stack([(size + 1) ** own - 1 for size, own in zip(sizes, draws, strict=True)]).astype(
        int
    )
    columns = (codes + np.cumsum([0, *sizes[:-1]])).ravel().astype(np.int32)
    starts = np.arange(0, codes.size + 1, len(sizes), dtype=np.int32)
    X = sparse.csr_array((np.ones(codes.size), columns, starts), shape=(rows, sum(sizes)))
    return codes, X, problems.respond("logistic", X @ rng.normal(0, 0.25, sum(sizes)) - 0.5, rng)


def one_hot(title, *shape):
    ridge(title, *categories(*shape)[1:], ["Snap ML", "liblinear"])


def table(title, *shape):
    """A table drops a baseline of each category, so its optimum is not quite the matrix's."""
    codes, _, y = categories(*shape)
    frame = pl.DataFrame(codes).cast(pl.String).cast(pl.Categorical).with_columns(y=y)
    fit = partial(steepest.fit, frame, "y", loss="logistic")
    one, tuned = measure(lambda: fit(alpha=1 / y.size)).seconds, once(lambda: fit(alpha="cv")).seconds
    print(f'\n{title}: {duration(one)}; with alpha="cv" {duration(tuned)}, {tuned / one:.0f} times as long\n')


def text(title, rows, columns):
    X, y = problems.words(rows, columns, 60, "tf-idf", "logistic")
    ridge(title, X, y, ["Snap ML", "liblinear", "`newton-cg`"])


def embeddings(title, rows, columns):
    """Unit vectors whose spectrum falls by a power law."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    X = rng.normal(size=(rows, columns)) * np.arange(1, columns + 1) ** -0.6 @ turn + 0.05
    X = (X / np.linalg.norm(X, axis=1)[:, None]).astype(np.float32)
    eta = X @ rng.normal(size=columns)
    y = problems.respond("logistic", 1.5 * (eta - eta.mean()) / eta.std(), rng)
    ridge(title, X, y, ["`newton-cholesky`", "`newton-cg`", "`lbfgs`", "intelex"])


LEVELS = (100_000, 50_000, 10_000, 5000, 1000, 100, 20, 5)
WORK = {
    "Lasso by cross-validation, 1,000 × 20,000": (lasso_path, 1000, 20_000, "squared"),
    "Logistic lasso by cross-validation, 1,000 × 20,000": (lasso_path, 1000, 20_000, "logistic"),
    "Poisson lasso by cross-validation, 400 × 8,000": (lasso_path, 400, 8000, "poisson", 0.9, 15),
    "Logistic ridge, 2,000,000 rows of 8 one-hot categories": (one_hot, 2_000_000, LEVELS),
    "Logistic ridge, 500,000 rows of 4 correlated categories": (
        one_hot,
        500_000,
        (30_000, 3000, 200, 12),
        0.7,
    ),
    "Logistic ridge, tf-idf, 100,000 × 50,000": (text, 100_000, 50_000),
    "Logistic ridge, float32 embeddings, 20,000 × 768": (embeddings, 20_000, 768),
    "A table of 2,000,000 rows and 8 categories": (table, 2_000_000, LEVELS),
}


def run(words):
    print(HEADER)
    for title, (work, *shape) in WORK.items():
        if words in title:
            work(title, *shape)
