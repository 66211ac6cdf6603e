"""Links between a target's mean and the linear predictor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray


class Link(NamedTuple):
    name: str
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


def _reciprocal(values: ndarray) -> ndarray:
    """A mean grows without bound as η falls to 0, and there is none beyond."""
    with np.errstate(divide="ignore"):
        return 1 / np.maximum(values, 0.0)


def _normal_quantile(mean: ndarray) -> ndarray:
    from scipy.special import ndtri

    return ndtri(mean)


def _normal_probability(eta: ndarray) -> ndarray:
    from scipy.special import ndtr

    return ndtr(eta)


def _log_hazard(mean: ndarray) -> ndarray:
    return np.log(-np.log1p(-mean))


def _any_event(eta: ndarray) -> ndarray:
    return -np.expm1(-_finite_exp(eta))


IDENTITY = Link(name="identity", of=_same, inverse=_same, phrase="")
LOG = Link(name="log", of=np.log, inverse=_finite_exp, phrase="the logarithm of the expected")
INVERSE = Link(name="inverse", of=_reciprocal, inverse=_reciprocal, phrase="the reciprocal of the expected")
LOGIT = Link(name="logit", of=_log_odds, inverse=_probability, phrase="the log-odds of")
PROBIT = Link(name="probit", of=_normal_quantile, inverse=_normal_probability, phrase="the probit of")
CLOGLOG = Link(name="cloglog", of=_log_hazard, inverse=_any_event, phrase="the complementary log-log of")
