"""The rows of a table that a fit, a score or a prediction uses, and the count of those that it does not."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from steepest.data.deals import Deal
from steepest.errors import InputError
from steepest.readers.cells import ABSENT, BLANK
from steepest.readers.evidence import MANY
from steepest.readers.formats.part import RowError, Slab, Want
from steepest.readers.kinds import Kind
from steepest.readers.names import counted, listing
from steepest.readers.roles import Roles
from steepest.readers.scan import Place, scan
from steepest.readers.sources import Table
from steepest.readers.totals import Totals
from steepest.readers.typed import Labels, Typed, convert, want_of

_TIME = re.compile(r"(?i)^t$|year|month|week|day|time|period|trend|^age$")
"""Such a column may count the rows and still be meant as a quantity."""


@dataclass(frozen=True)
class Holdout:
    """The rows that --test-size holds out."""

    deal: Deal
    groups: dict[str, Kind]
    keys: Callable[[Rows], np.ndarray]
    """Of the rows' groups, if there are any."""

    def with_groups(self, roles: Roles) -> Roles:
        """Roles that read the columns which `holds` needs."""
        lacking = {column: kind for column, kind in self.groups.items() if column not in roles.kinds}
        return replace(roles, kinds=roles.kinds | lacking) if lacking else roles

    def holds(self, rows: Rows) -> np.ndarray:
        """Of all the rows of a piece."""
        places = self.keys(rows) if self.groups and len(rows) else rows.place.first_id + np.arange(len(rows))
        return self.deal.at(places) == 1


@dataclass(frozen=True)
class Selection:
    missing: str = "drop"
    """What a missing number among the features does to its row: 'drop', 'fill' (keep it) or 'error'."""
    holdout: Holdout | None = None
    held_out: bool = False
    """Which side of the split to give."""
    keeps_all: bool = False
    """Whether rows stay that lack a target or have no weight, as they do where there is no target."""


@dataclass
class Ledger:
    """What became of the rows read."""

    used: int = 0
    other_side: int = 0
    incomplete: int = 0
    weightless: int = 0
    unexposed: int = 0
    """Those of the weightless rows that have an exposure and a count of 0."""
    uncounted: int = 0
    """And those that have a frequency of 0."""
    untried: int = 0
    """And those that have no trials."""
    empty: int = 0
    totals: int = 0
    copies: int = 0
    """How many rows those used stand for, if they have a frequency."""
    log_weights: float = 0.0
    """Σ log w over the rows used and their copies, for the likelihood."""
    missing: Counter[str] = field(default_factory=Counter)
    """By column, the rows dropped for lack of a value."""
    unclustered: Counter[str] = field(default_factory=Counter)
    """By column, the rows used whose cluster or group has no label."""
    numbered: Counter[str] = field(default_factory=Counter)
    """By feature, the rows in which it looks like an identifier."""

    def __add__(self, other: Ledger) -> Ledger:
        return Ledger(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def total(self) -> int:
        """The rows with data."""
        return self.used + self.other_side + self.weightless + self.incomplete

    def by_column(self) -> str:
        listed = ", ".join(f"{column!r} {count:,}" for column, count in self.missing.most_common(10))
        return listed + (f" and {len(self.missing) - 10:,} more columns" if len(self.missing) > 10 else "")

    def notes(self) -> list[str]:
        notes = (
            ("Left out {}.", "empty row", self.empty),
            ("Left out {} of totals, footnotes or repeated headings.", "row", self.totals),
            ("Dropped {} with missing values: {}.", "row", self.incomplete),
            (
                "Dropped {} of weight 0.",
                "row",
                self.weightless - self.unexposed - self.untried - self.uncounted,
            ),
            ("Dropped {} of frequency 0.", "row", self.uncounted),
            ("Dropped {} with no trials.", "row", self.untried),
            ("Dropped {} with an exposure of 0 and a count of 0.", "row", self.unexposed),
        )
        found = [text.format(counted(count, noun), self.by_column()) for text, noun, count in notes if count]
        for column, count in self.unclustered.items():
            found.append(
                f"{column!r} is blank in {counted(count, 'row')}. Blanks count as one cluster label."
            )
        if numbered := [column for column, count in self.numbered.items() if count == self.total > MANY]:
            found.append(
                f"Fitted as a quantity, though it may only number or name the rows: {listing(numbered)}. "
                "--drop leaves it out, and --categorical gives each value its own effect."
            )
        return found


@dataclass(frozen=True)
class Rows:
    """Typed rows that remember where they came from."""

    typed: Typed
    roles: Roles
    place: Place
    positions: np.ndarray | None = None
    """Among the rows of their piece, unless they are all of those."""
    carried: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.typed)

    def number(self, column: str) -> np.ndarray:
        return self.typed.numbers[:, self.roles.numeric[column]]

    def refuse(self, wrong: np.ndarray, column: str, message: Callable[[int], str]) -> None:
        """Report the first row that is wrong, if there is one."""
        if wrong.any():
            raise self.fault(int(wrong.argmax()), column, message)

    def fault(self, at: int, column: str, message: Callable[[int], str]) -> InputError:
        row = at if self.positions is None else int(self.positions[at])
        return self.place.fault(RowError(row, message(at), column))


def read_rows(
    table: Table, roles: Roles, selection: Selection, ledger: Ledger, label: str, carry: Sequence[str] = ()
) -> Iterator[Rows]:
    """The selected rows, a piece at a time. Without a target no row is dropped."""
    roles = selection.holdout.with_groups(roles) if selection.holdout else roles

    def work(slab: Slab) -> tuple[Typed, pl.DataFrame | None]:
        return convert(slab, roles.stored, table.reading), Want(carry).of(slab.frame) if carry else None

    totals, typed_parts = Totals(table), {part.name for part in table.parts if part.typed}
    for (typed, carried), place in scan(table, want_of(roles.stored, carry), work, label):
        ledger.empty += place.empty
        ledger.totals += place.totals
        rows, undefined = Rows(typed, roles.stored, place, carried=carried), None
        absent = [BLANK] if place.part in typed_parts else list(ABSENT)
        if roles.derived:
            rows, undefined = with_target(rows, roles, absent)
        keep = _keep(rows, selection, ledger, absent)
        if undefined is not None and not selection.keeps_all:
            _refuse_undefined(rows, keep & undefined)
        if roles.target is not None and table.evidence is None:  # Or the whole table has been checked.
            totals.add(typed.numbers, place)
        if roles.identifiers is not None and len(rows):
            ledger.numbered.update(dict.fromkeys(_numbering(rows, roles.identifiers), len(rows)))
        if not keep.all():
            positions = np.flatnonzero(keep)
            rows = replace(rows, typed=rows.typed.take(positions), positions=positions)
        ledger.used += len(rows)
        for column in dict.fromkeys(roles.clusters + roles.groups):
            if column in typed.labels and (count := int(_lacking(rows, column, absent).sum())):
                ledger.unclustered[column] += count
        copies = None if roles.frequency is None else rows.number(roles.frequency)
        ledger.copies += 0 if copies is None else int(copies.sum())
        if roles.weights is not None and roles.target is not None and not selection.keeps_all:
            logs = np.log(rows.number(roles.weights))
            ledger.log_weights += float((logs if copies is None else logs * copies).sum())
        if len(rows):
            yield rows
    totals.check()


def with_target(rows: Rows, roles: Roles, absent: list[str]) -> tuple[Rows, np.ndarray]:
    """The derived target is missing where any of its columns is. Also gives where it is not finite."""
    derived, typed = roles.derived, rows.typed
    assert derived is not None
    labels = {
        own: (typed.labels[own].levels.to_list(), typed.labels[own].codes)
        for own in derived.columns
        if own in typed.labels
    }
    numbers = {own: rows.number(own) for own in derived.columns if own not in labels}
    lacking = np.any(
        [*map(np.isnan, numbers.values()), *(_lacking(rows, own, absent) for own in labels)], axis=0
    )
    y = derived.values(roles.kinds, numbers, labels)
    if derived.is_logical:
        truths = Labels(pl.Series(["false", "true", BLANK]), np.where(lacking, 2, y > 0).astype(np.int32))
        typed = replace(typed, labels={**typed.labels, derived.name: truths})
    else:
        at = roles.numeric[derived.name]
        gaps = {own + (own >= at): gap for own, gap in typed.gaps.items()} | {at: lacking}
        values = np.insert(typed.numbers, at, np.where(lacking, np.nan, y), axis=1)
        typed = replace(typed, numbers=values, gaps=gaps, sums=None)
    return replace(rows, typed=typed, roles=roles), ~np.isfinite(y)


def _refuse_undefined(rows: Rows, wrong: np.ndarray) -> None:
    assert rows.roles.derived is not None
    columns = [own for own in rows.roles.derived.columns if own in rows.roles.numeric]

    def message(at: int) -> str:
        given = " and ".join(f"{own!r} is {rows.number(own)[at]:g}" for own in columns)
        return (
            f"the target {rows.roles.target} is not a finite number where {given}. "
            "Remove such rows, give them a weight of 0, or name the value as missing with --na."
        )

    rows.refuse(wrong, (columns or rows.roles.derived.columns)[-1], message)


def _lacking(rows: Rows, column: str, absent: list[str]) -> np.ndarray:
    levels, codes = rows.typed.labels[column]
    return levels.is_in(absent).to_numpy()[codes] if levels.dtype == pl.String else np.zeros(len(rows), bool)


@np.errstate(over="ignore", invalid="ignore")
def _numbering(rows: Rows, named: frozenset[str]) -> list[str]:
    """The features whose whole numbers count the rows one by one, or are `named` like identifiers."""
    dense, numbers = rows.roles.dense, rows.typed.numbers
    spans = np.flatnonzero(numbers[-1, : len(dense)] - numbers[0, : len(dense)] == len(rows) - 1)
    counting = {dense[at] for at in spans if (np.diff(numbers[:, at]) == 1).all()}
    suspects = sorted(own for own in counting | named if own in rows.roles.numeric and not _TIME.search(own))
    return [
        own
        for own in suspects
        if rows.roles.kinds[own].name == "number" and not (rows.number(own) % 1 > 0).any()
    ]


def _checked_trials(rows: Rows, column: str) -> np.ndarray:
    target = rows.roles.target
    assert target is not None
    trials, won = rows.number(column), rows.number(target)
    rows.refuse(
        (trials < 0) | (trials % 1 > 0), column, lambda at: f"{trials[at]:g} is not a number of trials."
    )
    advice = "For shares, use --loss binomial, and give the trials as --weights."
    rows.refuse(
        (won < 0) | (won % 1 > 0),
        target,
        lambda at: f"with --trials the target counts successes, and {won[at]:g} is not a count. {advice}",
    )
    rows.refuse(
        won > trials, target, lambda at: f"{won[at]:g} successes cannot come from {trials[at]:g} trials."
    )
    return trials


def _keep(rows: Rows, selection: Selection, ledger: Ledger, absent: list[str]) -> np.ndarray:
    roles, keep = rows.roles, np.ones(len(rows), bool)
    numeric = list(roles.numeric) if rows.typed.gaps else []
    first = len(roles.dense) if selection.missing == "fill" else 0
    gaps = {
        numeric[at]: gap for at, gap in rows.typed.gaps.items() if at >= first or numeric[at] in roles.sizes
    }
    if roles.target is None and roles.weights is not None and roles.weights not in roles.dense[first:]:
        gaps.pop(roles.weights, None)  # Only a prediction interval uses it, and can do without.
    if roles.target is not None and roles.target in rows.typed.labels:
        gaps[roles.target] = _lacking(rows, roles.target, absent)
    for column, gap in gaps.items():
        if selection.missing == "error":
            rows.refuse(gap, column, lambda _: "the value is missing, and --missing is error.")
        if roles.target is None:
            rows.refuse(gap, column, lambda _: "the value is missing, and a prediction needs it.")
        if not selection.keeps_all and (count := int(np.count_nonzero(gap))):
            ledger.missing[column] += count
            keep &= ~gap
    if selection.keeps_all:
        return keep
    ledger.incomplete += len(rows) - int(np.count_nonzero(keep))
    if roles.weights is not None:
        weights = rows.number(roles.weights)
        rows.refuse(weights < 0, roles.weights, lambda at: f"the weight {weights[at]:g} is negative.")
        if roles.target is not None:
            ledger.weightless += int(np.count_nonzero(keep & (weights == 0)))
            keep &= weights > 0
    if roles.frequency is not None:
        copies = rows.number(roles.frequency)
        rows.refuse(
            (copies < 0) | (copies > np.floor(copies)) | (copies > 2**53),
            roles.frequency,
            lambda at: (
                f"a frequency is a count of rows, and {copies[at]:g} is not. --weights takes fractions."
            ),
        )
        ledger.uncounted += (count := int(np.count_nonzero(keep & (copies == 0))))
        ledger.weightless += count
        keep &= copies > 0
    if roles.trials is not None:
        untried = keep & (_checked_trials(rows, roles.trials) == 0)
        ledger.untried += int(untried.sum())
        ledger.weightless += int(untried.sum())
        keep &= ~untried
    if roles.exposure is not None:
        exposure = rows.number(roles.exposure)
        if roles.target in roles.numeric:
            unexposed = keep & (exposure == 0) & (rows.number(roles.target) == 0)
            ledger.unexposed += int(unexposed.sum())
            ledger.weightless += int(unexposed.sum())
            keep &= ~unexposed
        wrong = exposure < 0 if roles.target is None else exposure <= 0
        rows.refuse(keep & wrong, roles.exposure, lambda at: f"the exposure {exposure[at]:g} is not above 0.")
    if selection.holdout:
        other = keep & (selection.holdout.holds(rows) != selection.held_out)
        ledger.other_side += int(np.count_nonzero(other))
        keep &= ~other
    return keep
