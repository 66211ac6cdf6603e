"""What each column holds and how it is spelt, judged on a sample or, if that is not enough, on all rows."""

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
        return Census(_merged(self.evidence, other.evidence), self.whole and other.whole)


def _merged(left: dict[str, Evidence], right: dict[str, Evidence]) -> dict[str, Evidence]:
    add = cache(Evidence.__add__)
    return left | right | {column: add(left[column], right[column]) for column in left.keys() & right.keys()}


def take_census(table: Table, columns: Sequence[str], whole: bool) -> Census:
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
    if counts["labelled"] or counts["season"] == filled:
        return "category"
    if _loose_unit(evidence):
        return "number"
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


def _loose_unit(evidence: Evidence) -> str:
    """A word that touches the numbers is their unit if nearly all have it, and there are five or more."""
    if len(evidence.loose_words) < 5:
        return ""
    ((unit, count),) = evidence.loose.most_common(1)
    usual = 10 * count >= 9 * evidence.loose.total() and 2 * count > evidence.counts["filled"]
    return unit if usual and unit.lower() != "th" else ""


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
        return Kind(name, decimal, _loose_unit(evidence) or (unit if 2 * count >= counts["number"] else ""))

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
