"""Links between a target's mean and the linear predictor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray


class Link(NamedTuple):
    of: Callable[[ndarray], ndarray]
    """η, from the mean."""
    inverse: Callable[[ndarray], ndarray]
    phrase: str
    """What η is, in words that the target's name completes."""


def _same(values: ndarray) -> ndarray:
    return values


def _log_odds(mean: ndarray) -> ndarray:
    return np.log(mean / (1 - mean))


def _probability(eta: ndarray) -> ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-eta))


def _finite_exp(eta: ndarray) -> ndarray:
    return np.exp(np.minimum(eta, 709.0))


IDENTITY = Link(of=_same, inverse=_same, phrase="")
LOGIT = Link(of=_log_odds, inverse=_probability, phrase="the log-odds of")
LOG = Link(of=np.log, inverse=_finite_exp, phrase="the logarithm of the expected")
