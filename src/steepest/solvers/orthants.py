"""A direction under an L1 penalty, which is smooth once the signs are fixed (Andrew and Gao, 2007)."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from steepest.linalg.cholesky import CholeskyHessian
from steepest.linalg.hessian import Quadratic


def direction(model: Quadratic, solve_on: Callable[[ndarray, ndarray, ndarray], ndarray]) -> ndarray:
    """The proximal step picks the signs. `solve_on(face, downhill, free)` gives a smooth step among them."""
    hessian, coef, proximal = model.hessian, model.x[:, :-1], model.step
    whole = hessian if isinstance(hessian, CholeskyHessian) else None
    signs, leaving, downhill = np.sign(coef + proximal[:, :-1]), np.zeros(model.x.shape), -model.gradient
    if whole:
        leaving[:, :-1] = np.where(signs == 0, -coef, 0)
        leaving[:, -1] = -leaving[:, :-1] @ whole.shift
        downhill[:, :-1] -= leaving[:, :-1] @ whole.gram
    else:
        signs = np.where(coef != 0, np.sign(coef), signs)
    free = np.ones(model.x.shape, bool)
    free[:, :-1] = signs != 0
    downhill[:, :-1] -= hessian.penalty.l1 * signs
    smooth = solve_on(free[:, :-1] & hessian.free, downhill * free, free)
    if not whole:
        steepest = hessian.penalty.subgradient(hessian.separate(model.gradient), coef)
        smooth[:, :-1] *= (coef != 0) | (smooth[:, :-1] * steepest < 0)
    promised = model.slope(proximal) if whole else -np.vdot(downhill, smooth)
    for length in 0.5 ** np.arange(1 if whole else 30):
        step = leaving + length * smooth
        step[:, :-1] = np.where((coef + step[:, :-1]) * signs > 0, step[:, :-1], -coef)
        if (slope := model.slope(step)) < 0.3 * length * promised < 0:
            # On a face that is all but singular, a step can be steep and yet far too long.
            return proximal if whole and whole.curvature_along(step) > -10 * slope else step
    return proximal
