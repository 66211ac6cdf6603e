"""A fit whose every coefficient is an effect, because the columns that others account for are left out."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.sums import moments_of
from steepest.fitting import large_categories, planner
from steepest.linalg.dependence import LeftOut
from steepest.linalg.factor import Factor, factor_of
from steepest.solvers.result import Result


def leave_out(
    data: Dataset, result: Result, intercept: bool, order: ndarray, box: ndarray | None = None
) -> Result:
    """The same fitted values. `order` lists the columns, those to give up first. A box of bounds is kept."""
    moments = result.moments
    if moments is None or result.alpha:
        return result
    if result.eliminated:
        found = large_categories.left_out(result, moments, intercept)
        gone = np.isin(np.arange(moments.columns), found.columns if found else ())
        return replace(result, coef=np.where(gone, 0.0, result.coef), left_out=found)
    size = moments.columns
    constant, mean = moments.squares(intercept)[:size] == 0, moments.centre(intercept)[:size]
    if moments.rows < size - constant.sum():  # No choice of columns would make effects of these.
        return result
    if (factor := result.factor) is None:
        unexamined = planner.HESSIAN_COLUMNS < size <= planner.UNASKED_ERRORS_COLUMNS
        unexamined |= box is not None and size <= planner.HESSIAN_COLUMNS
        if result.dependent or unexamined:
            factor = factor_of(data, moments if moments.covariance.ndim == 2 else moments_of(data), intercept)
        else:
            factor = Factor(
                moments.deviations(), np.empty(0, int), np.empty((0, 0)), 1.0, np.empty((size, 0))
            )
    if not (factor.dependent or constant.any()):
        return replace(result, dependent=())
    left_out = LeftOut.of(factor, constant, mean, order)
    coef = left_out.without(result.coef.T).T
    if box is not None and not np.array_equal(np.clip(coef, *box), coef):
        return replace(result, dependent=factor.dependent)
    intercepts = result.intercept - (coef - result.coef) @ mean
    return replace(result, coef=coef, intercept=intercepts, dependent=factor.dependent, left_out=left_out)
