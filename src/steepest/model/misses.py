"""What pictures of a fit need from its rows. It is gathered wherever they are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from steepest.data.blocks import Block
from steepest.data.moments import Moments
from steepest.model.fitted import Fitted
from steepest.model.sampling import Pool

SAMPLE, TAIL = 50_000, 15


@dataclass(frozen=True)
class Gathered:
    pool: Pool
    """Of predictions and targets, scored by their residuals."""
    moments: Moments
    """Of the dense columns, from about 2,000 rows of each block."""

    def __add__(self, other: Gathered) -> Gathered:
        return Gathered(self.pool + other.pool, self.moments + other.moments)


def gather(fitted: Fitted, blocks: Iterable[Block], rows: int = 0) -> Gathered:
    """`rows` is the number in the whole table, if that is known."""
    pool, moments = Pool.of(SAMPLE, TAIL, rows), Moments(0, 0.0, 0, *np.empty((3, 0)))
    for block in blocks:
        means, y = fitted.mean(block), block.y[:, 0]
        # Several classes are pictured as two: the likeliest, and all the others.
        mean, y = (means[0], y) if len(means) == 1 else (means.max(axis=0), 1.0 * (means.argmax(axis=0) == y))
        pool = pool.with_rows((mean, y), block.weights, fitted.family.residuals(y, mean), block.row_ids())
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
