"""The proximal step of an L1 penalty."""

from typing import Any

import numpy as np

from steepest.kernels.compiler import inline


@inline
def soft_threshold(value: Any, amount: Any) -> Any:
    """Move towards 0 by `amount`, stopping there. For numbers or arrays; NaN stays NaN."""
    return value - np.minimum(np.maximum(value, -amount), amount)
