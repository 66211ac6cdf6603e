"""Fixes a formula on the rows of its fit, and gives those rows as its features."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np
from numpy import ndarray

from steepest.core.arrays import Arrays
from steepest.core.blocks import Block
from steepest.core.dataset import Dataset, Shape, View
from steepest.errors import InputError
from steepest.formulas.coding import code
from steepest.formulas.encoder import Formula, Recall
from steepest.formulas.expressions import Expression, Scope
from steepest.formulas.parsing import Parsed
from steepest.formulas.response import Response
from steepest.tables.design import Design
from steepest.tables.limits import MAX_COLUMNS
from steepest.tables.outcomes import less_offset

T = TypeVar("T")
MOST_FEATURES = 1_000_000
_HELD_CELLS = 1 << 24
_SLAB_CELLS = 1 << 20


def learn(parsed: Parsed, design: Design, data: Dataset, intercept: bool) -> Formula:
    """Each pass learns the next means that every transform needs. Most formulas take one pass, or none."""
    if design.pairs:
        raise InputError("A formula needs named columns, which svmlight text does not have.")
    categories = {term.column for term in design.categories}
    present = {term.column for term in design.terms}
    terms = [term for term in parsed.terms if all(present.issuperset(factor.columns) for factor in term)]
    response, factors = parsed.response, list(dict.fromkeys(factor for term in terms for factor in term))
    computed = [factor for factor in (response, *factors) if factor.column is None]
    texts = categories | ({design.target.column} if design.target.classes else set())
    for factor in computed:
        if wrong := [column for column in factor.columns if column in texts]:
            raise InputError(f"The formula's {factor.text} needs numbers, but {wrong[0]!r} is a category.")
    products = tuple(code(terms, intercept, lambda factor: factor.column in categories))
    formula = Formula(parsed.text, design, Response(response), products, {"rows": [data.shape.rows]})
    check_size(formula)
    while pending := [factor for factor in computed if f"{factor.text}: values" not in formula.learnt]:
        sums = data.reduce(partial(_sum_unknowns, formula, pending), _add_by_key)
        weight = sums.pop("")
        formula = replace(
            formula, learnt={**formula.learnt, **{k: (v / weight).tolist() for k, v in sums.items()}}
        )
    return formula


def check_size(formula: Formula) -> None:
    if (count := sum(map(formula.width_of, formula.products))) > MOST_FEATURES:
        raise InputError(f"The formula makes {count:,} features; the limit is {MOST_FEATURES:,}.")
    if (count := formula.dense + formula.entries) > MAX_COLUMNS:
        raise InputError(f"The formula makes {count:,} numbers for each row; the limit is {MAX_COLUMNS:,}.")
    if len(set(formula.names)) < len(formula.names):
        twice = Counter(formula.names).most_common(1)[0][0]
        raise InputError(f"Two features would both be called {twice!r}. Rename one of their columns.")


class _Unknown(Exception):
    """A transform cannot go on until the next pass."""


def _sum_unknowns(formula: Formula, factors: Sequence[Expression], block: Block) -> dict[str, ndarray]:
    scope, weights = formula.scope(block), block.row_weights()
    sums = {"": weights.sum(keepdims=True)}

    def add(factor: Expression, key: str, values: Sequence[ndarray]) -> None:
        values = [np.broadcast_to(own, weights.shape) for own in values]
        if (wrong := ~np.isfinite(values).all(axis=0)).any():
            at = int(wrong.argmax())
            given = " and ".join(f"{name!r} is {scope.column(name)[at]:g}" for name in factor.columns)
            raise InputError(
                f"The formula's {factor.text} is not a finite number in row {block.row_ids()[at] + 1:,} "
                f"of the data, where {given}. Change the formula (log1p takes 0), or use --na."
            )
        sums[key] = np.array([weights @ own for own in values])

    class Learner(Recall):
        def __call__(self, step: str, values: Callable[[], Sequence[ndarray]]) -> Sequence[float]:
            if f"{self.key}: {step}" not in self.learnt:
                add(factor, f"{self.key}: {step}", values())
                raise _Unknown
            return super().__call__(step, values)

    for factor in factors:
        with suppress(_Unknown):
            values = factor.values(Scope(scope.column, partial(Learner, formula.learnt)))
            add(factor, f"{factor.text}: values", values)
    return sums


def _add_by_key(left: dict[str, ndarray], right: dict[str, ndarray]) -> dict[str, ndarray]:
    return {key: value + right[key] for key, value in left.items()}


class _Expanded(View):
    """A formula may make far more features than there are columns, so passes take fewer rows at a time."""

    def reduce(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        change, shape = self.change, self.shape
        height = max(
            4 * shape.dense, 4 * shape.sparse, _SLAB_CELLS * shape.rows // (shape.cells + shape.rows)
        )
        return self.source.reduce(
            lambda block: reduce(merge, (summarise(change(slab)) for slab in block.slabs(height))), merge
        )

    def for_many_passes(self) -> Dataset:
        return _Expanded(self.source.for_many_passes(), self.change, self.shape)


def expanded(formula: Formula, data: Dataset, loss: str) -> Dataset:
    def change(block: Block) -> Block:
        return less_offset(formula.expand(block), loss)

    rows, sparse = data.shape.rows, len(formula.names) - formula.dense
    shape = Shape(rows, formula.dense, sparse, rows * formula.entries * (sparse > 0))
    if isinstance(data, Arrays) and shape.cells <= _HELD_CELLS:
        whole = change(data.whole)
        return Arrays(replace(whole, dense=np.ascontiguousarray(whole.dense)))
    return _Expanded(data, change, shape)


def with_correction(formula: Formula, data: Dataset, coef: ndarray, intercept: float) -> Formula:
    """Learn from the residuals how to transform predictions back. `data` has the formula's features."""
    if not formula.response.goes_back:
        return formula
    excess = formula.response.excess

    def summarise(block: Block) -> ndarray:
        weights = block.row_weights()
        with np.errstate(over="ignore"):
            return np.array([weights @ excess(block.y[:, 0] - block.predict(coef, intercept)), weights.sum()])

    total, weight = data.reduce(summarise)
    if not np.isfinite(total):
        raise InputError(
            f"The residuals of {formula.response.expression.text} are too large to transform back."
        )
    return replace(formula, response=replace(formula.response, correction=float(total / weight)))
