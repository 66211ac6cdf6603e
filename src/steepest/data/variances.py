"""One pass for each column's mean and variance."""

from dataclasses import replace

import numpy as np

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments, looks_constant
from steepest.data.sums import guess_origin


def survey(data: Dataset) -> Moments:
    """Moments without the covariances."""
    moments, split = data.reduce(_survey_block), data.shape.dense
    if not data.shape.sparse or not (suspects := far_from_zero(moments, split)).size:
        return moments

    # These are all but full, so as dense columns they take no more room.
    def survey_as_dense(block: Block) -> Moments:
        sparse = block.with_columns(suspects).sparse
        assert sparse
        return _survey_block(replace(block, dense=sparse.to_scipy().toarray(), sparse=None))

    exact = data.reduce(survey_as_dense)
    fields = {name: getattr(moments, name).copy() for name in ("origin", "shift", "covariance")}
    for name, values in fields.items():
        values[suspects] = getattr(exact, name)[: suspects.size]
    return replace(moments, **fields)


def far_from_zero(moments: Moments, first_sparse: int) -> np.ndarray:
    """The sparse columns whose mean is so large beside their spread that sums about 0 lose digits."""
    with np.errstate(all="ignore"):
        far = moments.variance < 1e-5 * moments.mean**2
    return first_sparse + np.flatnonzero(far[first_sparse : moments.columns])


def with_sparse_constants(moments: Moments, first_sparse: int) -> Moments:
    """Zero the variance of the sparse columns in which it is only rounding."""
    constant = looks_constant(moments.mean, moments.variance)
    constant[:first_sparse] = constant[moments.columns :] = False
    if not constant.any():
        return moments
    keep = ~constant if moments.covariance.ndim == 1 else np.outer(~constant, ~constant)
    return replace(moments, covariance=moments.covariance * keep)


@np.errstate(all="ignore")
def _survey_block(block: Block) -> Moments:
    split, width, weights = block.dense.shape[1], block.width, block.row_weights()
    weight, origin = float(weights.sum()), np.zeros(width + block.y.shape[1])
    explicit = np.ones(origin.size, bool)
    explicit[split:width] = False
    origin[explicit] = guess_origin(block)
    for _ in range(2):
        first, second = arithmetic(block).column_sums(origin)
        y = block.y - origin[width:]
        if block.weights is not None:
            y[weights == 0] = 0
        shift = np.concatenate([first, weights @ y]) / weight
        variance = np.concatenate([second, weights @ (y * y)]) / weight - shift * shift
        moments = Moments(int(np.count_nonzero(weights)), weight, y.shape[1], origin.copy(), shift, variance)
        if not (shift * shift > 9 * variance)[explicit].any():
            break
        origin[explicit] += shift[explicit]
    return moments
