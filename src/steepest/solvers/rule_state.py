"""What an update rule remembers, and its step on arrays: for batch descent and for `minimize`."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from steepest.core.update_rules import Constants
from steepest.kernels.directions import corrections, direction


class RuleState(NamedTuple):
    updates: int
    """How many were made, which is a schedule's t."""
    means: ndarray
    squares: ndarray

    @classmethod
    def fresh(cls, shape: tuple[int, ...], updates: int = 0) -> Self:
        return cls(updates, np.zeros(shape), np.zeros(shape))

    def after(self, rule: Constants, gradient: ndarray) -> tuple[ndarray, Any, "RuleState"]:
        """What the rate multiplies, the same for a steady gradient of 1, and the next state."""
        updates = self.updates + 1
        if not (rule.momentum or rule.share):
            return gradient, 1.0, RuleState(updates, self.means, self.squares)
        along, steady, *sums = direction(rule, corrections(rule, updates), gradient, self.means, self.squares)
        return along, steady, RuleState(updates, *sums)
