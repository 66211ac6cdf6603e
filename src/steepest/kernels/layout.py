"""How rows and vectors lie in memory for the kernels."""

from ctypes import addressof, c_char
from typing import NamedTuple

import numpy as np
from numpy import ndarray

PADDING = 8
ROOM = 512
"""The most rows in a stretch."""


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
    loss: int
    threshold: float
    secant: float
    """The share of slope/residual that counts as curvature where the loss is straight."""


def padded(vector: ndarray) -> ndarray:
    """A float64 copy followed by zeros, so that kernels can read and write whole vectors at its end."""
    size = vector.shape[-1]
    out = blank(size, len(vector) if vector.ndim == 2 else 1)
    out[:, :size] = vector
    return out if vector.ndim == 2 else out[0]


def blank(size: int, count: int) -> ndarray:
    """This many padded vectors of zeros, each on cache lines of its own."""
    return aligned_zeros(count, (size // PADDING + 2) * PADDING)


def aligned_zeros(height: int, width: int) -> ndarray:
    """A matrix that starts on a cache line."""
    room = np.zeros(height * width + PADDING)
    skip = -addressof(c_char.from_buffer(room.data)) % 64 // 8
    return room[skip : skip + height * width].reshape(height, width)


def read_only(array: ndarray) -> ndarray:
    """Numba compiles apart for arrays that can and cannot be written, so all inputs are made alike."""
    view = array.view()
    view.flags.writeable = False
    return view
