"""What --report adds to a fit of 10M made-up rows: files as whole processes, and frames in a warm one."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import steepest
from benchmarks.files import File, Process, run_fit
from benchmarks.harness import Run, duration, measure, once

CASES = {
    "10M × 20 Parquet": ("parquet", []),
    "10M × 1 Parquet": ("parquet", ["--features=x0"]),
    "10M × 20 Parquet, cross-validated": ("parquet", ["--alpha=cv"]),
    "10M × 20 CSV": ("csv", []),
}


def _in_memory(columns: int, page: Path, first: bool) -> tuple[Run, Run]:
    random = np.random.default_rng(0)
    frame = pl.DataFrame({f"x{at}": random.random(10_000_000) for at in range(columns + 1)})
    bare, full = (partial(steepest.fit, frame, report=report) for report in (None, page))
    return measure(bare), (once if first else measure)(full)


def _row(title: str, bare: Run | Process, full: Run | Process, size: int) -> None:
    added = full.seconds - bare.seconds
    cells = [
        title,
        duration(bare.seconds),
        f"{duration(added)}, {added / bare.seconds:.2f}x",
        f"{size / 1e6:.2f} MB",
    ]
    goal = "under 3x and 2 MB" + ", missed" * (added >= 3 * bare.seconds or size >= 2e6)
    print("|", " | ".join([*cells, goal]), "|", flush=True)


def run(words: str) -> None:
    print("| Work | Fit | The report adds | Page | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, page = Path(os.environ.get("STEEPEST_BENCH_FILES", scratch)), Path(scratch) / "report.html"
        for title, (suffix, options) in CASES.items():
            if words in title:
                path = File(10_000_000, suffix).made_in(folder)
                bare, full = (run_fit(path, *options, *more, repeats=2) for more in ([], ["--report", page]))
                _row(title, bare, full, page.stat().st_size)
        for columns, first in ((3, True), (1, False), (3, False), (20, False)):
            if words in (title := f"10M × {columns} frame in memory" + ", a process's first report" * first):
                _row(title, *_in_memory(columns, page, first), page.stat().st_size)
