"""The design: how columns become features. It is fixed by the fit, and encodes any rows ever after."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, starmap

import numpy as np

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.data.extremes import extremes
from steepest.design.assembly import block_of
from steepest.design.indicators import indicators, renumbered
from steepest.readers.cells import MISSING_LEVEL, with_aliases
from steepest.readers.derived import Derived
from steepest.readers.kinds import CATEGORY, Kind
from steepest.readers.names import counted, listing
from steepest.readers.rows import Rows


@dataclass(frozen=True)
class Number:
    column: str
    kind: Kind
    mean: float
    flagged: bool = False
    """Whether a missing value also switches on an indicator."""
    span: tuple[float, float] | None = None
    """Round numbers that enclose the values of the fit."""

    @property
    def names(self) -> list[str]:
        return [self.column, f"{self.column}[{MISSING_LEVEL}]"] if self.flagged else [self.column]


@dataclass(frozen=True)
class Category:
    column: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    """Of the training weight. They make the average level."""
    baseline: bool = True
    """Whether the first level has no coefficient."""
    kind = CATEGORY

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels[self.baseline :]]

    @property
    def omitted(self) -> str | None:
        """The name that the baseline would have."""
        return f"{self.column}[{self.levels[0]}]" if self.baseline else None

    @lazy
    def positions(self) -> dict[str, int]:
        """Each level's place among `names`; −1 for the baseline."""
        return with_aliases({level: at - self.baseline for at, level in enumerate(self.levels)})


@dataclass(frozen=True)
class Pairs:
    """The features of svmlight text, which are named by their indices."""

    column: str
    indices: tuple[int, ...]
    kind = Kind("pairs")

    @property
    def names(self) -> list[str]:
        return list(map(str, self.indices))

    @lazy
    def lookup(self) -> np.ndarray:
        """Each index's place among `names`, or −1, as for all past the end."""
        lookup = np.full(max(self.indices, default=0) + 2, -1, np.int32)
        lookup[list(self.indices)] = np.arange(len(self.indices))
        return lookup


Term = Number | Category | Pairs


@dataclass(frozen=True)
class Target:
    column: str
    kind: Kind
    classes: tuple[str, ...] | tuple[float, ...] = ()
    """Those that count as 0, 1 and so on, if the target is classes."""

    def of(self, rows: Rows) -> np.ndarray:
        if self.kind == CATEGORY:
            levels, codes = rows.typed.labels[self.column]
            given = np.array(levels.to_list(), object)
        else:
            given = rows.number(self.column)
            if not self.classes:
                return given
            given, codes = np.unique(given, return_inverse=True)
        numbers = {label: float(number) for number, label in enumerate(self.classes)}
        y = np.array([numbers.get(label, np.nan) for label in given.tolist()])[codes]
        known = listing(self.classes)
        rows.refuse(
            np.isnan(y),
            self.column,
            lambda at: f"{given.item(codes[at])!r} is not one of the classes {known}.",
        )
        return y


_NAMED = 5


def _first_few(levels: list[str]) -> list[str]:
    """One more than a note names, to show that there are more."""
    return heapq.nsmallest(_NAMED + 1, set(levels))


@dataclass
class Surprises:
    """By column, the cells that the design had to stand in for. If `strict`, the first is an error."""

    strict: bool = False
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    named: dict[str, list[str]] = field(default_factory=dict)
    """The first few of the unseen levels, as they sort."""
    far: Counter[str] = field(default_factory=Counter)
    """Numbers that lie outside the fit's span by more than its width."""
    unspanned: int = 0
    """Rows whose predictions rest on a term that the fit left out."""
    remarks: Counter[str] = field(default_factory=Counter)
    """What else befell some rows, as a sentence, and how many."""
    unbounded: int = 0
    unweighted: int = 0
    """Rows that get no interval, and rows whose interval takes a mean weight."""
    unmatched: int = 0
    """Rows whose group has no model."""

    def __add__(self, other: Surprises) -> Surprises:
        return Surprises(
            self.strict,
            self.missing + other.missing,
            self.unseen + other.unseen,
            {
                own: _first_few(self.named.get(own, []) + other.named.get(own, []))
                for own in self.named | other.named
            },
            self.far + other.far,
            self.unspanned + other.unspanned,
            self.remarks + other.remarks,
            self.unbounded + other.unbounded,
            self.unweighted + other.unweighted,
            self.unmatched + other.unmatched,
        )

    def add_unseen(self, column: str, rows: int, levels: list[str]) -> None:
        self.unseen[column] += rows
        self.named[column] = _first_few(self.named.get(column, []) + levels)

    def notes(self) -> list[str]:
        kinds = {"Missing numbers count as their training mean": self.missing}
        kinds["Levels that the fit never saw count as the average level"] = self.unseen
        kinds["Numbers far outside the range of the fit, where its line may not hold"] = self.far

        def entry(column: str, count: int) -> str:
            levels = self.named.get(column, [])
            shown = [*map(repr, levels[:_NAMED]), *["..."] * (len(levels) > _NAMED)]
            return f"{column!r} {count:,}" + (f" ({', '.join(shown)})" if levels else "")

        notes = [
            f"{text}: " + ", ".join(starmap(entry, counts.most_common(30))) + "."
            for text, counts in kinds.items()
            if counts
        ] + [
            f"The data of the fit does not say what to predict for {counted(self.unspanned, 'row')}, such "
            "as a pair of levels never seen together. The terms that it left out count as 0 there."
        ] * bool(self.unspanned)
        return notes + [f"{remark}: {counted(count, 'row')}." for remark, count in self.remarks.items()]


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]
    """In the table's order."""
    target: Target
    weights: str | None = None
    offset: str | None = None
    exposure: str | None = None
    columns: tuple[str, ...] = ()
    """All that the table had, by which a file without a header is read."""
    frequency: str | None = None
    trials: str | None = None
    absorbed: tuple[tuple[str, ...], ...] = ()
    """The columns of each absorbed effect."""
    derived: Derived | None = None
    """How the target is computed, if it is no column of the table."""
    sources: Mapping[str, Kind] = field(default_factory=dict)
    """The columns that it is computed from."""

    @lazy
    def kinds(self) -> dict[str, Kind]:
        return {term.column: term.kind for term in self.terms}

    @lazy
    def numbers(self) -> list[Number]:
        return [term for term in self.terms if isinstance(term, Number)]

    @lazy
    def categories(self) -> list[Category]:
        return [term for term in self.terms if isinstance(term, Category)]

    @lazy
    def pairs(self) -> Pairs | None:
        return next((term for term in self.terms if isinstance(term, Pairs)), None)

    @lazy
    def names(self) -> list[str]:
        """Of a block's columns: the numbers, then (sparse) their indicators and the levels, or the pairs."""
        flags = [term.names[1] for term in self.numbers if term.flagged]
        rest = [name for term in self.terms if not isinstance(term, Number) for name in term.names]
        return [*(term.column for term in self.numbers), *flags, *rest]

    @lazy
    def _flags(self) -> dict[int, int]:
        """For each number that has an indicator, that one's sparse column."""
        flagged = [at for at, term in enumerate(self.numbers) if term.flagged]
        return {at: column for column, at in enumerate(flagged)}

    @property
    def dense(self) -> int:
        return len(self.numbers)

    @property
    def baselines(self) -> dict[str, str]:
        return {term.column: term.levels[0] for term in self.categories if term.baseline}

    @property
    def indicators(self) -> tuple[range, ...]:
        """The columns of each missing number's indicator, then of each category."""
        sizes = [1] * len(self._flags) + [len(term.levels) - term.baseline for term in self.categories]
        return tuple(starmap(range, pairwise(accumulate(sizes, initial=self.dense))))

    def dispensable(self) -> np.ndarray:
        """The columns in the order in which dependent ones go: numbers first, and later ones first."""
        return np.lexsort([-np.arange(len(self.names)), np.arange(len(self.names)) >= self.dense])

    def fitted_columns(self) -> np.ndarray:
        """Those among the columns of `with_averages` that are no average."""
        return np.arange(len(self.names))

    def rivals(self) -> list[np.ndarray]:
        """Groups of the columns of `with_averages`, of which no row has two."""
        at, groups = self.dense + len(self._flags), []
        for average, term in enumerate(self.categories, len(self.names)):
            groups.append(np.append(at + np.arange(len(term.levels) - term.baseline), average))
            at += groups[-1].size - 1
        return groups

    def with_averages(self, values: np.ndarray) -> np.ndarray:
        """Values by column (along the first axis), then those of each category's average level."""
        at, averages = self.dense + len(self._flags), []
        for term in self.categories:
            shares = np.array(term.shares[term.baseline :])
            averages.append(np.einsum("i,i...", shares, values[at : at + shares.size])[None])
            at += shares.size
        return np.concatenate([values, *averages])

    @lazy
    def _fences(self) -> np.ndarray:
        """Below and above each number's span, by its width."""
        spans = [term.span or (-np.inf, np.inf) for term in self.numbers]
        return np.array([(2 * low - high, 2 * high - low) for low, high in spans]).reshape(-1, 2).T

    def _far(self, dense: np.ndarray) -> dict[str, int]:
        """The numbers are its first columns."""
        low, high = self._fences
        least, greatest = (own[: low.size] for own in extremes(dense))
        return {
            self.numbers[at].column: int(
                np.count_nonzero((dense[:, at] < low[at]) | (dense[:, at] > high[at]))
            )
            for at in np.flatnonzero((least < low) | (greatest > high))
        }

    def block(self, rows: Rows, surprises: Surprises | None = None) -> Block:
        """Encode rows. With `surprises`, each category has one more column, as in `with_averages`."""
        typed, count = rows.typed, len(self.numbers)
        dense, width = typed.numbers[:, :count], len(self.names) - count
        codes, at = [], len(self._flags)
        for position, gap in typed.gaps.items():
            if position < count and gap.any():
                dense[gap, position] = self.numbers[position].mean
                if surprises:
                    surprises.missing[self.numbers[position].column] += int(gap.sum())
                if position in self._flags:
                    codes.append(np.where(gap, self._flags[position], -1))
        if surprises and len(rows):
            surprises.far.update(self._far(typed.numbers))
        for extra, term in enumerate(self.categories):
            codes.append(_level_columns(rows, term, at, width + extra, surprises or Surprises(strict=True)))
            at += len(term.levels) - term.baseline
        width += len(self.categories) if surprises else 0
        sparse = indicators(codes, len(rows), width)
        if self.pairs and typed.pairs:
            sparse = renumbered(typed.pairs, self.pairs.lookup, width)
        y = np.zeros(len(rows)) if rows.roles.target is None else self.target.of(rows)
        return block_of(rows, dense, sparse, y)


def _level_columns(rows: Rows, term: Category, first: int, average: int, surprises: Surprises) -> np.ndarray:
    levels, codes = rows.typed.labels[term.column]
    known = term.positions
    places = [known.get(level, -2) for level in levels.to_list()]
    if -2 in places and (unseen := np.equal(places, -2).take(codes)).any():
        if surprises.strict:
            rows.refuse(
                unseen, term.column, lambda at: f"the fit never saw the level {levels[int(codes[at])]!r}."
            )
        surprises.add_unseen(
            term.column, int(unseen.sum()), levels.gather(np.unique(codes[unseen])).to_list()
        )
    special = {-2: average, -1: -1}
    return np.array([special.get(at, at + first) for at in places], np.int32).take(codes)
