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
    slope: Callable[[ndarray, ndarray], ndarray]
    """dμ/dη, from η and μ."""
    bend: Callable[[ndarray, ndarray], ndarray | float]
    """The slope's own derivative, over the slope."""
    ratio: str = ""
    """What e to the power of a coefficient is called, if it is a ratio."""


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


IDENTITY = Link(
    name="identity",
    of=_same,
    inverse=_same,
    phrase="",
    slope=lambda eta, _: np.ones(eta.shape),
    bend=lambda *_: 0.0,
)
LOG = Link(
    name="log",
    of=np.log,
    inverse=_finite_exp,
    phrase="the logarithm of the expected",
    slope=lambda _, mean: mean,
    bend=lambda *_: 1.0,
    ratio="Rate ratio",
)
INVERSE = Link(
    name="inverse",
    of=_reciprocal,
    inverse=_reciprocal,
    phrase="the reciprocal of the expected",
    slope=lambda _, mean: -(mean**2),
    bend=lambda _, mean: -2 * mean,
)
LOGIT = Link(
    name="logit",
    of=_log_odds,
    inverse=_probability,
    phrase="the log-odds of",
    slope=lambda _, mean: mean * (1 - mean),
    bend=lambda _, mean: 1 - 2 * mean,
    ratio="Odds ratio",
)
PROBIT = Link(
    name="probit",
    of=_normal_quantile,
    inverse=_normal_probability,
    phrase="the probit of",
    slope=lambda eta, _: np.exp(-0.5 * eta * eta) / np.sqrt(2 * np.pi),
    bend=lambda eta, _: -eta,
)
CLOGLOG = Link(
    name="cloglog",
    of=_log_hazard,
    inverse=_any_event,
    phrase="the complementary log-log of",
    slope=lambda eta, _: np.exp(eta - _finite_exp(eta)),
    bend=lambda eta, _: 1 - _finite_exp(eta),
    ratio="Hazard ratio",
)
