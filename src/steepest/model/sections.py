"""The model file's sections on inference, effects and the formula. Faults in them raise ValueError."""

from __future__ import annotations

import base64
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from steepest.data.blocks import Block
from steepest.design.effect_levels import EffectLevels
from steepest.design.encoding import Design
from steepest.inference.covariance import Covariance
from steepest.inference.uncertainty import ERRORS, Inference
from steepest.model.effects import Effect
from steepest.model.record import Record, listed
from steepest.readers.kinds import Kind

if TYPE_CHECKING:
    from steepest.formulas.encoder import Formula

_PACKED = {"float64": "<f8", "int64": "<i8"}
_OF_EFFECT = ("values", "average", "separated", "sets")
MOST_SAVED = 2_500_000
"""Numbers in the covariance's root: 27 MB of text. Past it, a model file gives no intervals."""
_MOST_SAVED_FOR_TESTS = 10_000
"""And in its `rest`, which is large where the file is otherwise small, and which predictions do not need."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def inference_content(model: Record) -> dict[str, Any]:
    found, errors = model.inference, listed(model.inference.std_errors.T)
    return {
        **{name: getattr(found, name) for name in ("errors", "df", "ways", "periods", "lags", "statistics")},
        "intercept": errors[-1],
        "std_errors": dict(zip(model.encoder.names, errors, strict=False)) if found.errors else None,
        "spread": _covariance_content(found.covariance),
        "bread": _covariance_content(found.bread),
    }


def _covariance_content(found: Covariance | None) -> dict[str, Any] | None:
    if found is None or found.root.size > MOST_SAVED:
        return None
    if found.rest is not None and found.rest.size > _MOST_SAVED_FOR_TESTS:
        found = replace(found, rest=None)
    return {own.name: packed(getattr(found, own.name)) for own in fields(Covariance)}


def packed(value: np.ndarray | float) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    name = "int64" if value.dtype.kind == "i" else "float64"
    return {"shape": value.shape, name: base64.b64encode(value.astype(_PACKED[name]).tobytes()).decode()}


def unpacked(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return None if saved is None else float(saved)
    name = "int64" if "int64" in saved else "float64"
    return np.frombuffer(base64.b64decode(saved[name]), _PACKED[name]).reshape(saved["shape"])


def read_inference(saved: dict[str, Any], encoder: Design | Formula) -> Inference:
    errors, names = saved["errors"], encoder.names
    require(errors is None or errors in ERRORS, "its kind of errors is unknown")
    given = [
        saved["std_errors"][name] if errors else np.full_like(saved["intercept"], np.nan, float)
        for name in names
    ]
    df, periods, lags = (
        None if saved[name] is None else int(saved[name]) for name in ("df", "periods", "lags")
    )
    statistics = {str(name): float(value) for name, value in saved["statistics"].items()}
    std_errors = np.array([*given, saved["intercept"]], np.float64).T
    return Inference(
        std_errors=std_errors,
        errors=errors,
        df=df,
        ways=tuple(map(int, saved["ways"])),
        periods=periods,
        lags=lags,
        statistics=statistics,
        covariance=_read_covariance(saved["spread"], encoder),
        bread=_read_covariance(saved["bread"], encoder),
    )


def _read_covariance(saved: dict[str, Any] | None, encoder: Design | Formula) -> Covariance | None:
    if not saved:
        return None
    found = Covariance(**{name: unpacked(own) for name, own in saved.items()})
    width = len(encoder.with_averages(np.zeros(len(encoder.names))))
    require(
        found.centre.shape == (encoder.dense,)
        and found.own.shape in ((0,), (width - encoder.dense,))
        and all(part.ndim == 2 and len(part) == width + 1 for part in (found.root, found.probe)),
        "its covariance does not match its columns",
    )
    return found


def labels_content(levels: EffectLevels) -> list[Any]:
    return [own.to_list() if own.dtype == pl.String else packed(own.to_numpy()) for own in levels.labels]


def read_labels(saved: list[Any], columns: tuple[str, ...]) -> EffectLevels:
    labels = [
        pl.Series(name, list(map(str, own)), pl.String)
        if isinstance(own, list)
        else pl.Series(name, unpacked(own).ravel().astype(np.int64))
        for name, own in zip(columns, saved, strict=True)
    ]
    require(len(set(map(len, labels))) == 1, f"the labels of {'^'.join(columns)!r} are incomplete")
    return EffectLevels(pl.DataFrame(labels))


def effect_content(effect: Effect) -> dict[str, Any]:
    return {
        "labels": labels_content(effect.levels),
        **{name: packed(getattr(effect, name)) for name in _OF_EFFECT},
    }


def read_effect(saved: dict[str, Any], columns: tuple[str, ...]) -> Effect:
    levels = read_labels(saved["labels"], columns)
    parts, count = {name: unpacked(saved[name]) for name in _OF_EFFECT}, len(levels)
    require(
        parts["values"].shape == (count,)
        and parts["sets"].shape in ((0,), (count,))
        and parts["separated"].max(initial=0) < count
        and np.isfinite(parts["values"]).all(),
        f"the levels of {'^'.join(columns)!r} do not match their effects",
    )
    return Effect(levels=levels, **parts)


def formula_content(formula: Formula) -> dict[str, Any]:
    return {
        "text": formula.text,
        "response": formula.response.expression.text,
        "correction": formula.response.correction,
        "doubt": formula.response.doubt,
        "products": [
            {"factors": [factor.text for factor in factors], "full": full}
            for factors, full in formula.products
        ],
        "offsets": [factor.text for factor in formula.offsets],
        "learnt": formula.learnt,
    }


def read_formula(saved: dict[str, Any], design: Design) -> Formula:
    """Its factors pass the same checks as those of a formula that was just typed."""
    from steepest.formulas.coding import Product
    from steepest.formulas.encoder import Formula
    from steepest.formulas.expressions import Expression
    from steepest.formulas.learning import check_size
    from steepest.formulas.response import Response

    products = tuple(
        Product(tuple(Expression(str(text)) for text in own["factors"]), tuple(map(bool, own["full"])))
        for own in saved["products"]
    )
    constant, slope = map(float, saved["doubt"])
    response = Response(Expression(str(saved["response"])), float(saved["correction"]), (constant, slope))
    learnt = {str(key): [float(value) for value in values] for key, values in saved["learnt"].items()}
    offsets = tuple(Expression(str(text)) for text in saved["offsets"])
    formula = Formula(design, products, str(saved["text"]), response, learnt, offsets=offsets)
    check_size(formula)
    # Encoding one row shows that it has all the columns and the learnt values that it needs.
    formula.expand(Block(np.ones((1, design.dense)), np.ones((1, 1))))
    for factor in (own for own in formula.factors if own.column is None):
        count = len(formula.names_of(factor))
        require(len(learnt[f"{factor.text}: values"]) == count, "its formula is incomplete")
    return formula


def read_derived(saved: dict[str, Any], name: str) -> dict[str, Any]:
    """The fields of a design that say how its target is computed."""
    if saved["derived"] is None:
        return {"sources": {}}
    from steepest.formulas.expressions import Expression
    from steepest.formulas.targets import derived

    target = derived(name, Expression(str(saved["derived"])))
    return {"derived": target, "sources": {own: Kind(**saved["sources"][own]) for own in target.columns}}
