"""Made-up data for the benchmarks, and the objective by which every contestant is judged."""

import numpy as np
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit, xlogy


def dense(rows, columns, loss="squared", correlation=0.9, raw=False, support=None, seed=0):
    """Normal columns, each correlated with the last. Raw ones have spreads from 0.01 to 100, and offsets."""
    rng = np.random.default_rng(seed)
    X = np.empty((rows, columns))
    for begin in range(0, rows, 10_000):
        noise = rng.standard_normal(X[begin : begin + 10_000].shape)
        noise[:, 1:] *= np.sqrt(1 - correlation**2)
        X[begin : begin + 10_000] = lfilter([1], [1, -correlation], noise)
    coef = rng.standard_normal(columns) * (rng.permutation(columns) < (support or columns))
    eta = X @ coef
    eta /= eta.std()
    if raw:
        X += rng.uniform(-5, 5, columns)
        X *= 10 ** rng.uniform(-2, 2, columns)
    return X, respond(loss, eta, rng)


def respond(loss, eta, rng):
    if loss == "logistic":
        return (rng.random(eta.size) < expit(2 * eta)).astype(float)
    if loss == "poisson":
        return rng.poisson(np.exp(0.7 * eta + 0.5)).astype(float)
    return (
        eta + 1 + 0.3 * (rng.standard_t(2.5, eta.size) if loss == "huber" else rng.standard_normal(eta.size))
    )


def words(rows, columns, per_row, kind, loss="squared", seed=0):
    """Sparse rows whose columns are drawn evenly ("uniform"), or by a power law as "counts" or "tf-idf"."""
    rng = np.random.default_rng(seed)
    draws = rng.random(rows * per_row)
    chosen = draws * columns if kind == "uniform" else (columns + 1) ** draws - 1
    starts = np.arange(0, rows * per_row + 1, per_row, dtype=np.int32)
    values = rng.standard_normal(draws.size) if kind == "uniform" else np.ones(draws.size)
    X = sparse.csr_array((values, chosen.astype(np.int32), starts), shape=(rows, columns))
    X.sum_duplicates()
    if kind == "tf-idf":
        X.data *= (1 + np.log((1 + rows) / (1 + np.bincount(X.indices, minlength=columns))))[X.indices]
        X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1)), np.diff(X.indptr))
    eta = X @ rng.standard_normal(columns)
    return X, respond(loss, (eta - eta.mean()) / eta.std(), rng)


def objective(X, y, loss="squared", alpha=0.0, l1_ratio=0.0, threshold=None):
    """J as a function of a fitted model, or of coefficients and an intercept."""

    def of(model):
        coef, intercept = model if isinstance(model, tuple) else (model.coef_, model.intercept_)
        coef = np.ravel(coef).astype(float)
        eta = X @ coef + np.ravel(intercept)[0]
        r = np.abs(eta - y)
        if loss == "logistic":
            losses = np.logaddexp(0, eta) - y * eta
        elif loss == "poisson":
            losses = np.exp(eta) - y + xlogy(y, y) - y * eta
        else:
            inside = np.minimum(r, threshold or np.inf)
            losses = inside * (r - inside / 2)
        return losses.mean() + alpha * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * coef @ coef)

    return of


def loosest(make, judge, best, tolerances=(1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10)):
    """A peer at its loosest tolerance that reaches ours, or at the last that was quick enough to try."""
    from benchmarks.harness import once

    for tolerance in tolerances:
        run = once(lambda tolerance=tolerance: make(tolerance))
        if judge(run.result) <= best * (1 + 1e-6) or run.seconds > 8:
            break
    return lambda: make(tolerance)
