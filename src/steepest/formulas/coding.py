"""Which categories in each term keep all their levels, so that no feature repeats what others span.

The rule is patsy's, which formulaic shares: see "Coding categorical data" in patsy's manual.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from steepest.errors import InputError
from steepest.formulas.expressions import Expression

_MOST_CATEGORIES = 10


class Product(NamedTuple):
    """A group of features: the product of these factors."""

    factors: tuple[Expression, ...]
    full: tuple[bool, ...]
    """For each factor, whether it is a category that keeps its baseline as a feature."""


def code(
    terms: Sequence[Sequence[Expression]], intercept: bool, is_category: Callable[[Expression], bool]
) -> Iterator[Product]:
    """A term spans each subset of its categories, taken without baselines, times all its numbers.

    Subsets that earlier terms span are left out, and the rest are joined where a full category covers two.
    """
    spanned: set[frozenset[str | None]] = {frozenset()} if intercept else set()
    for term in terms:
        term = list({factor.column or factor.text: factor for factor in term}.values())
        categories = [factor.column for factor in term if is_category(factor)]
        if len(categories) > _MOST_CATEGORIES:
            raise InputError(f"A term may multiply up to {_MOST_CATEGORIES} categories.")
        numbers = frozenset(factor.text for factor in term if not is_category(factor))
        parts: list[dict[str | None, bool]] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := numbers | frozenset(subset)) not in spanned:
                    spanned.add(key)
                    parts.append(dict.fromkeys(subset, False))
        while _join_two(parts):
            pass
        for part in parts:
            own = tuple(factor for factor in term if not is_category(factor) or factor.column in part)
            yield Product(own, tuple(part.get(factor.column, False) for factor in own))


def _join_two(parts: list[dict[str | None, bool]]) -> bool:
    """A part, and the same times a category less its baseline, make that part times all its levels."""
    for short, long in combinations(parts, 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            (extra,) = long.keys() - short.keys()
            if not long[extra]:
                long[extra] = True
                parts.remove(short)
                return True
    return False
