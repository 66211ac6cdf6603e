"""Seeded, awkward problems across solvers, losses, penalties, containers and chunkings."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import reference
from scipy import sparse

from steepest import (
    GeneralizedLinearRegression,
    LinearRegression,
    LogisticRegression,
    PoissonRegression,
    families,
)

LOSSES = {name: families.named(name)() for name in families.names()}

FIXED = {"huber": "threshold", "negative-binomial": "dispersion"}
"""The option that stops a loss from estimating its parameter."""

CONTAINERS = {
    "array": np.asarray,
    "column-major": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


def estimator(loss, solver="auto", **options):
    if LOSSES[loss].is_location:
        return LinearRegression(solver, loss=loss, **options)
    if own := {"logistic": LogisticRegression, "poisson": PoissonRegression}.get(loss):
        return own(solver, **options)
    return GeneralizedLinearRegression(solver, loss=loss, **options)


def target(loss, eta, rng, noise=1.0):
    if loss == "logistic":
        y = (rng.random(eta.size) < 1 / (1 + np.exp(-eta.clip(-30, 30)))).astype(float)
        y[:2] = 0, 1
        return y
    if loss == "poisson":
        return rng.poisson(np.exp(eta.clip(-5, 5))).astype(float)
    if loss == "binomial":
        return rng.binomial(5, 1 / (1 + np.exp(-eta.clip(-30, 30)))) / 5
    if loss == "negative-binomial":
        return rng.poisson(rng.gamma(2, np.exp(eta.clip(-5, 5)) / 2)).astype(float)
    if loss == "tweedie":
        root = np.exp(eta.clip(-5, 5) / 2)
        return rng.gamma(rng.poisson(2 * root), root / 2)
    if loss == "gamma":
        return rng.gamma(3, np.exp(eta.clip(-5, 5)) / 3)
    return eta + noise * rng.normal(size=eta.size)


def plain(loss="squared", rows=300, columns=6, seed=0):
    """Correlated columns, a third of their values zero, in units from 0.01 to 100."""
    rng = np.random.default_rng(seed)
    Z = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1) * (
        rng.random((rows, columns)) < 0.7
    )
    eta = (Z - 0.7) @ (rng.normal(size=columns) * (np.arange(columns) % 3 < 2)) / np.sqrt(columns)
    return Z * 10 ** rng.uniform(-2, 2, columns), target(loss, eta + 0.3, rng)


def draw(seed, loss=None):
    """A negative seed gives more columns than rows."""
    wide, seed = seed < 0, abs(seed)
    rng = np.random.default_rng(seed)

    def chance(probability):
        return rng.random() < probability

    drawn = str(rng.choice(["squared", "squared", "huber", "logistic", "poisson"]))
    loss = loss or drawn
    rows, size = (
        int(rng.choice([12, 60, 300, 1500, 8000], p=[0.05, 0.25, 0.35, 0.25, 0.1])),
        int(rng.integers(1, 11)),
    )
    if wide:
        rows, size = min(rows, 60) + int(rng.integers(40)), int(rng.integers(201, 240))
    Z = rng.standard_t(rng.choice([2, 5, 100]), (rows, size)) + rng.choice([0, 1, 10]) * rng.normal(
        size=(rows, 1)
    )
    Z /= Z.std(axis=0)
    if near := size > 1 and chance(0.2):
        Z[:, 1] = Z[:, 0] + 10 ** rng.uniform(-6, -2) * rng.normal(size=rows)
    if rare := chance(0.3):
        Z[:, -1] = np.isin(np.arange(rows), rng.integers(rows, size=rng.integers(1, 8)))
    eta = Z @ rng.normal(size=size) / np.sqrt(size) + rng.normal()
    eta += 20 * Z[:, -1] * (rare and LOSSES[loss].is_location and seed % 2)
    y = target(loss, eta, rng, rng.choice([0, 1e-6, 0.1, 1, 10]))
    if chance(0.2):
        Z[rng.integers(rows), rng.integers(size)] *= 10 ** rng.uniform(1, 4)
    intercept, unit = chance(0.8), 1.0
    if LOSSES[loss].is_location:
        y[rng.integers(rows, size=3)] += chance(0.2) * 10 ** rng.uniform(1, 4)
        unit = 10 ** rng.uniform(-12, 12) if chance(0.5) else 1.0
        y = (y + intercept * chance(0.2) * 1e6) * unit
    if chance(0.3):
        Z += 10 ** rng.uniform(0, 8 if intercept and not near else 2, size) * (rng.random(size) < 0.5)
    scales = 10 ** rng.uniform(-12, 12, size) if chance(0.5) else np.ones(size)
    X = Z * scales
    if chance(0.15):
        X = X.astype(np.float32)
    if chance(0.2):
        X = np.column_stack([X, 2 * X[:, 0]])
    if chance(0.1):
        X = np.column_stack([X, np.full(rows, 0.1, X.dtype)])
    if chance(0.3):
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
    weights = rng.choice([rng.integers(0, 4, rows), rng.lognormal(0, 2, rows)]) if chance(0.3) else None
    options = {"alpha": 0, "fit_intercept": intercept, "random_state": seed}
    if chance(0.9 if wide else 0.5):
        ratio = float(rng.choice([0, 0.5, 1]))
        options |= {"alpha": 10 ** rng.uniform(-6, 0) * unit ** (ratio == 1), "l1_ratio": ratio}
        options["standardize"] = chance(0.6)
    solvers = ["auto", "gd", "sgd", "minibatch"] + ["exact"] * (
        loss == "squared" and not options.get("l1_ratio")
    )
    solver = str(rng.choice(solvers + ["auto"] * 4 * wide))
    chunks = (
        int(rng.integers(2, 9)) if loss == "squared" and solver in ("auto", "exact") and chance(0.3) else 0
    )
    return estimator(loss, solver, **options), X, y, weights, str(rng.choice(list(CONTAINERS))), chunks


def judge(seed, loss=None):
    """ "right", "no optimum", "short" (and said so), or "wrong" (in what it claims)."""
    model, X, y, weights, container, chunks = draw(seed, loss)
    wrap = CONTAINERS[container]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if chunks:
            for rows in np.array_split(np.arange(y.size), chunks):
                model.partial_fit(wrap(X[rows]), y[rows], None if weights is None else weights[rows])
        else:
            model.fit(wrap(X), y, weights)
    assert len(caught) == (not model.converged_), [str(warning.message) for warning in caught]
    assert np.isfinite(model.coef_).all()
    truth = reference.of(model, X, y, weights)
    if not model.converged_ and "no optimum" not in model.notes_[-1]:
        return "short"
    separated = truth.separated()
    weights = np.ones(y.size) if weights is None else weights
    if not model.converged_:
        return "no optimum" if weights @ separated > 0.1 * weights.sum() else "wrong"
    if separated.any():
        if f"out {separated.sum():,} row" not in " ".join(model.notes_):
            return "wrong"
        truth = reference.of(model, X[~separated], y[~separated], weights[~separated])
    return "right" if truth.excess(model) <= 1 else "wrong"
