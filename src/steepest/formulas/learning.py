"""Fixes a formula on the rows of its fit, and gives those rows as its features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy import ndarray

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, Widened
from steepest.data.order_statistics import quantiles
from steepest.design.encoding import Design
from steepest.design.outcomes import less_offset
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.formulas.coding import Product, code
from steepest.formulas.encoder import Formula, Recall, refuse_undefined
from steepest.formulas.expressions import Expression
from steepest.formulas.operands import check_kinds, check_levels
from steepest.formulas.parsing import Parsed, Terms
from steepest.formulas.response import Response
from steepest.readers.limits import MAX_COLUMNS
from steepest.readers.rows import Rows

MOST_FEATURES = 1_000_000
_HELD_CELLS = 1 << 24


def learn(
    parsed: Parsed,
    design: Design,
    data: Dataset,
    intercept: bool,
    again: Callable[[], Iterator[Rows]],
    copies: int = 0,
) -> Formula:
    """Each pass learns the next means that every transform needs. Most formulas take one pass, or none.

    `again` reads the table once more, to tell where in it a transform is undefined. `copies` is the
    sum of the frequencies, if there are any.
    """
    if design.pairs:
        raise InputError("A formula needs named columns, which svmlight text does not have.")
    present = {term.column for term in design.terms}
    products = tuple(chain.from_iterable(coded(parsed, design, intercept)))
    response, factors = parsed.response, list(dict.fromkeys(own for part in products for own in part.factors))
    computed = [factor for factor in (response, *factors) if factor.column is None]
    if lost := [own.text for own in parsed.offsets if not present.issuperset(own.columns)]:
        raise InputError(f"The formula's {lost[0]} needs a column of numbers.")
    computed += parsed.offsets
    kinds = {design.target.column: design.target.kind, **design.kinds}
    levels: dict[str, Collection[str]] = {term.column: term.levels for term in design.categories}
    if design.target.classes:
        levels[design.target.column] = list(map(str, design.target.classes))
    for factor in computed:
        check_kinds(factor, kinds, levels)
        check_levels(factor, levels)
    formula = Formula(
        design,
        products,
        parsed.text,
        Response(response),
        {"rows": [copies or data.shape.rows]},
        offsets=parsed.offsets,
    )
    check_size(formula)
    arguments = [own.spline[1] for own in computed if own.spline and own.spline[1].column is None]
    learnt = dict(_with_means(formula, arguments, data, again).learnt)
    for factor in computed:
        if factor.spline:
            learnt[f"{factor.text}: knots"] = _knots(replace(formula, learnt=dict(learnt)), factor, data)
    return _with_means(replace(formula, learnt=learnt), computed, data, again)


def _knots(formula: Formula, factor: Expression, data: Dataset) -> list[float]:
    """As in R, each row counts once whatever its weight, and only if it is within a given boundary."""
    assert factor.spline is not None
    spline, argument = factor.spline
    low, high = spline.boundary or (-np.inf, np.inf)

    def values_of(block: Block) -> tuple[ndarray, ndarray]:
        (x,) = argument.values(formula.scope(block))
        return x, block.copies() * (block.row_weights() > 0) * ((low <= x) & (x <= high))

    found = quantiles(data, values_of, spline.shares)
    if not found[0] < found[-1]:
        within = " within its boundary" if spline.boundary else ""
        raise InputError(f"The formula's {factor.text} needs at least two distinct values{within}.")
    knots = spline.settled(found)
    if outside := [knot for knot in spline.inner or () if not knots[0] <= knot <= knots[-1]]:
        raise InputError(
            f"The formula's {factor.text} has a knot at {outside[0]:g}, "
            f"outside its boundary, {knots[0]:g} to {knots[-1]:g}."
        )
    return knots


def _with_means(
    formula: Formula, computed: Sequence[Expression], data: Dataset, again: Callable[[], Iterator[Rows]]
) -> Formula:
    while pending := [factor for factor in computed if f"{factor.text}: values" not in formula.learnt]:
        sums = data.reduce(partial(_sum_unknowns, formula, pending), _add_by_key)
        if not all(np.isfinite(own).all() for own in sums.values()):
            for rows in again():
                _sum_unknowns(formula, pending, formula.design.block(rows), rows)
            raise InputError(
                "The formula makes numbers so large that their sum is not finite. Scale its columns."
            )
        weight = sums.pop("")
        formula = replace(
            formula, learnt={**formula.learnt, **{k: (v / weight).tolist() for k, v in sums.items()}}
        )
    return formula


def coded(parsed: Parsed, design: Design, intercept: bool) -> list[tuple[Product, ...]]:
    """The exogenous products, then the endogenous ones and the instruments, each coded after the first."""
    categories = {term.column for term in design.categories}
    present = {term.column for term in design.terms}

    def products(terms: Terms) -> tuple[Product, ...]:
        kept = [term for term in terms if all(present.issuperset(factor.columns) for factor in term)]
        return tuple(code(kept, intercept, lambda factor: factor.column in categories))

    first = products(parsed.terms)
    stages = (parsed.endogenous, parsed.instruments)
    return [first, *(products(parsed.terms + own)[len(first) :] if own else () for own in stages)]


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


def _sum_unknowns(
    formula: Formula, factors: Sequence[Expression], block: Block, rows: Rows | None = None
) -> dict[str, ndarray]:
    """Given the `rows` behind the block, it refuses the first in which a factor is undefined."""
    scope, weights = formula.scope(block), block.row_weights()
    sums = {"": weights.sum(keepdims=True)}

    def add(factor: Expression, key: str, values: Sequence[ndarray]) -> None:
        values = [np.broadcast_to(own, weights.shape) for own in values]
        if rows is not None:
            refuse_undefined(rows, ~np.isfinite(sum(values)), factor, scope)
        with np.errstate(all="ignore"):
            sums[key] = np.array([weights @ own for own in values])

    class Learner(Recall):
        def __call__(self, step: str, values: Callable[[], Sequence[ndarray]]) -> Sequence[float]:
            if f"{self.key}: {step}" not in self.learnt:
                add(factor, f"{self.key}: {step}", values())
                raise _Unknown
            return super().__call__(step, values)

    for factor in factors:
        with suppress(_Unknown):
            values = factor.values(scope._replace(means=partial(Learner, formula.learnt)))
            add(factor, f"{factor.text}: values", values)
    return sums


def _add_by_key(left: dict[str, ndarray], right: dict[str, ndarray]) -> dict[str, ndarray]:
    with np.errstate(all="ignore"):
        return {key: value + right[key] for key, value in left.items()}


def expanded(formula: Formula, data: Dataset, family: Family) -> Dataset:
    def change(block: Block) -> Block:
        return less_offset(formula.expand(block), family)

    rows, sparse = data.shape.rows, len(formula.names) - formula.dense
    shape = Shape(
        rows, formula.dense, sparse, rows * formula.entries * (sparse > 0), categories=formula.indicators
    )
    if isinstance(data, Arrays) and shape.cells <= _HELD_CELLS:
        whole = change(data.whole)
        return Arrays(replace(whole, dense=np.ascontiguousarray(whole.dense)), categories=shape.categories)
    return Widened(data, change, shape)
