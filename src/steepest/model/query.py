"""A query that predicts as a model does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import pairwise
from itertools import product as every
from typing import Any, cast

import numpy as np
import polars as pl
from numpy import ndarray
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from steepest.core.options import one_of
from steepest.design.encoding import Design
from steepest.errors import InputError
from steepest.export.sql_columns import ROWS, Columns, looked_up, otherwise
from steepest.export.symbols import Sql, Stages, case, literal, normal_probability, total
from steepest.families.common.links import PROBIT
from steepest.formulas.encoder import Formula, Recall
from steepest.formulas.expressions import Expression, Scope
from steepest.formulas.layout import Axis
from steepest.model.effects import Effect
from steepest.model.record import Record
from steepest.readers.names import distinct_names

_MOST_VALUES = 100_000
"""A row is compared with each level in turn, and SQLite takes a statement of up to a gigabyte."""

Piece = tuple[Sequence[Axis], Sequence[Any], ndarray]
"""Some categories, some features, and the columns of their products, with an axis for each."""


def query(model: Record, table: str, dialect: str, keep: Sequence[str]) -> str:
    one_of("dialect", dialect, tuple(own.value for own in Dialects if own.value))
    design, formula, fitted = model.design, model.formula, model.for_new_rows
    if design.pairs:
        raise InputError("A model of svmlight text has no columns for a query to name.")
    if (count := fitted.coef.size + sum(len(own.levels) for own in model.absorbed)) > _MOST_VALUES:
        raise InputError(
            f"A query holds up to {_MOST_VALUES:,} coefficients and effects, and this model has {count:,}. "
            "Export them as CSV, and join that to the table."
        )
    prefix = "v" + "_" * max(len(own) - len(own.lower().lstrip("v_")) for own in (*design.columns, *keep, ""))
    stages, learnt = Stages(prefix), formula.learnt if formula else {}
    columns = Columns(design, model.na, stages, dialect == "sqlite", lambda key: Recall(learnt, key))
    pieces = list(_of_formula(formula, columns) if formula else _of_design(design, columns))
    known: list[Any] = [_effect(own, columns) for own in model.absorbed]
    known += [columns.given(design.offset)] if design.offset else []
    known += [_features(formula, own, columns)[0] for own in formula.offsets] if formula else []
    if design.exposure:
        exposure = columns.given(design.exposure)
        known.append(np.where(exposure == 0, -1e300, np.log(exposure)))
    etas = []
    for coef, intercept in zip(fitted.coef, fitted.intercept, strict=True):
        parts = [part for piece in pieces for part in _weighted(piece, coef, columns)]
        etas.append(total([*parts, *known, Sql(stages, literal(intercept), 1)]).named())
    own = _predictions(model, etas)
    kept = [columns.kept(name) for name in keep]
    named = list(zip(distinct_names([*own, *keep]), [*own.values(), *kept], strict=True))
    return _select(stages, table, named[len(own) :] + named[: len(own)]).sql(dialect, pretty=True, copy=False)


def _predictions(model: Record, etas: Sequence[Any]) -> dict[str, Sql]:
    if len(etas) > 1:
        return _class_predictions(model, etas)
    (eta,) = etas
    mean: Any = (normal_probability if model.family.link == PROBIT else model.family.link.inverse)(eta)
    found: dict[str, Any] = {"prediction": model.formula.response.back(mean) if model.formula else mean}
    if model.family.has_classes:
        no, yes = map(exp.convert, model.classes)
        found["class"] = eta.make(lambda own: case([(own, yes), (exp.not_(own), no)]), mean > 0.5)
    return found


def _class_predictions(model: Record, etas: Sequence[Any]) -> dict[str, Sql]:
    """The softmax. Some engines refuse an exponential that underflows."""
    top = reduce(lambda high, eta: np.maximum(high, eta).named(), etas)
    powers = [np.exp(np.maximum(eta - top, -700.0)).named() for eta in etas]
    whole, labels = total(powers).named(), list(map(exp.convert, model.classes))
    found = {name: own / whole for name, own in zip(model.column_names("prediction"), powers, strict=True)}
    chosen = top.make(
        lambda *tests: case(list(zip(tests, labels, strict=True))), *(eta >= top for eta in etas)
    )
    return found | {"class": chosen}


def _select(stages: Stages, table: str, results: Sequence[tuple[str, Sql]]) -> Any:
    """A table's name may have a schema and a catalogue before it."""
    parts = [exp.to_identifier(part, quoted=True) for part in reversed(table.split(".", 2))]
    source = exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))
    source.set("alias", exp.TableAlias(this=exp.to_identifier(ROWS, quoted=True)))
    found = exp.Select(
        expressions=[exp.alias_(own.node, name, quoted=True, copy=False) for name, own in results]
    )
    for at, columns in enumerate(stages.columns):
        stage = exp.Select(
            expressions=[exp.Star()] * bool(at) + (columns or [exp.alias_(exp.convert(1), "one")])
        )
        name = f"steepest_{at + 1}"
        found.with_(name, as_=stage.from_(source, copy=False), copy=False)
        source = exp.to_table(name)
    return found.from_(source, copy=False)


def _of_design(design: Design, columns: Columns) -> Iterator[Piece]:
    features = [columns.number(term.column) for term in design.numbers] + _flags(design, columns)
    yield (), features, np.arange(len(features))
    for term, own in zip(design.categories, design.rivals(), strict=True):
        yield [Axis(term, np.arange(term.baseline, len(term.levels)))], [1.0], own[:, None]


def _flags(design: Design, columns: Columns) -> list[Any]:
    return [columns.is_missing(term.column) for term in design.numbers if term.flagged]


def _of_formula(formula: Formula, columns: Columns) -> Iterator[Piece]:
    features = cache(lambda factor: _features(formula, factor, columns))

    def products(numbers: list[Expression]) -> list[Any]:
        return [reduce(np.multiply, parts, 1.0) for parts in every(*map(features, numbers))]

    dense = [own for term in formula.dense_terms for own in products(term.numbers)]
    dense += _flags(formula.design, columns)
    yield (), dense, np.arange(len(dense))
    for term, firsts in zip(formula.sparse_terms, formula.rivals(), strict=True):
        grid = firsts.reshape([axis.kept.size + 1 for axis in term.axes])
        yield term.axes, products(term.numbers), grid[..., None] + np.arange(term.depth)


def _features(formula: Formula, factor: Expression, columns: Columns) -> list[Any]:
    """Where one is undefined at a mean that stands in for a missing number, it takes its own mean."""
    values: list[Any] = (factor.spline[1] if factor.spline else factor).values(cast(Scope, columns))
    if factor.column is not None:
        return values
    if factor.spline:
        values = _spline(factor, formula.knots(factor), values[0].named())
    if isinstance(missing := sum(map(columns.is_missing, factor.columns)), Sql):
        means = formula.learnt[f"{factor.text}: values"]
        values = [
            otherwise(own, np.where(missing > 0, mean, np.nan))
            for own, mean in zip(values, means, strict=True)
        ]
    return [own.named() for own in values]


def _spline(factor: Expression, knots: Sequence[float], x: Sql) -> list[Sql]:
    """Each function of the basis, as the polynomial that it is between one knot and the next."""
    assert factor.spline
    spline, width = factor.spline[0], knots[-1] - knots[0]
    edges = [knots[0] - width, *knots, knots[-1] + width] if spline.natural else list(knots)
    pieces = []
    for at, (low, high) in enumerate(pairwise(edges)):
        degree = 1 if spline.natural and at in (0, len(edges) - 2) else spline.degree
        points, t = np.linspace(0, 1, degree + 1), ((x - low) / (high - low)).named()
        powers = np.polyfit(points, np.transpose(spline.basis(knots, low + points * (high - low))), degree)
        powers[np.abs(powers) < 1e-13] = 0
        pieces.append([reduce(lambda so_far, own: so_far * t + own, own) for own in powers.T])
    found = pieces.pop()
    for edge, piece in zip(edges[-2:0:-1], reversed(pieces), strict=True):
        found = [np.where(x < edge, own, later) for own, later in zip(piece, found, strict=True)]
    return found


def _weighted(piece: Piece, coef: ndarray, columns: Columns) -> Iterator[Any]:
    axes, features, places = piece

    def chosen(axes: Sequence[Axis], values: ndarray) -> Any:
        if not axes:
            return float(values)
        (category, kept), levels = axes[0], axes[0].category.levels
        found = dict.fromkeys(levels, 0.0)
        found |= {levels[at]: chosen(axes[1:], own) for at, own in zip(kept, values, strict=False)}
        label = columns.label(category.column, dict.fromkeys(levels))
        return looked_up(label, found, chosen(axes[1:], values[-1]))

    for at, feature in enumerate(features):
        if (values := coef[places[..., at]]).any():
            weight = chosen(axes, values)
            yield weight if isinstance(feature, float) else weight * feature


def _effect(effect: Effect, columns: Columns) -> Sql:
    labels = effect.levels.labels.cast(pl.String)
    keys = [columns.label(own.name, dict.fromkeys(own)) for own in labels]
    tree: dict[str, Any] = {}
    for (*outer, last), value in zip(labels.iter_rows(), effect.values.tolist(), strict=True):
        reduce(lambda branch, level: branch.setdefault(level, {}), outer, tree)[last] = value

    def chosen(branch: Any, depth: int) -> Any:
        if depth == len(keys):
            return branch
        return looked_up(
            keys[depth], {key: chosen(own, depth + 1) for key, own in branch.items()}, effect.average
        )

    return chosen(tree, 0)
