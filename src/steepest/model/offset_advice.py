"""An offset that should have been an exposure."""

import numpy as np

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.design.encoding import Design
from steepest.families.common.family import Family

_LARGEST_LOGARITHM = 40
"""e to this is over 10¹⁷, which no time, size or population is."""


def offset_notes(data: Dataset, design: Design, family: Family) -> list[str]:
    """Logarithms of amounts are small, and hardly ever all whole. The amounts themselves are not negative."""
    if not (design.offset and family.takes_exposure) or design.exposure:
        return []

    def summarise(block: Block) -> np.ndarray:
        assert block.offset is not None
        return np.array([-block.offset.min(), block.offset.max(), (block.offset % 1).max()])

    below, greatest, fraction = data.reduce(summarise, lambda left, right: np.maximum(left, right))
    if below > 0 or greatest == -below or greatest <= (_LARGEST_LOGARITHM if fraction else 1):
        return []
    return [
        f"The offset {design.offset!r} runs from {abs(below):g} to {greatest:g}, and is added to the "
        "logarithm of the mean. If it is a time or a size, and no logarithm, give it to --exposure instead."
    ]
