"""The same products and sums by kernels, wherever one is faster than BLAS."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.data.blocks import CACHED_CELLS, Block
from steepest.data.numpy_arithmetic import DENSE_PAIRS, NumPyArithmetic
from steepest.data.pointwise import Loss, LossSums, Predictor, Terms
from steepest.kernels.memory import PADDING, ClassModel, Model, Rows, aligned_zeros, blank, padded, read_only

_NOTHING = read_only(np.empty(0))
_NO_INDICES = read_only(np.empty(0, np.uint32))
_GRAM_SLAB = 64
_GRAM_WIDTH = 256
"""Past this many dense columns BLAS is faster than the kernel."""


class CompiledArithmetic(NumPyArithmetic):
    """Products with several vectors at once are BLAS's."""

    def rows(self, any_order: bool = False) -> Rows:
        """The block as kernels read it. Cells of another type or order are copied, so pass slabs."""
        block = self.block
        dense = block.dense if (block.is_addressable if any_order else block.is_row_major) else None
        dense = self.row_major().dense if dense is None else dense
        values, columns, starts = _NOTHING, _NO_INDICES, _NO_INDICES
        if block.sparse:
            values = read_only(block.sparse.values)
            columns, starts = (read_only(part.view(f"u{part.itemsize}")) for part in block.sparse[1:3])
        per_row = _flat(block.y), _flat(block.weights), _flat(block.offset)
        return Rows(len(dense), self.split, *_locate(dense), values, columns, starts, *per_row)

    def _stretches(self) -> Iterator[tuple[slice, Rows]]:
        """The rows, and their place in the block, for kernels that read them in order. No copy is large."""
        block = self.block
        if block.is_row_major or (block.is_addressable and block.dense.strides[0] == block.dense.itemsize):
            yield slice(None), self.rows(any_order=True)
        else:
            for at in block.spans(64 + 4 * CACHED_CELLS // (1 + self.split)):
                yield at, CompiledArithmetic(block.slice(at.start, at.stop)).rows()

    def _centre(self, centre: ndarray | None) -> ndarray:
        return blank(self.split) if centre is None else padded(centre[: self.split])

    def row_major(self, rows: ndarray | None = None) -> Block:
        block = self.block
        if not block.is_addressable:
            return super().row_major(rows)
        positions = np.arange(len(block)) if rows is None else rows
        dense = np.empty((positions.size, self.split))
        kernels.gathering.gather(*_locate(block.dense), positions, dense)
        return replace(block, dense=dense) if rows is None else block.take(rows, dense)

    def times(self, matrix: ndarray, centre: ndarray | None = None) -> ndarray:
        plain = centre is None and not self.block.sparse and self.block.dense.dtype == np.float64
        if plain or matrix.size != len(matrix):
            return super().times(matrix, centre)
        vector, out = matrix.ravel(), np.empty(len(self.block))
        for at, rows in self._stretches():
            kernels.passes.predict(rows, self._centre(centre), padded(vector), out[at])
        if centre is not None and centre.size > self.split:
            out -= centre[self.split :] @ vector[self.split : centre.size]
        return out.reshape(-1, *matrix.shape[1:])

    def transposed_times(self, matrix: ndarray, centre: ndarray | None = None) -> ndarray:
        if matrix.ndim > 1:
            return super().transposed_times(matrix, centre)
        out = blank(self.block.width)
        for at, rows in self._stretches():
            kernels.passes.combine(rows, self._centre(centre), np.ascontiguousarray(matrix[at]), out)
        if centre is not None:
            out[self.split : centre.size] -= centre[self.split :] * matrix.sum()
        return out[: self.block.width]

    def predictors_by_slab(self, predictor: Predictor, height: int) -> Iterator[tuple[Block, ndarray]]:
        model = _in_lanes(predictor, self.split)
        for slab in self.block.live_slabs(height):
            eta = np.empty((model.classes, len(slab)))
            kernels.class_lanes.predict(CompiledArithmetic(slab).rows(any_order=True), model, eta)
            yield slab, eta

    def _class_sums(self, predictor: Predictor) -> LossSums:
        """A loss with several predictors is the softmax."""
        model, width = _in_lanes(predictor, self.split), self.block.width
        gradient, slopes = aligned_zeros(width + PADDING, model.step), blank(model.step)
        values, curvatures, worst = np.transpose(
            [
                kernels.class_lanes.evaluate(rows, model, 0.0, gradient.ravel(), slopes, np.empty(0))
                for _, rows in self._stretches()
            ]
        )
        gradient[width] = slopes[: model.step]
        by_class = np.empty((model.classes, width + 1))
        kernels.class_lanes.transpose(gradient[: width + 1, : model.classes], by_class)
        return LossSums(float(values.sum()), by_class, float(curvatures.sum()), float(worst.max()))

    def loss_sums(self, loss: Loss, predictor: Predictor) -> LossSums:
        if len(predictor.coef) > 1:
            return self._class_sums(predictor)
        width, model = self.block.width, kernel_model(loss, predictor, self.split, PADDING)

        def summarise(rows: Rows) -> LossSums:
            gradient = blank(width)
            value, gradient[width], curvature, worst = kernels.passes.evaluate(rows, model, gradient)
            return LossSums(value, gradient[None, : width + 1], curvature, worst)

        return reduce(LossSums.merge, (summarise(rows) for _, rows in self._stretches()))

    def curvatures(self, loss: Loss, predictor: Predictor, damping: float) -> ndarray:
        return self.curvatures_and_norms(loss, predictor, damping, _NOTHING, _NOTHING)[0]

    def curvatures_and_norms(
        self, loss: Loss, predictor: Predictor, damping: float, centre: ndarray, scale: ndarray
    ) -> tuple[ndarray, ndarray]:
        (out, norms), several = np.empty((2, len(self.block))), len(predictor.coef) > 1
        if several:
            classes, found = _in_lanes(predictor, self.split), np.empty(len(self.block))
            for at, rows in self._stretches():
                kernels.class_lanes.evaluate(rows, classes, damping, found[:0], found[:0], found[at])
            if not scale.size:
                return found, _NOTHING
            model = Model(blank(0), blank(0), 0.0, 0.0, 0, 0.0, 0.0)  # With no formula, only norms are made.
        else:
            model = kernel_model(loss, predictor, self.split, PADDING, damping)
        units, rest = (self._centre(centre), padded(scale), scale * centre), slice(self.split, None)
        for at, rows in self._stretches():
            kernels.passes.weigh(rows, model, units, out[at], norms[at][: len(out) * bool(scale.size)])
        out = found if several else out
        return out, norms + (scale[rest] * centre[rest]) @ centre[rest] if self.block.sparse else norms

    def column_sums(self, origin: ndarray) -> ndarray:
        sums = blank(self.block.width, 2)
        for _, rows in self._stretches():
            kernels.passes.column_sums(rows, self._centre(origin), sums[0], sums[1])
        return sums[:, : self.block.width]

    def products(self, origin: ndarray, dtype: type, threads: int) -> tuple[ndarray, ndarray, Any]:
        block, size = self.block, origin.size + 1
        if origin.size > _GRAM_WIDTH or self.has_many_targets:
            return super().products(origin, dtype, threads)
        step, sparse = -(-size // PADDING) * PADDING, block.width - self.split
        step += PADDING * (step % 64 == 0)  # Rows a power of two apart would share cache sets.
        # A tile may read a few cells past the slab's last row, and sums them into rows that are dropped.
        room = np.empty(_GRAM_SLAB, np.intp), np.ones(_GRAM_SLAB), aligned_zeros(_GRAM_SLAB + 1, step)
        inner, cross = aligned_zeros(size + 6, step), aligned_zeros(sparse, step)
        pairs = np.zeros((sparse, sparse) if sparse <= DENSE_PAIRS else (0, 0))
        for part in block.slabs(len(block) if block.dense.dtype.kind == "f" else 0):
            rows = CompiledArithmetic(part).rows(any_order=True)
            kernels.gram.accumulate(rows, padded(origin), *room, inner, cross, pairs)
        inner = inner[:size, :size]
        inner = np.where(np.tri(size, dtype=bool), inner, inner.T)
        return inner, cross[:, :size], pairs + pairs.T if pairs.size else self.sparse_pairs()

    def precise_residuals(self, target: int, parameters: ndarray) -> ndarray:
        block, sums = self.block, np.zeros((3, parameters.size))
        ready = block.dense.flags.c_contiguous and block.is_row_major
        for part in block.slabs(len(block) if ready else 0):
            part = part if ready else NumPyArithmetic(part).row_major()
            rows = CompiledArithmetic(replace(part, y=part.y[:, target])).rows()
            kernels.extended.correlate_residuals(read_only(part.dense), rows, parameters, sums)
        return sums


def kernel_model(
    loss: Loss, predictor: Predictor, dense: int, lanes: int = 1, damping: float | None = None
) -> Model:
    """A single predictor with its loss, for kernels that take so many rows at once. It suits one process."""
    address = 0 if loss.is_quadratic else _address(loss.with_parameter(None), lanes, damping is not None)
    return Model(
        coef=padded(predictor.coef[0]),
        centre=blank(dense) if predictor.centre is None else padded(predictor.centre),
        bias=float(predictor.intercept[0]),
        level=predictor.level,
        formula=address,
        parameter=float(loss.parameter or 0),
        damping=damping or 0.0,
    )


def class_model(predictor: Predictor, dense: int) -> ClassModel:
    """For kernels that step on a row at a time."""
    centre = blank(dense) if predictor.centre is None else padded(predictor.centre)
    return ClassModel(padded(predictor.coef), centre, predictor.intercept.copy())


def _in_lanes(predictor: Predictor, dense: int) -> Any:
    (count, width), stretch = predictor.coef.shape, kernels.class_lanes.STRETCH
    step = -(-count // PADDING) * PADDING
    coef, bias = aligned_zeros(width, step), np.full(step, -np.inf)
    bias[:count] = predictor.intercept
    kernels.class_lanes.transpose(predictor.coef, coef[:, :count])
    centre = blank(dense) if predictor.centre is None else padded(predictor.centre[:dense])
    room = (aligned_zeros(stretch, size).ravel() for size in (centre.size, step))
    return kernels.class_lanes.Classes(count, step, coef.ravel(), bias, centre, *room)


@cache
def _address(loss: Loss, lanes: int, damped: bool) -> int:
    def formula(y: Any, eta: Any, parameter: Any, damping: Any) -> Terms:
        own = loss.with_parameter(parameter)
        return own.damped_terms(y, eta, damping) if damped else own.terms(y, eta)

    with kernels.compiler.LOCK:
        return kernels.tracing.compile_formula(formula, lanes)


def _flat(values: ndarray | None) -> ndarray:
    return _NOTHING if values is None else read_only(np.ascontiguousarray(values, np.float64).ravel())


def _locate(dense: ndarray) -> tuple[ndarray, int, int]:
    """The first cell, and the steps to the next row and the next column."""
    first, (down, across) = read_only(dense[0, :1]) if dense.size else _NOTHING, dense.strides
    return first, down // dense.itemsize, across // dense.itemsize if dense.shape[1] > 1 else 1
