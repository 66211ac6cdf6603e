"""The times by which rows are put in order."""

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.readers.rows import Rows

_YEAR_FIRST = r"^(\d{4})(?:[-/ ]?[QqMmWwHh]|[-/])(\d{1,2})(?:[-/](\d{1,2}))?$"
"""As in 2020Q1, 2020m11, 2020-W07 and 2020-03-31."""


def times_of(rows: Rows, column: str) -> ndarray:
    """Numbers and dates as they are. Labels count by their declared order, or else by what they spell."""
    if column not in rows.typed.labels:
        if (gaps := rows.typed.gaps.get(rows.roles.numeric[column])) is not None:
            rows.refuse(gaps, column, lambda _: "the time is missing, and hac errors need it.")
        return rows.number(column)
    levels, codes = rows.typed.labels[column]
    if order := rows.roles.orders.get(column):
        values = levels.replace_strict(order, range(len(order)), default=None, return_dtype=pl.Float64)
    else:
        year, part, day = levels.str.extract_groups(_YEAR_FIRST).struct.unnest().cast(pl.Float64)
        values = levels.cast(pl.Float64, strict=False).fill_null(year + (part + day.fill_null(0) / 100) / 100)
    times = values.to_numpy()[codes]
    rows.refuse(
        np.isnan(times),
        column,
        lambda at: (
            f"hac errors need a time such as 17, 2020-03-31 or 2020Q1, not {levels[int(codes[at])]!r}."
        ),
    )
    return times
