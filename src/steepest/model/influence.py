"""Each row's residual, leverage and Cook's distance, as R's lm and glm define them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.design.encoding import Surprises
from steepest.design.outcomes import check_domain
from steepest.errors import InputError
from steepest.inference.covariance import Covariance
from steepest.inference.uncertainty import ROBUST
from steepest.model.parameters import Parameters, hides_levels, scale_of, why_no_covariance
from steepest.model.predicting import Predictions, predictions_of
from steepest.model.record import Record
from steepest.readers.cells import ABSENT
from steepest.readers.names import distinct_names
from steepest.readers.rows import Rows
from steepest.readers.typed import Labels

COLUMNS = ("residual", "standardized", "leverage", "cooks_distance")
_ALONE = 1e-9
"""A row whose leverage is this near 1 is fitted exactly, whatever its target."""


class Diagnosis(Predictions):
    """The predictions, and then `COLUMNS`."""

    needs_target = True

    def __init__(self, model: Record, interval: float | None = None, only_residuals: bool = False) -> None:
        if type(predictions_of(model, None)) is not Predictions:
            raise InputError("Diagnostics are of one fit. Ask a group's own model for them, with its rows.")
        if model.family.predictors > 1:
            raise InputError(
                "Residuals and leverage are for one number or two classes. Fit one class against the rest, "
                "as in I(y == 'a') ~ x."
            )
        super().__init__(model, interval)
        self.only_residuals = only_residuals

    def of(self, rows: Rows, met: Surprises) -> list[pl.Series]:
        rows, dropped = self._completed(rows)
        met.remarks += Counter({"A value is missing, so there is no residual": int(dropped.sum())})
        block = self.model.encode(rows, met)
        (eta,) = self.model.for_new_rows.linear_predictor(block)
        return self.at(block, eta[None], met) + self._judged(rows, block, eta, dropped)

    def empty(self) -> list[pl.Series]:
        return super().empty() + [pl.Series(name, dtype=pl.Float64) for name in COLUMNS]

    @lazy
    def why_no_leverage(self) -> str:
        model, start = self.model, "There is no leverage or Cook's distance"
        if hides_levels(model):
            return f"{start}: they need the errors of the absorbed or eliminated levels, which have none."
        if "instruments" in model.inference.statistics:
            return f"{start}: they would need the instruments, which the model does not keep."
        if why := why_no_covariance(model, "leverages"):
            return why
        if "df_residual" not in model.inference.statistics:
            return f"{start}: they are defined for least squares and for likelihoods."
        if not scale_of(model):
            return f"{start}: the fit is perfect."
        return "" if self._inverse else f"{start} in this model's file. Fit it again."

    @lazy
    def _rank(self) -> int:
        model = self.model
        return len(set(Parameters(model).shown).difference(model.left_out, model.separated))

    @property
    def _inverse(self) -> Covariance | None:
        """Of the information, or for classical errors that times the dispersion."""
        found = self.model.inference
        return found.bread if found.errors in ROBUST else found.covariance

    def _completed(self, rows: Rows) -> tuple[Rows, ndarray]:
        """With a stand-in for each missing target; and which rows a fit would have dropped for a gap."""
        typed, target, roles = rows.typed, self.model.design.target, rows.roles
        filled = {roles.numeric[own.column] for own in self.model.design.numbers if own.flagged}
        dropped = np.any(
            [np.zeros(len(rows), bool), *(gap for at, gap in typed.gaps.items() if at not in filled)], axis=0
        )
        if target.column in typed.labels:
            levels, codes = typed.labels[target.column]
            gap = levels.is_in(list(ABSENT.difference(target.classes))).to_numpy()[codes]
            labels = Labels(
                pl.concat([levels, pl.Series(target.classes[:1])]), np.where(gap, len(levels), codes)
            )
            return replace(
                rows, typed=replace(typed, labels={**typed.labels, target.column: labels})
            ), dropped | gap
        if (gap := typed.gaps.get(at := roles.numeric[target.column])) is not None:
            numbers = typed.numbers.copy(order="K")
            numbers[gap, at] = target.classes[0] if target.classes else 1.0
            rows = replace(rows, typed=replace(typed, numbers=numbers))
        return rows, dropped

    @np.errstate(all="ignore")
    def _judged(self, rows: Rows, block: Block, eta: ndarray, dropped: ndarray) -> list[pl.Series]:
        model, family, y = self.model, self.model.family, block.y[:, 0]
        weights = (
            block.row_weights() / block.copies()
        )  # A row that stands for several is judged as one of them.
        rows.refuse(weights < 0, str(rows.roles.weights), lambda _: "the weight is negative.")
        y = np.where(dropped | ~np.isfinite(y), np.nan, y)
        check_domain(rows, model.target, np.where(np.isnan(y), 1.0, y), family)
        found = [residual := y - family.link.inverse(eta), *[np.full(len(y), np.nan)] * 3]
        if not (self.only_residuals or self.why_no_leverage) and (inverse := self._inverse):
            scale, information = scale_of(model), family.information(y, eta)
            leverage = (
                weights
                * information
                * inverse.variance(block)
                / (1 if model.inference.errors in ROBUST else scale)
            )
            leverage = np.where(np.isnan(y), np.nan, np.where(np.abs(leverage - 1) < _ALONE, 1.0, leverage))
            rest = np.where(leverage < 1, 1 - leverage, np.nan)
            pearson = residual * np.sqrt(weights * information) / np.abs(family.link.slope(eta, y - residual))
            standardized = pearson / np.sqrt(scale * rest)
            found[1:] = standardized, leverage, standardized**2 * leverage / (rest * self._rank)
        return [pl.Series(name, own, nan_to_null=True) for name, own in zip(COLUMNS, found, strict=True)]

    def notes(self, met: Surprises) -> list[str]:
        model = self.model
        notes = {
            f"Residuals are of {model.response}, as it was fitted.": model.formula
            and model.formula.response.goes_back,
            self.why_no_leverage: self.why_no_leverage and not self.only_residuals,
        }
        return super().notes(met) + [note for note, applies in notes.items() if applies]


def numbered(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """With each row's number, from 1, in a first column."""
    seen = 0
    for frame in frames:
        yield frame.with_row_index(distinct_names([*frame.columns, "row"])[-1], seen + 1)
        seen += frame.height


def most_influential(count: int, frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """The numbered rows with the largest Cook's distance, and among equals the first."""
    best = list[pl.DataFrame]()
    for frame in numbered(frames):
        order = [COLUMNS[-1], frame.columns[0]]
        own = frame.drop_nulls(COLUMNS[-1]).top_k(count, by=order, reverse=[False, True])
        best = [pl.concat([*best, own]).sort(order, descending=[True, False]).head(count)]
    return best[0]
