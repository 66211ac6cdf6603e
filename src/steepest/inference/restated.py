"""Summaries in the reader's units: ratios, and average marginal effects."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.inference.summary import INTERCEPT, Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Restated(Summary):
    """Its estimates are not coefficients, and it leaves the whole fit's statistics to the fit's summary."""

    label: str

    @property
    def footer(self) -> list[str]:
        return list(self.scores)

    def cells(self) -> list[list[str]]:
        (first, _, *others), *rows = super().cells()
        return [[first, self.label, *others], *rows]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        rows = self.to_frame("polars").to_dicts()
        terms = [
            {name: None if own in (np.inf, -np.inf) else own for name, own in row.items()} for row in rows
        ]
        return {"of": self.label, "level": self.level, "terms": terms, "notes": list(self.notes)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ratios(Restated):
    """Tests and bounds are those of the logarithms, which are nearer normal.

    Errors are the delta method's.
    """

    logarithms: Summary
    unit: float
    """The natural logarithm of their base."""

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, summary: Summary, label: str, unit: float = 1.0) -> Ratios:
        ratios = np.exp(unit * summary.estimates)
        meaning = ["Each is the factor for one unit more of its term, or for its level against the baseline."]
        if any(term.endswith(INTERCEPT) for term in summary.terms):
            meaning.append("The intercept's is no ratio, but the value where every term is 0.")
        own = {
            "estimates": ratios,
            "std_errors": unit * ratios * summary.std_errors,
            "scores": meaning,
        }
        kept = {part.name: getattr(summary, part.name) for part in fields(Summary)}
        return cls(**kept | own, label=label, logarithms=summary, unit=unit)

    @lazy
    def test_statistics(self) -> ndarray:
        return self.logarithms.test_statistics

    @property
    def lower(self) -> ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.unit * self.logarithms.lower)

    @property
    def upper(self) -> ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.unit * self.logarithms.upper)
