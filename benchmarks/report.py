"""What --report adds to a fit of 10M made-up rows: files as whole processes, and frames in a warm one."""

import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import steepest
from benchmarks.files import Process, _file, _fit
from benchmarks.harness import Run, duration, measure

CASES = {
    "10M × 20 Parquet": ("parquet", []),
    "10M × 1 Parquet": ("parquet", ["--features=x0"]),
    "10M × 20 Parquet, cross-validated": ("parquet", ["--alpha=cv"]),
    "10M × 20 CSV": ("csv", []),
}


def _in_memory(columns: int, page: Path) -> tuple[Run, Run]:
    random = np.random.default_rng(0)
    frame = pl.DataFrame({f"x{at}": random.random(10_000_000) for at in range(columns + 1)})
    return measure(lambda: steepest.fit(frame)), measure(lambda: steepest.fit(frame, report=page))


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
                path = _file(folder, 10_000_000, suffix)
                bare, full = (_fit(path, *options, *more, repeats=2) for more in ([], ["--report", page]))
                _row(title, bare, full, page.stat().st_size)
        for columns in (3, 20):
            if words in (title := f"10M × {columns} frame in memory"):
                _row(title, *_in_memory(columns, page), page.stat().st_size)
