"""How predictions answer to a change in one column, as sums over rows, with their gradients.

With the mean μ = f(η), a row's slope is f′·dη and its gradient in the parameters is f″·dη·x + f′·dx,
where dx is the derivative of its features.
A level's mean prediction has the gradient f′·x, at that level.
Vectors have a place for each column of `with_averages`, and then one for the intercept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.design.encoding import Category, Number
from steepest.model.record import Record

if TYPE_CHECKING:
    from steepest.formulas.encoder import Formula
    from steepest.formulas.expressions import Expression, Scope

_STEP = 1e-5
"""Of a central difference, relative to the number: about the cube root of the rounding."""


class Marginal(NamedTuple):
    """A total over rows."""

    name: str
    value: float
    gradient: ndarray
    direct: ndarray
    """The change in the features themselves, which shows what the effect rests on."""


def is_linear(model: Record) -> bool:
    """Whether predictions are the linear predictor."""
    return not (model.family.link.phrase or (model.formula and model.formula.response.goes_back))


def response(model: Record, eta: ndarray, bend: bool = False) -> tuple[ndarray, ndarray, Any]:
    """The prediction, its derivative in η and, if asked for, its second."""
    link, mean = model.family.link, model.family.link.inverse(eta)
    slope = link.slope(eta, mean)
    second = slope * link.bend(eta, mean) if bend else 0.0
    if model.formula and model.formula.response.goes_back:
        outer, curve = model.formula.response.slopes(mean)
        return model.formula.response.back(mean), outer * slope, curve * slope**2 + outer * second
    return mean, slope, second


def _transposed(block: Block, values: ndarray) -> ndarray:
    """values·X, for a vector or for several as rows."""
    sparse = [values @ block.sparse.to_scipy()] if block.sparse else []
    return np.concatenate([values @ block.dense, *sparse], axis=-1)


def _times(block: Block, coef: ndarray) -> ndarray:
    dense = block.dense.shape[1]
    return block.dense @ coef[:dense] + (block.sparse.to_scipy() @ coef[dense:] if block.sparse else 0.0)


@dataclass(frozen=True, eq=False)
class Observed:
    """Some rows as they are."""

    model: Record
    block: Block
    raw: Callable[[], Block]
    """Of the design's columns, where a formula made the block."""

    @property
    def coef(self) -> ndarray:
        return self.model.for_new_rows.coef[0]

    @lazy
    def weights(self) -> ndarray:
        return self.block.row_weights()

    @lazy
    def eta(self) -> ndarray:
        return self.model.for_new_rows.linear_predictor(self.block)[0]

    @lazy
    def slopes(self) -> tuple[ndarray, ndarray]:
        """w·f′ and w·f″."""
        _, first, second = response(self.model, self.eta, bend=True)
        return self.weights * first, self.weights * second

    def total(self, values: ndarray) -> ndarray:
        """Σ value·x."""
        return np.append(_transposed(self.block, values), values.sum())

    @lazy
    def scope(self) -> Scope:
        assert self.model.formula
        return self.model.formula.scope(self.raw())

    @lazy
    def codes(self) -> dict[str, ndarray]:
        assert self.model.formula
        return self.model.formula.decode(self.raw())[1]

    def values_in(self, scope: Scope, factor: Expression) -> list[ndarray]:
        """As in predictions, a factor is its mean where a missing number's stand-in leaves it undefined."""
        assert self.model.formula
        values = factor.values(scope)
        if (wrong := ~np.isfinite(sum(values))).any() and scope is self.scope:
            means = self.model.formula.learnt[f"{factor.text}: values"]
            return [np.where(wrong, mean, own) for mean, own in zip(means, values, strict=True)]
        return values

    @lazy
    def values(self) -> Callable[[Expression], list[ndarray]]:
        return cache(partial(self.values_in, self.scope))

    def with_number(self, column: str, values: ndarray) -> Scope:
        number = self.scope.number
        return self.scope._replace(number=lambda name: values if name == column else number(name))


class Change(Protocol):
    def sums(self, rows: Observed) -> ndarray:
        """Those of several blocks add up."""

    def effects(self, sums: ndarray, coef: ndarray, weight: float) -> Iterator[Marginal]: ...


def _unit(size: int, place: int) -> ndarray:
    """All 0 for the place −1, which is a baseline's."""
    return (np.arange(size) == place) * 1.0


@dataclass(frozen=True, eq=False)
class PlainSlopes:
    """Of all the numbers that are features as they stand, and in no other term. They share their sums."""

    places: Mapping[str, int]

    def sums(self, rows: Observed) -> ndarray:
        first, second = rows.slopes
        return np.append(rows.total(second), first.sum())

    def effects(self, sums: ndarray, coef: ndarray, weight: float) -> Iterator[Marginal]:
        for name, place in self.places.items():
            direct = _unit(sums.size - 1, place)
            yield Marginal(name, coef[place] * sums[-1], coef[place] * sums[:-1] + sums[-1] * direct, direct)


@dataclass(frozen=True, eq=False)
class PlainLevels:
    """Of a category, or a number that is 0 or 1, in no other term. The first level is the baseline."""

    names: Sequence[str]
    places: ndarray
    """Of each level's column, or −1."""
    span: slice
    """All its columns but the average's."""
    average: int
    """That one, or −1."""
    is_linear: bool

    def _others(self, width: int) -> ndarray:
        return np.setdiff1d(np.arange(width), np.r_[self.span, self.average])

    def sums(self, rows: Observed) -> ndarray:
        """For each level: the prediction, the gradient in the other columns, and that in the intercept."""
        block, dense, others = rows.block, rows.block.dense.shape[1], self._others(rows.coef.size)
        is_number = self.span.start < dense
        if is_number and not np.isin(block.dense[:, self.span.start], (0, 1)).all():
            return np.full((1, 1), np.nan)
        if self.is_linear:
            return np.zeros((1, 1))
        own = rows.coef.copy()
        own[others] = 0
        eta, shifts = rows.eta - _times(block, own), np.append(rows.coef, 0.0)[self.places]
        sparse = block.sparse.to_scipy()[:, others[others >= dense] - dense] if block.sparse else None
        found, height = np.zeros((shifts.size, others.size + 2)), max(256, CACHED_CELLS // shifts.size)
        kept = others[others < dense]
        for at in block.spans(height):
            mean, slope, _ = response(rows.model, eta[at] + shifts[:, None])
            slope = slope * rows.weights[at]
            found[:, 0] += mean @ rows.weights[at]
            found[:, -1] += slope.sum(axis=1)
            found[:, 1 : 1 + kept.size] += (slope @ block.dense[at])[:, kept]
            if sparse is not None and sparse.nnz:
                found[:, 1 + kept.size : -1] += slope @ sparse[at]
        return found

    def effects(self, sums: ndarray, coef: ndarray, weight: float) -> Iterator[Marginal]:
        if np.isnan(sums).all():
            return
        others, base = np.append(self._others(coef.size), -1), _unit(coef.size + 1, self.places[0])
        for level, name in enumerate(self.names, 1):
            own = _unit(coef.size + 1, self.places[level])
            if self.is_linear:
                yield Marginal(name, weight * (own - base)[:-1] @ coef, weight * (own - base), own - base)
                continue
            gradient = sums[level, -1] * own - sums[0, -1] * base
            gradient[others] = sums[level, 1:] - sums[0, 1:]
            yield Marginal(name, sums[level, 0] - sums[0, 0], gradient, own - base)


@dataclass(frozen=True, eq=False)
class Part:
    """The terms of a formula that have some factors, and their places among all its columns."""

    formula: Formula
    places: ndarray

    @classmethod
    def of(cls, whole: Formula, factors: Sequence[Expression]) -> Part:
        return cls(*whole.terms_with(factors))

    def features(
        self, rows: Observed, given: Mapping[Expression, list[ndarray]], codes: Mapping[str, ndarray]
    ) -> Block:
        def values(factor: Expression) -> list[ndarray]:
            return given[factor] if factor in given else rows.values(factor)

        flagged = np.zeros((len(self.formula.flags), len(rows.block)))
        codes = {**(rows.codes if self.formula.sparse_terms else {}), **codes}
        return self.formula.assemble(replace(rows.block, offset=None), values, flagged, codes, averages=True)

    def predictor(self, rows: Observed, features: Block) -> ndarray:
        return _times(features, rows.coef[self.places]) + (
            0.0 if features.offset is None else features.offset
        )

    def total(self, rows: Observed, features: Block, values: ndarray) -> ndarray:
        found = np.zeros(rows.coef.size + 1)
        found[self.places] = _transposed(features, values)
        return found


@dataclass(frozen=True, eq=False)
class Slope:
    """Of a number, through every factor that uses it.

    A term is linear in each, so the product rule is exact.
    """

    number: Number
    parts: Mapping[Expression, Part]

    def sums(self, rows: Observed) -> ndarray:
        (first, second), change, sums = (
            rows.slopes,
            np.zeros(len(rows.block)),
            np.zeros((2, rows.coef.size + 1)),
        )
        for factor, part in self.parts.items():
            features = part.features(rows, {factor: self._derivative(rows, factor)}, {})
            change += part.predictor(rows, features)
            sums += [part.total(rows, features, own) for own in (first, rows.weights)]
        return np.concatenate([[first @ change], sums[0] + rows.total(second * change), sums[1]])

    def _derivative(self, rows: Observed, factor: Expression) -> list[ndarray]:
        x = rows.scope.number(self.number.column)
        if factor.column is not None:
            return [np.ones(x.size)]
        low, high = self.number.span or (x.min(), x.max())
        width = high - low or 1.0

        def differences(step: ndarray) -> list[ndarray]:
            step, here = np.maximum(step, 4 * np.spacing(np.abs(x))), np.array(rows.values(factor))
            return [
                (np.array(factor.values(rows.with_number(self.number.column, own))) - here) / (own - x)
                for own in (x + step, x - step)
            ]

        ahead, behind = differences(step := _STEP * np.clip(np.abs(x), 1e-3 * width, width))
        # Near 0 a step in proportion to x would be lost in rounding, but log(x) and the like need one.
        bent = ~(np.abs(ahead - behind) <= 1e-4 * np.abs(ahead)) & (x != 0) & (step > _STEP * np.abs(x))
        if bent.any():
            ahead, behind = np.where(bent, differences(_STEP * np.abs(x)), [ahead, behind])
        # At a jump, as of floor(x), the slope is that of the side which does not cross it.
        gentle = np.where(np.abs(ahead) < np.abs(behind), ahead, behind)
        return list(np.where(np.abs(ahead - behind) > 100 * np.abs(gentle), gentle, (ahead + behind) / 2))

    def effects(self, sums: ndarray, coef: ndarray, weight: float) -> Iterator[Marginal]:
        yield Marginal(self.number.column, sums[0], *sums[1:].reshape(2, -1))


@dataclass(frozen=True, eq=False)
class Levels:
    """Of a category, a number that is 0 or 1, or a condition, through every term that uses it."""

    names: Sequence[str]
    subject: Category | Number | Expression
    levels: Sequence[int]
    """The baseline first."""
    factors: Sequence[Expression]
    part: Part

    def _features(self, rows: Observed, level: int) -> Block:
        subject, count, codes = self.subject, len(rows.block), {}
        if isinstance(subject, Category):
            codes[subject.column], labels = np.full(count, level, np.int32), rows.scope.labels
            scope = rows.scope._replace(
                labels=lambda name: (subject.levels, codes[name]) if name in codes else labels(name)
            )
        elif isinstance(subject, Number):
            scope = rows.with_number(subject.column, np.full(count, float(level)))
        else:
            return self.part.features(rows, {subject: [np.full(count, float(level))]}, {})
        given = {own: rows.values_in(scope, own) for own in self.factors if own.column not in codes}
        return self.part.features(rows, given, codes)

    def sums(self, rows: Observed) -> ndarray:
        if (
            isinstance(self.subject, Number)
            and not np.isin(rows.scope.number(self.subject.column), (0, 1)).all()
        ):
            return np.full((1, 1), np.nan)
        part, found = self.part, []
        eta = rows.eta - part.predictor(rows, part.features(rows, {}, {}))
        changed = np.delete(part.places, part.formula.dense + np.arange(len(part.formula.flags)))
        for level in self.levels:
            features = self._features(rows, level)
            mean, slope, _ = response(rows.model, eta + part.predictor(rows, features))
            gradient = rows.total(slope := slope * rows.weights)
            gradient[changed] = part.total(rows, features, slope)[changed]
            found.append(
                np.concatenate([[mean @ rows.weights], gradient, part.total(rows, features, rows.weights)])
            )
        return np.array(found)

    def effects(self, sums: ndarray, coef: ndarray, weight: float) -> Iterator[Marginal]:
        for name, own in zip(self.names, sums[1:] - sums[0], strict=False):
            if not np.isnan(own).all():
                yield Marginal(name, own[0], *own[1:].reshape(2, -1))
