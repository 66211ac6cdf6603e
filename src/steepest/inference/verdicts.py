"""Joint tests as people read them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from steepest.families.common.statistics import chi2_test, f_test
from steepest.inference.summary import as_frame, p_text
from steepest.inference.text import aligned, printable, with_notes


@dataclass(frozen=True, repr=False, kw_only=True)
class Verdict:
    """One test. If it cannot be made, its statistic and p-value are NaN."""

    hypothesis: str
    method: str
    statistic: float
    """F, or χ² where `df_residual` is None."""
    df: int
    df_residual: int | None
    p_value: float
    estimate: float = np.nan
    std_error: float = np.nan
    """For a single equation, these are of its left side less its right."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, chi2: float, df: int, df_residual: int | None, **more: Any) -> Verdict:
        """From a statistic that would be χ² on `df` if the dispersion were known."""
        chi2 = float(max(chi2, 0.0)) if df else np.nan
        statistic, p_value, _ = (
            chi2_test(chi2, df) if df_residual is None else f_test(chi2 / max(df, 1), df, df_residual)
        ).values()
        return cls(statistic=statistic, df=df, df_residual=df_residual, p_value=float(p_value), **more)

    @property
    def chi2(self) -> float:
        """The statistic, not divided by `df`. For classical least squares, the sum of squares over σ²."""
        return self.statistic * (1 if self.df_residual is None else self.df)

    @property
    def symbol(self) -> str:
        return "χ²" if self.df_residual is None else "F"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {name: None if own != own else own for name, own in asdict(self).items()}

    def results(self) -> str:
        """All but the notes."""
        df = f"{self.df:,}" + ("" if self.df_residual is None else f" and {self.df_residual:,}")
        lines = [
            printable(f"{self.method} of {self.hypothesis}"),
            f"{self.symbol} {self.statistic:.6g} on {df} df, p {p_text(self.p_value)}",
        ]
        if not np.isnan(self.estimate):
            lines.append(f"Left less right: {self.estimate:.6g}, with standard error {self.std_error:.4g}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return with_notes(self.results(), self.notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verdicts(Mapping[str, Verdict]):
    """A test for each term, or for each column, by its name."""

    heading: Sequence[str]
    label: str
    tests: Mapping[str, Verdict]
    notes: Sequence[str]

    def __getitem__(self, name: str) -> Verdict:
        return self.tests[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tests)

    def __len__(self) -> int:
        return len(self.tests)

    def to_frame(self, library: str | None = None) -> Any:
        """As `Summary.to_frame`."""
        columns = {
            name: [getattr(own, name) for own in self.values()] for name in ("df", "statistic", "p_value")
        }
        return as_frame(list(self), columns, library)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"tests": {name: own.to_dict() for name, own in self.items()}, "notes": list(self.notes)}

    def results(self) -> str:
        """All but the notes."""
        rows = [[self.label, "df", next((own.symbol for own in self.values()), "F"), "p"]]
        for name, own in self.items():
            tested = ["–"] * 2 if np.isnan(own.statistic) else [f"{own.statistic:.6g}", p_text(own.p_value)]
            rows.append([name, f"{own.df:,}", *tested])
        return "\n".join([*map(printable, self.heading), "", *aligned(rows)])

    def __repr__(self) -> str:
        return with_notes(self.results(), self.notes)
