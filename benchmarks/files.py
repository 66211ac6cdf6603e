"""The command on files, as whole processes: wall time and peak memory. The files are made up.

They take about 5 GB, in a temporary folder. To keep them, name a folder in STEEPEST_BENCH_FILES.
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
import os, sys, numpy as np, polars as pl
from polars.io.plugins import register_io_source
path, suffix, (rows, width, levels, parts, gaps) = *sys.argv[1:3], map(int, sys.argv[3:])
random = np.random.default_rng(0)
coef, effects = random.normal(size=width), random.normal(size=max(levels, 1))
def piece(size):
    X = random.normal(size=(width, size)) + 0.5 * random.normal(size=size)
    codes = random.integers(effects.size, size=size)
    y = coef @ X + effects[codes] + random.normal(size=size)
    if gaps:
        X[0, gaps::gaps] = np.nan
    columns = {f"x{j}": X[j] for j in range(width)}
    columns |= {"town": "t" + pl.Series(codes).cast(str)} if levels else {}
    return pl.DataFrame(columns | {"y": y}, nan_to_null=True)
def write(path):
    pieces = lambda *_: (piece(min(250_000, rows - done)) for done in range(0, rows, 250_000))
    source = register_io_source(pieces, schema=piece(1).schema)
    if suffix == "csv":
        source.sink_csv(path, float_precision=6, null_value="NA")
    else:
        source.sink_parquet(path)
if parts:
    os.makedirs(path, exist_ok=True)
for name in [f"{path}/{part}.{suffix}" for part in range(parts)] or [path]:
    write(name)
"""
_SCAN = """
import json, sys, polars as pl
path = sys.argv[1]
scan = pl.scan_csv(path, null_values="NA") if path.endswith("csv") else pl.scan_parquet(path)
"""
_READ = """
import sys, polars as pl
path = sys.argv[1]
frame = pl.read_csv(path) if path.endswith("csv") else pl.read_parquet(path)
"""
_RIDGE = """
from sklearn.linear_model import Ridge
X, y = frame.drop("y").to_numpy(writable=True), frame["y"].to_numpy()
print(Ridge(alpha=float(sys.argv[2]), solver="cholesky", copy_X=False).fit(X, y).coef_.tolist())
"""
_WRITE = """
out = sys.argv[3]
result.sink_csv(out) if out.endswith("csv") else result.sink_parquet(out)
"""
_LINE = """
model = json.load(open(sys.argv[2]))
line = model["intercept"] + pl.sum_horizontal(pl.col(name) * c for name, c in model["coefficients"].items())
"""
_LOADED = """
import json, numpy as np
from sklearn.linear_model import Ridge
saved, model = json.load(open(sys.argv[2])), Ridge()
model.coef_, model.intercept_ = np.array(list(saved["coefficients"].values())), saved["intercept"]
X = frame.drop("y").to_numpy()
"""
FITS = {
    "Polars + Ridge": _READ + _RIDGE,
    "Polars, folder + Ridge": _SCAN + "frame = scan.collect()" + _RIDGE,
    "Polars, dummies + Ridge": _SCAN
    + """
frame = scan.drop_nulls().collect()
frame = frame.to_dummies("town").drop("town_t0")
"""
    + _RIDGE,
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
}
_PARSE = """
import sys, polars as pl
for batch in pl.scan_csv(sys.argv[1]).collect_batches():
    pass
"""
USES = {
    "predict": {
        "Polars + Ridge": _READ
        + _LOADED
        + "result = pl.LazyFrame({'prediction': model.predict(X)})"
        + _WRITE,
        "a streamed Polars expression": _SCAN + _LINE + "result = scan.select(prediction=line)" + _WRITE,
    },
    "score": {
        "Polars + Ridge": _READ + _LOADED + "print(model.score(X, frame['y'].to_numpy()))",
        "a streamed Polars expression": _SCAN
        + _LINE
        + """
y = pl.col("y")
print(scan.select(1 - ((y - line) ** 2).mean() / y.var(ddof=0)).collect(engine="streaming").item())
""",
    },
}


class Process(NamedTuple):
    seconds: float
    megabytes: float
    output: str


class File(NamedTuple):
    rows: int
    suffix: str
    width: int = 20
    levels: int = 0
    parts: int = 0
    """If not 0, it is a folder of so many files."""
    gaps: int = 0
    """If not 0, one row in so many has an NA."""

    def made_in(self, folder: Path) -> Path:
        path = folder / f"{'-'.join(map(str, (self.rows, *self[2:])))}.{self.suffix}"
        if not path.exists():
            run_python("-c", _MAKE, f"{path}.new", self.suffix, self.rows, *self[2:], repeats=1)
            Path(f"{path}.new").rename(path)
        return path


def run_python(*arguments: object, repeats: int = 3) -> Process:
    """The fastest of some runs of Python. After two, they stop if they are slow."""
    runs = []
    while len(runs) < min(repeats, 2) or (len(runs) < repeats and sum(run.seconds for run in runs) < 3):
        began = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
            output = child.stdout.read()
            _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            raise RuntimeError(f"{command} failed: {output}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        runs.append(Process(time.perf_counter() - began, megabytes, output))
    return min(runs)


def _result(run: Process) -> dict | list | float:
    """What it printed, less the notes."""
    return json.loads("".join(line for line in run.output.splitlines() if not line.startswith("Note: ")))


def run_fit(path: Path, *options: object, repeats: int = 3) -> Process:
    return run_python("-m", "steepest", "fit", path, "--target=y", "--json", *options, repeats=repeats)


def _race(title: str, path: Path, peers: list[str], goal: float, alpha: float = 0.0) -> None:
    """A penalty of `alpha` on sums of squares, as in Ridge, is only for a file of 300 rows."""
    own = run_fit(path, *([f"--alpha={alpha / 300}", "--no-standardize"] if alpha else []))
    runs = {name: run_python("-c", FITS[name], path, alpha or 1e-9) for name in peers}
    coef = _result(own)["coefficients"].values()
    for name, peer in runs.items():
        if max(abs(a - b) for a, b in zip(coef, _result(peer), strict=True)) > 1e-8:
            raise AssertionError(f"{title}: steepest and {name} disagree.")
    _against(title, own, runs, goal)


def _use(title: str, path: Path, command: str) -> None:
    model, out = path.with_name("model.json"), path.with_name(f"predictions{path.suffix}")
    run_fit(File(500, "csv").made_in(path.parent), "--out", model, repeats=1)
    own = run_python(
        "-m", "steepest", command, model, path, "--json" if command == "score" else f"--out={out}"
    )
    runs = {name: run_python("-c", script, path, model, out) for name, script in USES[command].items()}
    if command == "score" and any(abs(_result(run) - _result(own)["r2"]) > 1e-8 for run in runs.values()):
        raise AssertionError(f"{title}: the scores disagree.")
    _against(title, own, runs, 1)


def _parsing(title: str, path: Path) -> None:
    own, bare = run_fit(path), run_python("-c", _PARSE, path)
    ratio = own.seconds / bare.seconds
    _row(title, own, f"only parsing it {duration(bare.seconds)}: {ratio:.2f}x as long", "1.3x", ratio <= 1.3)


def _memory(title: str, path: Path, most: int = 600) -> None:
    model, out = path.with_name("model.json"), path.with_name(f"predictions{path.suffix}")
    runs = {"fit": run_fit(path, "--out", model, repeats=1)}
    runs["predict"] = run_python("-m", "steepest", "predict", model, path, "--out", out, repeats=1)
    for name, own in runs.items():
        _row(f"{title}, {name}", own, "", f"under {most:,} MB", own.megabytes < most)


def _against(title: str, own: Process, runs: dict[str, Process], goal: float) -> None:
    best = min(runs.values()).seconds
    against = "; ".join(
        f"{name} {duration(run.seconds)}, {run.megabytes:,.0f} MB" for name, run in runs.items()
    )
    _row(title, own, f"{against}: {best / own.seconds:.2f}x", f"{goal:g}x", best >= goal * own.seconds)


def _row(title: str, own: Process, against: str, goal: str, met: bool) -> None:
    cells = [title, duration(own.seconds), f"{own.megabytes:.0f} MB", against, goal + ", missed" * (not met)]
    print("|", " | ".join(cells), "|", flush=True)


def run(words: str) -> None:
    big, million = ["Polars + Ridge", "polars-ols"], 1_000_000
    parquet, csv, tiny = File(10 * million, "parquet"), File(10 * million, "csv"), File(500, "csv")
    untidy = File(3 * million, "csv", levels=12, gaps=100)
    cases = [
        ("10M × 20 Parquet to a model", _race, parquet, big, 2),
        ("10M × 20 CSV to a model", _race, csv, big, 1.5),
        ("10M × 20 CSV against parsing", _parsing, csv),
        ("500 × 20 CSV", _race, tiny, ["pandas + scikit-learn"], 2),
        ("3M × 20 CSV with NAs and a category", _race, untidy, ["Polars, dummies + Ridge"], 1),
        ("1,000 CSV files of 200 × 20", _race, File(200, "csv", parts=1000), ["Polars, folder + Ridge"], 1),
        ("300 × 10,000 CSV, ridge", _race, File(300, "csv", 10_000), ["Polars + Ridge"], 1, 300.0),
        *(
            (f"`{command}`, {name}", _use, file, command)
            for command in USES
            for name, file in (("500 × 20 CSV", tiny), ("10M × 20 Parquet", parquet))
        ),
        ("`predict`, 10M × 20 CSV", _use, csv, "predict"),
        *(
            (f"Memory, {rows}M × 20 {name}", _memory, File(rows * million, name.lower()))
            for name in ("Parquet", "CSV")
            for rows in (1, 10)
        ),
        ("Memory, 2M rows with 4,800 levels", _memory, File(2 * million, "csv", levels=4800), 1500),
    ]
    print("| Work, whole process | steepest | Peak memory | Against | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("STEEPEST_BENCH_FILES", scratch))
        for title, measure, file, *arguments in cases:
            if words in title:
                measure(title, file.made_in(folder), *arguments)
