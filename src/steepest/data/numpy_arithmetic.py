"""Products and sums over a block's rows, by NumPy, SciPy and BLAS. All results are float64."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import tiles
from steepest.data.blocks import CACHED_CELLS, Block, Sparse
from steepest.data.pointwise import Loss, LossSums, Predictor
from steepest.kernels.extended import add, product_error

DENSE_PAIRS = 1500
"""Past this many sparse columns their products are kept sparse."""
_WORTH_SCIPY = 200_000
"""Fewer entries than this are summed before SciPy would have loaded."""
_CACHED_ROWS = CACHED_CELLS // 4
"""Rows for which a formula's temporaries stay in cache."""


class NumPyArithmetic:
    """A `centre` is taken from as many of the columns as it is long."""

    def __init__(self, block: Block) -> None:
        self.block, self.split = block, block.dense.shape[1]

    def row_major(self, rows: ndarray | None = None) -> Block:
        """A float64 copy of all the rows, or of those at these positions, that kernels can walk as it is."""
        block = self.block if rows is None else self.block.take(rows)
        return replace(block, dense=np.array(block.dense, np.float64, order="C"))

    def times(self, matrix: ndarray, centre: ndarray | None = None) -> ndarray:
        """(X − centre) · matrix, or a vector."""
        block, split = self.block, self.split
        if centre is None and block.dense.dtype == np.float64:
            out = block.dense @ matrix[:split]
        else:
            shift = np.zeros(split) if centre is None else centre[:split]
            out = np.concatenate([(slab.dense - shift) @ matrix[:split] for slab in block.slabs()])
        if block.sparse:
            out += block.sparse.to_scipy() @ matrix[split:]
            if centre is not None:
                out -= centre[split:] @ matrix[split : centre.size]
        return out

    def _times_in_order(self, vector: ndarray) -> ndarray:
        # Given two or more rows in column-major order, einsum adds one whole column after another.
        block, height = self.block, len(self.block)
        dense = block.dense if height > 1 else block.dense.repeat(2, axis=0)
        dense = dense if dense.strides[0] == dense.itemsize else np.asfortranarray(dense)
        out = np.einsum("ij,j->i", dense, vector[: self.split])[:height]
        if block.sparse:  # Both ways add a row's rounded products in turn.
            values, columns, starts, width = block.sparse.trimmed()
            products = values * vector[self.split :].take(columns)
            if products.size > _WORTH_SCIPY:
                out += Sparse(products, columns, starts, width).to_scipy() @ np.ones(width)
            else:
                out += np.bincount(np.arange(height).repeat(np.diff(starts)), products, height)
        return out

    def transposed_times(self, matrix: ndarray, centre: ndarray | None = None) -> ndarray:
        """(X − centre)ᵀ · matrix, or a vector."""
        block, split = self.block, self.split
        if centre is None and block.dense.dtype == np.float64:
            out = block.dense.T @ matrix
        else:
            shift = np.zeros(split) if centre is None else centre[:split]
            out = reduce(np.add, ((block.dense[at] - shift).T @ matrix[at] for at in block.spans()))
        if block.sparse:
            out = np.concatenate([out, block.sparse.to_scipy().T @ matrix])
            if centre is not None:
                out[split : centre.size] -= np.multiply.outer(centre[split:], matrix.sum(axis=0))
        return out

    def linear_predictor(self, predictor: Predictor) -> ndarray:
        """Predictors × rows."""
        if predictor.in_order:
            eta = np.array([self._times_in_order(own) for own in predictor.coef])
        elif len(predictor.coef) == 1:
            eta = self.times(predictor.coef[0], predictor.centre)[None]
        else:
            eta = np.ascontiguousarray(self.times(predictor.coef.T, predictor.centre).T)
        eta += predictor.intercept[:, None]
        if self.block.offset is not None:
            eta += self.block.offset.T
        return eta

    def predictors_by_slab(self, predictor: Predictor, height: int) -> Iterator[tuple[Block, ndarray]]:
        """The live rows in pieces, each with its predictors × rows."""
        for slab in self.block.live_slabs(height):
            yield slab, NumPyArithmetic(slab).linear_predictor(predictor)

    def loss_sums(self, loss: Loss, predictor: Predictor) -> LossSums:
        if len(self.block) > (height := _cached_rows(predictor)):
            slabs = self.block.slabs(height)
            return reduce(LossSums.merge, (NumPyArithmetic(own).loss_sums(loss, predictor) for own in slabs))
        eta, weights = self.linear_predictor(predictor), self.block.weights
        value, slope, curvature = loss.terms(self.block.y[:, 0] - predictor.level, eta)
        if weights is None:
            curvature = np.asarray(curvature)
            worst, bend = value.max(), curvature.sum() * value.size / curvature.size
        else:
            if not weights.all():  # A row that is absent may hold any number.
                value, slope, curvature = (np.where(weights > 0, own, 0) for own in (value, slope, curvature))
            worst, bend = value.max(), (curvature * weights).sum() / len(eta)
            value, slope = value * weights, slope * weights
        gradient = np.empty((len(eta), self.block.width + 1))
        gradient[:, :-1], gradient[:, -1] = self.transposed_times(slope.T, predictor.centre).T, slope.sum(1)
        return LossSums(float(value.sum()), gradient, float(bend), float(worst))

    def curvatures(self, loss: Loss, predictor: Predictor, damping: float) -> ndarray:
        """Each row's damped second derivative: the mean, if it has several predictors."""
        out, height = np.empty(len(self.block)), _cached_rows(predictor)
        for at, slab in zip(self.block.spans(height), self.block.slabs(height), strict=True):
            eta = NumPyArithmetic(slab).linear_predictor(predictor)
            found = loss.damped_terms(slab.y[:, 0] - predictor.level, eta, damping).curvature
            out[at] = found if len(eta) == 1 else found.mean(axis=0)
        return out

    def curvatures_and_norms(
        self, loss: Loss, predictor: Predictor, damping: float, centre: ndarray, scale: ndarray
    ) -> tuple[ndarray, ndarray]:
        return self.curvatures(loss, predictor, damping), self.squared_norms(centre, scale)

    def squared_norms(self, centre: ndarray, scale: ndarray) -> ndarray:
        """Each row's Σ scale·(x − centre)², over all columns."""
        block, split = self.block, self.split
        norms = np.concatenate([(slab.dense - centre[:split]) ** 2 @ scale[:split] for slab in block.slabs()])
        if block.sparse:
            matrix, scaled = block.sparse.to_scipy(), (scale * centre)[split:]
            norms += matrix.power(2) @ scale[split:] - 2 * (matrix @ scaled) + scaled @ centre[split:]
        return norms

    def column_sums(self, origin: ndarray) -> ndarray:
        """Two rows: each column's Σ w·(x − origin) and Σ w·(x − origin)². Sparse columns' origin is 0."""
        block, split, sums = self.block, self.split, np.zeros((2, self.block.width))
        for slab in block.live_slabs(1 + CACHED_CELLS // (1 + split)) if split else ():
            centred, weights = slab.dense - origin[:split], slab.row_weights()
            sums[0, :split] += weights @ centred
            sums[1, :split] += weights @ np.square(centred, out=centred)
        if block.sparse:
            values, columns, starts, width = block.sparse.trimmed()
            weighted = values * np.repeat(block.row_weights(), np.diff(starts))
            sums[:, split:] = [np.bincount(columns, own, width) for own in (weighted, weighted * values)]
        return sums

    def products(self, origin: ndarray, dtype: type, threads: int) -> tuple[ndarray, ndarray, Any]:
        """The `inner`, `cross` and `pairs` of `Sums`."""
        block, split, size = self.block, self.split, origin.size + 1
        # Columns that lay a power of two apart would share cache sets.
        height = max(2040, min(8040, 20_000_000 // (size * np.dtype(dtype).itemsize)))
        order: Any = "C" if block.is_row_major and size > 32 else "F"
        room: ndarray = np.empty((min(len(block), height), size), dtype, order)
        inner, cross = np.zeros((size, size)), np.zeros((block.width - split, size))
        for slab in block.live_slabs(height):
            z = room[: len(slab)]
            np.subtract(slab.dense, origin[:split], out=z[:, :split])
            np.subtract(slab.y, origin[split:], out=z[:, split:-1])
            z[:, -1] = 1
            if slab.weights is not None:
                z *= np.sqrt(slab.weights).astype(dtype)[:, None]
            if slab.sparse:
                cross += slab.sparse.to_scipy().T @ (z * z[:, -1:])
            if self.has_many_targets:
                wanted, own = np.r_[:split, size - 1], np.arange(split, size - 1)
                inner[wanted] += z[:, wanted].T @ z
                inner[:, wanted] = inner[wanted].T
                inner[own, own] += np.einsum("ij,ij->j", z[:, split:-1], z[:, split:-1])
            else:
                tiles.add_products(inner, z, threads)
        if not self.has_many_targets:
            tiles.mirror(inner)
        return inner, cross, self.sparse_pairs()

    @property
    def has_many_targets(self) -> bool:
        """Whether the targets' products with each other, which no fit needs, would be most of the work."""
        return self.block.y.shape[1] > 2 * self.split + 64

    def sparse_pairs(self) -> Any:
        if not self.block.sparse:
            return np.empty((0, 0))
        block = self.block.live()
        assert block.sparse
        matrix = block.sparse.to_scipy().astype(np.float64, copy=False)
        weighted = matrix if block.weights is None else matrix.multiply(block.weights[:, None]).tocsr()
        pairs = matrix.T.tocsr() @ weighted
        return pairs.toarray() if block.sparse.width <= DENSE_PAIRS else pairs

    def precise_residuals(self, target: int, parameters: ndarray) -> ndarray:
        """With r = y − [x, 1]·parameters in double-double: Σ w·r·[x, 1] as two rows to add, then Σ w·r²."""
        sums = np.zeros((3, parameters.size))
        for slab in self.block.live_slabs(1 + _CACHED_ROWS * len(self.block) // (1 + self.block.cells)):
            (height, split), last, weights = slab.dense.shape, parameters.size - 1, slab.row_weights()
            x = np.column_stack([slab.dense, np.ones(height)]).ravel()
            rows, columns = np.arange(height).repeat(split + 1), np.tile(np.r_[:split, last], height)
            if slab.sparse:
                values, places, starts, _ = slab.sparse.trimmed()
                x, columns = np.append(x, values), np.append(columns, split + places)
                rows = np.append(rows, np.arange(height).repeat(np.diff(starts)))
            r, r_low = add(*_precise_dots(x, -parameters[columns], 0, rows, height), slab.y[:, target])
            r, r_low = add(r, 0, r_low)
            sums[2, 0] += weights @ (r * r)
            weighted = weights * r
            low = product_error(weights, r, weighted) + weights * r_low
            high, low = _precise_dots(x, weighted[rows], low[rows], columns, last + 1)
            sums[:2] = add(sums[0], sums[1] + low, high)
        return sums


def _cached_rows(predictor: Predictor) -> int:
    return max(256, min(_CACHED_ROWS, CACHED_CELLS // len(predictor.coef)))


def _precise_dots(
    x: ndarray, high: ndarray, low: Any, groups: ndarray, count: int
) -> tuple[ndarray, ndarray]:
    """Each group's Σ x·(high + low), in two parts (Rump, Ogita and Oishi, 2008).

    Products are rounded to a grid so coarse that they add up exactly, and what that leaves is small.
    """
    products = x * high
    grid = np.ldexp(2.0, np.frexp(np.bincount(groups, np.abs(products), count))[1])[groups]
    coarse = (grid + products) - grid
    rest = (products - coarse) + (product_error(x, high, products) + x * low)
    return np.bincount(groups, coarse, count), np.bincount(groups, rest, count)
