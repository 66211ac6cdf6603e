"""What a cell is before its column's kind matters: missing or not, and its text as a level."""

import re
from functools import cache

import numpy as np
import polars as pl

MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "Null", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
# This text always reads as missing, so no real level can share the name.
MISSING_LEVEL = "NA"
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
    untidy = containing(cells, _untidy(na))
    if not untidy.any():
        return cells
    names = cells.filter(untidy).to_frame().select(_level_name(na)).to_series()
    return cells.clone().scatter(np.flatnonzero(untidy), names)


@cache
def _untidy(na: tuple[str, ...]) -> str:
    special = "|".join(map(pl.escape_regex, (*MISSING, *_TRUTHS, *na)))
    return rf"[^ -~]|^ | $|\.0+$|^(?:{special})$"


@cache
def _level_name(na: tuple[str, ...]) -> pl.Expr:
    text = stripped(pl.first(), na).str.normalize("NFC").str.replace_all(r"\p{Zs}", " ")
    text = text.str.replace(r"^(-?[0-9]+)\.0+$", "$1").replace(_TRUTHS)
    return (stripped(text, na) if na else text).fill_null(MISSING_LEVEL)


def containing(cells: pl.Series, pattern: str) -> np.ndarray:
    """Which cells hold the pattern. None may be null."""
    if len(cells) > _FEW:
        return cells.str.contains(pattern).to_numpy()
    search = re.compile(pattern).search
    return np.array([bool(search(cell)) for cell in cells.to_list()], bool)


def in_order(levels: list[str]) -> list[str]:
    """Code-point order, with missing last."""
    return sorted(levels, key=lambda level: (level == MISSING_LEVEL, level))
