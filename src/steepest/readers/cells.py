"""What a cell is before its column's kind matters: missing or not, and its text as a level."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import polars as pl

MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "Null", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
MISSING_LEVEL = "NA"
"""The level of missing cells, in a column that has one way to write them."""
BLANK = "(blank)"
"""The label of a cell that is null, empty, or one of the user's markers."""
ABSENT = frozenset((*MISSING, BLANK))
_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?")
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_FEW = 100
"""Python looks through this many cells before Polars has planned its query."""


def is_opaque(dtype: pl.DataType) -> bool:
    """Whether cells of this type have no reading as a number or as text."""
    return dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object | pl.BaseExtension)


def stripped(cells: pl.Expr, na: tuple[str, ...]) -> pl.Expr:
    """Text without outer spaces, null where it says that the value is missing."""
    cells = cells.str.strip_chars()
    return pl.when(~cells.is_in([*MISSING, *na])).then(cells)


def as_levels(cells: pl.Series, na: tuple[str, ...]) -> pl.Series:
    """Text as level names, so that 3, 3.0 and ' 3' are one level in every container."""
    if len(cells) > _FEW:
        untidy = cells.str.contains(_untidy(na)).to_numpy()
    else:
        untidy = np.array([bool(re.search(_untidy(na), cell)) for cell in cells.to_list()], bool)
    if not untidy.any():
        return cells
    names = cells.filter(untidy).to_frame().select(_level_name(na)).to_series()
    return cells.clone().scatter(np.flatnonzero(untidy), names)


@cache
def _untidy(na: tuple[str, ...]) -> str:
    special = "|".join(map(pl.escape_regex, ("", *_TRUTHS, *na)))
    return rf"[^ -~]|^ | $|\.0+$|^(?:{special})$"


@cache
def _level_name(na: tuple[str, ...]) -> pl.Expr:
    given = pl.first().str.strip_chars()
    text = given.str.normalize("NFC").str.replace_all(r"\p{Zs}", " ")
    text = text.str.replace(r"^(-?[0-9]+)\.0+$", "$1").replace(_TRUTHS)
    return pl.when(given.is_in(["", *na]) | text.is_in(["", *na])).then(pl.lit(BLANK)).otherwise(text)


def in_order(levels: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """The declared ones first; the rest by value if all are numbers, else by code point; missing last."""
    levels, rank = set(levels), {level: at for at, level in enumerate(declared)}
    rest = sorted(levels - rank.keys() - ABSENT)
    if all(map(_NUMBER.fullmatch, rest)):
        rest.sort(key=float)
    missing = sorted(levels & ABSENT - rank.keys(), key=lambda level: (level == BLANK, level))
    return sorted(levels & rank.keys(), key=rank.__getitem__) + rest + missing


def with_aliases(positions: dict[str, int]) -> dict[str, int]:
    """Any word for missing that is not a level itself stands for the level of missing cells."""
    missing = positions.get(BLANK, positions.get(MISSING_LEVEL))
    return positions if missing is None else dict.fromkeys(ABSENT, missing) | positions
