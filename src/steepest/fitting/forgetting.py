"""`half_life`: a row's weight halves each time that so many more rows arrive."""

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset

_LEAST = 1e-100
"""A past this faint counts for nothing, and sums of it still do not underflow."""


def aged(data: Dataset, half_life: float) -> tuple[Dataset, float]:
    """The chunk with its rows weighted by their age, and what it multiplies the weight of the past by.

    Rows of weight 0 are absent, so they age nothing.
    """
    absent = np.concatenate(data.reduce(lambda block: [block.row_ids()[block.row_weights() == 0]]))
    last = data.reduce(lambda block: int(block.row_ids()[-1]), max)

    def factors(block: Block) -> ndarray:
        ids = block.row_ids()
        later = last - ids - (absent.size - absent.searchsorted(ids, "right"))
        found = np.exp2(-later / half_life)
        return np.where(found > _LEAST, found, 0)

    return data.reweighted(factors), max(0.5 ** ((data.shape.rows - absent.size) / half_life), _LEAST)


def remembered(rows: int, half_life: float | None) -> float:
    """The weight of so many rows in sequence, each of which arrived with a weight of 1."""
    if half_life is None:
        return rows
    rate = np.log(2) / half_life
    return float(np.expm1(-rate * rows) / np.expm1(-rate))
