"""Checks of single options, each of which fails with the value and what is allowed."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from steepest.errors import InputError


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        close = get_close_matches(str(value).lower(), choices, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.{hint}")


def _is_number(value: Any) -> bool:
    return type(value) in (float, int) or (isinstance(value, Real) and not isinstance(value, bool))


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, strict: bool = False, or_else: str = ""
) -> None:
    """A finite number from `low` to `high`; if `strict`, neither of those."""
    if (
        _is_number(value)
        and math.isfinite(value)
        and (low < value < high if strict else low <= value <= high)
    ):
        return
    if high < math.inf:
        span = f"between {low:g} and {high:g}" + (", exclusive" if strict else "")
    else:
        span = f"above {low:g}" if strict else f"of {low:g} or more"
    raise InputError(f"{name} must be {or_else}a number {span}; got {value!r}.")


def count(name: str, value: Any, low: int = 1, *, or_else: str = "") -> int:
    """A whole number, which may be written as 1e4."""
    if not (_is_number(value) and math.isfinite(value) and value >= low and value == int(value)):
        raise InputError(f"{name} must be {or_else}a whole number of {low} or more; got {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}.")
