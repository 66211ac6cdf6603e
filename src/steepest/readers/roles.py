"""Which column does what in a fit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import polars as pl

from steepest.core import options
from steepest.core.lazy import lazy
from steepest.errors import InputError
from steepest.readers.cells import as_levels, in_order
from steepest.readers.derived import Derived
from steepest.readers.formats.svmlight import Svmlight
from steepest.readers.kinds import KEY, Census, Kind, kind_names, spell
from steepest.readers.names import find_column, find_columns, find_combinations, listing
from steepest.readers.numbers import CLOCK_UNITS
from steepest.readers.sources import Table

Key = str | int
Keys = Key | Iterable[Key]
MISSING_RULES = ("drop", "fill", "error")
_IDENTIFIER = re.compile(r"(?i:(?:^|[\W_])(?:id|key|rownames)|^id[\W_].*)$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Choices:
    """What the user asked for. A column is given by its name, or by its position from 1."""

    target: Key | Derived | None = None
    features: Keys | None = None
    drop: Keys = ()
    categorical: Keys = ()
    weights: Key | None = None
    offset: Key | None = None
    exposure: Key | None = None
    missing: str = "drop"
    test_size: float | None = None
    absorb: Keys = ()
    """Each is an effect, and A^B has a level for each combination."""
    by: Keys = ()
    """Each combination of these has a fit of its own. They are read as the last of the effects."""
    frequency: Key | None = None
    trials: Key | None = None
    groups: Keys = ()
    clusters: Keys = ()
    """Each is a way of clustering, and A^B is an intersection."""
    time: Key | None = None
    lags: int | None = None
    """Of the `time`, over which errors may be correlated."""
    unpenalised: Any = ()
    penalty_weights: Any = ()
    bounds: Any = ()
    """These three go by the names of features, which are known only once the table has been read."""

    def __post_init__(self) -> None:
        options.one_of("missing", self.missing, MISSING_RULES)
        if self.test_size is not None:
            options.number("test_size", self.test_size, 0, 1, strict=True)


@dataclass(frozen=True)
class Roles:
    """The columns to read, and their kinds. Predictions are made without a target and weights."""

    features: tuple[str, ...]
    kinds: dict[str, Kind]
    """Features come first, so the numeric ones are the first columns of `Typed.numbers`."""
    target: str | None = None
    weights: str | None = None
    offset: str | None = None
    exposure: str | None = None
    ways: tuple[tuple[str, ...], ...] = ()
    """Rows that agree in all the columns of a way are one of its clusters. They may have another role too."""
    time: str | None = None
    absorbed: tuple[tuple[str, ...], ...] = ()
    """The columns of each effect. They may have another role too."""
    derived: Derived | None = None
    """How the target is computed, if it is not in the table. `kinds` has it, and its columns."""
    frequency: str | None = None
    trials: str | None = None
    groups: tuple[str, ...] = ()
    """Rows that agree in all of these are held out together."""
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The levels of the categories, the target among them, whose source declares an order."""
    codes: frozenset[str] = frozenset()
    """Numbers that a later cell with a leading zero would show to be labels."""
    identifiers: frozenset[str] | None = None
    """In a fit, the numeric features that are named like one."""

    def in_order(self, column: str, levels: Iterable[str]) -> list[str]:
        """Labels of this column, in their declared order or else sorted."""
        return in_order(levels, self.orders.get(column, ()))

    @lazy
    def clusters(self) -> tuple[str, ...]:
        """The columns of all ways."""
        return tuple(dict.fromkeys(column for way in self.ways for column in way))

    @lazy
    def sizes(self) -> tuple[str, ...]:
        """The columns that weigh or offset a row. They may be features too."""
        return tuple(filter(None, (self.weights, self.frequency, self.trials, self.offset, self.exposure)))

    @lazy
    def stored(self) -> "Roles":
        """Of the columns that are in the table."""
        if self.derived is None:
            return self
        kinds = {column: kind for column, kind in self.kinds.items() if column != self.target}
        return replace(self, kinds=kinds, derived=None)

    @lazy
    def numeric(self) -> dict[str, int]:
        """Where each numeric column is in `Typed.numbers`."""
        names = [column for column, kind in self.kinds.items() if kind.is_numeric]
        return {column: at for at, column in enumerate(names)}

    @lazy
    def dense(self) -> list[str]:
        return [column for column in self.features if self.kinds[column].is_numeric]

    @lazy
    def categories(self) -> list[str]:
        return [column for column in self.features if self.kinds[column].name == "category"]


class Casting:
    """The user's choices matched to a table's columns, before the kinds of those are known."""

    def __init__(self, table: Table, choices: Choices) -> None:
        self.table, columns = table, table.columns
        self.special = {
            role: find_column(key, columns, f"--{role}")
            for role in ("target", "weights", "frequency", "trials", "offset", "exposure")
            if (key := getattr(choices, role)) is not None and not isinstance(key, Derived)
        }
        self.derived = choices.target if isinstance(choices.target, Derived) else None
        self.sources = self.derived.columns if self.derived else ()
        dropped = find_columns(choices.drop or (), columns, "--drop")
        self.categorical = find_columns(choices.categorical or (), columns, "--categorical")
        self.features = (
            None if choices.features is None else find_columns(choices.features, columns, "--features")
        )
        self.ways = tuple(find_combinations(choices.clusters, columns, "--errors"))
        self.time = None if choices.time is None else find_column(choices.time, columns, "--errors")
        timed = [self.time] if self.time else []
        self.clusters = [*timed, *(column for way in self.ways for column in way)]
        self.absorbed = tuple(find_combinations(choices.absorb, columns, "--absorb"))
        if by := tuple(chain.from_iterable(find_combinations(choices.by, columns, "--by"))):
            if self.special.get("target") in by:
                raise InputError(f"The column {self.special['target']!r} is given to both --target and --by.")
            self.absorbed += (tuple(dict.fromkeys(by)),)
        self.effects = [column for effect in self.absorbed for column in effect]
        self.groups = find_columns(choices.groups, columns, "--groups")
        owners = dict.fromkeys(dropped, "drop")
        if both := [column for column in self.effects if column == self.special.get("target")]:
            raise InputError(f"The column {both[0]!r} is given to both --target and --absorb.")
        # A measure of each row's size may be a number among the features too, if it is named as one.
        sizes = {own for role, own in self.special.items() if role != "target"} - set(self.categorical)
        named = [("features", name) for name in self.features or () if name not in sizes]
        for role, column in [*self.special.items(), *named]:
            if owners.setdefault(column, role) != role:
                raise InputError(f"The column {column!r} is given to both --{owners[column]} and --{role}.")
        svmlight = all(isinstance(part, Svmlight) for part in table.parts)
        self._unusable = ("nested",) if svmlight else ("nested", "pairs")
        self.free = [
            column
            for column in columns
            if column not in owners and column not in (*self.effects, *self.groups)
        ]
        searched = self.features is None or choices.target is None
        wanted = *self.special.values(), *(self.features or ()), *(self.free if searched else ())
        self.columns = list(dict.fromkeys([*wanted, *timed, *self.sources]))
        """All whose kinds matter."""

    def roles(self, census: Census) -> tuple[Roles, list[str]]:
        """The roles, and notes on what was left out or assumed."""
        names = kind_names(census, self.columns)
        if all(name == "empty" for name in names.values()):
            where = self.table.parts[0].name if len(self.table.parts) == 1 else "the table"
            raise InputError(f"There are no rows of data in {where}.")
        names |= {column: "category" for column in self.categorical if names.get(column, "empty") != "empty"}
        special, notes = dict(self.special), []
        aside = {part.columns[at]: what for part in self.table.parts for at, what in part.aside.items()}
        aside = {own: what for own, what in aside.items() if own in self.free and own not in self.categorical}
        free = [column for column in self.free if column in names and column not in aside]
        for column in self.sources:
            if names[column] not in ("number", "date", "category"):
                raise InputError(f"The target's column {column!r} has no numbers or labels.")
        if "target" not in special and not self.derived:
            filled = [column for column in free if names[column] != "empty" and column not in self.clusters]
            if not filled:
                raise InputError("No column is left to be the target. Name one with --target.")
            special["target"] = filled[-1]
            notes.append(f"The target is the last column, {filled[-1]!r}; --target chooses another.")
        for role, column in special.items():
            if names[column] == "empty":
                raise InputError(f"The {role} column {column!r} has no values.")
            is_padded = census.evidence[column].counts["padded"] and column not in self.categorical
            if (
                role != "target"
                or "trials" in special
                or names[column] in ("nested", "pairs")
                or (is_padded and not census.evidence[column].words)
            ):
                names[column] = "number"

        features = self.features
        if features is None:
            features = [column for column in free if column != special.get("target")]
            for what in dict.fromkeys(aside.values()):
                if left := [own for own in aside if aside[own] == what and names[own] != "empty"]:
                    notes.append(f"Left out {what} (column {listing(left)}).")
        if empty := [column for column in features if names[column] == "empty"]:
            notes.append(f"Left out empty columns: {listing(empty)}.")
        if nested := [column for column in features if names[column] in self._unusable]:
            raise InputError(
                f"Lists, records and bytes cannot be features. Use --drop for {listing(nested)}."
            )
        features = [column for column in features if names[column] != "empty"]
        if self.time and names[self.time] not in ("number", "date", "category"):
            raise InputError(f"The column {self.time!r} holds no times.")
        used = [*features, *special.values(), *self.sources, *filter(None, [self.time])]
        self.table.require(
            [*used, *self.clusters, *self.effects, *self.groups],
            "Every part needs each column of the fit; --drop leaves one out.",
        )
        # Columns that look empty are read too, since a value may yet appear.
        watched = [column for column in names if names[column] == "empty" and not census.whole]
        kinds = spell(self.table, census, {column: names[column] for column in (*used, *watched)})
        notes += _reading_notes(kinds)
        kinds |= {
            column: KEY for column in (*self.clusters, *self.effects, *self.groups) if column not in used
        }
        numbers = [column for column in features if names[column] == "number"]
        labels = [column for column in used if names[column] == "category"]
        if padded := [
            own for own in labels if census.evidence[own].counts["padded"] and own not in self.categorical
        ]:
            notes.append(f"Digits with leading zeros count as labels: {listing(padded)}.")
        declared = {own: self.table.order(own) for own in labels if census.evidence[own].counts["labelled"]}
        if self.derived:
            special["target"], kinds[self.derived.name] = self.derived.name, self.derived.kind
        return Roles(
            tuple(features),
            kinds,
            **special,
            ways=self.ways,
            groups=tuple(self.groups or next(iter(self.ways), ())),
            time=self.time,
            absorbed=self.absorbed,
            derived=self.derived,
            orders={own: tuple(as_levels(pl.Series(order), ())) for own, order in declared.items() if order},
            codes=frozenset(
                own for own in numbers if not census.whole and census.evidence[own].is_fixed_width
            ),
            identifiers=frozenset(filter(_IDENTIFIER.search, numbers)),
        ), notes


def _reading_notes(kinds: dict[str, Kind]) -> list[str]:
    units = {column: kind.unit for column, kind in kinds.items() if kind.unit}
    notes = [
        f"Read {column!r} as times, so that 1:30 is 1.5."
        if unit in CLOCK_UNITS
        else f"Read {column!r} as numbers in {unit.rstrip('.')}."
        for column, unit in units.items()
    ]
    if dates := [column for column, kind in kinds.items() if kind.name == "date"]:
        notes.append(f"Dates count as days from 1970-01-01: {listing(dates)}.")
    return notes
