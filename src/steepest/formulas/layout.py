"""The features that a formula makes: their names, and their order in a block."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from itertools import product as every
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.design.encoding import Category, Design
from steepest.errors import InputError
from steepest.formulas.coding import Product
from steepest.formulas.expressions import Expression
from steepest.readers.names import listing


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
    depth: int = 1
    """Its features for one combination of levels."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Products of numbers are dense; those with a category stay sparse."""

    design: Design
    """Of the columns that the formula reads."""
    products: tuple[Product, ...]

    @lazy
    def _categories(self) -> dict[str | None, Category]:
        return {term.column: term for term in self.design.categories}

    @lazy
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

    def names_of(self, factor: Expression) -> list[str]:
        return factor.names

    def width_of(self, product: Product) -> int:
        """How many features it makes, without making them."""
        return math.prod(
            len(own.levels) - (not full)
            if (own := self._categories.get(factor.column))
            else len(self.names_of(factor))
            for factor, full in zip(*product, strict=True)
        )

    @lazy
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
        labels |= {factor: self.names_of(factor) for factor in numbers}
        places = [list(labels).index(factor) for factor in product.factors]
        names = [":".join(parts[at] for at in places) for parts in every(*labels.values())]
        return Term(names, numbers, axes, baseline, math.prod(len(labels[own]) for own in numbers))

    @lazy
    def dense_terms(self) -> list[Term]:
        return [term for term in self.terms if term.numbers and not term.axes]

    @lazy
    def sparse_terms(self) -> list[Term]:
        return [term for term in self.terms if term.axes]

    @lazy
    def flags(self) -> list[Term]:
        return self.terms[len(self.products) :]

    @lazy
    def names(self) -> list[str]:
        """Of a block's columns."""
        return [name for term in (*self.dense_terms, *self.flags, *self.sparse_terms) for name in term.names]

    @lazy
    def dense(self) -> int:
        return sum(len(term.names) for term in self.dense_terms)

    @property
    def spline_names(self) -> frozenset[str]:
        terms = (term for term in self.terms if any(factor.spline for factor in term.numbers))
        return frozenset(name for term in terms for name in term.names)

    @property
    def entries(self) -> int:
        """At most how many sparse values a row has."""
        return len(self.flags) + sum(term.depth for term in self.sparse_terms)

    @property
    def indicators(self) -> tuple[range, ...]:
        """The columns of each term that has no number in it."""
        terms = (*self.flags, *self.sparse_terms)
        spans = pairwise(accumulate((len(term.names) for term in terms), initial=self.dense))
        return tuple(range(*span) for term, span in zip(terms, spans, strict=True) if not term.numbers)

    def dispensable(self) -> ndarray:
        """The columns in the order in which dependent ones are left out.

        Interactions go before main effects, numbers before levels, a stated baseline before other levels, and
        otherwise later columns first.
        """
        stated = {
            own.column: own.base
            for product in self.products
            for own in product.factors
            if own.base is not None
        }
        keys: dict[str, tuple] = {}
        for term in self.terms:
            levels = (
                [axis.category.levels[at] == stated.get(axis.category.column) for at in axis.kept]
                for axis in term.axes
            )
            for name, (*bases, _) in zip(term.names, every(*levels, range(term.depth)), strict=True):
                keys[name] = len(term.axes) + len(term.numbers), bool(term.numbers), sum(bases), len(keys)
        return np.array(sorted(range(len(keys)), key=lambda at: keys[self.names[at]], reverse=True), np.intp)

    def with_averages(self, values: ndarray) -> ndarray:
        """Values by column (along the first axis), with one more level, the average, in each category."""
        at = self.dense + len(self.flags)
        parts = [values[:at]]
        for term in self.sparse_terms:
            sizes = [axis.kept.size for axis in term.axes]
            grid = values[at : at + len(term.names)].reshape(*sizes, term.depth, *values.shape[1:])
            for place, (category, kept) in enumerate(term.axes):
                average = (np.moveaxis(grid, place, -1) * np.array(category.shares)[kept]).sum(axis=-1)
                grid = np.concatenate([grid, np.expand_dims(average, place)], axis=place)
            parts.append(grid.reshape(math.prod(grid.shape[: len(sizes) + 1]), *values.shape[1:]))
            at += len(term.names)
        return np.concatenate(parts)

    def fitted_columns(self) -> ndarray:
        """Those among the columns of `with_averages` that are no average."""
        parts = [np.ones(self.dense + len(self.flags), bool)]
        for term in self.sparse_terms:
            grid = np.ones([*(axis.kept.size for axis in term.axes), term.depth], bool)
            parts.append(np.pad(grid, [(0, 1)] * len(term.axes) + [(0, 0)]).ravel())
        return np.flatnonzero(np.concatenate(parts))

    def rivals(self) -> list[ndarray]:
        """Groups of the columns of `with_averages`, of which no row has two."""
        at, groups = self.dense + len(self.flags), []
        for term in self.sparse_terms:
            end = at + term.depth * math.prod(axis.kept.size + 1 for axis in term.axes)
            groups.append(np.arange(at, end, term.depth))
            at = end
        return groups
