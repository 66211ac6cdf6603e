"""A factor of a formula, such as `log(x + 1)`. Its text is parsed into a tree and never run as Python."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.errors import InputError
from steepest.formulas import splines, transforms
from steepest.formulas.splines import Spline
from steepest.formulas.syntax import dotted, function_of, is_logical, joins, literals, quoted, tree_of
from steepest.formulas.transforms import LEARNING, MOST_DEGREES, PLAIN, Means
from steepest.readers.cells import as_levels

_LONGEST = 1000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


class Scope(NamedTuple):
    """Where an expression finds its columns, and what its transforms have learnt."""

    number: Callable[[str], ndarray]
    labels: Callable[[str], tuple[Sequence[str], ndarray] | None]
    """A category's levels, and each row's place among them, or just past them. None for numbers."""
    means: Callable[[str], Means]

    def column(self, name: str) -> ndarray:
        """As numbers: true is 1."""
        found = self.among(name, ["true"])
        return self.number(name) if found is None else found

    def among(self, name: str, texts: Collection[str]) -> ndarray | None:
        if (labels := self.labels(name)) is None:
            return None
        return np.array([*(level in texts for level in labels[0]), False], np.float64).take(labels[1])


class Comparison(NamedTuple):
    """Of a column with text."""

    column: str
    text: str
    orders: bool
    """Whether it asks which comes first."""


def days_of(text: str) -> float:
    """A date such as 2020-03-01, as a column of dates counts it. NaN for other text."""
    try:
        return (datetime.fromisoformat(text) - datetime(1970, 1, 1)) / timedelta(days=1)
    except (ValueError, TypeError):
        return np.nan


Value = Callable[[Scope], Any]


class Expression:
    """`resolve` gives the table's own spelling of a column's name, or refuses it."""

    def __init__(
        self, text: str, resolve: Callable[[str], str] = str, read: Callable[[str], ast.expr] = tree_of
    ) -> None:
        self.text, self._resolve = text, resolve
        self.columns: list[str] = []
        self.numeric: list[str] = []
        """The columns that it takes as numbers."""
        self.comparisons: list[Comparison] = []
        self.column: str | None = None
        """Set if this is just a column, or C(column)."""
        self.forced = False
        """Whether it is C(column)."""
        self.base: str | None = None
        """The baseline that C names."""
        self.degree = 0
        """Of poly or a spline, which makes this many features, or fewer where knots merge."""
        self.spline: tuple[Spline, Expression] | None = None
        """With what it is a function of."""
        self.argument: str | None = None
        """The text of what poly or a spline is a function of."""
        self.is_offset = self.is_logical = self.learns = False
        self.function: str | None = None
        """Set if this is a function of just a column."""
        try:
            if len(text) > _LONGEST:
                raise self._refusal(f"a factor may have up to {_LONGEST:,} characters")
            self.text, self._value = self._whole(read(text))
        except InputError:
            raise
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError, OverflowError):
            raise self._refusal(
                "it cannot be read. Put a name with spaces or symbols in `backticks`"
            ) from None
        if not self.columns:
            raise self._refusal("it uses no column. Put a column whose name is a number in `backticks`")
        del self._resolve

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Expression, (self.text,)

    def values(self, scope: Scope) -> list[ndarray]:
        """One array for each feature. Where a function is undefined they are not finite."""
        with np.errstate(all="ignore"):
            value = self._value(scope)
        return value if self.degree else [value]

    @property
    def names(self) -> list[str]:
        return [f"{self.text}[{at + 1}]" for at in range(self.degree)] or [self.column or self.text]

    def _refusal(self, why: str) -> InputError:
        return InputError(f"The formula cannot use {self.text[:80]!r}: {why}.")

    def _whole(self, node: ast.expr) -> tuple[str, Value]:
        name = function_of(node)
        if isinstance(node, ast.Call) and name in ("bs", "ns"):
            return self._spline(node, name)
        if isinstance(node, ast.Call) and name == "offset":
            self.is_offset, x = True, self._arguments(node, ("x",))["x"]
            return f"offset({self._spelt(x)})", self._compile(x)
        if isinstance(node, ast.Call) and name in ("C", "factor"):
            if len(node.args) == 1 and not node.keywords and is_logical(node.args[0]):
                return self._whole(node.args[0])
            return self._category(node)
        if isinstance(node, ast.Call) and name == "poly":
            return self._poly(node)
        value = self._compile(node)
        self.column, self.is_logical = self._name_of(node), is_logical(node)
        if isinstance(node, ast.Call) and len(node.args) == 1 and self._name_of(node.args[0]) is not None:
            self.function = name
        text = self._spelt(node)
        return text if self.column is not None or name else f"I({text})", value

    def _arguments(self, call: ast.Call, names: tuple[str, ...]) -> dict[str, ast.expr]:
        given = dict(zip(names, call.args, strict=False)) | {str(own.arg): own.value for own in call.keywords}
        if not call.args or len(given) != len(call.args) + len(call.keywords) or set(given) - set(names):
            raise self._refusal(f"write it as {function_of(call)}({', '.join(names)})")
        return given

    def _category(self, call: ast.Call) -> tuple[str, Value]:
        given = self._arguments(call, ("column", "base"))
        self.column, self.forced = self._name_of(given["column"]), True
        if self.column is None:
            raise self._refusal(f"{function_of(call)} takes a column's name")
        if (base := given.get("base")) is not None:
            if isinstance(base, ast.Call) and function_of(base) in ("Treatment", "contr.treatment"):
                (base,) = [*base.args, *(own.value for own in base.keywords)]
            level = ast.literal_eval(base)
            self.base = str(level).lower() if isinstance(level, bool) else str(level)
        value = self._compile(given["column"])
        return f"C({quoted(self.column)}{'' if self.base is None else f', {self.base!r}'})", value

    def _poly(self, call: ast.Call) -> tuple[str, Value]:
        given = self._arguments(call, ("x", "degree", "raw"))
        degree, raw = (ast.literal_eval(given[key]) if key in given else None for key in ("degree", "raw"))
        if type(degree) is not int or not 1 <= degree <= MOST_DEGREES:
            raise self._refusal(f"poly needs a degree from 1 to {MOST_DEGREES}")
        x, self.degree = self._compile(given["x"]), degree
        self.argument = self._spelt(given["x"])
        text = f"poly({self.argument}, {degree}{', raw=True' * bool(raw)})"
        return text, lambda scope: transforms.poly(scope.means(text), x(scope), degree, bool(raw))

    def _spline(self, call: ast.Call, name: str) -> tuple[str, Value]:
        given = self._arguments(call, ("x", "df", "knots", *["degree"] * (name == "bs"), "boundary"))
        options: dict[str, Any] = {
            key: ast.literal_eval(given[key]) for key in ("df", "degree") if key in given
        }
        options |= {
            key: sorted(map(float, literals(given[key]))) for key in ("knots", "boundary") if key in given
        }
        degree, inner, boundary = options.get("degree", 3), options.get("knots"), options.get("boundary")
        if type(degree) is not int or not 1 <= degree <= splines.MOST_DEGREE:
            raise self._refusal(f"bs needs a degree from 1 to {splines.MOST_DEGREE}")
        if inner is not None and "df" in options:
            raise self._refusal("give df or knots, since each settles the other")
        least = Spline(natural=name == "ns", df=0, degree=degree).least_df
        df = options.get("df", least + len(inner or ()))
        if type(df) is not int or not least <= df <= splines.MOST_COLUMNS:
            raise self._refusal(f"{name} needs a df from {least} to {splines.MOST_COLUMNS}")
        if boundary is not None and not (len(boundary) == 2 and -np.inf < boundary[0] < boundary[1] < np.inf):
            raise self._refusal("the boundary is two different numbers, as in boundary=c(0, 100)")
        spline = Spline(
            natural=name == "ns",
            df=df,
            degree=degree,
            inner=None if inner is None else tuple(inner),
            boundary=None if boundary is None else tuple(boundary),
        )
        x, argument = self._compile(given["x"]), self._spelt(given["x"])
        self.degree, self.spline, self.argument = df, (spline, Expression(argument)), argument
        text = f"{name}({', '.join([argument, *(f'{key}={own}' for key, own in options.items())])})"
        return text, lambda scope: spline.basis(scope.means(text)("knots", list), x(scope))

    def _name_of(self, node: ast.expr) -> str | None:
        """The column that a node names, if it names one."""
        name = dotted(node)
        if (
            isinstance(node, ast.Call)
            and function_of(node) == "Q"
            and len(node.args) == 1
            and not node.keywords
        ):
            name = str(ast.literal_eval(node.args[0]))
        return None if name is None or name in ("np.pi", "numpy.pi") else self._resolve(name)

    def _spelt(self, node: ast.expr) -> str:
        """The same text for the same expression, however it was typed."""

        def respelt(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(respelt, part))
            if not isinstance(part, ast.expr):
                return part
            if (column := self._name_of(part)) is not None:
                return ast.Name(quoted(column))
            fields = dict(ast.iter_fields(part))
            kept = ("func",) if isinstance(part, ast.Call) else ("value",) * isinstance(part, ast.Attribute)
            fields = {key: own if key in kept else respelt(own) for key, own in fields.items()}
            if isinstance(part, ast.Compare):
                fields["left"], *fields["comparators"] = map(
                    enclosed, [fields["left"], *fields["comparators"]]
                )
            if isinstance(part, ast.UnaryOp) and isinstance(part.op, ast.Not):
                fields["operand"] = enclosed(fields["operand"])
            return type(part)(**fields)

        def enclosed(part: ast.expr) -> ast.expr:
            """Python would leave out these parentheses, which R needs."""
            return ast.Name(f"({ast.unparse(part)})") if joins(part) else part

        return ast.unparse(respelt(node))

    def _compile(self, node: ast.expr) -> Value:
        if (column := self._name_of(node)) is not None:
            self._use(column)
            self.numeric.append(column)
            return lambda scope: scope.column(column)
        match node:
            case ast.Constant(value=int() | float() as number):
                constant = np.float64(number)
                return lambda _: constant
            case ast.Attribute() if dotted(node):
                return lambda _: np.float64(np.pi)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], [operand])
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], [left, right])
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [right]):
                tests = [self._compared(left, ast.Eq(), ast.Constant(own)) for own in literals(right)]
                if not tests:
                    raise self._refusal("its list is empty")
                wanted = float(isinstance(test, ast.In))
                return lambda scope: 1 - np.abs(wanted - reduce(np.maximum, (own(scope) for own in tests)))
            case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
                return self._compared(left, test, right)
            case ast.Compare(_, [_, _, *_]):
                raise self._refusal("join comparisons with &, as in 1 < x & x < 5")
            case ast.Call(_, args, keywords) if (name := function_of(node)) in PLAIN.keys() | LEARNING.keys():
                assert name is not None
                count = PLAIN[name][1] if name in PLAIN else 1
                if keywords or len(args) != count:
                    raise self._refusal(f"{name} takes {count} argument{'s' * (count > 1)}, without names")
                if name in PLAIN:
                    return self._applied(PLAIN[name][0], args)
                self.learns = True
                x, key, learner = self._compile(args[0]), self._spelt(node), LEARNING[name]
                return lambda scope: learner(scope.means(key), x(scope))
        raise self._refusal(
            "it may hold only columns, numbers, arithmetic, comparisons and "
            f"{', '.join([*PLAIN, *LEARNING])}; and C, factor, offset, poly, bs or ns, outermost"
        )

    def _use(self, column: str) -> None:
        self.columns += [column] * (column not in self.columns)

    def _compared(self, left: ast.expr, test: ast.cmpop, right: ast.expr) -> Value:
        """Text stands for a level of a category, or for a date."""
        function = _OPERATORS[type(test)]
        for named, other, way in ((left, right, 1), (right, left, -1)):
            if isinstance(other, ast.Constant) and isinstance(other.value, str):
                if (column := self._name_of(named)) is None:
                    raise self._refusal("text can be compared only with a column")
                level, days = as_levels(pl.Series([other.value]), ())[0], days_of(other.value)
                self._use(column)
                self.comparisons.append(Comparison(column, level, not isinstance(test, ast.Eq | ast.NotEq)))
                return partial(_compare, function, column, level, days, way)
        return self._applied(function, [left, right])

    def _applied(self, function: Callable[..., Any], nodes: list[ast.expr]) -> Value:
        parts = [self._compile(node) for node in nodes]

        def value(scope: Scope) -> Any:
            arguments = [part(scope) for part in parts]
            out = function(*arguments)
            # A comparison would hide that what it compares is undefined.
            return np.where(np.isnan(sum(arguments)), np.nan, out) if out.dtype == bool else out

        return value


def _compare(
    test: Callable[..., Any], column: str, level: str, days: float, way: int, scope: Scope
) -> ndarray:
    if (same := scope.among(column, [level])) is not None:
        return test(same, 1).astype(np.float64)
    return test(way * (scope.number(column) - days), 0).astype(np.float64)
