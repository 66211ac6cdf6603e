"""Ridge's leave-one-out residuals at many strengths, from one eigendecomposition.

A row's is its residual over 1 − its leverage (Rifkin and Lippert, 2007).
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.moments import Moments
from steepest.data.sums import moments_of
from steepest.data.variances import survey
from steepest.linalg.row_gram import ScaledRows


def residuals(data: Arrays, intercept: bool, alphas: ndarray) -> ndarray:
    """Rows × targets × alphas, for a penalty on the mean loss."""
    if data.shape.rows > data.shape.columns:
        return _by_columns(data, moments_of(data), intercept, alphas)
    return _by_rows(data, survey(data), intercept, alphas)


def _by_columns(data: Arrays, moments: Moments, intercept: bool, alphas: ndarray) -> ndarray:
    (gram, cross), size = moments.normal_equations(intercept), moments.columns
    centre, (values, vectors) = moments.centre(intercept), np.linalg.eigh(gram)
    inverse = 1 / (np.maximum(values, 0)[:, None] + alphas)
    coefs = ((cross @ vectors).T[:, :, None] * inverse[:, None]).reshape(size, -1)

    def of(block: Block) -> Iterator[ndarray]:
        for slab in block.slabs(1024):
            if slab.sparse:
                turned = slab.sparse.to_scipy() @ vectors - centre[:size] @ vectors
            else:
                turned = (slab.dense - centre[:size]) @ vectors
            misses = (slab.y - centre[size:])[:, :, None] - (turned @ coefs).reshape(
                len(slab), -1, alphas.size
            )
            leverages = (turned**2 @ inverse + intercept) * slab.row_weights()[:, None] / moments.weight
            yield misses / (1 - leverages)[:, None]

    return np.concatenate(data.reduce(lambda block: list(of(block))))


def _by_rows(data: Arrays, moments: Moments, intercept: bool, alphas: ndarray) -> ndarray:
    """With G the inverse of the rows' Gram matrix plus the ridge, a residual is (G·y)ᵢ / Gᵢᵢ.

    Rows of weight 0 get 0.
    """
    size, centre, whole = moments.columns, moments.centre(intercept), data.whole
    live = np.flatnonzero(whole.row_weights())
    z = ScaledRows([whole.take(live)], centre[:size], np.ones(size), moments.weight, data.threads)
    # An intercept is free along the roots of the weights, so G lives in the other directions.
    lift = intercept * (2 * z.gram.trace() or 1.0)
    values, vectors = np.linalg.eigh(z.gram + lift * np.outer(z.roots, z.roots))
    values, vectors = values[: live.size - intercept], vectors[:, : live.size - intercept]
    inverse = 1 / (np.maximum(values, 0)[:, None] + alphas)
    along = vectors.T @ ((whole.y[live] - centre[size:]) * z.roots[:, None])
    duals = np.tensordot(vectors, along[:, :, None] * inverse[:, None], 1)
    out = np.zeros((len(whole), moments.targets, alphas.size))
    out[live] = duals / (z.roots[:, None] * (vectors**2 @ inverse))[:, None]
    return out
