"""Fits on Dask workers of one thread each: beside dask-ml, with one worker and two, and what they send."""

import os
import pickle
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import cloudpickle
import dask.array as da
import numpy as np
import polars as pl
from distributed import Client, wait

import steepest
from benchmarks import harness, problems
from steepest import LinearRegression, LogisticRegression
from steepest.cluster.connection import start_local
from steepest.cluster.workers import Workers

ROWS, COLUMNS = 4_000_000, 20
SOLVERS = ("newton", "lbfgs")


@contextmanager
def workers(count):
    """Each is held to its own core, or a lone worker's reading thread would borrow the idle one."""
    with mock.patch.dict(os.environ), start_local(count) as cluster, Client(cluster) as client:
        if hasattr(os, "sched_setaffinity"):
            for address, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
                client.run(_pin, core, workers=[address])
        yield client


def _pin(core):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def in_memory(client, X, y):
    """One partition on each worker."""
    halves = list(zip(np.array_split(X, 2), np.array_split(y, 2), client.nthreads(), strict=True))

    def spread(at):
        futures = [client.scatter(own[at], workers=[own[2]], hash=False) for own in halves]
        parts = [da.from_delayed(far, own[at].shape, float) for far, own in zip(futures, halves, strict=True)]
        # Copied, since a network buffer need not be aligned, which would slow both.
        return da.concatenate(parts).map_blocks(np.copy).persist()

    wait(arrays := (spread(0), spread(1)))
    return arrays


def race(title, loss, goal):
    """dask-ml's solvers run once each, after a small fit, at default tolerances and with no penalty."""
    from dask_ml import linear_model

    X, y = problems.dense(ROWS, COLUMNS, loss, correlation=0.3)
    ours, theirs = {
        "squared": (LinearRegression, linear_model.LinearRegression),
        "logistic": (LogisticRegression, linear_model.LogisticRegression),
    }[loss]
    with workers(2) as client:
        rows = in_memory(client, X, y)
        own = harness.measure(lambda: ours().fit(*rows))
        theirs(solver="newton", max_iter=1).fit(rows[0][:1000], rows[1][:1000])
        peers = {
            f"dask-ml `{solver}`": harness.once(partial(theirs(solver=solver, C=1e12).fit, *rows))
            for solver in SOLVERS
        }
    print(harness.HEADER)
    harness.report(title, own, peers, problems.objective(X, y, loss), goal)


def _peak_megabytes():
    return harness._resident("VmHWM")


def parts(title):
    X, y = problems.dense(250_000, COLUMNS)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"part-{number}.parquet" for number in range(128)]
        pl.DataFrame(X).with_columns(y=y).write_parquet(paths[0])
        for path in paths[1:]:
            os.link(paths[0], path)
        seconds, peaks = {}, {}
        for count in (2, 1):
            with workers(count) as client:
                for number in (8, 32, 128) if count == 2 else (8,):
                    steepest.fit(paths[:number], "y", cluster=client)
                    peaks.setdefault(number, max(client.run(_peak_megabytes).values()))
                seconds[count] = harness.measure(
                    lambda: steepest.fit(paths[:32], "y", cluster=client), 3
                ).seconds
    speeds = f"{harness.duration(seconds[1])} on one worker, {harness.duration(seconds[2])} on two"
    print(
        f"{title}: 32 parts of 250,000 × {COLUMNS} take {speeds}: {seconds[1] / seconds[2]:.2f}x (goal 1.7x)."
    )
    print(
        "A worker's peak memory:",
        ", ".join(f"{peak:.0f} MB on {number} parts" for number, peak in peaks.items()),
    )


def traffic(title):
    """Pickled bytes for each shard: the functions that it is sent, and the summaries that it returns."""
    fold, rounds = Workers.fold, []

    def counted(self, function, calls, merge, name):
        def weighed(*call):
            return (found := function(*call)), len(pickle.dumps(found))

        found, size = fold(self, weighed, calls, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]), name)
        rounds.append((len(cloudpickle.dumps(function)), size / len(calls)))
        return found

    print(f"| {title} | Rounds | Sent to a shard | Returned by a shard |\n|---|---|---|---|")
    fits = {
        "squared": {
            "exact": LinearRegression(),
            "lasso, `alpha='cv'`": LinearRegression(alpha="cv", l1_ratio=1),
            **{f"`{solver}`": LinearRegression(solver) for solver in ("gd", "sgd", "minibatch")},
        },
        "logistic": {
            f"`{solver}`": LogisticRegression(solver) for solver in ("auto", "gd", "sgd", "minibatch")
        },
        "huber": {"`auto`": LinearRegression(loss="huber")},
    }
    with workers(2) as client, mock.patch.object(Workers, "fold", counted):
        for loss, models in fits.items():
            rows = in_memory(client, *problems.dense(1_000_000, COLUMNS, loss))
            for name, model in models.items():
                rounds.clear()
                model.fit(*rows)
                sent, returned = np.sum(rounds, axis=0) / 1000
                print(f"| {loss}, {name} | {len(rounds)} | {sent:.0f} kB | {returned:.0f} kB |")


WORK = {
    f"Least squares, {ROWS:,} × {COLUMNS} on two workers": lambda title: race(title, "squared", 8),
    f"Logistic, {ROWS:,} × {COLUMNS} on two workers": lambda title: race(title, "logistic", 3),
    "Parquet parts": parts,
    f"Traffic, 1,000,000 × {COLUMNS}": traffic,
}


def run(words):
    for title, work in WORK.items():
        if words in title:
            work(title)
