"""A direction under an L1 penalty or bounds, with J smooth between kinks (Andrew and Gao, 2007)."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.hessian import Quadratic


def direction(model: Quadratic, solve_on: Callable[[ndarray, ndarray, ndarray], ndarray]) -> ndarray:
    """The proximal step picks the signs. `solve_on(face, downhill, free)` gives a smooth step among them."""
    hessian, coef, proximal = model.hessian, model.x[:, :-1], model.step
    whole = hessian if isinstance(hessian, CholeskyHessian) else None
    penalty, leaving, downhill = hessian.penalty, np.zeros(model.x.shape), -model.gradient
    aim, held = penalty.moved(coef, proximal[:, :-1]), penalty.is_held(coef)
    aim = aim if whole else np.where(held, aim, coef)
    free, (lower, upper) = np.ones(model.x.shape, bool), penalty.stretch(aim)
    free[:, :-1] = lower < upper
    if whole:
        leaving[:, :-1] = np.where(free[:, :-1], 0, aim - coef)
        leaving[:, -1], change = whole.left_by(leaving[:, :-1])
        downhill[:, :-1] -= change
    downhill[:, :-1] -= penalty.l1 * np.sign(aim)
    smooth = solve_on(free[:, :-1] & hessian.free, downhill * free, free)
    if not whole:
        steepest = penalty.subgradient(hessian.separate(model.gradient), coef)
        smooth[:, :-1] *= ~held | (smooth[:, :-1] * steepest < 0)
    promised = model.slope(proximal) if whole else -np.vdot(downhill, smooth)
    for length in 0.5 ** np.arange(1 if whole else 30):
        step = leaving + length * smooth
        step[:, :-1] = np.clip(step[:, :-1], lower - coef, upper - coef)
        if (slope := model.slope(step)) < 0.3 * length * promised < 0:
            # On a face that is all but singular, a step can be steep and yet far too long.
            return proximal if whole and whole.curvature_along(step) > -10 * slope else step
    return proximal
