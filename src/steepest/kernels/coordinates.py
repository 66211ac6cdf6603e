"""Coordinate descent on a Gram matrix (Friedman, Hastie and Tibshirani, 2010)."""

from numpy import ndarray

from steepest.kernels.compiler import kernel
from steepest.kernels.proximal import soft_threshold
from steepest.kernels.row_operations import add_multiple


@kernel
def descend(
    gram: ndarray, l1: ndarray, l2: ndarray, box: ndarray, coef: ndarray, gradient: ndarray, sweeps: int
) -> None:
    """Lower ½·θᵀ·gram·θ − b·θ + l1·|θ| + ½·l2·θ² in a box, keeping the padded `gradient` at gram·θ − b."""
    for _ in range(sweeps):
        for j in range(coef.size):
            if gram[j, j] > 0.0:
                best = soft_threshold(gram[j, j] * coef[j] - gradient[j], l1[j]) / (gram[j, j] + l2[j])
                best = min(max(best, box[0, j]), box[1, j])
                if best != coef[j]:
                    add_multiple(best - coef[j], gram[j], gradient, coef.size)
                    coef[j] = best
