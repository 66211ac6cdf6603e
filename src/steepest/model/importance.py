"""What each column of a table explains, and how predictions follow it. Both come from a sample of rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse

from steepest.data.blocks import Block, Sparse
from steepest.design.effect_levels import key_name
from steepest.design.encoding import Category, Number
from steepest.formulas.expressions import Expression
from steepest.inference.distributions import critical_value
from steepest.model.record import Record

_MOST_FEATURES = 1000
"""Past this, the widest terms enter only as what they add to the prediction, and the weakest not at all."""
_RIDGE = 1e-9
_TWINS = 1e-3
"""Columns that repeat each other have no unique share, yet must rank above noise."""
_POINTS, _MOST_LEVELS, _CELLS = 40, 12, 30_000


class Share(NamedTuple):
    """Of the variance of the linear predictor."""

    column: str
    alone: float
    """What this column accounts for by itself."""
    unique: float
    """What no other column could make up for."""
    is_cancelled: bool
    """Whether its own effect is many times the whole, since a near twin has the opposite one."""

    @property
    def rank(self) -> float:
        return (self.alone + self.unique) * (
            self.unique + self.alone * (0.5 if self.is_cancelled else _TWINS)
        )


class Profile(NamedTuple):
    """Predictions as one column varies and the others stay as they are, averaged on the link's scale."""

    column: str
    at: ndarray | list[str]
    """Numbers, or the most common levels."""
    means: ndarray
    """Classes, or one row, × `at`."""
    band: ndarray
    """Lower and upper bounds, or NaN. They allow for the error of the distance from the average row."""
    is_date: bool = False
    others: int = 0
    """Levels that are not shown."""


def features_of(model: Record, raw: Block) -> Block:
    """From rows as the design encodes them to those that `for_new_rows` takes."""
    if (formula := model.formula) is None:
        return raw

    def mend(factor: Expression, values: list[ndarray]) -> list[ndarray]:
        means = formula.learnt[f"{factor.text}: values"]
        return [np.where(np.isfinite(own), own, mean) for mean, own in zip(means, values, strict=True)]

    return formula.expand(raw, mend, averages=True)


def _fitted_columns(model: Record) -> ndarray:
    return model.formula.fitted_columns() if model.formula else np.arange(len(model.encoder.names))


def _terms(model: Record) -> list[tuple[set[str], ndarray]]:
    """The table's columns that each term reads, and its features."""
    places, found = dict(zip(model.encoder.names, _fitted_columns(model), strict=True)), []
    left_out = set(model.left_out)
    if formula := model.formula:
        sources = [
            {column for own in product.factors for column in own.columns} for product in formula.products
        ]
        sources += [{own.column} for own in model.design.numbers if own.flagged]
    else:
        sources = [{own.column} for own in model.design.terms]
    for columns, term in zip(sources, model.encoder.terms, strict=True):
        own = [places[name] for name in term.names if name not in left_out]
        found.append((columns, np.array(own, np.intp)))
    return found


def shares(model: Record, raw: Block) -> list[Share]:
    """Of the columns and absorbed effects that matter, with those first whose two shares are both large."""
    if model.design.pairs:
        return []
    block, coef = features_of(model, raw), model.for_new_rows.coef
    coef = coef - coef.mean(axis=0) * (len(coef) > 1)
    X = sparse.hstack(
        [sparse.csr_array(block.dense), *([block.sparse.to_scipy()] if block.sparse else [])]
    ).tocsc()
    sizes = np.abs(coef).sum(axis=0) * np.sqrt(np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0))
    terms = [own for own in _terms(model) if coef[:, own[1]].any()]
    terms = sorted(terms, key=lambda own: -sizes[own[1]].sum())[:_MOST_FEATURES]
    parts, owners, weights = list[ndarray](), list[set[str]](), list[ndarray]()
    for columns, places in sorted(terms, key=lambda own: own[1].size):
        own, whole = X[:, places], len(owners) + places.size <= _MOST_FEATURES
        parts.append(own.toarray() if whole else own @ coef[:, places].T)
        weights.append(coef[:, places].T if whole else np.eye(len(coef)))
        owners += [columns] * parts[-1].shape[1]
    for at, effect in enumerate(model.absorbed):
        parts.append(effect.of(block, at)[:, None])
        weights.append(np.ones((1, 1)))
        owners.append({effect.levels.name})
    if not parts:
        return []
    Z, w = np.hstack(parts), block.row_weights() / block.row_weights().sum()
    Z = (Z - Z[0] - w @ (Z - Z[0])) * np.sqrt(w)[:, None]
    spread = np.linalg.norm(Z, axis=0)
    Z, beta = Z / np.where(spread > 0, spread, 1), np.vstack(weights) * spread[:, None]
    gram = Z.T @ Z + _RIDGE * np.eye(len(owners))
    inverse, moments = linalg.cho_solve(linalg.cho_factor(gram), np.eye(len(gram))), gram @ beta
    if not (total := np.vdot(beta, moments)) > 0:
        return []

    def form(matrix: ndarray, values: ndarray, own: Sequence[int]) -> float:
        return float(np.vdot(values[own], np.linalg.solve(matrix[np.ix_(own, own)], values[own])) / total)

    found = []
    for column in dict.fromkeys(column for own in owners for column in sorted(own)):
        every = [at for at, own in enumerate(owners) if column in own]
        main = [at for at in every if len(owners[at]) == 1]
        is_cancelled = np.vdot(beta[every], gram[np.ix_(every, every)] @ beta[every]) > 10 * total
        alone = form(gram, moments, main) if main else 0.0
        found.append(Share(column, alone, form(inverse, beta, every), bool(is_cancelled)))
    return sorted(found, key=lambda own: -own.rank)


def profile(model: Record, raw: Block, column: str, level: float = 0.95) -> Profile:
    few = raw.slice(0, max(200, _CELLS * len(raw) // max(1, raw.cells)))
    w, fitted = few.row_weights() / few.row_weights().sum(), model.for_new_rows

    def average(rows: Block) -> ndarray:
        own = features_of(model, rows)
        return np.append(w @ own.dense, w @ own.sparse.to_scipy() if own.sparse else [])

    centre = fitted.linear_predictor(features_of(model, few)) @ w
    for place, effect in enumerate(model.absorbed):
        if effect.levels.name == column:
            codes, counts = np.unique(
                effect.levels.index.find(raw.extras[key_name(place)]), return_counts=True
            )
            codes = codes[np.argsort(-counts, kind="stable")]
            codes = np.sort(codes[(codes >= 0) & ~np.isin(codes, effect.separated)][:_MOST_LEVELS])
            means = _means(model, centre[:, None] + effect.values[codes] - effect.of(few, place) @ w)
            band, others = np.full((2, codes.size), np.nan), len(effect.levels) - codes.size
            return Profile(column, effect.levels.names(codes), means, band, others=others)
    term, others = next(own for own in model.design.terms if own.column == column), 0
    at: ndarray | list[str]
    if isinstance(term, Number):
        place = model.design.numbers.index(term)
        least, low, high, most = np.quantile(raw.dense[:, place], [0, 0.005, 0.995, 1])
        at = np.linspace(low, high, _POINTS) if low < high else np.linspace(least, most, _POINTS)
        changed = (_with_number(few, place, value) for value in at)
    else:
        assert isinstance(term, Category)
        codes = np.sort(np.argsort(np.negative(term.shares), kind="stable")[:_MOST_LEVELS])
        columns = model.design.rivals()[model.design.categories.index(term)] - model.design.dense
        at, others = [term.levels[code] for code in codes], len(term.levels) - codes.size
        changed = (_with_level(few, columns, code - term.baseline) for code in codes)
    steps = np.array(list(map(average, changed))) - average(few)
    eta = centre[:, None] + fitted.coef @ steps.T
    half = critical_value(level, model.inference.df) * _errors(model, steps)
    band = np.sort([_means(model, eta + way * half)[0] for way in (-1, 1)], axis=0)
    return Profile(column, at, _means(model, eta), band, term.kind.name == "date", others)


def _with_number(raw: Block, place: int, value: float) -> Block:
    dense = raw.dense.copy()
    dense[:, place] = value
    return replace(raw, dense=dense)


def _with_level(raw: Block, columns: ndarray, place: int) -> Block:
    """`place` is among the category's sparse columns, or −1 for its baseline."""
    assert raw.sparse
    rows, count = raw.sparse.to_scipy().copy(), len(raw) * (place >= 0)
    rows.data[np.isin(rows.indices, columns)] = 0
    new = sparse.csr_array((np.ones(count), (np.arange(count), np.full(count, columns[place]))), rows.shape)
    return replace(raw, sparse=Sparse.of(rows + new))


def _means(model: Record, eta: ndarray) -> ndarray:
    means = model.family.link.inverse(eta)
    return model.formula.response.back(means) if model.formula else means


def _errors(model: Record, steps: ndarray) -> ndarray:
    """Of the change in the linear predictor, for each of these changes in the features."""
    covariance = model.inference.covariance
    if covariance is None or len(covariance.root) != steps.shape[1] + 1:
        return np.full(len(steps), np.nan)
    own = steps[:, steps.shape[1] - covariance.own.size :] ** 2 @ covariance.own
    errors = np.sqrt(((steps @ covariance.root[:-1]) ** 2).sum(axis=1) + own)
    return np.where(np.abs(steps @ covariance.probe[:-1]).sum(axis=1) > 1e-6, np.nan, errors)
