"""Fits on Dask workers of one thread each: beside dask-ml, with one worker and two, and what they send."""

import os
import pickle
import tempfile
import warnings
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from distributed import Client, futures_of, wait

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


def tenfold(title):
    """Least squares, with ten times the partitions and then ten times the rows."""
    print(f"| {title} | Partitions | Time |\n|---|---|---|")
    with workers(2):
        for rows, chunks in ((1_000_000, 10), (1_000_000, 100), (1_000_000, 1000), (10_000_000, 100)):
            X = da.random.default_rng(0).normal(size=(rows, 10), chunks=(rows // chunks, 10))
            far = _persisted(X, da.sin(X).sum(axis=1))
            seconds = _briefly(partial(LinearRegression().fit, *far)).seconds
            print(f"| {rows:,} × 10 | {chunks:,} | {harness.duration(seconds)} |")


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


def _chunked(chunks, *arrays):
    """Persisted, and cut into so many runs of rows, or into (runs of rows, runs of columns)."""
    down, across = chunks if isinstance(chunks, tuple) else (chunks, 1)
    parts = [
        da.from_array(
            own, (-(-len(own) // down), *(-(-size // across) for size in own.shape[1:])), name=False
        )
        for own in arrays
    ]
    return _persisted(*(own.map_blocks(np.copy) for own in parts))


def _persisted(*collections):
    with warnings.catch_warnings(action="ignore"):  # The graph holds the data, and so is large.
        collections = dask.persist(*collections)
    if futures_of(collections):
        wait(collections)
    return collections


def _lstsq(X, y, weights=None):
    """Dask's own, which needs whole rows in a chunk and knows no intercept or weights."""
    X = X.rechunk({1: -1}).map_blocks(
        lambda rows: np.c_[rows, np.ones(len(rows))], chunks=(X.chunks[0], X.shape[1] + 1), dtype=float
    )
    if weights is not None:
        X, y = X * da.sqrt(weights)[:, None], y * da.sqrt(weights)
    return da.linalg.lstsq(X, y)[0].compute()


def least_squares(rows, columns, chunks, dtype=float, weighted=False, targets=0):
    X, y = problems.dense(rows, columns, correlation=0.3)
    X, y = (10 * X).astype(dtype), y[:, None] + X[:, :1] * np.arange(targets) if targets else y
    weights = [np.random.default_rng(0).uniform(0.5, 2, rows)] * weighted
    far = *_chunked(chunks, X), *_chunked(np.ravel(chunks)[0], y, *weights)

    def ours():
        model = LinearRegression().fit(*far)
        return np.concatenate([model.coef_.T, [model.intercept_]])

    def loss(coef):
        return np.average((y - X @ coef[:-1] - coef[-1]) ** 2, 0, *weights).sum()

    return ours, {"`lstsq`": partial(_lstsq, *far)}, loss


def wide(rows, columns, chunks):
    """Dask's `lstsq` takes no wide matrix, so the peer is ridge's dual form, written in Dask."""
    X, y = problems.dense(rows, columns, correlation=0.3)
    far_X, far_y = _chunked(chunks, X, y)

    def dual():
        centred = far_X - far_X.mean(axis=0)
        shares = np.linalg.solve((centred @ centred.T).compute() + rows * np.eye(rows), y - y.mean())
        coef, means = dask.compute(shares @ centred, far_X.mean(axis=0))
        return coef, y.mean() - means @ coef

    ours = partial(LinearRegression(alpha=1.0).fit, far_X, far_y)
    return ours, {"Dask, by hand": dual}, problems.objective(X, y, alpha=1.0)


def glm(rows, columns, chunks, loss, alpha=0.0, l1_ratio=0):
    """dask-ml's fastest solver for each. Its squared loss is twice ours, and it sums over the rows."""
    from dask_ml import linear_model

    X, y = problems.dense(rows, columns, loss, correlation=0.3)
    far, name = _chunked(chunks, X, y), f"{'Linear' if loss == 'squared' else loss.title()}Regression"
    solver = "proximal_grad" if l1_ratio else "lbfgs" if alpha else "newton"
    strength = (1 + (loss == "squared")) * rows * alpha or 1e-12
    theirs = getattr(linear_model, name)(
        "l1" if l1_ratio else "l2", C=1 / strength, solver=solver, max_iter=30
    )
    ours = getattr(steepest, name)(alpha=alpha, l1_ratio=l1_ratio)
    peers = {f"dask-ml `{solver}`": partial(theirs.fit, *far)}
    return partial(ours.fit, *far), peers, problems.objective(X, y, loss, alpha, l1_ratio)


def categories(rows, columns, chunks):
    X, y = problems.dense(rows, columns, correlation=0.3)
    codes = np.random.default_rng(0).integers(0, 12, rows)
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(town=pd.Categorical(codes).map("t{:02}".format), y=y + codes)
    )
    (far,) = _persisted(dd.from_pandas(frame, npartitions=chunks))

    def ours():
        model = steepest.fit(far, "y")
        return model.coef, model.intercept

    def theirs():
        cells = dd.get_dummies(far, drop_first=True, dtype=float)
        (cells,) = _persisted(cells[[*cells.columns.drop("y"), "y"]].to_dask_array(lengths=True))
        coef = _lstsq(cells[:, :-1], cells[:, -1])
        return coef[:-1], coef[-1]

    loss = problems.objective(np.c_[X, np.eye(12)[codes, 1:]], y + codes)
    return ours, {"`get_dummies` and `lstsq`": theirs}, loss


def apply(rows, columns, chunks, method, loss="squared", dtype=float, frame=False):
    """Beside the plain Dask expression, which checks nothing."""
    X, y = problems.dense(rows, columns, loss, correlation=0.3)
    X = pd.DataFrame(X).add_prefix("x") if frame else X.astype(dtype)
    model = (LinearRegression if loss == "squared" else LogisticRegression)().fit(X, y)
    if frame:
        far_X, far_y = _persisted(*(dd.from_pandas(own, npartitions=chunks) for own in (X, pd.Series(y))))
    else:
        far_X, far_y = _chunked(chunks, X, y)

    def plain():
        cells, target = (far_X.values, far_y.values) if frame else (far_X, far_y)
        eta = cells @ model.coef_.ravel() + model.intercept_
        if method == "predict":
            return eta.compute()
        if loss == "logistic":
            return ((eta > 0) == target).mean().compute()
        return (1 - ((target - eta) ** 2).mean() / target.var()).compute()

    def ours():
        return model.predict(far_X).compute() if method == "predict" else model.score(far_X, far_y)

    expected = model.predict(X) if method == "predict" else model.score(X, y)
    return ours, {"plain Dask": plain}, lambda found: 1 + np.abs(found - expected).max()


SWEEP = {
    "Least squares": partial(least_squares, 600, 7, 3),
    "Least squares, float32": partial(least_squares, 1_500_000, 14, 6, np.float32),
    "Least squares, integers": partial(least_squares, 300_000, 30, 5, np.int32),
    "Least squares, cut by columns too": partial(least_squares, 300_000, 24, (4, 3)),
    "Least squares, small chunks": partial(least_squares, 200_000, 9, 200),
    "Least squares, weights": partial(least_squares, 700_000, 11, 7, weighted=True),
    "Least squares, 20 targets": partial(least_squares, 200_000, 15, 4, targets=20),
    "Least squares, one column": partial(least_squares, 6_000_000, 1, 8),
    "Least squares, many columns": partial(least_squares, 12_000, 600, 4),
    "Ridge, wide": partial(wide, 400, 12_000, 4),
    "Ridge": partial(glm, 200_000, 25, 4, "squared", 0.01),
    "Lasso": partial(glm, 200_000, 25, 4, "squared", 0.01, 1),
    "Logistic, tiny": partial(glm, 600, 7, 3, "logistic"),
    "Logistic, small chunks": partial(glm, 50_000, 9, 40, "logistic"),
    "Logistic, ridge": partial(glm, 300_000, 17, 4, "logistic", 0.01),
    "Logistic, lasso": partial(glm, 100_000, 17, 4, "logistic", 0.01, 1),
    "Poisson": partial(glm, 300_000, 17, 4, "poisson"),
    "A frame with a category, tiny": partial(categories, 600, 4, 3),
    "A frame with a category": partial(categories, 600_000, 8, 6),
    "A frame with a category, small partitions": partial(categories, 60_000, 8, 60),
    "`predict`, tiny": partial(apply, 600, 7, 3, "predict"),
    "`predict`": partial(apply, 2_000_000, 12, 8, "predict"),
    "`predict`, float32": partial(apply, 2_000_000, 12, 8, "predict", dtype=np.float32),
    "`predict`, small chunks": partial(apply, 200_000, 9, 200, "predict"),
    "`predict`, a frame": partial(apply, 600_000, 12, 20, "predict", frame=True),
    "`score`, tiny": partial(apply, 600, 7, 3, "score"),
    "`score`": partial(apply, 2_000_000, 12, 8, "score"),
    "`score`, classes": partial(apply, 1_000_000, 12, 8, "score", "logistic"),
    "`score`, a frame": partial(apply, 600_000, 12, 20, "score", frame=True),
}


def sweep(title, words, distributed):
    rows = {
        f"{name}, {make.args[0]:,} × {make.args[1]:,} in {np.prod(make.args[2])}": make
        for name, make in SWEEP.items()
        if words in f"{title}: {name}"
    }
    if not rows:
        return
    print(f"\n{title}\n\n{harness.HEADER}")
    with workers(2) if distributed else nullcontext():
        for name, make in rows.items():
            ours, peers, loss = make()
            runs = {peer: _briefly(work) for peer, work in peers.items()}
            harness.once(ours)  # The workers may have kernels to compile.
            harness.report(name, _briefly(ours), runs, loss, 1 if make.func is apply else 2)


def _briefly(work):
    """The fastest of as many calls as take a quarter of a second after the first, unless that took three."""
    runs = [harness.once(work)]
    while runs[0].seconds < 3 and sum(run.seconds for run in runs[1:]) < 0.25:
        runs.append(harness.once(work))
    return min(runs, key=lambda run: run.seconds)


WORK = {
    f"Least squares, {ROWS:,} × {COLUMNS} on two workers": lambda title: race(title, "squared", 8),
    f"Logistic, {ROWS:,} × {COLUMNS} on two workers": lambda title: race(title, "logistic", 3),
    "Parquet parts": parts,
    "Ten times the size": tenfold,
    f"Traffic, 1,000,000 × {COLUMNS}": traffic,
}


def run(words):
    for title, work in WORK.items():
        if words in title:
            work(title)
    sweep("Two workers", words, distributed=True)
    sweep("No client", words, distributed=False)
