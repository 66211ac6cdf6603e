"""A formula that is fixed by its fit, and makes the features of any rows ever after."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product as every
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.blocks import Block
from steepest.errors import InputError
from steepest.formulas.coding import Product
from steepest.formulas.expressions import Expression, Scope
from steepest.formulas.response import Response
from steepest.tables.design import Category, Design, Surprises
from steepest.tables.indicators import without_gaps
from steepest.tables.names import listing
from steepest.tables.rows import Rows

Learnt = Mapping[str, Sequence[float]]
Mend = Callable[[Expression, list[ndarray]], list[ndarray]]
"""Deals with the values of a factor that are not finite."""


class Axis(NamedTuple):
    """A category within a product."""

    category: Category
    kept: ndarray
    """The levels that have a feature."""


class Term(NamedTuple):
    names: list[str]
    numbers: list[Expression]
    axes: list[Axis]
    omitted: str | None = None
    """For a category on its own: the name that its baseline would have."""


class Recall:
    """Gives a transform the means that the fit learnt for it."""

    def __init__(self, learnt: Learnt, key: str) -> None:
        self.learnt, self.key, self.rows = learnt, key, learnt["rows"][0]

    def __call__(self, step: str, values: Callable[[], Sequence[ndarray]]) -> Sequence[float]:
        return self.learnt[f"{self.key}: {step}"]


@dataclass(frozen=True, eq=False)
class Formula:
    """It stands in for its design. Products of numbers are dense; those with a category stay sparse."""

    text: str
    design: Design
    """Of the columns that it reads."""
    response: Response
    products: tuple[Product, ...]
    learnt: Learnt

    @cached_property
    def _categories(self) -> dict[str | None, Category]:
        return {term.column: term for term in self.design.categories}

    @cached_property
    def baselines(self) -> dict[str, str]:
        """Of the categories that lack a feature for theirs somewhere."""
        factors = [pair for own in self.products for pair in zip(*own, strict=True)]
        chosen = {own.columns[0]: own.base for own, _ in factors if own.base is not None}
        for column, level in chosen.items():
            if level not in (levels := self._categories[column].levels):
                raise InputError(f"{column!r} has no level {level!r}. Its levels are {listing(levels)}.")
        reduced = {factor.column for factor, full in factors if not full}
        return {
            term.column: chosen.get(term.column, term.levels[0])
            for term in self.design.categories
            if term.column in reduced
        }

    def width_of(self, product: Product) -> int:
        """How many features it makes, without making them."""
        return math.prod(
            len(own.levels) - (not full)
            if (own := self._categories.get(factor.column))
            else len(factor.names)
            for factor, full in zip(*product, strict=True)
        )

    @cached_property
    def terms(self) -> list[Term]:
        """In the formula's order, and then the indicators of missing numbers."""
        flags = [Term(number.names[1:], [], []) for number in self.design.numbers if number.flagged]
        return [*map(self._term, self.products), *flags]

    def _term(self, product: Product) -> Term:
        numbers, axes, labels, baseline = [], [], {}, None
        for factor, full in zip(*product, strict=True):
            if category := self._categories.get(factor.column):
                base = None if full else self.baselines[category.column]
                axes.append(Axis(category, np.flatnonzero([level != base for level in category.levels])))
                labels[factor] = [f"{factor.column}[{level}]" for level in category.levels if level != base]
                baseline = None if full or len(product.factors) > 1 else f"{factor.column}[{base}]"
            else:
                numbers.append(factor)
        labels |= {factor: factor.names for factor in numbers}
        places = [list(labels).index(factor) for factor in product.factors]
        names = [":".join(parts[at] for at in places) for parts in every(*labels.values())]
        return Term(names, numbers, axes, baseline)

    @cached_property
    def _dense(self) -> list[Term]:
        return [term for term in self.terms if term.numbers and not term.axes]

    @cached_property
    def _sparse(self) -> list[Term]:
        return [term for term in self.terms if term.axes]

    @cached_property
    def _flags(self) -> list[Term]:
        return self.terms[len(self.products) :]

    @cached_property
    def names(self) -> list[str]:
        """Of a block's columns."""
        return [name for term in (*self._dense, *self._flags, *self._sparse) for name in term.names]

    @cached_property
    def dense(self) -> int:
        return sum(len(term.names) for term in self._dense)

    @property
    def entries(self) -> int:
        """At most how many sparse values a row has."""
        return len(self._flags) + sum(map(_depth, self._sparse))

    def with_averages(self, values: ndarray) -> ndarray:
        """Values by column (along the first axis), with one more level, the average, in each category."""
        at = self.dense + len(self._flags)
        parts = [values[:at]]
        for term in self._sparse:
            sizes = [axis.kept.size for axis in term.axes]
            grid = values[at : at + len(term.names)].reshape(*sizes, _depth(term), *values.shape[1:])
            for place, (category, kept) in enumerate(term.axes):
                average = (np.moveaxis(grid, place, -1) * np.array(category.shares)[kept]).sum(axis=-1)
                grid = np.concatenate([grid, np.expand_dims(average, place)], axis=place)
            parts.append(grid.reshape(math.prod(grid.shape[: len(sizes) + 1]), *values.shape[1:]))
            at += len(term.names)
        return np.concatenate(parts)

    def rivals(self) -> list[ndarray]:
        """Groups of the columns of `with_averages`, of which no row has two."""
        at, groups = self.dense + len(self._flags), []
        for term in self._sparse:
            end = at + _depth(term) * math.prod(axis.kept.size + 1 for axis in term.axes)
            groups.append(np.arange(at, end, _depth(term)))
            at = end
        return groups

    def block(self, rows: Rows, surprises: Surprises) -> Block:
        """Encode new rows, with the columns of `with_averages`."""
        raw, gaps = self.design.block(rows, surprises), rows.typed.gaps

        def mend(factor: Expression, values: list[ndarray]) -> list[ndarray]:
            """A factor may be undefined only at the mean that stands in for a missing number."""
            wrong, places = ~np.isfinite(sum(values)), [self._places[column] for column in factor.columns]
            filled = np.any([np.zeros(len(raw), bool), *(gaps[at] for at in places if at in gaps)], axis=0)
            refuse_undefined(rows, wrong & ~filled, factor, self.scope(raw))
            means = self.learnt[f"{factor.text}: values"]
            return [np.where(wrong, mean, own) for mean, own in zip(means, values, strict=True)]

        return self.expand(raw, mend, averages=True)

    def scope(self, raw: Block) -> Scope:
        """Of a block of the design's columns."""
        places, target = self._places, self.design.target.column

        def column(name: str) -> ndarray:
            return np.ascontiguousarray(raw.y[:, 0] if name == target else raw.dense[:, places[name]])

        return Scope(column, lambda key: Recall(self.learnt, key))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term.column: at for at, term in enumerate(self.design.numbers)}

    def expand(self, raw: Block, mend: Mend | None = None, averages: bool = False) -> Block:
        """From the design's columns to the formula's."""
        scope, known = self.scope(raw), {}

        def features(numbers: list[Expression]) -> list[ndarray]:
            for factor in numbers:
                if factor not in known:
                    own = factor.values(scope)
                    known[factor] = own if mend is None or np.isfinite(own).all() else mend(factor, own)
            return [
                reduce(np.multiply, parts or (np.ones(1),))
                for parts in every(*(known[own] for own in numbers))
            ]

        dense = np.empty((len(raw), self.dense), order="F")
        for at, feature in enumerate(own for term in self._dense for own in features(term.numbers)):
            dense[:, at] = feature
        flagged, codes = self._decode(raw)
        columns, values = np.empty((len(raw), self.entries), np.int32), np.ones((len(raw), self.entries))
        slot = width = len(self._flags)
        columns[:, :slot] = np.where(flagged.T, np.arange(slot), -1)
        for term in self._sparse:
            cell, absent, cells = np.zeros(len(raw), np.int32), np.zeros(len(raw), bool), 1
            for category, kept in term.axes:
                places = np.full(len(category.levels) + 1, -1, np.int32)
                places[kept], places[-1] = np.arange(kept.size), kept.size
                place, size = places.take(codes[category.column]), kept.size + averages
                cell, absent, cells = cell * size + place, absent | (place < 0), cells * size
            for at, feature in enumerate(features(term.numbers)):
                columns[:, slot] = np.where(absent, -1, width + cell * _depth(term) + at)
                values[:, slot], slot = feature, slot + 1
            width += cells * _depth(term)
        starts = np.arange(len(raw) + 1, dtype=np.int32) * slot
        sparse = without_gaps(values.ravel(), columns.ravel(), starts, width) if width else None
        return replace(raw, dense=dense, sparse=sparse, y=self.response.expression.values(scope)[0][:, None])

    def _decode(self, raw: Block) -> tuple[ndarray, dict[str, ndarray]]:
        """Which numbers were missing, and each category's levels, in which the average comes last."""
        count, categories = len(self._flags), self.design.categories
        table = np.zeros((count + len(categories), len(raw)), np.int32)
        if raw.sparse:
            (owners, codes), (_, columns, starts, _) = self._meanings, raw.sparse.trimmed()
            places = (owners * np.intp(len(raw))).take(columns) + np.repeat(
                np.arange(len(raw)), np.diff(starts)
            )
            table.ravel()[places] = codes.take(columns)
        return table[:count], {term.column: own for term, own in zip(categories, table[count:], strict=True)}

    @cached_property
    def _meanings(self) -> ndarray:
        """For each sparse column of the design: its indicator or category, and its code there."""
        count, sizes = len(self._flags), [len(term.levels) for term in self.design.categories]
        pairs = [(at, 1) for at in range(count)]
        pairs += [(at, code) for at, size in enumerate(sizes, count) for code in range(1, size)]
        return np.array([*pairs, *enumerate(sizes, count)], np.int32).T


def refuse_undefined(rows: Rows, wrong: ndarray, factor: Expression, scope: Scope) -> None:
    def message(at: int) -> str:
        given = " and ".join(f"{name!r} is {scope.column(name)[at]:g}" for name in factor.columns)
        return (
            f"the formula's {factor.text} is not a finite number where {given}. "
            "Change the formula (log1p takes 0), or name the value as missing with --na."
        )

    rows.refuse(wrong, factor.columns[0], message)


def _depth(term: Term) -> int:
    """Its features for one combination of levels."""
    return math.prod(len(factor.names) for factor in term.numbers)
