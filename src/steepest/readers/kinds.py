"""What each column holds and how it is spelt, judged on a sample or, if that is not enough, on all rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from steepest.readers.evidence import MANY, Evidence, examine
from steepest.readers.formats.part import Slab, Want
from steepest.readers.numbers import PLAIN
from steepest.readers.reading import DATE_ORDERS
from steepest.readers.scan import Unsettled, scan
from steepest.readers.sources import Table

T = TypeVar("T")
SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 200_000
_BRACKET = re.compile(r"^[<>≤≥]=? ?\d|\d ?\+$|^\d+ ?(?:-|–|to) ?\d+$|^\d+ (?:or|and) \w+$")


@dataclass(frozen=True)
class Kind:
    name: str
    """number, date, category, key, pairs (of svmlight), nested or empty."""
    spelling: str | None = None
    """The decimal mark of a number or the order of a date, where the cells show it."""
    unit: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.name in ("number", "date")


CATEGORY = Kind("category")
KEY = Kind("key")
"""Labels that only tell rows apart, as those of clusters do.

Whole numbers among them need not become text.
"""


@dataclass(frozen=True)
class Census:
    evidence: dict[str, Evidence]
    whole: bool
    """Whether it covers every row."""

    def __add__(self, other: "Census") -> "Census":
        return Census(_merged(self.evidence, other.evidence), self.whole and other.whole)


def _merged(left: dict[str, Evidence], right: dict[str, Evidence]) -> dict[str, Evidence]:
    add = cache(Evidence.__add__)
    return left | right | {column: add(left[column], right[column]) for column in left.keys() & right.keys()}


def take_census(table: Table, columns: Sequence[str], whole: bool) -> Census:
    if table.evidence is not None:
        return Census({column: table.evidence.get(column) or Evidence() for column in columns}, True)
    known = table.parts[0].with_values() if len(table.parts) == 1 and not table.reading.na else set()
    if known.issuperset(columns):
        return Census(dict.fromkeys(columns, Evidence.of_numbers(1)), True)
    enough = None if whole else min(SAMPLE_ROWS, max(20, _SAMPLE_CELLS // len(columns)))
    want, label = Want(columns, numbers=columns, rows=enough), "Checking every cell" if whole else "Reading"
    found, rows, unseen = dict[str, Evidence](), 0, dict.fromkeys(columns, Evidence())

    def work(slab: Slab) -> tuple[dict[str, Evidence], int]:
        return examine(slab, table.reading.na, enough), len(slab)

    for placed in scan(table, want, work, label):
        evidence, height = placed.value
        found, rows = _merged(found, evidence) if found else evidence, rows + height
        if enough and rows >= enough:
            return Census(unseen | found, False)
    return Census(unseen | found, True)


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


def kind_names(census: Census, columns: Sequence[str]) -> dict[str, str]:
    names = {evidence: kind_name(evidence) for evidence in set(census.evidence.values())}
    return {column: names[census.evidence[column]] for column in columns}


def kind_name(evidence: Evidence) -> str:
    """Numbers or dates with stray words among them stay numbers or dates, so that the words are reported."""
    counts, filled = evidence.counts, evidence.counts["filled"]
    if not filled:
        return "empty"
    for name in ("nested", "pairs"):
        if counts[name]:
            return name
    if counts["typed"]:  # A part that holds something else is refused by name.
        return "date" if counts["date"] > counts["number"] else "number"
    name = "date" if counts["date"] >= max(1, counts["number"]) else "number"  # 2024 Jan is both
    values, words, units, varied = counts[name], evidence.words, evidence.units, len(evidence.values) > MANY
    one_unit = 10 * max(units.values(), default=0) >= 9 * units.total()
    if name == "number" and 2 * counts["loose"] > values and not (varied and one_unit):
        return "category"  # 1A to 5A; 50:50
    if name == "number" and len(units) > 1 and 2 * units.total() > values and not varied:
        return "category"  # 30 min, 2 h
    if counts["labelled"] or counts["season"] == filled or (counts["padded"] and evidence.is_fixed_width):
        return "category"
    repeated = filled >= 3 * (len(words) + len(evidence.values))
    mixed = repeated and (len(words) > 2 or len(evidence.values) == 1)
    if words and not varied and (mixed or all(map(_BRACKET.search, words))):
        return "category"  # 2 to 10, J, Q, K; 1, 2, 3+
    if len(words) > MANY and 10 * values < 9 * filled:
        return "category"  # codes, of which some happen to be all digits
    return name if 2 * values > filled or (len(evidence.values) >= 5 and len(words) <= 3) else "category"


def spell(table: Table, census: Census, names: dict[str, str]) -> dict[str, Kind]:
    """The kinds of these names with their spellings. A column that leaves one open follows the others."""
    cases = {column: (name, census.evidence[column]) for column, name in names.items()}
    distinct, reading = set(cases.values()), table.reading
    marks = {_decimal(evidence.counts) for name, evidence in distinct if name == "number"} - {None}
    orders = {_order(evidence.counts) for name, evidence in distinct if name == "date"} - {None}
    mark, order = (next(iter(found)) if len(found) == 1 else None for found in (marks, orders))
    semicolons = any(part.semicolons for part in table.parts)

    def kind(name: str, evidence: Evidence) -> Kind:
        counts = evidence.counts
        if name == "date":
            return Kind(name, reading.date_order or _order(counts) or order)
        if name != "number":
            return Kind(name)
        # Always three digits after the point, yet 326 is not written 326.000: these may be thousands.
        doubtful = semicolons or (counts["1.234"] >= 8 and counts["whole"] > 0)
        decimal = reading.decimal or _decimal(counts) or mark or (None if doubtful else PLAIN)
        unit, count = (evidence.units.most_common(1) or [("", 0)])[0]
        return Kind(name, decimal, unit if 2 * count >= counts["number"] else "")

    kinds = {case: kind(*case) for case in distinct}
    return {column: kinds[case] for column, case in cases.items()}


def _decimal(counts: Counter[str]) -> str | None:
    return max(".,", key=counts.__getitem__) if counts["."] or counts[","] else None


def _order(counts: Counter[str]) -> str | None:
    """The only order that reads all the dates. If none does, the cell that breaks one will be reported."""
    possible = [order for order in DATE_ORDERS if counts[order] == counts["ordered"]]
    if not possible:
        return max(DATE_ORDERS, key=counts.__getitem__)
    return possible[0] if len(possible) == 1 else None
