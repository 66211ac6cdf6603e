"""`steepest.table`: models side by side, as papers print them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.inference.summary import Summary, errors_line, score_line
from steepest.inference.text import aligned, as_html, printable

_STARS = {0.01: "***", 0.05: "**", 0.1: "*"}
_STATISTICS = ("r2", "uncentred_r2", "adjusted_r2", "within_r2", "pseudo_r2", "aic")
_LATEX = {own: rf"\{own}" for own in "&%$#_{}"} | {"[": "{[}", "*": "{*}", "²": "$^2$", "–": "--"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}

Cells = Sequence[Sequence[str]]


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelTable:
    """It prints as text, and shows as HTML in a notebook."""

    header: Cells
    estimates: Cells
    facts: Cells
    legend: str

    def __repr__(self) -> str:
        def padded(row: Sequence[str]) -> list[str]:
            """So that the digits line up, whatever their stars."""
            return [row[0], *(own + " " * (3 - own.count("*") - own.count(")")) for own in row[1:])]

        lines = aligned([*self.header, *map(padded, self.estimates), *self.facts])
        rule = "-" * max(map(len, lines))
        for at in (len(self.header) + len(self.estimates), len(self.header)):
            lines.insert(at, rule)
        return "\n".join([*lines, rule, self.legend])

    def to_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|$&~@]|:(?=//|\w+:)|(?<=www)\.", r"\\\g<0>", printable(text))

        first, *rows = [list(map(escaped, row)) for row in (*self.header, *self.estimates, *self.facts)]
        rows = [first, [":--", *["--:"] * (len(first) - 1)], *rows]
        return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", escaped(self.legend)])

    def to_latex(self) -> str:
        """A `tabular`, which needs the package booktabs."""

        def escaped(text: str) -> str:
            return printable(text).translate(str.maketrans(_LATEX))

        def number(text: str) -> str:
            text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text).replace(",", "{,}")
            return "${}$".format(re.sub(r"\*+", r"{}^{\g<0>}", text))

        def lines(rows: Cells, numbers: bool = False) -> list[str]:
            cells = [
                [
                    number(own) if numbers and at and re.search(r"\d", own) else escaped(own)
                    for at, own in enumerate(row)
                ]
                for row in rows
            ]
            return [" & ".join(row) + r" \\" for row in cells]

        count = len(self.header[0])
        return "\n".join(
            [
                *(rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\toprule", *lines(self.header)),
                *(r"\midrule", *lines(self.estimates, numbers=True), r"\midrule", *lines(self.facts)),
                r"\bottomrule",
                rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {escaped(self.legend)}}}",
                r"\end{tabular}",
            ]
        )

    def to_html(self) -> str:
        return as_html([], self.header, [*self.estimates, *self.facts], [self.legend])

    _repr_html_ = to_html


def table(
    models: Iterable[Any] | Mapping[str, Any],
    *,
    terms: Sequence[str] | None = None,
    digits: int = 4,
    stars: bool = True,
) -> ModelTable:
    """Models side by side: estimates over their standard errors, absorbed effects, and kinds of errors.

    `models` are table fits, fitted estimators or summaries. A mapping's keys head the columns.
    `terms` are those to show, in order, where a category's name stands for all its levels.
    `digits` counts significant ones.
    """
    if hasattr(models, "summary") or isinstance(models, Summary):
        models = [models]
    named: dict[str, Any] = (
        dict(models) if isinstance(models, Mapping) else {f"({at})": own for at, own in enumerate(models, 1)}
    )
    if grouped := [name for name, own in named.items() if isinstance(own, Mapping)]:
        raise InputError(
            f"{grouped[0]} holds a model for each group. For those side by side, pass it alone to "
            "steepest.table, or export its coefficients."
        )
    if not named or not all(isinstance(own, Summary) or hasattr(own, "summary") for own in named.values()):
        raise InputError("A table takes one or more fitted models. steepest.load reads a saved one.")
    if not 1 <= digits <= 17:
        raise InputError(f"digits must be from 1 to 17; got {digits!r}.")
    summaries = [own if isinstance(own, Summary) else own.summary() for own in named.values()]
    columns = [_cells(own, digits, stars) for own in summaries]
    estimates = []
    for term in _chosen(list(dict.fromkeys(term for own in columns for term in own)), terms):
        values, errors = zip(*(own.get(term, ("", "")) for own in columns), strict=True)
        estimates += [[term, *values], *[["", *errors]] * any(errors)]
    facts = [_facts(*pair) for pair in zip(named.values(), summaries, strict=True)]
    titles = [own.about[0].partition(" fit") for own in summaries]
    subjects = [own[2].removeprefix(" of ").partition(" (against ")[0] for own in titles]
    legend = ", ".join(f"{mark} p < {level:g}" for level, mark in reversed(_STARS.items()))
    return ModelTable(
        header=[
            ["", *map(str, named)],
            *[["", *subjects]] * any(subjects),
            ["", *(own[0] for own in titles)],
        ],
        estimates=estimates,
        facts=[
            [key[1], *(own.get(key, "" if key[0] else "no") for own in facts)]
            for key in sorted(dict.fromkeys(key for own in facts for key in own), key=lambda key: key[0])
        ],
        legend="Standard errors in parentheses." + f" {legend}" * stars,
    )


def _chosen(known: list[str], wanted: Sequence[str] | None) -> list[str]:
    found = []
    for name in known if wanted is None else [wanted] if isinstance(wanted, str) else wanted:
        own = (
            [name] if wanted is None else [own for own in known if name in (own, re.sub(r"\[.*?\]", "", own))]
        )
        if not own:
            raise InputError(f"None of the models has a term {name!r}.")
        found += own
    return list(dict.fromkeys(found))


def _cells(summary: Summary, digits: int, stars: bool) -> dict[str, tuple[str, str]]:
    def shown(value: float) -> str:
        is_long = 10**digits <= abs(value) + 0.5 < 1e12
        return f"{value:,.0f}" if is_long else re.sub(r"\.(?=e|$)", "", f"{value + 0.0:#.{digits}g}")

    found = {}
    for term, value, error, p in zip(
        summary.terms, summary.estimates, summary.std_errors, summary.p_values, strict=True
    ):
        mark = next((mark for level, mark in _STARS.items() if stars and p < level), "")
        found[term] = (
            summary.absent.get(term, shown(value) + mark),
            "" if np.isnan(error) else f"({shown(error)})",
        )
    return found


def _facts(model: Any, summary: Summary) -> dict[tuple[int, str], str]:
    """By their rank and label."""
    inference = summary.inference
    found = {(0, f"Effects of {own.levels.name}"): "yes" for own in getattr(model, "absorbed", ())}
    found[1, "Errors"] = errors_line(inference).removeprefix("Errors: ") if inference.errors else "none"
    if alpha := getattr(model, "alpha_", getattr(model, "alpha", 0)):
        found[2, "Penalty (alpha)"] = f"{alpha:.3g}"
    if not getattr(model, "converged_", getattr(model, "converged", True)):
        found[2, "Converged"] = "NO"
    if rows := getattr(model, "copies", 0) or getattr(model, "rows_used", 0):
        found[3, "Rows"] = f"{rows:,}"
    for at, name in enumerate(_STATISTICS, 4):
        if name in inference.statistics:
            label, _, value = score_line({name: inference.statistics[name]}).rpartition(" ")
            found[at, label[0].upper() + label[1:]] = value
    return found
