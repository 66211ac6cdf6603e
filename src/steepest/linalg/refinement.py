"""Iterative refinement of a least-squares fit, with residuals taken from the original values."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import EPS, Moments
from steepest.kernels import extended
from steepest.linalg.factor import Factor

Residuals = Callable[[ndarray, float], tuple[ndarray, float, float]]
"""Given coefficients and an intercept, returns the means of r·(x − centre), of r and of r²."""


def precise_residuals(data: Dataset, moments: Moments, intercept: bool, target: int) -> Residuals:
    """One pass in double-double arithmetic."""
    centre = np.array([moments.origin, moments.shift])[:, : moments.columns] * bool(intercept)

    def residuals(coef: ndarray, bias: float) -> tuple[ndarray, float, float]:
        parameters = np.append(coef, bias)

        def summarise(block: Block) -> ndarray:
            return arithmetic(block).precise_residuals(target, parameters)

        def merge(left: ndarray, right: ndarray) -> ndarray:
            return np.array([*extended.add(left[0], left[1] + right[1], right[0]), left[2] + right[2]])

        high, low, squares = data.reduce(summarise, merge)
        total, total_low = extended.add(high[-1], 0.0, low[-1])
        for part in centre:
            high[:-1], low[:-1] = extended.add_product(high[:-1], low[:-1], -part, total, total_low)
        means = (high + low) / moments.weight
        return means[:-1], means[-1], squares[0] / moments.weight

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
        downhill = correlation - ridge * coef
        change = factor.solve(downhill)
        value = 0.5 * (squares + (ridge * coef) @ coef - change @ downhill)
        coef = coef + change
        if centre is not None:
            bias, value = bias + (mean - centre @ change), value - 0.5 * mean * mean
        size, sizes = np.abs(change * factor.scale).max(), np.abs(coef * factor.scale)
        if size * contraction <= goal * max(sizes.min(), 1e-3 * sizes.max()) or size > 0.5 * last:
            break
        last = size
    return coef, bias, max(value, 0.0)
