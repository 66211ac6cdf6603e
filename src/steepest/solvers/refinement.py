"""Iterative refinement of a least-squares fit, with residuals taken from the original values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.core.blocks import Block
from steepest.core.dataset import Dataset
from steepest.core.moments import EPS, Moments
from steepest.kernels import extended
from steepest.solvers.factor import Factor

Residuals = Callable[[ndarray, float], tuple[ndarray, float, float]]
"""Given coefficients and an intercept, returns the means of r·(x − centre), of r and of r²."""


def precise_residuals(data: Dataset, moments: Moments, intercept: bool, target: int) -> Residuals:
    """One pass in double-double arithmetic."""

    def residuals(coef: ndarray, bias: float) -> tuple[ndarray, float, float]:
        parameters = np.append(coef, bias)

        def summarise(block: Block) -> tuple[ndarray, ndarray, float]:
            high, low = np.zeros((2, parameters.size))
            squares, run = 0.0, extended.correlate_residuals.for_cells(block.cells + len(block))
            y = block.y[:, target : target + 1]
            for part in replace(block, y=y).slabs(
                len(block) if block.dense.flags.c_contiguous and block.is_row_major else 0
            ):
                dense = np.ascontiguousarray(
                    part.dense, None if part.dense.dtype == np.float32 else np.float64
                ).view()
                dense.flags.writeable = False
                rows = replace(part, dense=dense).rows(any_order=True)
                squares += run(
                    dense, rows.values, rows.columns, rows.starts, rows.y, rows.weights, parameters, high, low
                )
            return high, low, squares

        def merge(left: tuple, right: tuple) -> tuple[ndarray, ndarray, float]:
            return *extended.add(left[0], left[1] + right[1], right[0]), left[2] + right[2]

        high, low, squares = data.reduce(summarise, merge)
        total, total_low = extended.add(high[-1], 0.0, low[-1])
        high, low = high[:-1], low[:-1]
        for part in (moments.origin, moments.shift) if intercept else ():
            high, low = extended.add_product(high, low, -part[: coef.size], total, total_low)
        return (high + low) / moments.weight, total / moments.weight, squares / moments.weight

    return residuals


def refine(
    residuals: Residuals,
    factor: Factor,
    ridge: ndarray,
    centre: ndarray | None,
    coef: ndarray,
    bias: float,
    contraction: float,
    goal: float = EPS,
) -> tuple[ndarray, float, float]:
    """Correct a fit until its relative error is within the goal. Return it with its objective.

    Each correction leaves at most about `contraction` of the error. `centre` is None without an intercept.
    """
    last = np.inf
    for _ in range(12):
        correlation, mean, squares = residuals(coef, bias)
        pull = correlation - ridge * coef
        change = factor.solve(pull)
        value = 0.5 * (squares + (ridge * coef) @ coef - change @ pull)
        coef = coef + change
        if centre is not None:
            bias, value = bias + (mean - centre @ change), value - 0.5 * mean * mean
        size, sizes = np.abs(change * factor.scale).max(), np.abs(coef * factor.scale)
        if size * contraction <= goal * max(sizes.min(), 1e-3 * sizes.max()) or size > 0.5 * last:
            break
        last = size
    return coef, bias, max(value, 0.0)
