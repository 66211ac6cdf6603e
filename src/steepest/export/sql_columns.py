"""A database's columns, read as steepest reads a table's."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sqlglot import exp

from steepest.design.encoding import Design
from steepest.export.symbols import Sql, Stages, case, literal
from steepest.formulas.transforms import Means
from steepest.readers.cells import ABSENT, BLANK, MISSING, with_aliases

ROWS = "rows"
"""What the query calls its table. SQLite would take a missing column's bare name for text."""
_WORDS = tuple(dict.fromkeys(word.upper() for word in MISSING if not word.startswith("#")))
_TRUTHS = {"true": ("True", "TRUE", "1", "1.0"), "false": ("False", "FALSE", "0", "0.0")}
_JULIAN_1970 = 2440587.5


class Columns:
    """The query's first stage. It also serves formulas as their `Scope`."""

    def __init__(
        self,
        design: Design,
        na: Sequence[str],
        stages: Stages,
        is_sqlite: bool,
        means: Callable[[str], Means],
    ) -> None:
        self.stages, self.means, self._na, self._is_sqlite = stages, means, na, is_sqlite
        self._terms: dict[str, Any] = {term.column: term for term in design.terms}
        self._read: dict[tuple[str, str], Sql] = {}

    def _once(self, role: str, name: str, build: Callable[[], Any]) -> Sql:
        if (role, name) not in self._read:
            is_first = name.lower() not in {own.lower() for _, own in self._read}
            self._read[role, name] = self.stages.add(build(), 0, name if is_first else None)
        return self._read[role, name]

    def kept(self, name: str) -> Sql:
        return self._once("kept", name, lambda: _column(name))

    def given(self, name: str) -> Sql:
        """As a number, or NULL where it is missing. SQLite would read a word for that as 0."""

        def build() -> Any:
            value: Any = exp.cast(_column(name), "double")
            if name in self._terms and self._terms[name].kind.name == "date":
                value = self._days(_column(name))
            words = [*map(literal, dict.fromkeys([*_WORDS, *map(str.upper, self._na)]))]
            is_word = exp.Upper(this=_text(name)).isin(*words).or_(_text(name).like(literal("#%")))
            for marker in self._na:
                with suppress(ValueError):
                    value = exp.Nullif(this=value, expression=literal(float(marker)))
            return case([(is_word, exp.Null())], value)

        return self._once("number", name, build)

    def _days(self, date: Any) -> Any:
        if self._is_sqlite:
            return exp.Anonymous(this="JULIANDAY", expressions=[date]) - literal(_JULIAN_1970)
        return exp.TimeToUnix(this=exp.cast(date, "timestamp")) / literal(86400)

    def number(self, name: str) -> Sql:
        return otherwise(self.given(name), self._terms[name].mean)

    def is_missing(self, name: str) -> Any:
        return np.isnan(self.given(name)) if hasattr(self._terms[name], "mean") else False

    def label(self, name: str, levels: Collection[str]) -> Sql:
        """Its text, as these levels spell it."""

        def build() -> Any:
            names = list(levels)
            places = with_aliases({level: at for at, level in enumerate(names)})
            aliases = {word: names[at] for word, at in places.items() if word not in levels}
            aliases |= dict.fromkeys(["", *self._na], aliases.get(BLANK, BLANK)) if BLANK in places else {}
            if set(levels) <= ABSENT | _TRUTHS.keys():
                aliases |= {word: level for level, words in _TRUTHS.items() for word in words}
            else:
                aliases |= {word: own for own in _TRUTHS if own in levels for word in _TRUTHS[own][:2]}
            text = exp.Coalesce(this=_text(name), expressions=[literal("")])
            branches: list[tuple[Any, Any]] = [
                (
                    text.isin(*(literal(word) for word in sorted(aliases) if aliases[word] == level)),
                    literal(level),
                )
                for level in dict.fromkeys(aliases.values())
            ]
            if any(re.fullmatch(r"-?[0-9]+", own) for own in levels) and not any(
                own.endswith(".0") for own in levels
            ):
                whole = exp.Substring(
                    this=text.copy(), start=exp.convert(1), length=exp.Length(this=text.copy()) - 2
                )
                branches.append((text.like(literal("%.0")), whole))
            return case(branches, text)

        return self._once("label", name, build)

    def column(self, name: str) -> Sql:
        found = self.among(name, ["true"])
        return self.number(name) if found is None else found

    def among(self, name: str, texts: Collection[str]) -> Sql | None:
        if (levels := getattr(self._terms[name], "levels", None)) is None:
            return None
        return looked_up(self.label(name, dict.fromkeys(levels)), dict.fromkeys(set(texts) & {*levels}, 1), 0)


def looked_up(label: Sql, values: dict[str, Any], default: Any) -> Sql:
    """The values may be `Sql` too."""
    parts = [own for own in (label, default, *values.values()) if isinstance(own, Sql)]

    def node(value: Any) -> Any:
        return value.node if isinstance(value, Sql) else literal(value)

    found = case(((literal(key), node(own)) for key, own in values.items()), node(default), label.node.copy())
    size = sum(own.size for own in parts) + 3 * len(values)
    return Sql(label.stages, found, max(own.stage for own in parts), size)


def otherwise(value: Sql, instead: Any) -> Sql:
    return value.make(lambda own, other: exp.Coalesce(this=own, expressions=[other]), value, instead)


def _column(name: str) -> Any:
    return exp.column(name, ROWS, quoted=True)


def _text(name: str) -> Any:
    return exp.Trim(this=exp.cast(_column(name), "text"))
