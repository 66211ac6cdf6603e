"""The least-squares gradient in double-double arithmetic: each value is a sum of two float64.

After Ogita, Rump and Oishi, "Accurate sum and dot product" (2005). The helpers serve arrays too.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.memory import Rows


def product_error(a: Any, b: Any, product: Any) -> Any:
    """a·b − product, exactly, by Dekker's splitting. Compiled code has one instruction for it."""
    a_big, b_big = a * 134217729.0, b * 134217729.0
    a_high, b_high = a_big - (a_big - a), b_big - (b_big - b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@inline
def add(high: Any, low: Any, value: Any) -> tuple[Any, Any]:
    """(high + low) + value, keeping the rounding error."""
    total = high + value
    part = total - high
    return total, low + ((high - (total - part)) + (value - part))


@inline
def add_product(high: Any, low: Any, x: Any, factor: Any, factor_low: Any) -> tuple[Any, Any]:
    """(high + low) + x·(factor + factor_low), keeping the rounding errors."""
    product = x * factor
    return add(high, low + (product_error(x, factor, product) + x * factor_low), product)


@kernel
def correlate_residuals(dense: ndarray, rows: Rows, coef: ndarray, sums: ndarray) -> None:
    """With r = y − [x, 1]·coef, add Σ w·r·[x, 1] to sums[0] + sums[1], and Σ w·r² to sums[2, 0]."""
    values, columns, starts, y, weights = rows.values, rows.columns, rows.starts, rows.y, rows.weights
    width, last, high, low = dense.shape[1], coef.size - 1, sums[0], sums[1]
    squares = total = total_low = 0.0
    for i in range(y.size):
        weight = weights[i] if weights.size else 1.0
        if weight == 0.0:
            continue
        begin, end = (np.intp(starts[i]), np.intp(starts[i + 1])) if starts.size else (0, 0)
        r, r_low = add(y[i], 0.0, -coef[last])
        for j in range(width):
            r, r_low = add_product(r, r_low, np.float64(dense[i, j]), -coef[j], 0.0)
        for k in range(begin, end):
            r, r_low = add_product(r, r_low, np.float64(values[k]), -coef[width + np.intp(columns[k])], 0.0)
        r, r_low = add(r, 0.0, r_low)
        squares += weight * r * r
        r, r_low = add_product(0.0, 0.0, weight, r, r_low)
        for j in range(width):
            high[j], low[j] = add_product(high[j], low[j], np.float64(dense[i, j]), r, r_low)
        for k in range(begin, end):
            j = width + np.intp(columns[k])
            high[j], low[j] = add_product(high[j], low[j], np.float64(values[k]), r, r_low)
        total, total_low = add(total, total_low + r_low, r)
    high[last], low[last] = add(high[last], low[last] + total_low, total)
    sums[2, 0] += squares
