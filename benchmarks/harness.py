"""Times steepest beside its peers in one run, and prints each comparison as a row of a Markdown table."""

import gc
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

HEADER = (
    "| Work | steepest | Fastest peer at equal accuracy | Ratio | Goal "
    "| Extra memory, ours / peer's | Other peers |\n"
    "|---|---|---|---|---|---|---|"
)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    result: Any


def _resident(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def once(work: Callable[[], Any]) -> Run:
    """One call, with the growth of the process's peak memory where Linux can tell it."""
    reset = Path("/proc/self/clear_refs")
    if reset.exists():
        reset.write_text("5")
    before = _resident("VmRSS") if reset.exists() else math.nan
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        result = work()
    seconds = time.perf_counter() - began
    return Run(seconds, _resident("VmHWM") - before if reset.exists() else math.nan, result)


def measure(work: Callable[[], Any], budget: float = 1.0) -> Run:
    """The fastest of as many calls as fit in the budget: at least two, unless the first is very slow."""
    gc.collect()
    time.sleep(0.3)  # Threads of the library before go on spinning for a while.
    runs = [once(work)]
    spent = 0.0
    while runs[0].seconds < 5 and spent < budget and len(runs) < 300:
        runs.append(once(work)._replace(result=None))
        spent += runs[-1].seconds
    return Run(min(run.seconds for run in runs), max(run.megabytes for run in runs[-2:]), runs[0].result)


def duration(seconds: float) -> str:
    for size, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return "0"


def compare(
    title: str,
    ours: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    loss: Callable[[Any], float],
    goal: float,
    tolerance: float = 1e-6,
) -> None:
    """Print one row. `loss` scores a result; a run is accurate within `tolerance` of the best, relatively."""
    own = measure(ours)
    report(title, own, {name: measure(work) for name, work in peers.items()}, loss, goal, tolerance)


def report(
    title: str,
    own: Run,
    runs: dict[str, Run],
    loss: Callable[[Any], float],
    goal: float,
    tolerance: float = 1e-6,
) -> None:
    losses = {name: loss(run.result) for name, run in runs.items()}
    best = min(loss(own.result), *losses.values())
    if not loss(own.result) <= best + tolerance * abs(best):
        raise AssertionError(f"{title}: steepest reached {loss(own.result)}, but a peer reached {best}.")
    misses = {
        name: value / best - 1 for name, value in losses.items() if not value <= best + tolerance * abs(best)
    }
    order = sorted(runs, key=lambda name: (name in misses, runs[name].seconds))
    words = [
        f"{name} {duration(runs[name].seconds)}"
        + (f" (short by {misses[name]:.0e})" if name in misses else "")
        for name in order
    ]
    peer = runs[order[0]]
    ratio = peer.seconds / own.seconds
    cells = [
        title,
        duration(own.seconds),
        words[0],
        f"{ratio:.2f}x",
        f"{goal:g}x" + ", missed" * (ratio < goal),
    ]
    print(
        "|", " | ".join([*cells, f"{own.megabytes:.0f} / {peer.megabytes:.0f} MB", "; ".join(words[1:])]), "|"
    )
