"""Stand-ins for NumPy arrays that write SQL, so that formulas and links serve queries as they are.

NULL stands for NaN. SQLGlot does all quoting, and spells each dialect.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from sqlglot import exp

from steepest.kernels.tracing import erfcx

_LARGEST = 40
"""An operand with more nodes gets a name. Otherwise a recurrence would double its text at each step."""
_ARITHMETIC = {"add": exp.Add, "subtract": exp.Sub, "multiply": exp.Mul}
_COMPARISONS = {"less": exp.LT, "less_equal": exp.LTE, "greater": exp.GT, "greater_equal": exp.GTE}
_TESTS: dict[str, Any] = _COMPARISONS | {"equal": exp.EQ, "not_equal": exp.NEQ}
_FUNCTIONS = {"absolute": "ABS", "power": "POWER", "raw_exp": "EXP", "raw_log": "LN", "raw_sqrt": "SQRT"}
_FUNCTIONS |= {name: name.upper() for name in ("sign", "floor", "ceil", "sin", "cos", "tan")}


@dataclass
class Stages:
    """Named values. Each stage of the query adds some to those of the stage before."""

    prefix: str
    columns: list[list[Any]] = field(default_factory=list)

    def add(self, node: Any, stage: int, name: str | None = None) -> Sql:
        self.columns += [[] for _ in range(stage + 1 - len(self.columns))]
        name = name or f"{self.prefix}{sum(map(len, self.columns)) + 1}"
        self.columns[stage].append(exp.Alias(this=node, alias=exp.to_identifier(name, quoted=True)))
        return Sql(self, exp.column(name, quoted=True), stage + 1)


def literal(value: Any) -> Any:
    """A number gets an exponent, which makes it a float rather than a decimal."""
    if isinstance(value, str):
        return exp.Literal.string(value)
    if not math.isfinite(value := float(value)):
        return exp.Null()
    number = exp.Literal(this=repr(abs(value)) + "e0" * ("e" not in repr(value)), is_string=False)
    return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number


def case(branches: Iterable[tuple[Any, Any]], default: Any = None, subject: Any = None) -> Any:
    ifs = [exp.If(this=test, true=value) for test, value in branches]
    return exp.Case(this=subject, ifs=ifs, default=default) if ifs else default


@dataclass(frozen=True, eq=False)
class Sql(NDArrayOperatorsMixin):
    """A value for each row."""

    stages: Stages
    node: Any
    stage: int = 0
    """The first that can compute it."""
    size: int = 1
    dtype: type = float
    shape = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Any:
        return self.apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return self.apply(function.__name__, *inputs)

    def __bool__(self) -> bool:
        raise TypeError("A query cannot branch on its rows: use np.where.")

    def astype(self, _: type) -> Sql:
        if self.dtype is float:
            return self
        return self.make(lambda own: case([(own, literal(1)), (exp.not_(own), literal(0))]), self)

    def named(self) -> Sql:
        return self if isinstance(self.node, exp.Column) else self.stages.add(self.node, self.stage)

    def make(self, build: Callable[..., Any], *inputs: Any, dtype: type = float) -> Sql:
        """From the nodes of these inputs, which may be constants."""
        parts = [own if isinstance(own, Sql) else Sql(self.stages, literal(own)) for own in inputs]
        parts = [own.named() if own.size > _LARGEST else own for own in parts]
        node = build(*(own.node.copy() for own in parts))
        node = exp.Paren(this=node) if isinstance(node, exp.Binary | exp.Not) else node
        return Sql(self.stages, node, max(own.stage for own in parts), sum(1 for _ in node.walk()), dtype)

    def apply(self, name: str, *inputs: Any) -> Any:
        if name == "where":
            test, *values = inputs
            return self.make(lambda own, a, b: case([(own, a)], b), test, *map(_number, values))
        inputs = tuple(map(_number, inputs))
        if name in _COMPOSED:
            return _COMPOSED[name](*inputs)
        if name in _FUNCTIONS:
            return self.make(lambda *own: exp.func(_FUNCTIONS[name], *own), *inputs)
        if name == "isnan":
            return self.make(lambda own: exp.Is(this=own, expression=exp.Null()), *inputs, dtype=bool)
        if name == "divide":
            return self.make(lambda a, b: exp.Div(this=a, expression=_nonzero(b), typed=True), *inputs)
        others = [own for own in inputs if isinstance(own, Sql) or own != (name == "multiply")]
        if name in ("add", "multiply") and len(others) == 1:
            return others[0]
        kind = (_ARITHMETIC | _TESTS)[name]
        return self.make(
            lambda a, b: kind(this=a, expression=b), *inputs, dtype=bool if name in _TESTS else float
        )


def _number(value: Any) -> Any:
    return value.astype(float) if isinstance(value, Sql) else value


def _nonzero(node: Any) -> Any:
    return node if node.is_number else exp.Nullif(this=node, expression=literal(0))


def total(parts: Sequence[Any]) -> Any:
    """In groups, since databases limit how deeply a sum may nest."""
    if not (own := [part for part in parts if isinstance(part, Sql)]):
        return sum(parts)
    if len(parts) > 50:
        return total([total(parts[at : at + 50]).named() for at in range(0, len(parts), 50)])
    first, *nodes = (part.node if isinstance(part, Sql) else literal(part) for part in parts)
    for node in nodes:
        first = exp.Add(this=first, expression=node)
    return replace(
        own[0], node=exp.Paren(this=first), stage=max(part.stage for part in own), size=_LARGEST + 1
    )


def _either(a: Any, b: Any, test: Callable[[Any, Any], Any]) -> Any:
    """LEAST and GREATEST would skip a NULL."""
    own = a if isinstance(a, Sql) else b
    return own.make(lambda first, a, b: case([(first, a), (exp.not_(first), b)]), test(a, b), a, b)


def normal_probability(x: Any) -> Any:
    """Few databases have the error function."""
    tail = 0.5 * erfcx((np.abs(x) / math.sqrt(2)).named()) * np.exp(-0.5 * x * x)
    return np.where(x < 0, tail, 1 - tail)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "negative": lambda x: 0 - x,
    "square": lambda x: x * x,
    "fma": lambda a, b, c: a * b + c,
    "minimum": lambda a, b: _either(a, b, np.less),
    "maximum": lambda a, b: _either(a, b, np.greater),
    "clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    # Databases raise errors outside a function's domain, and some when a result overflows or underflows.
    "exp": lambda x: x.apply("raw_exp", np.clip(x, -708, 709)),
    "log": lambda x: x.apply("raw_log", np.where(x > 0, x, np.nan)),
    "sqrt": lambda x: x.apply("raw_sqrt", np.where(x >= 0, x, np.nan)),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "log1p": lambda x: np.where(np.abs(x) < 1e-5, x * (1 - x * (0.5 - x / 3)), np.log(1 + x)),
    "expm1": lambda x: np.where(np.abs(x) < 1e-5, x * (1 + x * (0.5 + x / 6)), np.exp(x) - 1),
    "cbrt": lambda x: np.sign(x) * np.abs(x) ** (1 / 3),
    "tanh": lambda x: 1 - 2 / (np.exp(2 * x) + 1),
    "arcsinh": lambda x: np.sign(x) * np.log(np.abs(x) + np.sqrt(x * x + 1)),
    "floor_divide": lambda a, b: np.floor(a / b),
    "remainder": lambda a, b: a - b * np.floor(a / b),
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: np.abs(np.sign(a) * np.sign(b)) > 0,
    "logical_or": lambda a, b: np.abs(a) + np.abs(b) > 0,
}
