"""The report's table of coefficients, with a bar for each that puts them on one scale."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from steepest.inference.summary import INTERCEPT, Summary

_MOST_ROWS = 500


class Bar(NamedTuple):
    """Positions as percentages of the column's width."""

    dot: float
    low: float
    high: float
    clear: bool
    """Whether the interval leaves out 0."""
    beyond: bool = False
    """Whether the dot lies off the scale."""


class Group(NamedTuple):
    """The levels of a category, or a single term with no name."""

    name: str
    rows: list[tuple[list[str], Bar | None]]


class Coefficients(NamedTuple):
    header: list[str]
    groups: list[Group]
    terms: int
    zero: float
    level: str
    """Of the intervals, if there are any."""
    left_out: int


def scale(left: float, right: float) -> Callable[[float], float]:
    """From values to positions."""
    return lambda value: round(4 + 92 * float(np.clip((value - left) / ((right - left) or 1), 0, 1)), 1)


def table(summary: Summary, spreads: dict[str, float]) -> Coefficients:
    """A number's effect is that of one standard deviation; a level's is that of the level itself."""
    header, *cells = summary.cells()
    units = np.array([spreads.get(term, 1.0) for term in summary.terms])
    effects = np.stack([summary.estimates, summary.lower, summary.upper]) * units
    effects = np.nan_to_num(np.where(np.isfinite(effects), effects, effects[0]))
    has_intercept = summary.terms[0] == INTERCEPT
    effects[:, :has_intercept] = 0
    shown = np.sort(np.argsort(-np.abs(effects[0]), kind="stable")[:_MOST_ROWS])
    # Neither one vague interval nor one huge effect may squeeze all the others into a dot.
    sizes = np.abs(effects[0, shown])
    reach = (
        min(1.5 * sizes.max(), 3 * np.quantile(sizes[sizes > 0], 0.8, method="lower")) if sizes.any() else 0
    )
    left, right = max(-reach, min(0, effects[:, shown].min())), min(reach, max(0, effects[:, shown].max()))
    place = scale(left, right)
    bars = {
        summary.terms[at]: Bar(
            place(dot), place(low), place(high), bool(low > 0 or high < 0), bool(abs(dot) > reach)
        )
        for at, (dot, low, high) in zip(shown, effects[:, shown].T, strict=True)
        if at or not has_intercept
    }
    if len(cells) > _MOST_ROWS:
        cells = [row for at, row in enumerate(cells) if row[0] in bars or (has_intercept and not at)]
    level = f"{100 * summary.level:g}%" if len(header) > 2 else ""
    rows = [(row, None if row[0] in summary.absent else bars.get(row[0])) for row in cells]
    runs = [(name, list(own)) for name, own in groupby(rows, lambda row: re.sub(r"\[.*?\]", "", row[0][0]))]
    groups = [Group(name * (len(own) > 2), own) for name, own in runs]
    left_out = len(summary.terms) - len(bars) - has_intercept
    return Coefficients(header, groups, len(summary.terms), place(0), level, left_out)
