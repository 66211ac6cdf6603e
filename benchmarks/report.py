"""What --report adds to a fit of 10M made-up rows, as whole processes. The files are those of `files`."""

import os
import tempfile
from pathlib import Path

from benchmarks.files import _file, _fit
from benchmarks.harness import duration

CASES = {
    "10M × 20 Parquet": ("parquet", []),
    "10M × 1 Parquet": ("parquet", ["--features=x0"]),
    "10M × 20 Parquet, cross-validated": ("parquet", ["--alpha=cv"]),
    "10M × 20 CSV": ("csv", []),
}


def run(words: str) -> None:
    print("| Work | Fit | The report adds | Goal | Page | Peak memory, without / with |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, page = Path(os.environ.get("STEEPEST_BENCH_FILES", scratch)), Path(scratch) / "report.html"
        for title, (suffix, options) in CASES.items():
            if words in title:
                path = _file(folder, 10_000_000, suffix)
                bare, full = (_fit(path, *options, *more, repeats=2) for more in ([], ["--report", page]))
                added, size = full.seconds - bare.seconds, page.stat().st_size
                cells = [
                    title,
                    duration(bare.seconds),
                    f"{duration(added)}, {added / bare.seconds:.2f}x",
                    "under 3x and 2 MB" + ", missed" * (added >= 3 * bare.seconds or size >= 2e6),
                    f"{size / 1e6:.2f} MB",
                    f"{bare.megabytes:.0f} / {full.megabytes:.0f} MB",
                ]
                print("|", " | ".join(cells), "|", flush=True)
