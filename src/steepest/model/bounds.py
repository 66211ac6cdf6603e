"""Intervals around a table's predictions."""

from dataclasses import replace

import numpy as np
import polars as pl

from steepest.data.blocks import Block
from steepest.design.encoding import Surprises
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.inference.distributions import check_level, critical_value
from steepest.model.parameters import why_no_covariance
from steepest.model.record import Record
from steepest.readers.names import counted


class Bounds:
    """Gives each block's columns of bounds, and counts the rows that deserve a note."""

    def __init__(self, model: Record, level: float) -> None:
        check_level("interval", level)
        if model.absorbed:
            raise InputError(
                "Intervals need the errors of the effects, and absorbed ones have none. Make their columns "
                "categories instead, with --categorical."
            )
        if model.inference.covariance is None:
            raise InputError(why_no_covariance(model, "intervals"))
        self.model, self.level, self.covariance = model, level, model.inference.covariance
        self.fields = bound_names(model.family)
        self.names = [name for field in self.fields for name in model.column_names(field)]

    def of(self, block: Block, eta: np.ndarray, met: Surprises) -> list[pl.Series]:
        model = self.model
        if model.design.weights and model.family.weights_are_precisions:
            weights = np.full(len(block), np.nan) if block.weights is None else block.weights
            met.unweighted += int(np.count_nonzero(~(weights > 0)))
            block = replace(block, weights=np.where(weights > 0, weights, self.covariance.usual_weight))
        found = model.for_new_rows.intervals(block, model.inference, self.level)
        met.unbounded += int(np.isnan(np.atleast_2d(found.mean_lower.T)).any(axis=0).sum())
        columns = {name: getattr(found, name) for name in self.fields}
        if model.formula and (response := model.formula.response).goes_back:
            columns = {name: response.back(columns[name], mean=False) for name in ("lower", "upper")}
            reach = critical_value(self.level, model.inference.df)
            columns["mean_lower"], columns["mean_upper"] = response.mean_bounds(
                eta, found.mean_upper - eta, reach
            )
        values = [own for field in self.fields for own in np.atleast_2d(columns[field].T)]
        return [pl.Series(name, own, nan_to_null=True) for name, own in zip(self.names, values, strict=True)]


def bound_names(family: Family) -> list[str]:
    return ["lower", "upper"] * family.bounds_new_rows + ["mean_lower", "mean_upper"]


def interval_notes(model: Record, met: Surprises, usual: str) -> list[str]:
    """`usual` says which weight a row without one takes."""
    notes = {
        f"No interval for {counted(met.unbounded, 'row')}, whose predictions rest on coefficients that "
        "have no standard error.": met.unbounded,
        f"Prediction intervals take {usual} for {counted(met.unweighted, 'row')} with no positive "
        f"{model.design.weights!r}.": met.unweighted,
    }
    return [note for note, count in notes.items() if count]
