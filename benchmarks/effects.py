"""Absorbed effects with clustered errors, against fixest and pyfixest. The data are made up.

fixest runs if Rscript is on the path, and is timed inside R, with the rows already in its memory.
"""

import math
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyfixest

import steepest
from benchmarks.files import run_python
from benchmarks.harness import HEADER, Run, duration, measure, once, report


class Panel(NamedTuple):
    title: str
    goal: float
    peers: tuple[str, ...] = ("fixest", "pyfixest", "pyfixest LSMR")
    workers: int = 200_000
    firms: int = 20_000
    years: int = 10
    columns: int = 5
    effects: str = "worker + firm + year"
    movers: float = 1.0
    """The share that moves each year. If not all do, it is to one of 40 nearby firms."""
    loss: str = "squared"
    shuffled: bool = False


PANELS = (
    Panel("Three effects, well mixed", 4),
    # Alternating projections, which the others use, crawl on these.
    Panel("Three effects, poorly connected", 4, ("pyfixest LSMR",), movers=0.05),
    Panel("Poisson, three effects", 3, ("fixest", "pyfixest"), loss="poisson"),
    Panel("Well mixed, rows shuffled", 4, ("fixest", "pyfixest"), shuffled=True),
    Panel("Two effects, 1M rows × 12", 4, ("fixest", "pyfixest"), 50_000, 1000, 20, 12, "worker + firm"),
    Panel(
        "One effect, 2M rows × 1", 4, ("fixest", "pyfixest"), 500_000, years=4, columns=1, effects="worker"
    ),
    Panel("Logistic, 500k rows × 3", 3, ("fixest",), 10_000, 500, 50, 3, loss="logistic"),
)
_FIXEST = """
suppressMessages(library(fixest)); setFixest_notes(FALSE); setFixest_nthreads(parallel::detectCores())
given <- commandArgs(TRUE); rows <- as.integer(given[2]); file <- file(given[1], "rb")
frame <- data.frame(sapply(given[-(1:4)], function(name) readBin(file, "double", rows), simplify = FALSE))
for (name in c("worker", "firm", "year")) frame[[name]] <- as.integer(frame[[name]])
formula <- as.formula(given[3])
logit <- function(...) feglm(..., family = "logit")
fit <- switch(given[4], squared = feols, poisson = fepois, logistic = logit)
seconds <- Inf
for (round in 1:2) {
  seconds <- min(seconds, system.time(model <- fit(formula, frame, cluster = ~worker))[["elapsed"]])
  if (seconds > 3) break
}
cat(sprintf("%.17g", c(seconds, coef(model), se(model))))
"""
_LARGE = """
import sys, numpy as np, polars as pl
from polars.io.plugins import register_io_source
random, movers = np.random.default_rng(0), float(sys.argv[2])
skill, premium = random.normal(size=10**6), random.normal(size=10**5)
home = random.integers(10**5, size=10**6)
def piece(size):
    worker = random.integers(10**6, size=size)
    firm = np.where(random.random(size) < movers, random.integers(10**5, size=size), home[worker])
    X = random.normal(size=(3, size)) + skill[worker]
    y = X.sum(axis=0) + skill[worker] + premium[firm] + random.normal(size=size)
    return pl.DataFrame({"worker": worker, "firm": firm, "x0": X[0], "x1": X[1], "x2": X[2], "y": y})
register_io_source(lambda *_: map(piece, [250_000] * 200), schema=piece(1).schema).sink_parquet(sys.argv[1])
"""
_FIT = """
import sys, steepest
print(steepest.fit(sys.argv[1], "y", absorb="worker,firm", errors="cluster:worker").coefficients)
"""


def frame_of(panel: Panel) -> pd.DataFrame:
    random, shape = np.random.default_rng(0), (panel.workers, panel.years)
    worker, year = np.indices(shape).reshape(2, -1)
    firm = random.integers(panel.firms, size=shape)
    if panel.movers < 1:
        firm[:, 1:] = (random.random(shape) < panel.movers)[:, 1:] * random.integers(-20, 21, shape)[:, 1:]
        firm = firm.cumsum(axis=1) % panel.firms
    codes = {"worker": worker, "firm": firm.ravel(), "year": year}
    effect = sum(random.normal(size=own.max() + 1)[own] for own in codes.values())
    X = random.normal(size=(panel.columns, worker.size)) + 0.3 * effect
    eta = X.mean(axis=0) + effect
    y = {
        "squared": lambda: eta + random.normal(size=eta.size),
        "poisson": lambda: random.poisson(np.exp(0.4 * eta)),
        "logistic": lambda: 0.4 * eta > random.logistic(size=eta.size),
    }[panel.loss]()
    frame = pd.DataFrame(codes | {f"x{at}": own for at, own in enumerate(X)} | {"y": y.astype(float)})
    return frame.sample(frac=1, random_state=0, ignore_index=True) if panel.shuffled else frame


def by_fixest(frame: pd.DataFrame, formula: str, loss: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy(float).T.tofile(rows := Path(folder, "rows"))
        (script := Path(folder, "fit.R")).write_text(_FIXEST)
        command = ["Rscript", str(script), str(rows), str(len(frame)), formula, loss, *frame.columns]
        seconds, *found = map(float, subprocess.check_output(command, text=True).split())
    return Run(seconds, math.nan, np.reshape(found, (2, -1)))


def by_pyfixest(frame: pd.DataFrame, formula: str, loss: str, demeaner: object) -> np.ndarray:
    fit = pyfixest.feols if loss == "squared" else pyfixest.fepois
    model = fit(formula, frame, vcov={"CRV1": "worker"}, demeaner=demeaner, copy_data=False, store_data=False)
    return np.array([model.coef(), model.se()])


def compare_on(panel: Panel) -> None:
    frame = frame_of(panel)
    formula = f"y ~ {' + '.join(frame.filter(regex='^x').columns)} | {panel.effects}"

    def ours() -> np.ndarray:
        model = steepest.fit(frame, formula=formula, loss=panel.loss, errors="cluster:worker")
        return np.array([list(model.coefficients.values()), list(model.std_errors.values())])

    ours()
    own, runs = measure(ours), {}
    for name, demeaner in (("pyfixest", pyfixest.MapDemeaner()), ("pyfixest LSMR", pyfixest.LsmrDemeaner())):
        if name in panel.peers:
            once(
                partial(
                    by_pyfixest, frame.head(20_000).assign(firm=frame.firm % 9), formula, panel.loss, demeaner
                )
            )
            runs[name] = once(partial(by_pyfixest, frame, formula, panel.loss, demeaner))
    if "fixest" in panel.peers and shutil.which("Rscript"):
        runs["fixest"] = by_fixest(frame, formula, panel.loss)
    if runs:
        # A peer is accurate if its coefficients and errors are ours, to a hundredth of an error.
        report(
            panel.title,
            own,
            runs,
            lambda found: 1 + np.abs((found - own.result) / own.result[1]).max(),
            panel.goal,
            0.01,
        )


def run(words: str) -> None:
    print(HEADER)
    for panel in PANELS:
        if words in panel.title:
            compare_on(panel)
    print("\n| Parquet, 1M and 100k levels | Time | Peak memory |\n|---|---|---|")
    for title, movers in (("50M rows, 5% away from home", "0.05"), ("50M rows, each a new pair", "1")):
        if words in title:
            with tempfile.TemporaryDirectory() as folder:
                run_python("-c", _LARGE, path := f"{folder}/panel.parquet", movers, repeats=1)
                seconds, megabytes, _ = run_python("-c", _FIT, path, repeats=1)
                print(f"| {title} | {duration(seconds)} | {megabytes:,.0f} MB |")
