"""Rows x = [dense − centre, sparse, 1] times a matrix, a cache-sized slab at a time."""

import numpy as np
from numpy import ndarray

from steepest.data.blocks import CACHED_CELLS, Block

_NARROW = 8
"""NumPy is slow along rows shorter than this."""
_PANEL = 64


def slab_height(matrix: ndarray) -> int:
    """Rows whose product with the matrix is small, yet enough for BLAS to work at full speed."""
    return max(512, CACHED_CELLS // max(4, matrix.shape[1]))


def centred(block: Block, centre: ndarray) -> ndarray:
    return np.subtract(block.dense, centre, order="F" if centre.size < _NARROW else "K")


def project(block: Block, matrix: ndarray, centre: ndarray, constant: ndarray | None = None) -> ndarray:
    """matrixᵀx, with a column for each row. `constant` stands in place of each row's 1."""
    out = np.dot(matrix[: centre.size].T, centred(block, centre).T)
    if block.sparse:
        out += (block.sparse.to_scipy() @ matrix[centre.size : -1]).T
    out += matrix[-1, :, None] if constant is None else matrix[-1, :, None] * constant
    return out


def squared_norms(block: Block, matrix: ndarray, centre: ndarray) -> ndarray:
    """‖matrixᵀx‖² for each row."""
    slabs, out, at = block.slabs(slab_height(matrix)), np.zeros(len(block)), 0
    panels = [] if block.sparse or len(block) < _PANEL else _panels(matrix)
    for slab in slabs:
        own, at = out[at : at + len(slab)], at + len(slab)
        if panels:
            x = centred(slab, centre).T
            parts = (panel.T @ x[: len(panel)] + last[:, None] for panel, last in panels)
        for part in parts if panels else [project(slab, matrix, centre)]:
            own += np.einsum("ij,ij->j", part, part)
    return out


def _panels(matrix: ndarray) -> list[tuple[ndarray, ndarray]]:
    """A wide triangular matrix as runs of columns, each without its zero rows, and its last row apart."""
    if matrix.shape[1] < 2 * _PANEL or matrix[_PANEL:-1, :_PANEL].any():
        return []
    step = max(_PANEL, matrix.shape[1] // 8)
    runs = [matrix[:, begin : begin + step] for begin in range(0, matrix.shape[1], step)]
    return [(run[: np.flatnonzero(run[:-1].any(axis=1)).max(initial=0) + 1], run[-1]) for run in runs]
