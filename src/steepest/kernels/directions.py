"""Momentum, Nesterov's method, AdaGrad, RMSProp and Adam as one formula, for numbers and for arrays.

`rule` holds the constants of `core/update_rules.py`.
"""

from typing import Any

import numpy as np

from steepest.kernels.compiler import inline

_NORMAL = 1e-300
"""A running mean that decays past this is made 0: arithmetic on smaller numbers is many times slower."""


@inline
def corrections(rule: Any, updates: float) -> tuple[float, float, float]:
    """At this update, counting from 1: the factors on m and v, and what the rule makes of a steady g of 1."""
    filled = 1.0 - rule.momentum**updates if rule.momentum else 1.0
    if rule.unbiased:
        return 1.0 / filled, 1.0 / (1.0 - rule.keep**updates), 1.0
    steady = filled / (1.0 - rule.momentum)
    return 1.0, 1.0, 1.0 + rule.momentum * steady if rule.looks_ahead else steady


def first_step(rule: Any) -> float:
    """For a rule that divides by the gradient's size: how far its first update goes, at a rate of 1."""
    return 1.0 if rule.unbiased else rule.share**-0.5


@inline
def pace_of(rule: Any, square: Any) -> Any:
    return 1.0 / (np.sqrt(square) + rule.epsilon)


@inline
def direction(rule: Any, factors: tuple, gradient: Any, mean: Any, square: Any) -> tuple[Any, Any, Any, Any]:
    """What the rate multiplies, the same for a steady gradient of 1, and the new m and v.

    An L1 term has a steady gradient, so the second sets its threshold, and the optimum is a fixed point.
    """
    mean = rule.momentum * mean * (np.abs(mean) > _NORMAL) + rule.gain * gradient
    ahead, pace = gradient + rule.momentum * mean if rule.looks_ahead else factors[0] * mean, 1.0
    if rule.share:
        square = rule.keep * square * (square > _NORMAL) + rule.share * gradient * gradient
        pace = pace_of(rule, factors[1] * square)
    return pace * ahead, pace * factors[2], mean, square
