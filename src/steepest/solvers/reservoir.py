"""A bounded, weighted sample of past rows, which tells when their quadratic model has stopped being true.

A row's loss is expanded about its predictor at the time, its anchor. After chunks of one class, or an extreme
row, the fit moves far from the anchors, and the sample is then the better estimate of the past's loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block, Sparse, one_block
from steepest.data.dataset import Dataset
from steepest.data.pointwise import Predictor
from steepest.data.splits import uniform
from steepest.solvers.laplace import Past
from steepest.solvers.problem import Problem

_ANCHOR = "anchor"
_STEP = 1e-4
"""Of the way from the anchor, over which a difference of slopes gives the curvature."""


@dataclass(frozen=True, kw_only=True)
class Reservoir:
    rows: Block
    """Each weight is the row's own over its chance of being here, so sums over them are unbiased."""
    count: int
    """How many rows they stand for."""
    unsampled: Past | None = None
    """What they leave out of the loss of the rows of an earlier `fit`."""

    @classmethod
    def imagined(cls, problem: Problem, past: Past, size: int, count: int, seed: int) -> Reservoir:
        """For the rows of a `fit`: made-up ones with just their Hessian, whose loss has the family's shape.

        Their offsets put each at its own optimum under that fit, so `unsampled` keeps the gradient.
        """
        curvature, family, mean = past.curvature, problem.family, problem.moments.mean[-1:]
        scale = curvature.deviations()
        values, vectors = np.linalg.eigh(curvature.covariance[:-1, :-1] / np.outer(scale, scale))
        half = np.linalg.qr(np.random.default_rng(seed).normal(size=(size // 2, problem.size)))[0]
        half = (half * np.sqrt(len(half) * np.maximum(values, 0))) @ vectors.T * scale
        dense, eta = curvature.mean[:-1] + np.vstack([half, -half]), family.link.of(mean)
        ones = np.ones(len(dense))
        rows = Block(
            dense,
            np.outer(ones, mean),
            weights=ones * curvature.weight / (len(dense) * family.terms(mean, eta).curvature),
            offset=eta - ((dense - past.centre) @ past.x[0, :-1] + past.x[0, -1] + past.level),
            extras={_ANCHOR: np.outer(ones, eta)},
        )
        return cls(rows=rows, count=count, unsampled=replace(past, curvature=replace(curvature, weight=0.0)))

    @property
    def is_complete(self) -> bool:
        return len(self.rows) == self.count and self.unsampled is None

    def faded(self, factor: float) -> Reservoir:
        unsampled = self.unsampled and self.unsampled.faded(factor)
        return replace(self, rows=self.rows.reweighted(np.array(factor)), unsampled=unsampled)

    def anchored(self, problem: Problem, x: ndarray) -> Reservoir:
        return replace(self, rows=replace(self.rows, extras={_ANCHOR: self._eta(problem, x).T}))

    def _eta(self, problem: Problem, x: ndarray) -> ndarray:
        return linear_predictor(self.rows, _predictor(problem, x, self.rows.dense.shape[1]))

    def joined(self, rows: Block, count: int) -> Reservoir:
        blocks = [self.rows, rows]
        if rows.dense.shape[1] != self.rows.dense.shape[1]:
            blocks = list(map(_as_sparse, blocks))
        return replace(self, rows=replace(one_block(blocks), ids=0), count=self.count + count)

    @np.errstate(all="ignore")
    def is_stale(self, problem: Problem, x: ndarray) -> bool:
        """Whether the quadratic model's slopes at `x` err by more than sampling would make them.

        Both errors are mean squares, as shares of that of the slopes themselves.
        """
        rows, weights = self.rows, self.rows.row_weights()
        then, now = rows.extras[_ANCHOR].T, self._eta(problem, x)
        first, nudged, last = (
            problem.family.terms(rows.y[:, 0], eta).slope for eta in (then, then + _STEP * (now - then), now)
        )
        missed = np.where(weights > 0, last - first - (nudged - first) / _STEP, 0) ** 2 @ weights
        sizes = np.abs(first)
        # One extreme row must not set the scale for all the others.
        scale = sizes * np.minimum(sizes, 30 * np.average(sizes.mean(axis=0), weights=weights)) @ weights
        noise = x.size * max(1 / len(rows) - 1 / self.count, 0.01 / self.count)
        return not missed.sum() <= noise * scale.sum()


def draw(data: Dataset, problem: Problem, x: ndarray, size: int | None, seed: int) -> Block:
    """A copy of about `size` rows, or of all. Those with no anchor get one at `x`.

    A row's chance grows with its slope and curvature, so that extreme rows and rare classes are kept.
    """
    family, predictor = problem.family, _predictor(problem, x, data.shape.dense)

    def measures(block: Block) -> ndarray:
        with np.errstate(all="ignore"):
            eta, weights = linear_predictor(block, predictor), block.row_weights()
            _, slope, curvature = family.terms(block.y[:, 0], eta)
            found = [np.abs(np.broadcast_to(own, eta.shape)).sum(axis=0) for own in (1.0, slope, curvature)]
            return np.nan_to_num(np.where(weights > 0, weights * found, 0), posinf=1e100)

    def pick(shares: ndarray | None, block: Block) -> list[Block]:
        weights = block.row_weights()
        if shares is not None:
            chance = np.minimum(shares @ measures(block), 1)
            drawn = uniform(block.row_ids(), seed) < chance
            weights = np.divide(weights, chance, out=np.zeros(len(block)), where=drawn)
        own = _plain(replace(block, weights=weights).take(np.flatnonzero(weights)))
        anchors = own.extras[_ANCHOR] if _ANCHOR in own.extras else linear_predictor(own, predictor).T
        return [replace(own, extras={_ANCHOR: anchors})]

    shares = None
    if size is not None:
        totals = data.reduce(lambda block: measures(block).sum(axis=1))
        shares = np.divide(size / np.count_nonzero(totals), totals, out=np.zeros(3), where=totals > 0)
    return one_block(data.reduce(partial(pick, shares)))


def _predictor(problem: Problem, x: ndarray, dense: int) -> Predictor:
    """For rows with so many dense columns, in the target's own units."""
    predictor = problem.predictor(x, problem.centre[:dense])
    return predictor._replace(intercept=predictor.intercept + problem.level, level=0.0)


def _plain(block: Block) -> Block:
    """With the same arrays and types, whatever the chunk came as."""
    sparse = block.sparse and block.sparse._replace(
        values=block.sparse.values.astype(np.float64), columns=block.sparse.columns.astype(np.int32)
    )
    offset = np.zeros(len(block)) if block.offset is None else block.offset
    dense = np.ascontiguousarray(block.dense, np.float64)
    return replace(block, dense=dense, sparse=sparse, offset=offset, compiled=False)


def _as_sparse(block: Block) -> Block:
    from scipy import sparse

    parts = [sparse.csr_array(block.dense), *([block.sparse.to_scipy()] if block.sparse else [])]
    return replace(block, dense=block.dense[:, :0], sparse=Sparse.of(sparse.hstack(parts, format="csr")))
