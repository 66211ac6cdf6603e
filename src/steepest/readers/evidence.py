"""A mergeable count of how each column's cells look, from which `kinds` decides what they are."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from steepest.readers.cells import MISSING, is_opaque, stripped
from steepest.readers.dates import DATE, are_seasons, read_dates, without_clocks
from steepest.readers.formats.part import Slab
from steepest.readers.formats.svmlight import PAIRS
from steepest.readers.numbers import TWO_READINGS, numeric_markers, readings
from steepest.readers.reading import DATE_ORDERS
from steepest.readers.words import are_words

MANY = 20
"""More distinct values than this are many."""


@dataclass(eq=False)
class Evidence:
    """Columns that look alike may share one, so it is changed only while it is being gathered."""

    counts: Counter[str] = field(default_factory=Counter)
    """Cells that are 'filled'; 'number', 'date', 'pairs' or 'nested'; 'typed' or 'labelled' by their source;
    'whole' and not 0; readable only with the mark '.' or ','; like '1.234' or '1,234'; dates that
    must be 'ordered', and those of them that can be read as 'dmy', 'mdy' or 'ymd'; a 'season'; a number
    with a 'loose' unit; only 'digits', and 'padded' with zeros."""
    units: Counter[str] = field(default_factory=Counter)
    values: set[str | float] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    """Like `values`, it stops growing once there are many."""
    widths: set[int] = field(default_factory=set)
    """The least and the most of the cells that are only digits."""

    @classmethod
    def of_numbers(cls, count: int) -> Evidence:
        """Of so many cells that are held as numbers."""
        return cls(Counter(filled=count, typed=count, number=count))

    def __add__(self, other: Evidence) -> Evidence:
        both = Evidence()
        both.absorb(self)
        both.absorb(other)
        return both

    @property
    def is_fixed_width(self) -> bool:
        """Whether its numbers all have the same two or more digits, as codes do."""
        return (
            self.counts["digits"] == self.counts["number"] and len(self.widths) == 1 and 1 not in self.widths
        )

    def absorb(self, other: Evidence) -> None:
        self.counts.update(other.counts)
        self.units.update(dict(other.units.most_common(MANY)))
        for name in ("values", "words", "widths"):
            if len(cells := getattr(self, name)) <= MANY:
                cells |= getattr(other, name)


def examine(slab: Slab, na: tuple[str, ...], rows: int | None = None) -> dict[str, Evidence]:
    """The evidence of the first so many rows, or of all."""
    found, texts, frame = {}, [], slab.frame.slice(0, rows)
    if slab.numbers:
        filled = _count_filled(slab.numbers.values[:rows], na).tolist()
        alike = {count: Evidence.of_numbers(count) for count in set(filled)}
        found = dict(zip(slab.numbers.columns, map(alike.__getitem__, filled), strict=True))
    for column in frame.iter_columns():
        found[column.name] = evidence = Evidence()
        if isinstance(column.dtype, pl.Time):
            texts.append(column.cast(pl.String))
        elif not isinstance(column.dtype, pl.String):
            evidence.counts.update(_typed(column, na))
        elif not _examine_words(column, evidence, na):
            texts.append(column)
    if texts and frame.height:
        # One long column serves a table of any width in a fixed number of steps.
        at = np.repeat(np.arange(len(texts), dtype=np.int32), frame.height)
        cells = pl.DataFrame({"at": at, "text": pl.concat(texts), "cells": np.ones(at.size, np.int64)})
        examine_text(cells, [found[column.name] for column in texts], na)
    return found


def _count_filled(values: np.ndarray, na: tuple[str, ...]) -> np.ndarray:
    gaps = np.isnan(values)
    if markers := numeric_markers(na, "."):
        gaps |= np.isin(values, markers)
    return len(values) - gaps.sum(axis=0) if gaps.any() else np.full(values.shape[1:], len(values))


def _typed(column: pl.Series, na: tuple[str, ...]) -> dict[str, int]:
    dtype, filled = column.dtype, len(column) - column.null_count()
    if dtype.is_numeric():
        filled = int(_count_filled(column.cast(pl.Float64).to_numpy(), na))
        return {"filled": filled, "typed": filled, "number": filled}
    if isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        return {"filled": filled, "typed": filled, "date": filled}
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return {"filled": filled, "labelled": filled}
    if is_opaque(dtype):
        return {"filled": filled, "pairs" if dtype == PAIRS else "nested": filled}
    return {"filled": filled}


def _examine_words(column: pl.Series, found: Evidence, na: tuple[str, ...]) -> bool:
    """Whether it is plainly words, and then the evidence of them."""
    if not (len(column) and are_words([column[0] or ""])):
        return False
    distinct, blank = column.unique().to_list(), {None, *MISSING, *na}
    words = [cell for cell in distinct if (cell and cell.strip()) not in blank]
    if not are_words(words):
        return False
    gaps = [cell for cell in set(distinct).difference(words) if cell is not None]
    found.counts["filled"] = column.count() - (int(column.is_in(gaps).sum()) if gaps else 0)
    found.words.update(islice({word.strip() for word in words}, MANY + 1))
    return True


def examine_text(cells: pl.DataFrame, found: list[Evidence], na: tuple[str, ...]) -> None:
    """Add to `found[at]` that it has so many `cells` of each `text`. They are sorted by `at`."""
    text = pl.col("text")
    values = cells["text"].cast(pl.Float64, strict=False)
    _examine_plain(cells, values.to_numpy(), found, na)
    odd = cells.filter(values.is_null()).group_by("at", "text").agg(pl.col("cells").sum()).sort("at")
    odd = odd.with_columns(stripped(text, na)).drop_nulls()
    if odd.is_empty():
        return
    odd = odd.hstack(readings(odd["text"]))
    point, comma = pl.col(".").is_not_null(), pl.col(",").is_not_null()
    differ, has_comma = (pl.col(".") != pl.col(",")).fill_null(False), text.str.contains("[,，]")
    traits = {"number": point | comma, "loose": (point | comma) & pl.col("loose")}
    traits |= {".": point & ~comma, ",": comma & ~point}
    traits |= {"1.234": differ & ~has_comma, "1,234": differ & has_comma}
    dated = odd["text"].str.contains(DATE)
    if dated.any():
        dates = without_clocks(odd["text"])  # A time that cannot be read is reported, not made a level.
        fits = {order: pl.lit(read_dates(dates, order).is_not_null()) for order in (None, *DATE_ORDERS)}
        traits["date"] = pl.any_horizontal(fits.values())
        traits |= {order: fits[order] & ~fits[None] for order in DATE_ORDERS}
        traits |= {"ordered": traits["date"] & ~fits[None], "season": are_seasons(text)}
    _tally(odd, traits, found)
    units = (
        odd.filter((point | comma) & (pl.col("unit") != "")).group_by("at", "unit").agg(pl.col("cells").sum())
    )
    for at, unit, count in units.sort("unit").iter_rows():
        found[at].units[unit] += count


def _examine_plain(
    cells: pl.DataFrame, values: np.ndarray, found: list[Evidence], na: tuple[str, ...]
) -> None:
    """Most cells of most tables are plain numbers, so these take a quicker way."""
    text, at, counts = cells["text"], cells["at"].to_numpy(), cells["cells"].to_numpy()
    plain = ~np.isnan(values) & ~np.isin(values, numeric_markers(na, "."))
    pointed = text.str.contains(".", literal=True).fill_null(False).to_numpy() & plain
    twofold = (text.str.tail(4).str.starts_with(".")).fill_null(False).to_numpy() & pointed
    twofold[twofold] = text.filter(twofold).str.contains(TWO_READINGS).to_numpy()
    traits = {"filled": plain, "number": plain, ".": pointed & ~twofold, "1.234": twofold}
    widths, digits = text.str.len_bytes().fill_null(0).to_numpy(), plain & ~pointed & (values >= 0)
    padded = digits & (widths > 1) & text.str.starts_with("0").fill_null(False).to_numpy()
    traits |= {"whole": plain & ~pointed & (values != 0), "digits": digits, "padded": padded}
    for trait, which in traits.items():
        totals = np.bincount(at, counts * which, len(found))
        for column in np.flatnonzero(totals).tolist():
            found[column].counts[trait] += int(totals[column])
    ends = np.searchsorted(at, np.arange(len(found) + 1))
    for evidence, begin, end in zip(found, ends, ends[1:], strict=False):
        distinct = set(values[begin:end][plain[begin:end]][: 50 * MANY].tolist())
        evidence.values.update(islice(distinct, MANY + 1))
        if evidence.counts["digits"]:
            own = widths[begin:end][digits[begin:end]]
            evidence.widths.update((int(own.min()), int(own.max())))


def _tally(cells: pl.DataFrame, traits: dict[str, pl.Expr], found: list[Evidence]) -> None:
    cells = cells.select("at", "text", "cells", filled=pl.lit(True), **traits)
    valued = pl.col("number") | pl.col("date") if "date" in traits else pl.col("number")
    totals = cells.group_by("at").agg(
        *((pl.col("cells") * pl.col(trait)).sum().alias(trait) for trait in ("filled", *traits)),
        values=pl.col("text").filter(valued).head(MANY + 1),
        words=pl.col("text").filter(~valued).head(MANY + 1),
    )
    for row in totals.iter_rows(named=True):
        evidence, values, words = found[row.pop("at")], row.pop("values"), row.pop("words")
        evidence.absorb(Evidence(Counter(row), Counter(), set(values), set(words)))
