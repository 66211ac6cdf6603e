"""Each column's least and greatest value."""

import numpy as np
from numpy import ndarray

_SIDE_BY_SIDE = 2048
"""Cells in a row, for NumPy to reduce rows at the speed of memory."""


def extremes(values: ndarray) -> tuple[ndarray, ndarray]:
    """NaN counts only where a column has nothing else. There is at least one row."""
    rows, columns = values.shape
    height = _SIDE_BY_SIDE // max(columns, 1)
    if not (columns and values.strides[1] == values.itemsize and 1 < height < rows // 8):
        return np.fmin.reduce(values), np.fmax.reduce(values)
    wide, rest = np.split(np.ascontiguousarray(values), [rows - rows % height])
    least, greatest = (
        pick.reduce(np.vstack([pick.reduce(wide.reshape(-1, height * columns)).reshape(height, -1), rest]))
        for pick in (np.fmin, np.fmax)
    )
    return least, greatest
