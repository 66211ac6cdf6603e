"""Seeded tables with what real ones have: many levels, a few separated rows, and rows that come in groups.

Each is judged by Newton's method on explicit indicators.
"""

import warnings
from contextlib import nullcontext

import dask.dataframe as dd
import generated
import numpy as np
import pandas as pd
import reference
from made_up_tables import in_small_pieces
from scipy import sparse
from scipy.sparse.linalg import splu

import steepest

KINDS = ("few levels", "many levels", "over 2,000 columns", "grouped rows")
SOURCES = ("memory", "memory", "formula", "absorbed", "streamed", "dask")
LIMITS = {"squared": (), "gamma": (), "logistic": (0, 1), "poisson": (0,), "tweedie": (0,)}


def fitted(frame, source, **options):
    with in_small_pieces(frame.size // 4) if source == "streamed" else nullcontext():
        return steepest.fit(dd.from_pandas(frame, 3) if source == "dask" else frame, **options)


def draw(rng, kind, loss):
    count = {"few levels": 6, "many levels": 300}.get(kind, 2100)
    level = np.append(np.repeat(np.arange(count), 24), rng.zipf(1.5, 400) % count)
    level = np.append(level, count + rng.integers(3, size=rng.integers(1, 6)))  # Rare ones.
    x = rng.normal(size=(2, level.size)) + rng.choice([0, 2]) * rng.normal(size=count + 3)[level]
    y = generated.target(loss, (x[0] - x[1]) / 2 + rng.normal(size=count + 3)[level] / 3, rng)
    if LIMITS[loss]:
        y[level >= count] = rng.choice(LIMITS[loss], 3)[level[level >= count] - count]
    x = x * 10 ** rng.uniform(-6, 6, (2, 1))
    labels = rng.permutation(count + 3)[level]
    frame = pd.DataFrame({"a": x[0], "g": [f"g{own}" for own in labels], "b": x[1], "y": y})
    frame["w"] = rng.lognormal(size=y.size) if rng.random() < 0.3 else 1.0
    return frame.sample(frac=1, random_state=rng) if rng.random() < 0.5 else frame


def answer(frame, loss):
    """The coefficients of a and b, their errors if the link is canonical, and the separated levels."""
    spans = frame.groupby("g").y.agg(["min", "max"])
    separated = spans.index[(spans["min"] == spans["max"]) & spans["min"].isin(LIMITS[loss])]
    frame = frame[~frame.g.isin(separated)]
    codes, y, w, units = (
        pd.factorize(frame.g)[0],
        frame.y.to_numpy(),
        frame.w.to_numpy(),
        frame[["a", "b"]].std(),
    )
    X = sparse.hstack(
        [
            sparse.csr_array((np.ones(y.size), (np.arange(y.size), codes))),
            (frame[["a", "b"]] / units).to_numpy(),
        ]
    ).tocsr()
    theta = np.zeros(X.shape[1])
    for _ in range(200):
        losses, slope, curvature = (own.astype(float) for own in reference.terms(loss, y, X @ theta))
        factor = splu((X.T @ (X * (w * curvature)[:, None])).tocsc(), "NATURAL", 0)
        size = np.abs(X @ (step := factor.solve(X.T @ (w * slope)))).max()
        if size < 1e-9:
            break
        theta -= step / max(1, size * (loss != "squared"))
    scale = 2 * w @ losses / (y.size - theta.size) if loss == "squared" else 1
    errors = np.sqrt(scale * np.diag(factor.solve(np.eye(theta.size, 2, 2 - theta.size))[-2:]))
    return theta[-2:] / units.to_numpy(), errors / units.to_numpy(), set(separated)


def leaks(rng, source):
    """Whether held-out rows seem predictable, though only their twins could tell."""
    twins = np.repeat(np.arange(80), rng.integers(3, 12))
    frame = pd.DataFrame(rng.normal(size=(80, 61))[twins]).add_prefix("x").assign(person=twins)
    options = {"drop": "person"}
    if rng.random() < 0.5:
        frame, options = frame.sample(frac=1, random_state=rng), {"groups": "person"}
    return fitted(frame, source, target="x60", test_size=0.2, **options).test_scores["r2"] > 0.3


def judge(seed):
    """ "right", or what is wrong."""
    rng = np.random.default_rng(seed)
    kind, loss, source = KINDS[seed % 4], str(rng.choice(list(LIMITS))), str(rng.choice(SOURCES))
    if kind == "grouped rows":
        return f"a leak, {source}" if leaks(rng, source) else "right"
    frame, case = draw(rng, kind, loss), f"{kind}, {loss}, {source}"
    options = {"target": "y", "absorb": "g"} if source == "absorbed" else {"target": "y"}
    with warnings.catch_warnings(action="error", category=steepest.ConvergenceWarning):
        options = {"formula": "y ~ a + g + b"} if source == "formula" else options
        model = fitted(frame, source, loss=loss, weights="w", **options)
    coefficients, errors, separated = answer(frame, loss)
    named = {name[2:-1] for name in model.separated}
    named |= {level for level, value in model.effects.get("g", {}).items() if value is None}
    if named != separated:
        return f"{len(named ^ separated)} levels wrongly named or missed: {case}"
    own, own_errors = (
        np.array([found["a"], found["b"]], float) for found in (model.coefficients, model.std_errors)
    )
    # Within the tolerance of the objective, which is about 1 for each row.
    if not (np.abs(own - coefficients) < 2e-3 * np.sqrt(len(frame)) * errors).all():
        return f"coefficients: {case}"
    is_canonical = loss not in ("gamma", "tweedie")
    if not (np.abs(own_errors / errors - 1) < 1e-4 if is_canonical else own_errors > 0).all():
        return f"errors {own_errors / errors}: {case}"
    return "right" if np.isfinite(model.predict(frame[:500])).all() else f"predictions: {case}"
