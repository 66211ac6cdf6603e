"""Sparse columns that are in fact full and far from 0, such as timestamps.

Centring them implicitly would cancel their digits, so they are fitted with the offset taken off.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.result import Result
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.variances import far_from_zero
from steepest.solvers.objective import Objective


def find(data: Dataset, moments: Moments) -> ndarray | None:
    """What to take from each column, if anything."""
    size, suspects = moments.columns, far_from_zero(moments, data.shape.dense)
    suspects = suspects[moments.squares(intercept=True)[suspects] > 0]
    if not suspects.size:
        return None

    def extremes(block: Block) -> ndarray:
        sparse = block.with_columns(suspects).live().sparse
        assert sparse
        if sparse.starts.size == 1:
            return np.full((2, suspects.size), -np.inf)
        matrix = sparse.to_scipy()
        return np.vstack([matrix.max(axis=0).toarray(), -matrix.min(axis=0).toarray()])

    highest, lowest = data.reduce(extremes, lambda a, b: np.maximum(a, b)) * [[1], [-1]]
    shift = np.zeros(size)
    shift[suspects] = np.where((highest * lowest > 0) & (highest > lowest), lowest, 0)
    return shift if shift.any() else None


def fit_without(
    shift: ndarray,
    fit: Callable[..., Result],
    data: Dataset,
    objective: Objective,
    settings: Settings,
    names: Sequence[str] | None,
    start: ndarray | None,
    warning: type[Warning],
) -> Result:
    """Fit the shifted columns, and report in terms of the original ones."""
    own, callback = shift[data.shape.dense :], settings.callback

    def shifted(block: Block) -> Block:
        assert block.sparse
        sparse = block.sparse.trimmed()
        return replace(block, sparse=sparse._replace(values=sparse.values - own[sparse.columns]))

    def moved(parameters: Any, sign: int = -1) -> Any:
        if parameters is not None:
            parameters = parameters.copy()
            parameters[..., -1] += sign * parameters[..., :-1] @ shift
        return parameters

    def restored(moments: Moments | None) -> Moments | None:
        return moments and replace(moments, origin=moments.origin + np.pad(shift, (0, moments.targets)))

    if callback:
        settings = replace(
            settings, callback=lambda now: callback(now._replace(parameters=moved(now.parameters)))
        )
    result = fit(data.view(shifted), objective, settings, None, names, moved(start, 1), warning)
    return replace(
        result,
        intercept=result.intercept - result.coef @ shift,
        history=tuple(replace(history, path=moved(history.path)) for history in result.history),
        cv=result.cv and replace(result.cv, intercepts=result.cv.intercepts - result.cv.coefs @ shift),
        moments=restored(result.moments),
        curvature=restored(result.curvature),
    )
