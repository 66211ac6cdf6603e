"""The covariance of every group's least-squares fit at once. Robust ones take one more pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape
from steepest.data.group_sums import Codes, GroupSums
from steepest.data.keys import CLUSTER, joint_keys
from steepest.data.level_sums import side_by_side
from steepest.fitting.side_by_side import Fits
from steepest.inference import clusters
from steepest.linalg.stacked import eliminate

KINDS = ("none", "classical", "hc1", "hc3", "cluster")
_LEAST_SHARE = 1e-7
"""Of the scores' scatter in any direction, and of 1 − a leverage. Under it, an error may rest on one row."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Errors:
    """An entry for each group."""

    root: ndarray
    """Of the covariance, in the terms of `Fits.root`."""
    std_errors: ndarray
    """Of the columns, then the intercept. NaN where there is none."""
    df: ndarray
    """0 for a group with no errors."""
    wald: ndarray
    """That all slopes are 0, by robust errors."""


def residuals(fits: Fits, intercept: bool, block: Block, codes: ndarray) -> tuple[ndarray, ndarray]:
    """Each row's columns less its group's centre, and its residual."""
    z = side_by_side(block, np.empty((len(block), block.width + 1)))
    if intercept:
        z -= fits.mean[codes]
    return z[:, :-1], z[:, -1] - np.einsum("ij,ij->i", z[:, :-1], fits.coef[codes])


@np.errstate(all="ignore")
def errors_of(fits: Fits, data: Dataset, codes: Codes, intercept: bool, kind: str) -> tuple[Errors, ndarray]:
    """And the groups whose errors are left to the ordinary fit, to say which of them cannot be measured."""
    df, count = fits.rows - fits.used.sum(axis=1) - intercept, fits.rows.size
    df, wald = np.maximum(df, 0) * (kind != "none"), np.full(count, np.nan)
    if kind in ("none", "classical"):
        root, doubtful = fits.root * np.sqrt(fits.squares / df)[:, None, None], np.zeros(count, bool)
    else:
        meat, units = _meat(fits, data, codes, intercept, kind)
        factor = {"hc1": fits.rows / df, "hc3": np.ones(count)}.get(
            kind, units / (units - 1) * (fits.rows - 1) / df
        )
        df = np.where((df > 0) & (fits.squares > 0), units - 1 if kind == "cluster" else df, 0)
        root, wald, doubtful = _sandwich(fits, meat * factor[:, None, None], intercept)
        doubtful &= (fits.squares > 0) & (fits.rows > fits.used.sum(axis=1) + intercept)
    variances = np.einsum("gij,gij->gi", root, root)
    own = root[:, -1] - np.einsum("gi,gij->gj", fits.mean[:, :-1], root[:, :-1])  # Where all is 0.
    variances[:, -1] = np.einsum("gj,gj->g", own, own) if intercept else np.nan
    variances[:, :-1][~fits.used] = variances[df == 0] = np.nan
    return Errors(root=root, std_errors=np.sqrt(variances), df=df, wald=wald), doubtful


def _meat(fits: Fits, data: Dataset, codes: Codes, intercept: bool, kind: str) -> tuple[ndarray, ndarray]:
    """Σ s·sᵀ of each group's rows or clusters, and their count. s is a score of [columns − centre, 1]."""
    size, count = data.shape.columns, fits.rows.size

    def scores(block: Block) -> Block:
        """With the constant's as the target, and the group as an extra."""
        own, out = codes(block), np.empty((len(block), size + 1))
        for span, slab in zip(block.spans(), block.slabs(), strict=True):
            x, factors = residuals(fits, intercept, slab, own[span])
            factors *= slab.row_weights()
            if kind == "hc3":
                u = np.einsum("ni,nij->nj", x, fits.root[own[span], :-1]) + fits.root[own[span], -1]
                rest = 1 - slab.row_weights() * np.einsum("nj,nj->n", u, u)
                factors /= np.where(rest > _LEAST_SHARE, rest, np.nan)
            out[span, :-1], out[span, -1] = x * factors[:, None], factors
        return Block(out[:, :-1], out[:, -1:], extras={**block.extras, "by": own})

    rows = data.view(_quietly(scores), Shape(data.shape.rows, size))
    if kind == "cluster":
        rows = _by_cluster(rows)
    moments = GroupSums.over(rows, count, lambda block: block.extras["by"]).moments()
    return np.moveaxis(moments.products(centred=False), -1, 0), moments.rows


def _quietly(change: Callable[[Block], Block]) -> Callable[[Block], Block]:
    def quiet(block: Block) -> Block:
        with np.errstate(all="ignore"):  # The numbers of a doubtful group stay with that group.
            return change(block)

    return quiet


def _by_cluster(scores: Dataset) -> Dataset:
    """A row for each cluster of each group, with its summed scores."""

    def keyed(block: Block) -> Block:
        keys, own = (
            joint_keys([block.extras[CLUSTER], block.extras["by"].astype(np.uint64)]),
            block.extras["by"],
        )
        return replace(block, dense=np.column_stack([block.dense, block.y, own]), extras={CLUSTER: keys})

    size = scores.shape.dense + 2
    (totals,) = clusters.totals(scores.view(keyed), np.zeros(size), lambda block: np.ones(len(block)))
    groups = np.rint(totals.dense[:, -1] / totals.constant[:, 0]).astype(np.intp)
    return Arrays(Block(totals.dense[:, :-2], totals.dense[:, -2:-1], extras={"by": groups}))


def _sandwich(fits: Fits, meat: ndarray, intercept: bool) -> tuple[ndarray, ndarray, ndarray]:
    """The covariance's root, the Wald statistic, and whether the meat lacks a direction."""
    size, live = meat.shape[1], np.column_stack([fits.used, np.full(len(meat), intercept)])
    diagonal, whitened = np.arange(size), fits.root.transpose(0, 2, 1) @ meat @ fits.root
    largest = whitened[:, diagonal, diagonal].max(axis=1, keepdims=True)
    whitened[:, diagonal, diagonal] += ~live * largest
    whitened[~(np.isfinite(whitened).all(axis=(1, 2)) & (largest[:, 0] > 0))] = 0
    doubtful = ~(np.linalg.eigvalsh(whitened)[:, 0] > _LEAST_SHARE * largest[:, 0])
    whitened[doubtful] = np.eye(size)
    root = fits.root @ np.linalg.cholesky(whitened)
    slopes = np.where(
        doubtful[:, None, None], np.eye(size - 1), root[:, :-1] @ root[:, :-1].transpose(0, 2, 1)
    )
    slopes[:, diagonal[:-1], diagonal[:-1]] += ~fits.used
    mix, pivots = eliminate(slopes.transpose(1, 2, 0), np.ones((size - 1, len(meat)), bool))
    wald = (np.einsum("gi,ijg->jg", fits.coef, mix) ** 2 / pivots).sum(axis=0)
    return root, np.where(fits.used.any(axis=1) & (intercept | ~fits.centred), wald, np.nan), doubtful
