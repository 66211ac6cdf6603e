"""The levels of a text column, discovered as rows go by."""

import re
import shlex
from unicodedata import normalize

import numpy as np
import polars as pl

from steepest.design.encoding import Category
from steepest.errors import InputError
from steepest.readers.cells import ABSENT, BLANK, MISSING_LEVEL, in_order
from steepest.readers.evidence import MANY, Evidence, examine_text
from steepest.readers.formats.margins import TOTAL
from steepest.readers.kinds import kind_name
from steepest.readers.limits import MAX_DISTINCT, MAX_LEVELS
from steepest.readers.names import listing
from steepest.readers.typed import Labels
from steepest.readers.words import are_words

_ROWS_PER_LEVEL = 5
_SKETCH = 4096


class Levels:
    """Codes in order of appearance. Past the limit only an estimate of their number is kept."""

    def __init__(self, column: str, forced: bool, declared: tuple[str, ...] = ()) -> None:
        self.column, self.forced, self.declared = column, forced, declared
        self.codes: dict[str, int] = {}
        self.rows: np.ndarray = np.zeros(0, np.int64)
        self.weights: np.ndarray = np.zeros(0)
        self.filled = 0
        self.hashes: np.ndarray | None = None

    def add(
        self, labels: Labels, weights: np.ndarray | None, copies: np.ndarray | None = None
    ) -> np.ndarray | None:
        """Count some rows and return their codes, unless there are too many levels to keep."""
        levels, local = labels
        rows = np.bincount(local, copies, len(levels)).astype(np.int64, copy=False)
        sums = rows if weights is None else np.bincount(local, weights)
        self.filled += int(rows[~levels.is_in(list(ABSENT)).to_numpy()].sum())
        present, codes = np.flatnonzero(rows), np.zeros(len(levels), np.int32)
        names = levels if present.size == rows.size else levels.gather(present)
        if (found := self._enter(names, rows[present], sums[present])) is None:
            return None
        codes[present] = found
        return codes.take(local)

    def absorb(self, other: "Levels") -> np.ndarray | None:
        """Count in another's rows. Returns the code here for each of its codes, unless there are too many."""
        self.filled += other.filled
        codes = self._enter(pl.Series(list(other.codes), dtype=pl.String), other.rows, other.weights)
        if self.hashes is not None and other.hashes is not None:
            self.hashes = np.union1d(self.hashes, other.hashes)[:_SKETCH]
        return codes

    def _enter(self, names: pl.Series, rows: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        if self.hashes is not None:
            self._sketch(names)
            return None
        known = self.codes
        codes = np.array([known.setdefault(name, len(known)) for name in names.to_list()], np.int32)
        self.rows, self.weights = (
            np.append(old, np.zeros(len(known) - old.size, old.dtype)) for old in (self.rows, self.weights)
        )
        self.rows[codes] += rows
        self.weights[codes] += weights
        if len(known) > (min(MAX_DISTINCT, MAX_LEVELS) if self.is_mostly_distinct else MAX_LEVELS):
            self.check_limit()
            self.hashes = np.empty(0, np.uint64)
            self._sketch(pl.Series(list(known)))
            return None
        return codes

    def _sketch(self, names: pl.Series) -> None:
        """The k smallest hashes tell how many distinct values there are, to about 1/√k."""
        assert self.hashes is not None
        hashes = names.hash().to_numpy()
        if self.hashes.size == _SKETCH:
            hashes = hashes[hashes < self.hashes[-1]]
        self.hashes = np.union1d(self.hashes, hashes)[:_SKETCH]

    @property
    def count(self) -> int:
        if self.hashes is None:
            return len(self.codes) - len(ABSENT & self.codes.keys())
        return int((self.hashes.size - 1) * 2.0**64 / float(self.hashes[-1]))

    @property
    def is_identifier(self) -> bool:
        return not self.forced and self.count > MANY and self.filled < _ROWS_PER_LEVEL * self.count

    @property
    def is_mostly_distinct(self) -> bool:
        """Whether more rows are unlikely to make a category of it."""
        return self.is_identifier and self.filled < 1.1 * self.count and self.count > 1000

    def check_limit(self) -> None:
        if (self.hashes is not None or len(self.codes) > MAX_LEVELS) and not self.is_identifier:
            within = not self.forced and self.count <= MAX_LEVELS >= len(self.codes)
            raise InputError(
                f"The column {self.column!r} has about {self.count:,} levels, and begins like an identifier. "
                "Name it in --absorb or --categorical, or leave it out with --drop."
                if within
                else f"The column {self.column!r} has more than {MAX_LEVELS:,} levels, which is the limit. "
                "Absorb it with --absorb, group its levels, or leave it out with --drop."
            )

    def term(self, baseline: bool, first: str | None = None) -> tuple[Category, np.ndarray]:
        """The finished term, and the codes of its levels."""
        levels = in_order(self.codes, self.declared)
        codes = np.array([self.codes[level] for level in levels], np.intp)
        shares = self.weights[codes] / self.weights.sum()
        if len(absent := ABSENT.intersection(levels)) == 1 and absent.isdisjoint(self.declared):
            levels[-1] = MISSING_LEVEL
        order = sorted(range(len(levels)), key=lambda at: levels[at] != first)
        return Category(
            self.column, tuple(levels[at] for at in order), tuple(shares[order].tolist()), baseline
        ), codes[order]


def level_notes(term: Category) -> list[str]:
    """On levels that may not be what they seem. Case can matter, as in the genotypes Aa and aa."""
    notes = [
        f"{term.column!r} has the level {level!r}. If such rows add up others, remove them from the table."
        for level in filter(re.compile(TOTAL).fullmatch, term.levels)
    ]
    if len(absent := [level for level in term.levels if level in ABSENT]) > 1:
        options = " ".join(f"--na={shlex.quote(level)}" for level in absent if level != BLANK)
        notes.append(f"{term.column!r} has the levels {listing(absent)}. If all mean missing, add {options}.")
    firsts: dict[str, str] = {}
    for level in term.levels:
        if (first := firsts.setdefault(normalize("NFKC", level).casefold().rstrip("."), level)) != level:
            return [*notes, f"{term.column!r} has both {first!r} and {level!r}, which count as two levels."]
    return notes


def read_as_text(columns: list[Levels], na: tuple[str, ...]) -> bool:
    """Whether all the cells seen, like the first ones, are words and not mostly numbers or dates."""
    if not (
        columns := [own for own in columns if not own.forced and not are_words(own.codes.keys() - ABSENT)]
    ):
        return True
    cells = {
        "at": np.repeat(np.arange(len(columns)), [len(own.codes) for own in columns]),
        "text": ["" if level == BLANK else level for own in columns for level in own.codes],
        "cells": np.concatenate([own.rows for own in columns]),
    }
    examine_text(pl.DataFrame(cells), found := [Evidence() for _ in columns], na)
    return all(kind_name(evidence) in ("category", "empty") for evidence in found)
