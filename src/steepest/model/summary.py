"""A model as text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from steepest.model.record import Record, Values
from steepest.tables.design import Category
from steepest.tables.names import counted

_TITLES = {"squared": "Least squares", "huber": "Huber", "logistic": "Logistic", "poisson": "Poisson"}
_SCORES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "log_loss": "log loss", "auc": "AUC", "d2": "D²"}
_UNITLESS = ("r2", "d2", "auc", "accuracy", "log_loss")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With terminal codes, line breaks and direction overrides spelt out."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char)
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines of a table whose first column is on the left and whose others are on the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(_width, column))) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip()

    return list(map(line, rows))


def score_line(scores: Values) -> str:
    def shown(name: str, value: float | None) -> str:
        return "undefined" if value is None else format(value, ".4f" if name in _UNITLESS else ".6g")

    return ", ".join(f"{_SCORES.get(name, name)} {shown(name, value)}" for name, value in scores.items())


@dataclass(frozen=True, repr=False)
class Summary:
    model: Record

    def results(self) -> str:
        """All but the notes."""
        return "\n".join([*map(printable, self._heading()), "", *aligned(self._rows()), "", *self._scores()])

    def __repr__(self) -> str:
        notes = [f"Note: {printable(note)}" for note in self.model.notes]
        return "\n".join([self.results(), *([""] if notes else []), *notes])

    def _heading(self) -> list[str]:
        model, objective = self.model, self.model.objective
        subject = model.target
        if model.classes:
            subject += f" = {model.classes[1]} (against {model.classes[0]})"
        counts = {"used": model.rows_used, "dropped": model.rows_dropped, "held out": model.rows_held_out}
        passes = (
            "" if model.solver == "exact" else f", {model.n_iter:,} pass{'' if model.n_iter == 1 else 'es'}"
        )
        lines = [
            f"{_TITLES.get(model.loss, model.loss)} fit of {subject}",
            "Rows: " + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count),
            f"Solver: {model.solver}{passes}{'' if model.converged else ', NOT converged'}",
        ]
        if model.alpha or model.cv:
            line = f"Penalty: alpha {model.alpha:.6g}, l1 ratio {objective.l1_ratio:g}"
            line += ", on standardised coefficients" if objective.standardize else ""
            if model.cv:
                count, folds = model.cv.fold_losses.shape
                line += f"; the best of {counted(count, 'value')} in {folds}-fold cross-validation"
            lines.append(line)
        if model.threshold is not None:
            lines.append(f"Threshold: {model.threshold:.6g}")
        roles = {role: getattr(model.design, role) for role in ("weights", "offset", "exposure")}
        return lines + [f"{role.capitalize()}: {column}" for role, column in roles.items() if column]

    def _rows(self) -> list[list[str]]:
        model, coefficients = self.model, self.model.coefficients
        rows = [["Term", "Coefficient"]]
        if model.objective.intercept:
            rows.append(["(intercept)", f"{model.intercept:.6g}"])
        for term in model.design.terms:
            if isinstance(term, Category) and term.baseline:
                rows.append([f"{term.column}[{term.levels[0]}]", "baseline"])
            rows += [[name, f"{coefficients[name] + 0.0:.6g}"] for name in term.names]
        return rows

    def _scores(self) -> list[str]:
        own, test = self.model.scores, self.model.test_scores
        if test is None:
            return [score_line(own)]
        return [f"Rows used: {score_line(own)}", f"Held out:  {score_line(test)}"]
