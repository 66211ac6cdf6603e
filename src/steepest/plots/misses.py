"""What pictures of a fit need from its rows. It is gathered wherever they are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.core.losses import LOSSES
from steepest.data.blocks import Block
from steepest.data.moments import Moments
from steepest.plots.sampling import Pool

SAMPLE, TAIL = 50_000, 15


def residuals_of(loss: str, y: ndarray, mean: ndarray) -> ndarray:
    """Pearson's, for counts."""
    return (y - mean) / np.sqrt(np.maximum(mean, 1e-300)) if loss == "poisson" else y - mean


def normal_scores(loss: str, mean: ndarray, y: ndarray) -> ndarray:
    """Residuals that are normal if the model is right (Dunn and Smyth, 1996)."""
    from scipy.special import gammainc, gammaincc, kl_div, ndtri

    if LOSSES[loss].on_residuals:
        return y - mean
    if loss == "logistic":
        below, above = y * (1 - mean), (1 - y) * mean
    else:
        below, above = np.where(y > 0, gammaincc(np.maximum(y, 1e-300), mean), 0), gammainc(y + 1, mean)
    own, share = np.maximum(1 - below - above, 0), np.random.default_rng(1).random(y.size)
    # Each tail is measured from its own end, where floats are fine enough.
    below, above = np.maximum([below + share * own, above + (1 - share) * own], 1e-300)
    scores = np.where(below < above, ndtri(below), -ndtri(above))
    if loss == "logistic":
        return scores
    # Where even that underflows, the deviance residual is all but the same.
    deviance = np.sign(y - mean) * np.sqrt(2 * np.abs(kl_div(y, np.maximum(mean, 1e-300))))
    return np.where(np.minimum(below, above) <= 1e-300, deviance, scores)


@dataclass(frozen=True)
class Gathered:
    pool: Pool
    """Of predictions and targets, scored by their residuals."""
    moments: Moments
    """Of the dense columns, from about 2,000 rows of each block."""

    def __add__(self, other: Gathered) -> Gathered:
        return Gathered(self.pool + other.pool, self.moments + other.moments)


def gather(loss: str, coef: ndarray, intercept: float, blocks: Iterable[Block], rows: int = 0) -> Gathered:
    """`rows` is the number in the whole table, if that is known."""
    pool, moments = Pool.of(SAMPLE, TAIL, rows), Moments(0, 0.0, 0, *np.empty((3, 0)))
    for block in blocks:
        mean, y = LOSSES[loss].mean(block.predict(coef, intercept)), block.y[:, 0]
        pool = pool.with_rows((mean, y), block.weights, residuals_of(loss, y, mean), block.row_ids())
        moments += _rough_moments(block)
    return Gathered(pool, moments)


def _rough_moments(block: Block) -> Moments:
    step = 1 + len(block) // 2048
    dense = block.dense[::step]
    weights = np.ones(len(dense)) if block.weights is None else block.weights[::step]
    shares = weights / weights.sum()
    mean = shares @ dense
    weight = float(weights.mean() * len(block))
    return Moments(len(block), weight, 0, mean, 0 * mean, shares @ (dense - mean) ** 2)
