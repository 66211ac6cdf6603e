"""A formula that is fixed by its fit, and makes the features of any rows ever after."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import chain
from itertools import product as every

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block, Sparse
from steepest.design.encoding import Surprises
from steepest.design.indicators import without_gaps
from steepest.formulas.expressions import Expression, Scope
from steepest.formulas.layout import Layout
from steepest.formulas.response import Response
from steepest.readers.cells import ABSENT
from steepest.readers.names import counted, listing
from steepest.readers.rows import Rows

Learnt = Mapping[str, Sequence[float]]
Mend = Callable[[Expression, list[ndarray]], list[ndarray]]
"""Deals with the values of a factor that are not finite."""


class Recall:
    """Gives a transform the means that the fit learnt for it."""

    def __init__(self, learnt: Learnt, key: str) -> None:
        self.learnt, self.key, self.rows = learnt, key, learnt["rows"][0]

    def __call__(self, step: str, values: Callable[[], Sequence[ndarray]]) -> Sequence[float]:
        return self.learnt[f"{self.key}: {step}"]


@dataclass(frozen=True, eq=False)
class Formula(Layout):
    """It stands in for its design."""

    text: str
    response: Response
    learnt: Learnt
    offsets: tuple[Expression, ...] = ()

    @lazy
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys(chain(*(product.factors for product in self.products), self.offsets)))

    def knots(self, factor: Expression) -> Sequence[float]:
        return self.learnt.get(f"{factor.text}: knots", ())

    def names_of(self, factor: Expression) -> list[str]:
        if factor.spline and (knots := self.knots(factor)):
            return factor.names[: factor.spline[0].least_df + len(knots) - 2]
        return factor.names

    def notes(self) -> list[str]:
        notes = self.response.notes()
        for factor in self.factors:
            if (count := len(self.names_of(factor))) < len(factor.names):
                notes.append(
                    f"{factor.text} makes {counted(count, 'feature')}, since tied knots were merged."
                )
        if blank := [own for own in self._compared if not ABSENT.isdisjoint(self._categories[own].levels)]:
            notes.append(
                f"In the formula's comparisons, a missing cell equals no other level: {listing(blank)}."
            )
        return notes

    @lazy
    def _compared(self) -> list[str]:
        """The categories that computed factors use."""
        columns = (column for factor in self.factors if factor.column is None for column in factor.columns)
        return [column for column in dict.fromkeys(columns) if column in self._categories]

    def block(self, rows: Rows, surprises: Surprises) -> Block:
        """Encode new rows, with the columns of `with_averages`."""
        raw, gaps = self.design.block(rows, surprises), rows.typed.gaps
        self._remark(self.scope(raw), surprises)

        def mend(factor: Expression, values: list[ndarray]) -> list[ndarray]:
            """A factor may be undefined only at the mean that stands in for a missing number."""
            wrong, places = ~np.isfinite(sum(values)), map(self._places.get, factor.columns)
            filled = np.any(
                [np.zeros(len(raw), bool), *(gaps[at] for at in places if at is not None and at in gaps)],
                axis=0,
            )
            refuse_undefined(rows, wrong & ~filled, factor, self.scope(raw))
            means = self.learnt[f"{factor.text}: values"]
            return [np.where(wrong, mean, own) for mean, own in zip(means, values, strict=True)]

        return self.expand(raw, mend, averages=True)

    def _remark(self, scope: Scope, surprises: Surprises) -> None:
        for factor in self.factors:
            if factor.spline:
                (x,), (low, *_, high) = factor.spline[1].values(scope), self.knots(factor)
                how = "in a straight line" if factor.spline[0].natural else "as its outermost polynomial"
                remark = f"Outside its knots, {low:g} to {high:g}, {factor.text} goes on {how}"
                surprises.remarks += Counter({remark: int(np.count_nonzero((x < low) | (x > high)))})
        for column in set(self._compared) - {factor.column for factor in self.factors}:
            remark = f"Levels of {column!r} that the fit never saw equal none that the formula names"
            surprises.remarks += Counter({remark: surprises.unseen.pop(column, 0)})

    def scope(self, raw: Block) -> Scope:
        """Of a block of the design's columns."""
        places, target = self._places, self.design.target.column

        def column(name: str) -> ndarray:
            return np.ascontiguousarray(raw.y[:, 0] if name == target else raw.dense[:, places[name]])

        decoded = cache(lambda: self.decode(raw)[1])

        def labels(name: str) -> tuple[Sequence[str], ndarray] | None:
            return (self._categories[name].levels, decoded()[name]) if name in self._categories else None

        return Scope(column, labels, lambda key: Recall(self.learnt, key))

    @lazy
    def _places(self) -> dict[str, int]:
        return {term.column: at for at, term in enumerate(self.design.numbers)}

    def expand(self, raw: Block, mend: Mend | None = None, averages: bool = False) -> Block:
        """From the design's columns to the formula's."""
        scope = self.scope(raw)

        @cache
        def values(factor: Expression) -> list[ndarray]:
            own = factor.values(scope)
            return own if mend is None or np.isfinite(own).all() else mend(factor, own)

        made = self.assemble(raw, values, *self.decode(raw), averages)
        return replace(made, y=self.response.expression.values(scope)[0][:, None])

    def terms_with(self, factors: Sequence[Expression]) -> tuple[Formula, ndarray]:
        """The formula of the terms that have any of these, and its columns among those of `with_averages`."""
        products = tuple(own for own in self.products if set(own.factors) & set(factors))
        part = replace(self, products=products, offsets=tuple(own for own in self.offsets if own in factors))
        vars(part)["baselines"] = self.baselines  # Other terms may have stated them.
        kept, places, at = {tuple(term.names) for term in part.terms}, list[int](), 0
        for term in (*self.dense_terms, *self.flags, *self.sparse_terms):
            width = term.depth * math.prod(axis.kept.size + 1 for axis in term.axes)
            places += range(at, at + width) if tuple(term.names) in kept else ()
            at += width
        return part, np.array(places, np.intp)

    def assemble(
        self,
        raw: Block,
        values: Callable[[Expression], list[ndarray]],
        flagged: ndarray,
        codes: Mapping[str, ndarray],
        averages: bool,
    ) -> Block:
        """These rows with the features that the factors' `values` make. The rest is as `decode` gives it."""

        def features(numbers: list[Expression]) -> list[ndarray]:
            return [reduce(np.multiply, parts or (np.ones(1),)) for parts in every(*map(values, numbers))]

        dense = np.empty((len(raw), self.dense), order="F")
        for at, feature in enumerate(own for term in self.dense_terms for own in features(term.numbers)):
            dense[:, at] = feature
        sparse = self._sparse(raw, features, flagged, codes, averages)
        offset = raw.offset
        for factor in self.offsets:
            offset = features([factor])[0] + (0 if offset is None else offset)
        return replace(raw, dense=dense, sparse=sparse, offset=offset)

    def _sparse(
        self,
        raw: Block,
        features: Callable[[list[Expression]], list[ndarray]],
        flagged: ndarray,
        codes: Mapping[str, ndarray],
        averages: bool,
    ) -> Sparse | None:
        columns, values = np.empty((len(raw), self.entries), np.int32), np.empty((len(raw), self.entries))
        slot = width = len(self.flags)
        columns[:, :slot], values[:, :slot] = np.arange(slot), flagged.T
        for term in self.sparse_terms:
            cell, present, cells = np.zeros(1, np.int32), np.ones(1, bool), 1
            for category, kept in term.axes:
                places = np.full(len(category.levels) + 1, -1, np.int32)
                places[kept], places[-1] = np.arange(kept.size), kept.size
                place, size = places.take(codes[category.column]), kept.size + averages
                cell, present, cells = cell * size + place, present & (place >= 0), cells * size
            first = cell * present * term.depth + width
            for at, feature in enumerate(features(term.numbers)):
                columns[:, slot], values[:, slot], slot = first + at, feature * present, slot + 1
            width += cells * term.depth
        starts = np.arange(len(raw) + 1, dtype=np.int32) * slot
        if not width:
            return None
        if averages:  # New rows are multiplied once, which is quicker than taking out their baselines' zeros.
            return Sparse(values.ravel(), columns.ravel(), starts, width)
        return without_gaps(
            values.ravel(), np.where(values == 0, np.int32(-1), columns).ravel(), starts, width
        )

    def decode(self, raw: Block) -> tuple[ndarray, dict[str, ndarray]]:
        """Which numbers were missing, and each category's levels, in which the average comes last."""
        count, categories = len(self.flags), self.design.categories
        table = np.zeros((count + len(categories), len(raw)), np.int32)
        if raw.sparse:
            (owners, codes), (_, columns, starts, _) = self._meanings, raw.sparse.trimmed()
            places = (owners * np.intp(len(raw))).take(columns) + np.repeat(
                np.arange(len(raw)), np.diff(starts)
            )
            table.ravel()[places] = codes.take(columns)
        return table[:count], {term.column: own for term, own in zip(categories, table[count:], strict=True)}

    @lazy
    def _meanings(self) -> ndarray:
        """For each sparse column of the design: its indicator or category, and its code there."""
        count, sizes = len(self.flags), [len(term.levels) for term in self.design.categories]
        pairs = [(at, 1) for at in range(count)]
        pairs += [(at, code) for at, size in enumerate(sizes, count) for code in range(1, size)]
        return np.array([*pairs, *enumerate(sizes, count)], np.int32).T


def refuse_undefined(rows: Rows, wrong: ndarray, factor: Expression, scope: Scope) -> None:
    def message(at: int) -> str:
        given = " and ".join(
            f"{name!r} is {scope.column(name)[at]:g}" for name in dict.fromkeys(factor.numeric)
        )
        return (
            f"the formula's {factor.text} is not a finite number where {given}. "
            "Change the formula (log1p takes 0), or name the value as missing with --na."
        )

    rows.refuse(wrong, factor.columns[0], message)
