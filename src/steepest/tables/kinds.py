"""What each column holds and how it is spelt, judged on a sample or, if that is not enough, on all rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from steepest.tables.evidence import MANY, Evidence, examine
from steepest.tables.numbers import PLAIN
from steepest.tables.options import DATE_ORDERS
from steepest.tables.readers.part import Want
from steepest.tables.scan import Unsettled, scan
from steepest.tables.sources import Table

T = TypeVar("T")
SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 200_000


@dataclass(frozen=True)
class Kind:
    name: str
    """number, date, category, pairs (of svmlight), nested or empty."""
    spelling: str | None = None
    """The decimal mark of a number or the order of a date, where the cells show it."""
    unit: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.name in ("number", "date")


CATEGORY = Kind("category")


@dataclass(frozen=True)
class Census:
    evidence: dict[str, Evidence]
    whole: bool
    """Whether it covers every row."""

    def __add__(self, other: "Census") -> "Census":
        evidence = deepcopy(self.evidence)
        for column, more in other.evidence.items():
            evidence[column].absorb(more)
        return Census(evidence, self.whole and other.whole)


def take_census(table: Table, columns: Sequence[str], whole: bool) -> Census:
    found = {column: Evidence() for column in columns}
    enough = min(SAMPLE_ROWS, max(50, _SAMPLE_CELLS // max(1, len(columns))))

    def work(frame: pl.DataFrame) -> tuple[dict[str, Evidence], int]:
        return examine(frame if whole else frame.head(enough), table.reading.na), frame.height

    if not columns:
        return Census(found, True)
    rows = 0
    for placed in scan(table, Want(columns), work, "Checking every cell" if whole else "Reading"):
        evidence, height = placed.value
        for column, more in evidence.items():
            found[column].absorb(more)
        rows += height
        if rows >= enough and not whole:
            return Census(found, False)
    return Census(found, True)


def with_census(table: Table, columns: Sequence[str], run: Callable[[Census], T]) -> T:
    """Run on a sample's word. If a later cell belies the sample, examine all cells and run once more."""
    census = take_census(table, columns, whole=False)
    if not census.whole:
        try:
            return run(census)
        except Unsettled:
            pass
        census = table.fold(lambda share: take_census(share, columns, whole=True), Census.__add__)
    return run(census)


def kind_name(evidence: Evidence) -> str:
    """Numbers or dates with stray words among them stay numbers or dates, so that the words are reported."""
    counts, filled = evidence.counts, evidence.counts["filled"]
    if not filled:
        return "empty"
    for name in ("nested", "pairs"):
        if counts[name]:
            return name
    name = "date" if counts["date"] > counts["number"] else "number"
    if counts["typed"]:
        return name  # A part that holds something else is refused by name.
    if counts["labelled"]:
        return "category"
    varied = len(evidence.values) > MANY
    if len(evidence.units) > 1 and 2 * evidence.units.total() > counts["number"] and not varied:
        return "category"  # 1 year, 2 years
    if len(evidence.words) > MANY and 10 * counts[name] < 9 * filled:
        return "category"  # codes, of which some happen to be all digits
    return (
        name
        if 2 * counts[name] > filled or (len(evidence.values) >= 5 and len(evidence.words) <= 3)
        else "category"
    )


def spell(table: Table, census: Census, names: dict[str, str]) -> dict[str, Kind]:
    """The kinds of these names with their spellings. A column that leaves one open follows the others."""
    reading, around = table.reading, Counter[str]()
    for column, name in names.items():
        if name in ("number", "date"):
            counts = census.evidence[column].counts
            around.update(filter(None, [_decimal(counts) if name == "number" else _order(counts)]))
    marks = [mark for mark in ".," if around[mark]]
    orders = [order for order in DATE_ORDERS if around[order]]
    semicolons = any(part.semicolons for part in table.parts)
    kinds = {}
    for column, name in names.items():
        kinds[column] = Kind(name)
        if name == "number":
            evidence = census.evidence[column]
            counts = evidence.counts
            # Always three digits after the point, yet 326 is not written 326.000: these may be thousands.
            doubtful = semicolons or (counts["1.234"] >= 8 and counts["whole"] > 0)
            fallback = marks[0] if len(marks) == 1 else None if doubtful else PLAIN
            unit, count = (evidence.units.most_common(1) or [("", 0)])[0]
            unit = unit if 2 * count >= counts["number"] else ""
            kinds[column] = Kind(name, reading.decimal or _decimal(counts) or fallback, unit)
        elif name == "date":
            order = reading.date_order or _order(census.evidence[column].counts)
            kinds[column] = Kind(name, order or (orders[0] if len(orders) == 1 else None))
    return kinds


def _decimal(counts: Counter[str]) -> str | None:
    return max(".,", key=counts.__getitem__) if counts["."] or counts[","] else None


def _order(counts: Counter[str]) -> str | None:
    """The only order that reads all the dates. If none does, the cell that breaks one will be reported."""
    possible = [order for order in DATE_ORDERS if counts[order] == counts["ordered"]]
    if not possible:
        return max(DATE_ORDERS, key=counts.__getitem__)
    return possible[0] if len(possible) == 1 else None
