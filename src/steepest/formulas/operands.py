"""Whether the columns in a factor are of the kinds that it takes them for."""

from collections.abc import Collection, Mapping

import numpy as np

from steepest.errors import InputError
from steepest.formulas.expressions import Expression, days_of
from steepest.formulas.syntax import quoted
from steepest.readers.cells import ABSENT, in_order
from steepest.readers.kinds import CATEGORY, Kind
from steepest.readers.names import listing

_TRUTHS = {"true", "false"}


def check_kinds(factor: Expression, kinds: Mapping[str, Kind], levels: Mapping[str, Collection[str]]) -> None:
    """`levels` may be only some of each category's."""
    start = f"The formula's {factor.text}"
    for column in factor.numeric:
        if others := in_order(set(levels.get(column, ())) - _TRUTHS - ABSENT):
            raise InputError(
                f"{start} needs numbers, but {column!r} is a category. "
                f"For 0 or 1, compare it with a level, as in I({quoted(column)} == {others[-1]!r})."
            )
    for column, text, orders in factor.comparisons:
        if kinds[column] == CATEGORY and orders:
            raise InputError(
                f"{start} orders the category {column!r}. "
                f"List the levels, as in I({quoted(column)} %in% c({text!r}, ...))."
            )
        if kinds[column].name == "number":
            raise InputError(f"{start} compares {column!r}, which holds numbers, with the text {text!r}.")
        if kinds[column].name == "date" and np.isnan(days_of(text)):
            raise InputError(f"{start} compares dates with {text!r}. Write a date as '2020-03-31'.")


def check_levels(factor: Expression, levels: Mapping[str, Collection[str]]) -> None:
    """A misspelt level would be equal to nothing, in silence."""
    for column, text, _ in factor.comparisons:
        if column in levels and text not in levels[column]:
            raise InputError(
                f"In the formula's {factor.text}, {column!r} has no level {text!r}. "
                f"Its levels are {listing(levels[column])}."
            )
