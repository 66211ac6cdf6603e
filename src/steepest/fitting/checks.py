"""Refusals. Bad numbers are noticed in the summaries for free, and only then looked for in the rows."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape
from steepest.data.moments import Moments
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.fitting.notes import label
from steepest.solvers.given_rate import GivenRate
from steepest.solvers.model_method import ModelMethod
from steepest.solvers.objective import Objective

LARGEST, SMALLEST = 1e140, 1e-140
"""The sizes of columns whose squares can be summed in float64."""


class Unusable(Exception):
    """A symptom of bad input or of divergence. Its arguments are the moments, or the run that diverged."""


def check_request(shape: Shape, objective: Objective, settings: Settings) -> None:
    if not shape.rows:
        raise InputError("There are no rows to fit.")
    if settings.solver == "exact":
        if not objective.has_closed_form:
            what = "an L1 penalty" if objective.has_l1 else "a fit with bounds"
            what = what if objective.family.is_quadratic else f"the {objective.loss} loss"
            raise InputError(
                f"The solver 'exact' cannot serve {what}, which has no closed form: "
                "choose 'auto', 'gd', 'sgd' or 'minibatch'."
            )
        if settings.validation:
            raise InputError("The solver 'exact' makes no passes for early stopping to end: choose another.")
    lower = None if objective.bounds is None else objective.bounds[0]
    for name, own in (("penalty_weights", objective.penalty_weights), ("Each side of bounds", lower)):
        if own is not None and own.ndim and (count := own.size) != shape.columns:
            raise InputError(
                f"{name} needs a number for each of the {shape.columns:,} columns, and has {count:,}."
            )


def check_moments(moments: Moments) -> Moments:
    if not moments.weight > 0:
        raise Unusable(moments)
    sizes = _sizes(moments)
    if not sizes.max() <= LARGEST or (sizes.min() < SMALLEST and sizes[sizes < SMALLEST].any()):
        raise Unusable(moments)
    return moments


def _sizes(moments: Moments) -> ndarray:
    return np.abs(moments.origin) + np.abs(moments.shift) + np.sqrt(np.abs(moments.variance))


def check_targets(data: Dataset, family: Family) -> None:
    def first_outside(block: Block) -> str:
        if (allowed := family.allows(block.y)).all():
            return ""
        outside = ~allowed.all(axis=1) & np.isfinite(block.y).all(axis=1) & (block.row_weights() > 0)
        for row in np.flatnonzero(outside)[:1]:
            return f"row {block.row_ids()[row]} (counting from 0) has {block.y[row, 0]:g}"
        return ""

    if not family.is_location and (found := data.reduce(first_outside, lambda a, b: a or b)):
        raise InputError(f"The {family.name} loss needs a target that is {family.domain}, but {found}.")


def find_bad_value(block: Block, names: Sequence[str] | None = None) -> str:
    """Where the block holds something other than a finite number, or a negative weight."""
    for slab in block.slabs():
        ids, split = slab.row_ids(), slab.dense.shape[1]
        for row, column in np.argwhere(~np.isfinite(slab.dense))[:1]:
            return _describe("X", slab.dense[row, column], ids[row], f", column {label(column, names)}")
        if slab.sparse:
            values, columns, starts, _ = slab.sparse.trimmed()
            for k in np.flatnonzero(~np.isfinite(values))[:1]:
                row = starts.searchsorted(k, "right") - 1
                return _describe("X", values[k], ids[row], f", column {label(split + columns[k], names)}")
        for part, array in (("y", slab.y), ("sample_weight", slab.weights), ("offset", slab.offset)):
            for place in np.argwhere(~np.isfinite(array))[:1] if array is not None else ():
                return _describe(part, array[tuple(place)], ids[place[0]])  # type: ignore[index]
        for row in np.flatnonzero(slab.row_weights() < 0)[:1]:
            weight = slab.row_weights()[row]
            return f"Weights cannot be negative, but row {ids[row]} (counting from 0) has {weight:g}."
    return ""


def _describe(part: str, value: float, row: int, column: str = "") -> str:
    what = "NaN" if np.isnan(value) else "infinity"
    return f"Input {part} contains {what} at row {row} (counting from 0){column}. Drop or fill it first."


def diagnose(data: Dataset, names: Sequence[str] | None, symptom: Unusable) -> Exception:
    """The error that names the cause."""
    if found := data.reduce(lambda block: find_bad_value(block, names), lambda a, b: a or b):
        return InputError(found)
    cause = symptom.args[0]
    if isinstance(cause, GivenRate):
        from steepest.solvers.divergence import explain

        return explain(*symptom.args)
    if not isinstance(cause, Moments):
        return InputError(
            "The loss is not finite at the starting point: start nearer 0, or check the offset."
            if not (isinstance(cause, ModelMethod) and cause.problem.family.is_bounded)
            else f"The {cause.problem.family.link.name} link gives some rows an impossible mean. Fit an "
            "intercept and give no starting point, or use the default link."
        )
    if cause.weight == 0:
        return InputError("All sample weights are zero, so there is nothing to fit.")
    sizes = _sizes(cause)
    column = int(np.argmax(~(sizes <= LARGEST) | (sizes < SMALLEST) & (sizes > 0)))
    what = f"Column {label(column, names)}" if column < cause.columns else "The target"
    return InputError(
        f"{what} is outside the sizes that can be fitted, {SMALLEST:g} to {LARGEST:g}: rescale it."
    )
