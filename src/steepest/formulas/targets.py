"""The targets that are computed as rows are read: comparisons, ratios and the like."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import NoReturn

from numpy import ndarray

from steepest.errors import InputError
from steepest.formulas.expressions import Expression, Scope
from steepest.formulas.operands import check_kinds
from steepest.formulas.response import REVERSIBLE
from steepest.formulas.syntax import function_of, quoted, tree_of
from steepest.readers.derived import Derived, Labelled
from steepest.readers.kinds import Kind


def split_target(
    response: Expression, columns: Collection[str], is_location: bool
) -> tuple[Derived | None, Expression]:
    """What is derived on reading, and the response as a function of that, or of the table's own column.

    So `log(a / b)` is the logarithm of a column `a / b`, whose mean is predicted.
    """
    alone = len(response.columns) == 1 and not (response.is_logical or response.comparisons)
    if response.column is not None or (is_location and (alone or response.learns)):
        if len(response.columns) > 1 or response.comparisons:
            _no_means(response.text)
        return None, response
    inner, outer = response, "{}"
    if (function := function_of(tree_of(response.text))) in REVERSIBLE:
        inner, outer = Expression(response.text.partition("(")[2][:-1]), f"{function}({{}})"
        if not is_location:
            raise InputError(f"This loss has a link of its own, so write {inner.text} before the ~.")
    if response.learns:
        _no_means(response.text)
    name = inner.text[2:-1] if inner.text.startswith("I(") else inner.text
    name = f"({name})" if name in columns else name
    return derived(name, inner), Expression(outer.format(quoted(name)))


def derived(name: str, expression: Expression) -> Derived:
    return Derived(
        name=name,
        text=expression.text,
        columns=tuple(expression.columns),
        is_logical=expression.is_logical,
        values=partial(_values, expression),
    )


def _values(
    expression: Expression, kinds: Mapping[str, Kind], numbers: Mapping[str, ndarray], labels: Labelled
) -> ndarray:
    check_kinds(expression, kinds, {column: levels for column, (levels, _) in labels.items()})
    return expression.values(Scope(numbers.__getitem__, labels.get, _no_means))[0]


def _no_means(text: str) -> NoReturn:
    raise InputError(
        f"The formula's target cannot be {text}: center and scale take a target of one column of numbers, "
        "and a loss of the residual."
    )
