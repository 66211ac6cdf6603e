"""From a file to a model, as whole processes: wall time and peak memory. The files are made up.

They take about 11 GB, in a temporary folder. To keep them, name a folder in STEEPEST_BENCH_FILES.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import duration

_MAKE = """
import sys, numpy as np, polars as pl
from polars.io.plugins import register_io_source
path, rows, levels = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
random = np.random.default_rng(0)
coef, effects = random.normal(size=20), random.normal(size=max(levels, 1))
def piece(size):
    X = random.normal(size=(20, size)) + 0.5 * random.normal(size=size)
    codes = random.integers(effects.size, size=size)
    columns = {f"x{j}": X[j] for j in range(20)}
    columns |= {"town": "t" + pl.Series(codes).cast(str)} if levels else {}
    return pl.DataFrame(columns | {"y": coef @ X + effects[codes] + random.normal(size=size)})
pieces = lambda *_: (piece(min(250_000, rows - done)) for done in range(0, rows, 250_000))
source = register_io_source(pieces, schema=piece(1).schema)
draft = path + ".new"
source.sink_csv(draft, float_precision=6) if path.endswith("csv") else source.sink_parquet(draft)
"""
_READ = """
import sys, polars as pl
path = sys.argv[1]
frame = (pl.read_csv if path.endswith("csv") else pl.read_parquet)(path)
"""
PEERS = {
    "Polars + Ridge": _READ
    + """
from sklearn.linear_model import Ridge
X, y = frame.drop("y").to_numpy(writable=True), frame["y"].to_numpy()
print(Ridge(alpha=1e-9, solver="cholesky", copy_X=False).fit(X, y).coef_.tolist())
""",
    "polars-ols": _READ
    + """
import polars_ols
model = pl.col("y").least_squares
fit = model.ridge(*frame.columns[:-1], alpha=1e-9, add_intercept=True, mode="coefficients")
print(list(frame.select(fit).item().values())[:-1])
""",
    "pandas + scikit-learn": """
import sys, pandas as pd
from sklearn.linear_model import LinearRegression
frame = pd.read_csv(sys.argv[1])
print(LinearRegression().fit(frame.drop(columns="y"), frame["y"]).coef_.tolist())
""",
    "only parsing it": """
import sys, polars as pl
for batch in pl.scan_csv(sys.argv[1]).collect_batches():
    pass
""",
}


class Process(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def _process(*arguments: object, repeats: int = 1) -> Process:
    """The fastest of some runs of Python, which stop early if they are slow."""
    runs = []
    while len(runs) < repeats and sum(run.seconds for run in runs) < 14:
        began = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            output = child.stdout.read()
            _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            raise RuntimeError(f"{command} failed.")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        runs.append(Process(time.perf_counter() - began, megabytes, output))
    return min(runs)


def _file(folder: Path, rows: int, suffix: str, levels: int = 0) -> Path:
    path = folder / f"{rows}-{levels}.{suffix}"
    if not path.exists():
        _process("-c", _MAKE, path, rows, levels)
        Path(f"{path}.new").rename(path)
    return path


def _fit(path: Path, *options: object, repeats: int = 1) -> Process:
    return _process("-m", "steepest", "fit", path, "--target=y", "--json", *options, repeats=repeats)


def _race(title: str, path: Path, peers: list[str], goal: float, repeats: int = 2) -> None:
    own = _fit(path, repeats=repeats)
    runs = {name: _process("-c", PEERS[name], path, repeats=repeats) for name in peers}
    coef = json.loads(own.output)["coefficients"].values()
    for name, peer in runs.items():
        if max(abs(a - b) for a, b in zip(coef, json.loads(peer.output), strict=True)) > 1e-8:
            raise AssertionError(f"{title}: steepest and {name} disagree.")
    best = min(runs.values()).seconds
    against = "; ".join(
        f"{name} {duration(run.seconds)}, {run.megabytes:,.0f} MB" for name, run in runs.items()
    )
    _row(title, own, f"{against}: {best / own.seconds:.2f}x", f"{goal:g}x", best >= goal * own.seconds)


def _parsing(title: str, path: Path) -> None:
    own, bare = _fit(path, repeats=3), _process("-c", PEERS["only parsing it"], path, repeats=3)
    ratio = own.seconds / bare.seconds
    _row(title, own, f"only parsing it {duration(bare.seconds)}: {ratio:.2f}x as long", "1.3x", ratio <= 1.3)


def _memory(title: str, path: Path, most: int = 600) -> None:
    model, out = path.with_name("model.json"), path.with_name(f"predictions{path.suffix}")
    runs = {"fit": _fit(path, "--out", model)}
    runs["predict"] = _process("-m", "steepest", "predict", model, path, "--out", out)
    out.unlink()
    for name, own in runs.items():
        _row(f"{title}, {name}", own, "", f"under {most:,} MB", own.megabytes < most)


def _row(title: str, own: Process, against: str, goal: str, met: bool) -> None:
    cells = [title, duration(own.seconds), f"{own.megabytes:.0f} MB", against, goal + ", missed" * (not met)]
    print("|", " | ".join(cells), "|", flush=True)


def run(words: str) -> None:
    big, million = ["Polars + Ridge", "polars-ols"], 1_000_000
    cases = [
        ("10M × 20 Parquet to a model", _race, (10 * million, "parquet"), [big, 2]),
        ("10M × 20 CSV to a model", _race, (10 * million, "csv"), [big, 1.5]),
        ("10M × 20 CSV against parsing", _parsing, (10 * million, "csv"), []),
        ("500 × 20 CSV", _race, (500, "csv"), [["pandas + scikit-learn"], 2, 5]),
        *(
            (f"Memory, {rows}M × 20 {name}", _memory, (rows * million, name.lower()), [])
            for name in ("Parquet", "CSV")
            for rows in (2, 20)
        ),
        ("Memory, 2M rows with 4,800 levels", _memory, (2 * million, "csv", 4800), [1500]),
    ]
    print("| Work, whole process | steepest | Peak memory | Against | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("STEEPEST_BENCH_FILES", scratch))
        for title, measure, file, arguments in cases:
            if words in title:
                measure(title, _file(folder, *file), *arguments)
