"""A fit as people read it: in a terminal, in a notebook, or as a data frame."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import util
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.core.options import one_of
from steepest.inference.distributions import check_level, critical_value, p_values
from steepest.inference.text import aligned, as_html, printable, with_notes
from steepest.inference.uncertainty import ROBUST, Inference

INTERCEPT = "(intercept)"
KINDS_OF_ERRORS = {
    "classical": "classical",
    "pearson": "classical, with Pearson's dispersion",
    "hc1": "robust (HC1)",
    "hc3": "robust (HC3)",
    "cluster": "cluster-robust",
    "hac": "robust over time (HAC)",
}
_LABELS = {
    "r2": "R²",
    "uncentred_r2": "R² about 0",
    "adjusted_r2": "adjusted R²",
    "within_r2": "within R²",
    "pseudo_r2": "pseudo R²",
    "d2": "D²",
    "auc": "AUC",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "pinball": "pinball loss",
    "below": "share below",
    "rmse": "RMSE",
    "mae": "MAE",
    "deviance": "mean deviance",
    "dispersion": "dispersion",
    "nb_dispersion": "dispersion k",
    "residual_error": "residual error",
    "total_deviance": "deviance",
    "null_deviance": "null deviance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_UNITLESS = (
    "r2",
    "uncentred_r2",
    "adjusted_r2",
    "within_r2",
    "pseudo_r2",
    "d2",
    "auc",
    "accuracy",
    "log_loss",
    "below",
)
_TOTALS = ("total_deviance", "null_deviance", "log_likelihood", "aic", "bic")
_LINES = (
    (
        "r2",
        "uncentred_r2",
        "adjusted_r2",
        "within_r2",
        "residual_error",
        "pseudo_r2",
        "total_deviance",
        "null_deviance",
        "dispersion",
        "nb_dispersion",
    ),
    ("log_likelihood", "aic", "bic"),
)


def score_line(scores: Mapping[str, float | None]) -> str:
    def shown(name: str, value: float | None) -> str:
        if value is None:
            return "undefined"
        return format(value, ".4f" if name in _UNITLESS else ".2f" if name in _TOTALS else ".6g")

    return ", ".join(f"{_LABELS.get(name, name)} {shown(name, value)}" for name, value in scores.items())


def solver_line(solver: str, passes: int, converged: bool) -> str:
    count = "" if solver == "exact" else f", {passes:,} pass{'' if passes == 1 else 'es'}"
    return f"Solver: {solver}{count}{'' if converged else ', NOT converged'}"


def errors_line(found: Inference) -> str:
    if found.errors == "hac":
        lags = f"{found.lags:,} lag{'s' * (found.lags != 1)}"
        return f"Errors: {KINDS_OF_ERRORS[found.errors]}, {lags} of {found.periods:,} periods"
    counts = " and ".join(f"{count:,}" for count in found.ways)
    ways = f" in {len(found.ways)} ways" * (len(found.ways) > 1)
    return f"Errors: {KINDS_OF_ERRORS[str(found.errors)]}{ways}" + f", {counts} clusters" * bool(counts)


def _instrument_lines(inference: Inference) -> list[str]:
    found, lines = inference.statistics, []
    for term in (name.removeprefix("partial_r2") for name in found if name.startswith("partial_r2[")):
        parts = [f"partial R² {found['partial_r2' + term]:.4f}"]
        if (f := found.get("first_stage_f" + term)) is not None:
            count, p = found["instruments"], p_text(found["first_stage_p_value" + term])
            parts.insert(0, f"F {f:.5g} on {count:,.0f} instrument{'s' * (count != 1)}, p {p}")
        if (f := found.get("conditional_f" + term)) is not None:
            parts.append(f"conditional F {f:.5g}")
        lines.append(f"First stage of {printable(term[1:-1])}: {', '.join(parts)}")
    if "cragg_donald" in found:
        lines.append(f"Jointly: Cragg-Donald F {found['cragg_donald']:.5g}")
    if "overid" in found:
        name, p = (
            "Hansen's J" if inference.errors in ROBUST else "Sargan's χ²",
            p_text(found["overid_p_value"]),
        )
        lines.append(
            f"Overidentification: {name} {found['overid']:.5g} on {found['overid_df']:,.0f} df, p {p}"
        )
    return lines


def frame_library(library: str | None) -> str:
    """By default pandas, if it is installed."""
    library = library or ("pandas" if util.find_spec("pandas") else "polars")
    one_of("library", library, ("pandas", "polars"))
    return library


def p_text(value: float) -> str:
    return f"{value:.4f}" if value >= 1e-4 else "<1e-300" if value < 1e-300 else f"{value:.0e}"


def as_frame(
    keys: Sequence[Any] | ndarray, columns: Mapping[str, Any], library: str | None, key: str = "term"
) -> Any:
    """The keys are pandas' index, or Polars' first column."""
    if frame_library(library) == "pandas":
        import pandas as pd

        return pd.DataFrame(columns, index=pd.Index(keys, name=key))
    import polars as pl

    while key in columns:
        key += "_"
    return pl.DataFrame({key: keys, **columns}).fill_nan(None)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """Estimates with their errors, tests and intervals. Arrays follow `terms`; NaN stands for none."""

    about: Sequence[str]
    """A title, then lines on what was fitted and how."""
    terms: Sequence[str]
    estimates: ndarray
    std_errors: ndarray
    inference: Inference
    notes: Sequence[str]
    level: float = 0.95
    baselines: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """Levels with no coefficient, by the position of the term that they are shown before."""
    folded: Mapping[str, str] = field(default_factory=dict)
    """Terms that are not printed, and the label of the line that stands for them."""
    absent: Mapping[str, str] = field(default_factory=dict)
    """Terms with no estimate, and a word for why."""
    scores: Sequence[str] = ()
    """More lines for the footer."""

    def __post_init__(self) -> None:
        check_level("level", self.level)

    @property
    def statistics(self) -> dict[str, float]:
        """Of the whole fit, by name."""
        return dict(self.inference.statistics)

    @lazy
    def test_statistics(self) -> ndarray:
        """t, or z where `inference.df` is None."""
        return self.estimates / np.where(self.std_errors > 0, self.std_errors, np.nan)

    @lazy
    def p_values(self) -> ndarray:
        return p_values(self.test_statistics, self.inference.df)

    @property
    def lower(self) -> ndarray:
        return self.estimates - critical_value(self.level, self.inference.df) * self.std_errors

    @property
    def upper(self) -> ndarray:
        return self.estimates + critical_value(self.level, self.inference.df) * self.std_errors

    @property
    def heading(self) -> list[str]:
        if self.inference.errors is None:
            return list(self.about)
        df, line = self.inference.df, errors_line(self.inference)
        tests = "z tests" if df is None else f"t tests on {df:,} degree{'s' * (df != 1)} of freedom"
        return [*self.about, f"{line}; {tests}"]

    @property
    def footer(self) -> list[str]:
        found, lines = self.inference.statistics, []
        if self.inference.errors is not None or not self.scores:
            lines = [score_line({name: found[name] for name in line if name in found}) for line in _LINES]
        for name, symbol in (("f", "F"), ("chi2", "χ²")):
            if name in found and f"{name}_p_value" in found:
                df = f"{found.get('df_model', 0):,.0f}" + (f" and {self.inference.df or 0:,}" * (name == "f"))
                p = p_text(found[f"{name}_p_value"])
                lines.insert(1, f"{symbol} {found[name]:.6g} on {df} df, p {p}")
        lines += _instrument_lines(self.inference)
        return [
            line[0].upper() + line[1:] if line[0] != "χ" else line for line in (*lines, *self.scores) if line
        ]

    def cells(self) -> list[list[str]]:
        """The table as it is printed, with its header."""
        header = ["Term", "Coefficient"]
        shown = [at for at, term in enumerate(self.terms) if term not in self.folded]
        rows = [
            [self.terms[at], self.absent.get(self.terms[at], f"{self.estimates[at] + 0.0:.6g}")]
            for at in shown
        ]
        if self.inference.errors is not None:
            tail = 50 * (1 - self.level)
            header += ["Std. error", self._test, "p", f"{tail:g}%", f"{100 - tail:g}%"]
            columns = self.std_errors, self.test_statistics, self.p_values, self.lower, self.upper
            for row, (error, test, p, lower, upper) in zip(rows, np.transpose(columns)[shown], strict=True):
                tested = (
                    ["–"] * 2
                    if np.isnan(test)
                    else [format(test, ".2f" if abs(test) < 1e5 else ".0e"), p_text(p)]
                )
                row += (
                    ["–"] * 5
                    if np.isnan(error)
                    else [f"{error:.4g}", *tested, f"{lower:.5g}", f"{upper:.5g}"]
                )
        lines = {at: [[level, "baseline"] for level in levels] for at, levels in self.baselines.items()}
        firsts = {self.folded.get(term): at for at, term in reversed(list(enumerate(self.terms)))}
        for label, at in firsts.items():
            lines.setdefault(at, []).extend([[label, "not shown"]] if label else [])
        for at, more in sorted(lines.items(), reverse=True):
            place = bisect_left(shown, at)
            rows[place:place] = [[*line, *[""] * (len(header) - 2)] for line in more]
        return [header, *rows]

    @property
    def _test(self) -> str:
        return "z" if self.inference.df is None else "t"

    def to_frame(self, library: str | None = None) -> Any:
        """A row per term, in "pandas" (indexed by term; the default, if it is installed) or "polars"."""
        columns = {"estimate": self.estimates, "std_error": self.std_errors}
        columns |= {"statistic": self.test_statistics, "p_value": self.p_values}
        return as_frame(self.terms, columns | {"lower": self.lower, "upper": self.upper}, library)

    def results(self) -> str:
        """All but the notes."""
        parts = list(map(printable, self.heading)), aligned(self.cells()), self.footer
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def __repr__(self) -> str:
        return with_notes(self.results(), self.notes)

    def _repr_html_(self) -> str:
        header, *rows = self.cells()
        return as_html(self.heading, [header], rows, self.footer, self.notes)


def stacked(parts: Mapping[Any, Summary], inference: Inference) -> Summary:
    """The summaries of several classes as one, whose terms are named "class: term"."""
    terms, baselines, absent = list[str](), dict[int, list[str]](), dict[str, str]()
    for label, own in parts.items():
        for at, levels in own.baselines.items():
            baselines.setdefault(len(terms) + at, []).extend(f"{label}: {level}" for level in levels)
        absent |= {f"{label}: {term}": why for term, why in own.absent.items()}
        terms += [f"{label}: {term}" for term in own.terms]
    return replace(
        own,
        terms=terms,
        estimates=np.concatenate([own.estimates for own in parts.values()]),
        std_errors=np.concatenate([own.std_errors for own in parts.values()]),
        inference=inference,
        baselines=baselines,
        absent=absent,
        folded={
            f"{label}: {term}": f"{label}: {line}"
            for label, part in parts.items()
            for term, line in part.folded.items()
        },
    )
