"""Seeded, awkward problems for standard errors and intervals, and their answers in extended precision."""

import warnings
from typing import NamedTuple
from unittest import mock

import generated
import numpy as np
import polars as pl
import reference
from reference import LONG
from scipy import stats

import steepest

ROUTES = ("array", "csr", "column-major", "chunks", "frame", "files", "formula")


class Problem(NamedTuple):
    loss: str
    errors: str
    solver: str
    route: str
    intercept: bool
    numbers: np.ndarray
    copies: int
    """How many of the numbers' last columns repeat the first."""
    levels: np.ndarray | None
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray

    @property
    def X(self):
        if self.levels is None:
            return self.numbers
        return np.column_stack([self.numbers, self.levels[:, None] == self.coded])

    @property
    def coded(self):
        return np.unique(self.levels[self.live])[int(self.intercept) :]

    @property
    def live(self):
        return np.ones(self.y.size, bool) if self.weights is None else self.weights > 0


def draw(seed):
    rng = np.random.default_rng(seed)

    def chance(probability):
        return rng.random() < probability

    loss, route = str(rng.choice(["squared", "squared", "logistic", "poisson"])), str(rng.choice(ROUTES))
    rows = int(rng.choice([25, 120, 600, 3000, 40_000], p=[0.1, 0.3, 0.35, 0.22, 0.03]))
    size, intercept = int(rng.integers(1, 8)), chance(0.8)
    Z = rng.standard_t(rng.choice([3, 100]), (rows, size)) + rng.choice([0, 1, 10]) * rng.normal(
        size=(rows, 1)
    )
    Z /= Z.std(axis=0)
    if near := size > 1 and chance(0.2):
        Z[:, 1] = Z[:, 0] + 10 ** rng.uniform(-6, -2) * rng.normal(size=rows)
    if size > 2 and chance(0.3):
        Z[:, -1] = np.isin(np.arange(rows), rng.integers(rows, size=rng.choice([1, 2, 5, 12])))
    groups = rng.integers(rng.choice([2, 5, 40, rows]), size=rows)
    eta, levels = Z @ rng.normal(size=size) / np.sqrt(size) + rng.normal(), None
    if chance(0.4):
        levels = np.minimum(rng.geometric(0.45, rows), 9 if loss == "squared" else 3)
        levels = groups % 7 if chance(0.2) else levels
        eta += rng.normal(size=10)[levels] / 2
    offset = rng.normal(size=rows) / 2 if loss == "poisson" and chance(0.4) else None
    noise = rng.choice([1e-6, 0.1, 1, 10]) * np.exp(rng.choice([0, 1, 3]) * np.tanh(Z[:, 0]))
    y = generated.target(loss, eta + (0 if offset is None else offset), rng, noise)
    if chance(0.15):
        Z[rng.integers(rows), rng.integers(size)] *= 10 ** rng.uniform(1, 3)
    if loss == "squared":
        y[rng.integers(rows)] += chance(0.15) * 10 ** rng.uniform(1, 4)
        y = (y + intercept * chance(0.2) * 1e6) * (10 ** rng.uniform(-12, 12) if chance(0.5) else 1)
    if chance(0.3):
        Z += 10 ** rng.uniform(0, 8 if intercept and not near else 2, size) * (rng.random(size) < 0.5)
    numbers = Z * (10 ** rng.uniform(-12, 12, size) if chance(0.5) else 1)
    if copies := int(chance(0.2)):
        numbers = np.column_stack([numbers, 2 * numbers[:, 0]])
    weights = rng.choice([rng.integers(0, 4, rows), rng.lognormal(0, 2, rows)]) if chance(0.35) else None
    if weights is not None and loss == "squared" and chance(0.5):
        weights = weights * 10 ** rng.uniform(-12, 12)
    errors = str(rng.choice(["classical", "hc1", "hc3", "cluster"]))
    solver = str(rng.choice(["auto", "gd", "sgd", "minibatch"], p=[0.7, 0.1, 0.1, 0.1]))
    route = "array" if route == "chunks" and (loss, solver) != ("squared", "auto") else route
    return Problem(
        loss, errors, solver, route, intercept, numbers, copies, levels, y, weights, offset, groups
    )


def _orthonormal(rows):
    """Q and R⁻¹, by Gram-Schmidt twice over. None if the columns are dependent."""
    basis, inverse = rows.copy(), np.eye(rows.shape[1], dtype=LONG)
    for j in range(rows.shape[1]):
        for _ in range(2):
            overlap = basis[:, j] @ basis[:, :j]
            basis[:, j] -= basis[:, :j] @ overlap
            inverse[:, j] -= inverse[:, :j] @ overlap
        if not (norm := np.sqrt(basis[:, j] @ basis[:, j])) > 1e-10 * np.sqrt(rows[:, j] @ rows[:, j]):
            return None
        basis[:, j] /= norm
        inverse[:, j] /= norm
    return basis, inverse


class Answer(NamedTuple):
    """Of the intercept, then the coefficients, then the predictor of the first few rows."""

    errors: np.ndarray
    must_lack: np.ndarray
    may_lack: np.ndarray
    df: int | None
    deviance: float
    slack: float
    """The relative error that float64 coefficients and values leave."""
    usual: np.ndarray
    """The size against which to judge each error, which a few clusters may cancel to almost nothing."""


def answer(problem, estimates, asked):
    """By the textbook formulas. None where chance made columns dependent."""
    X, live, first = problem.X.astype(LONG), problem.live, int(problem.intercept)
    size, copy = X.shape[1], problem.numbers.shape[1] - 1
    kept = np.delete(np.arange(size), [copy] * problem.copies)
    w = (np.ones(len(X)) if problem.weights is None else problem.weights)[live].astype(LONG)
    y, offset = problem.y[live].astype(LONG), 0 if problem.offset is None else problem.offset[live]
    mean = (w @ X[live] / w.sum() * first)[kept].astype(float)
    level = float(y.mean()) * first * (problem.loss == "squared")
    Z, y = np.column_stack([np.ones((len(X), first)), X[:, kept] - mean]), y - level
    eta = (X @ estimates[first:] + estimates[:first].sum())[live] - level + offset
    for step in range(8):
        curvature = reference.terms(problem.loss, y, eta)[2]
        if (found := _orthonormal(Z[live] * np.sqrt(w * curvature)[:, None])) is None:
            return None
        inverse = found[1]
        U = Z[live] @ inverse
        eta = eta if step else U @ (U.T @ (w * curvature * (eta - offset))) + offset
        eta = eta - U @ (U.T @ (w * reference.terms(problem.loss, y, eta)[1]))
    losses, slope, _ = reference.terms(problem.loss, y, eta)
    (rows, rank), Q, scores = U.shape, found[0], U * (w * slope)[:, None]
    df, leverage = rows - rank if problem.loss == "squared" else None, (Q * Q).sum(axis=1)
    units = np.unique(problem.groups[live], return_inverse=True)[1]
    if problem.errors == "classical":
        root, parts = np.eye(rank) * np.sqrt(2 * w @ losses / df if df else 1), []
    elif problem.errors == "cluster":
        count = units.max() + 1
        root, df = np.zeros((count, rank), LONG), count - 1
        np.add.at(root, units, scores * np.sqrt(count / df * (rows - 1) / (rows - rank)))
        parts = [
            Q[units == unit] for unit in np.flatnonzero(np.bincount(units, leverage.astype(float)) > 0.9)
        ]
    else:
        rest = np.where(leverage < 1 - 1e-15, 1 - leverage, np.inf)[:, None]
        root = scores / rest if problem.errors == "hc3" else scores * np.sqrt(rows / (rows - rank))
        parts = Q[leverage > 0.9, None]
    wanted = np.zeros((first + size, rank), LONG)
    wanted[first + kept, first + np.arange(kept.size)] = 1
    wanted[:first] = np.append(np.ones(first), -mean)
    wanted = np.vstack([wanted, Z[asked]]) @ inverse
    errors, lengths = (np.sqrt((own**2).sum(axis=1)).astype(float) for own in (wanted @ root.T, wanted))
    must, may = np.zeros((2, errors.size), bool)
    for part in parts:  # A direction that one row or cluster has all to itself.
        shares, axes = np.linalg.eigh((part.T @ part).astype(float))
        must |= np.linalg.norm((wanted @ axes[:, shares > 1 - 1e-14]).astype(float), axis=1) > 1e-4 * lengths
        may |= np.linalg.norm((wanted @ axes[:, shares > 1 - 1e-6]).astype(float), axis=1) > 1e-9 * lengths
    must[[first, first + copy] * problem.copies] = True
    reach = (np.abs(X[live]) @ np.abs(estimates[first:]) + np.abs(y + level)).mean()
    noise = np.median(np.abs(slope)) if problem.loss == "squared" else 1
    tangle = np.linalg.cond((inverse * np.sqrt(w * curvature @ Z[live] ** 2)[:, None]).astype(float))
    tangle *= (
        30 if problem.route == "csr" else 1
    )  # Sparse columns are not centred before they are multiplied.
    usual = np.maximum(
        errors, lengths * float(np.sqrt((root**2).sum() / rank)) * (problem.errors == "cluster")
    )
    rest = 1 - leverage[leverage < 1 - 1e-14].max(initial=0) if problem.errors == "hc3" else 1
    slack = 1e-15 * (reach / noise + 1e3 * tangle) / rest
    return Answer(errors, must, must | may, df, float(2 * w @ losses), float(slack), usual)


def _by_estimator(problem, asked):
    wrap, X, y, weights = (
        generated.CONTAINERS.get(problem.route, np.asarray),
        problem.X,
        problem.y,
        problem.weights,
    )
    model = generated.estimator(problem.loss, problem.solver, fit_intercept=problem.intercept)
    more = {} if problem.offset is None else {"offset": problem.offset}
    if problem.route == "chunks":
        for rows in np.array_split(np.arange(y.size), 4):
            model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    else:
        model.fit(wrap(X), y, weights, **more)
    clusters = problem.groups if problem.errors == "cluster" else None
    summary = model.summary(wrap(X), y, weights, errors=problem.errors, clusters=clusters, **more)
    if summary.inference.errors is None:
        return summary, None
    more = {name: own[asked] for name, own in more.items()}
    return summary, model.predict(wrap(X[asked]), interval=0.9, summary=summary, **more)


def _by_table(problem, asked, folder):
    columns = {f"x{at}": own for at, own in enumerate(problem.numbers.T)}
    columns |= {} if problem.levels is None else {"level": [f"L{own}" for own in problem.levels]}
    terms, roles = " + ".join(columns), {"weights": problem.weights, "offset": problem.offset}
    roles = {name: own for name, own in roles.items() if own is not None}
    source = frame = pl.DataFrame(columns | roles | {"group": problem.groups, "y": problem.y})
    options = {name: name for name in roles} | {"loss": problem.loss, "solver": problem.solver}
    options |= {"errors": problem.errors.replace("cluster", "cluster:group"), "drop": "group"}
    options |= {"formula": f"y ~ {terms}"} if problem.route == "formula" else {"target": "y"}
    if problem.route != "frame":
        source = [folder / f"{at}.parquet" for at in range(3)]
        for path, part in zip(source, frame.iter_slices(len(frame) // 3 + 1), strict=True):
            part.write_parquet(path)
    with mock.patch("steepest.design.kept.MEMORY_BYTES", 1 << 26 if source is frame else 0):
        model = steepest.fit(source, fit_intercept=problem.intercept, **options)
    if model.inference.errors is None:
        return model.summary(), None
    model.save(folder / "model.json")
    return model.summary(), steepest.load(folder / "model.json").predict(frame[asked], interval=0.9)


def _half_widths(problem, bounds, df):
    """In standard errors of the linear predictor, and how coarsely the bounds give that."""
    link = {"squared": np.asarray, "poisson": np.log, "logistic": stats.logistic.ppf}[problem.loss]
    low, high = link(bounds.mean_lower), link(bounds.mean_upper)
    grain = 1e-15 * (
        1 / (1 - bounds.mean_upper) if problem.loss == "logistic" else np.abs(high) + np.abs(low)
    )
    widths = np.where(np.isinf(low) | np.isinf(high), np.inf, high - low)
    return widths / 2 / (stats.norm if df is None else stats.t(df)).ppf(0.95), grain


def judge(seed, folder):
    """ "right", "undefined" (and said so), or what is wrong."""
    problem = draw(seed)
    asked = np.flatnonzero(problem.live)[:5]
    with warnings.catch_warnings(action="ignore"):
        by_table = problem.route in ROUTES[-3:]
        summary, bounds = _by_table(problem, asked, folder) if by_table else _by_estimator(problem, asked)
        if bounds is None:
            excused = any(why in note for note in summary.notes for why in ("no optimum", "one cluster"))
            return "undefined" if excused else f"no errors: {summary.notes}"
        if (expected := answer(problem, summary.estimates, asked)) is None:
            return "undefined" if np.isnan(summary.std_errors).any() else "errors for dependent columns"
        halves, grain = _half_widths(problem, bounds, expected.df)
    found, grain = np.append(summary.std_errors, halves), np.append(0 * summary.estimates, grain)
    lacking, tolerance = np.isnan(found), 1e-7 + expected.slack
    if (expected.must_lack & ~lacking).any():
        return f"meaningless errors at {np.flatnonzero(expected.must_lack & ~lacking)}"
    if (lacking & ~expected.may_lack).any() and expected.slack < 1e-4:  # Else the noise is all but rounding.
        return f"withheld errors at {np.flatnonzero(lacking & ~expected.may_lack)}"
    judged = ~lacking & ~np.isinf(found)
    gap = (np.abs(found - expected.errors)[judged] - grain[judged]) / expected.usual[judged]
    if (gap > tolerance).any():
        return f"errors off by {gap.max():.1e} at {np.flatnonzero(judged)[gap > tolerance]}"
    if summary.inference.df != expected.df:
        return f"{summary.inference.df} degrees of freedom, not {expected.df}"
    own = summary.statistics
    deviance = own.get("total_deviance") or own["residual_error"] ** 2 * own["df_residual"]
    return "right" if abs(deviance / expected.deviance - 1) < tolerance else f"deviance {deviance}"
