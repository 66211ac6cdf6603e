"""The losses, and what the rest of the library needs to know about each besides its formula."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.kernels import losses as formulas
from steepest.kernels.memory import read_only


def _same(values: ndarray) -> ndarray:
    return values


def _probability(eta: ndarray) -> ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-eta))


def _log_odds(mean: ndarray) -> ndarray:
    return np.log(mean / (1 - mean))


def _rate(eta: ndarray) -> ndarray:
    return np.exp(np.minimum(eta, 709.0))


@dataclass(frozen=True)
class Loss:
    name: str
    mean: Callable[[ndarray], ndarray] = _same
    """The predicted target, from the linear predictor."""
    link: Callable[[ndarray], ndarray] = _same
    """The inverse of `mean`."""
    allows: Callable[[ndarray], ndarray] = np.isfinite
    domain: str = "finite numbers"
    """What `allows` accepts, in words."""
    lowest: float = -np.inf
    highest: float = np.inf
    """A target at either bound is fitted only as the predictor goes to infinity."""
    curvature: float | None = 1.0
    """The largest second derivative, if there is one."""

    @lazy
    def code(self) -> int:
        return formulas.FORMULAS.index(getattr(formulas, self.name))

    @property
    def on_residuals(self) -> bool:
        """Whether it depends on y − η alone."""
        return self.link is _same

    def is_bound_for(self, y: ndarray, moves: ndarray) -> ndarray:
        """Whether each predictor could move this way without end, and only gain."""
        return y == np.where(moves > 0, self.highest, self.lowest)

    def terms(self, y: ndarray, eta: ndarray, threshold: float | None = None) -> ndarray:
        """Three rows: each observation's loss, and its first and second derivatives in η."""
        out = np.empty((3, y.size))
        y, eta = read_only(np.ascontiguousarray(y, float)), read_only(np.ascontiguousarray(eta, float))
        formulas.tabulate(self.code, y, eta, float(threshold or 0.0), out)
        return out


LOSSES = {
    loss.name: loss
    for loss in (
        Loss("squared"),
        Loss("huber"),
        Loss("logistic", _probability, _log_odds, lambda y: (y == 0) | (y == 1), "0 or 1", 0, 1, 0.25),
        Loss("poisson", _rate, np.log, lambda y: y >= 0, "0 or more", lowest=0, curvature=None),
    )
}
