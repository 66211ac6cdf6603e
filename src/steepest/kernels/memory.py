"""How rows and vectors lie in memory for the kernels."""

from ctypes import addressof, c_char
from typing import NamedTuple

import numpy as np
from numpy import ndarray

PADDING = 8


class Rows(NamedTuple):
    """A block's rows: dense columns, then sparse ones. Either part, like the weights, may be empty."""

    height: int
    width: int
    cells: ndarray
    """The first dense cell. The others are found from the steps, so one kernel serves every order."""
    row_step: int
    column_step: int
    values: ndarray
    columns: ndarray
    starts: ndarray
    y: ndarray
    weights: ndarray
    offset: ndarray


class Model(NamedTuple):
    """η = (dense − centre)·coef + sparse·coef + bias + offset, judged against y − level."""

    coef: ndarray
    centre: ndarray
    bias: float
    level: float
    formula: int
    """The address of the loss's terms, from `tracing`, or 0 for a quadratic, which is not worth a call."""
    parameter: float
    damping: float


class ClassModel(NamedTuple):
    """The same under the softmax, with a row of coefficients and a bias for each class."""

    coef: ndarray
    centre: ndarray
    bias: ndarray


def padded(vector: ndarray) -> ndarray:
    """A float64 copy followed by zeros, so that kernels can read and write whole vectors at its end."""
    size = vector.shape[-1]
    out = blank(size, *vector.shape[:-1])
    out[..., :size] = vector
    return out


def blank(size: int, count: int | None = None) -> ndarray:
    """A padded vector of zeros, or this many, each on cache lines of its own."""
    width = (size // PADDING + 2) * PADDING
    return _aligned(width) if count is None else aligned_zeros(count, width)


def aligned_zeros(height: int, width: int) -> ndarray:
    """A matrix that starts on a cache line."""
    return _aligned(height * width).reshape(height, width)


def _aligned(size: int) -> ndarray:
    room = np.zeros(size + PADDING)
    skip = -addressof(c_char.from_buffer(room.data)) % 64 // 8
    return room[skip : skip + size]


def read_only(array: ndarray) -> ndarray:
    """Numba compiles apart for arrays that can and cannot be written, so all inputs are made alike."""
    view = array.view()
    view.setflags(write=False)
    return view
