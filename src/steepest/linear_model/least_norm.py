"""Among equally good coefficients, scikit-learn's have the least norm in the columns' own units.

steepest's have it in scaled units. Both fit the training rows alike, but may predict others differently.
"""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, Sparse
from steepest.data.sums import moments_of
from steepest.data.variances import survey
from steepest.estimators import inputs
from steepest.estimators.base import LinearModel
from steepest.fitting import planner
from steepest.linalg.factor import factor_of
from steepest.solvers import dual
from steepest.solvers.objective import Objective


def as_data(X: Any, y: ndarray, weights: ndarray | None) -> Arrays:
    """Of an array or a sparse matrix that has been checked."""
    parts = (np.empty((len(y), 0)), Sparse.of(sparse.csr_array(X))) if sparse.issparse(X) else (X, None)
    rows: Block = inputs.block(parts)
    return Arrays(inputs.with_targets(rows, np.asarray(y, np.float64), weights))


def unscaled(model: LinearModel, X: Any, weights: ndarray | None) -> tuple[ndarray, ndarray]:
    """The fitted model's coefficients and intercepts, less any part that the rows cannot see."""
    solution = model.solution()
    assert solution is not None
    (result, objective), (rows, columns) = solution, X.shape
    coef, intercept = result.coef.copy(), result.intercept.copy()
    if result.alpha or model.get_params().get("bounds") is not None:
        return coef, intercept
    if (rows if weights is None else np.count_nonzero(weights)) <= columns and rows <= planner.GRAM_COLUMNS:
        data = as_data(X, X @ coef.T + intercept, weights)
        found = dual.solve(data, survey(data), Objective(intercept=objective.intercept), scaled=False)
        assert found is not None
        return found.coef, found.intercept
    if result.dependent:
        tied = np.unique(np.concatenate(result.dependent))
        data = as_data(X[:, tied], np.zeros(rows), weights)
        factor = factor_of(data, moments := moments_of(data), objective.intercept)
        null = np.linalg.qr(factor.null / factor.scale[:, None])[0]
        unseen = coef[:, tied] @ null @ null.T
        coef[:, tied] -= unseen
        intercept += unseen @ moments.centre(objective.intercept)[:-1]
    return coef, intercept
