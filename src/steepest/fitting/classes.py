"""What a fit of classes does about those with no weight, and about weighting them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.core.settings import Settings
from steepest.data.dataset import Dataset
from steepest.errors import InputError
from steepest.families.common.softmax import class_weights
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result
from steepest.solvers.separated import NEVER


def reweighted(data: Dataset, class_weight: Any, labels: Sequence[Any]) -> Dataset:
    """With each row's weight multiplied by its class's, which "balanced" chooses to make the totals equal."""
    if class_weight is None:
        return data
    if isinstance(class_weight, Mapping):
        # If every class has its weight, a further one is just missing from these rows, as from a fold.
        strange = [label for label in class_weight if label not in labels]
        if strange and any(label not in class_weight for label in labels):
            raise InputError(f"class_weight names {strange[0]!r}, which is not one of {list(labels)}.")
        factors = np.array([class_weight.get(label, 1.0) for label in labels], object)
        for label, factor in zip(labels, factors, strict=True):
            options.number(f"The class_weight of {label!r}", factor)
        factors = factors.astype(np.float64)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = class_weights(data, len(labels))
        present = np.count_nonzero(totals)
        factors = np.divide(totals.sum(), present * totals, out=np.zeros(totals.size), where=totals > 0)
    else:
        raise InputError(f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}.")
    return data.reweighted(lambda block: factors[block.y[:, 0].astype(np.intp)])


def _without(data: Dataset, objective: Objective, present: ndarray) -> tuple[Dataset, Objective]:
    """With only the classes that are `present`, numbered anew."""
    numbers = np.maximum(present.cumsum() - 1.0, 0.0)
    fewer = data.view(lambda block: replace(block, y=numbers[block.y.astype(np.intp)]))
    return fewer, replace(objective, classes=int(present.sum()))


def as_fitted(data: Dataset, objective: Objective, result: Result) -> tuple[Dataset, Objective, Result]:
    """Without the classes that `fit_present` left out."""
    if (present := result.present) is None:
        return data, objective, result
    own = replace(result, coef=result.coef[present], intercept=result.intercept[present], present=None)
    return *_without(data, objective, present), own


def fit_present(
    solve: Callable[..., Result],
    data: Dataset,
    objective: Objective,
    settings: Settings,
    start: ndarray | None,
) -> Result:
    """Fit the classes that have any weight. The others' intercepts would fall without end, penalty or not."""
    if objective.family.predictors == 1:
        return solve(data, objective, settings, start=start)
    present = class_weights(data, objective.family.predictors) > 0
    if present.all() or not present.any():
        result = solve(data, objective, settings, start=start)
        # No penalty decides what the intercepts share, so it is 0, unless a given rate has moved it.
        return replace(result, intercept=result.intercept - result.intercept.mean() * (settings.rate is None))
    if present.sum() == 1:
        raise InputError("A fit needs two classes, but only one class has rows whose weight is not zero.")
    result = fit_present(
        solve, *_without(data, objective, present), settings, None if start is None else start[present]
    )

    def widened(values: ndarray, axis: int, drop: float = 0.0) -> ndarray:
        mean = values.mean(axis=axis, keepdims=True)
        out = np.repeat(mean - drop, present.size, axis=axis)
        np.moveaxis(out, axis, 0)[present] = np.moveaxis(values, axis, 0)
        return out

    count = np.count_nonzero(~present)
    note = f"{count:,} of the classes {'have' if count > 1 else 'has'} no weight, and so a probability of 0."
    return replace(
        result,
        coef=widened(result.coef, 0),
        intercept=widened(result.intercept, 0, NEVER),
        paths=tuple(
            replace(own, coefs=widened(own.coefs, 1), intercepts=widened(own.intercepts, 1, NEVER))
            for own in result.paths
        ),
        present=present,
        chosen=result.chosen and replace(result.chosen, classes=present.size),
        notes=(*result.notes, note),
    )
