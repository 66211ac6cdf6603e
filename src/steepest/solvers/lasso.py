"""The lasso and elastic net on a Gram matrix, to the last digits.

Coordinate descent finds which coefficients are not zero, and their signs. A Newton step on those then
lands on the optimum, however correlated they are (Lee, Battle, Raina and Ng's feature-sign search, 2006).
"""

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest import kernels
from steepest.core.moments import EPS, Moments
from steepest.core.objective import Objective, Penalty
from steepest.core.result import Result
from steepest.kernels.layout import PADDING


def minimise(gram: ndarray, pull: ndarray, penalty: Penalty, start: ndarray) -> tuple[ndarray, bool]:
    """Minimise ½·δᵀ·gram·δ − pull·δ + penalty(start + δ). Return start + δ, and whether it is optimal.

    Columns whose diagonal element is 0 stay where they are.
    """
    coef, (l1, l2), size = start.copy(), penalty, start.size
    room, diagonal = np.zeros(size + PADDING), gram.diagonal()
    gradient, spread = room[:size], np.sqrt(diagonal)
    gradient -= pull
    for attempt in range(200):
        sweeps = min(3 + 2 * attempt, 20) + np.count_nonzero(coef) // 40
        kernels.coordinates.descend(gram, l1, l2, coef, room, int(sweeps))
        landed = _step_on_face(gram, penalty, coef, gradient)
        gradient[:] = gram @ (coef - start) - pull
        if landed:
            rounding = 64 * EPS * (spread * (spread @ np.abs(coef - start)) + np.abs(pull))
            excess = np.abs(gradient + l2 * coef + l1 * np.sign(coef)) - l1 * (coef == 0)
            if ((excess <= 1e-9 * l1 + rounding) | (diagonal == 0)).all():
                return coef, True
    return coef, False


def _step_on_face(gram: ndarray, penalty: Penalty, coef: ndarray, gradient: ndarray) -> bool:
    """Go to the best point with these signs, dropping those that reach 0 first. Say if it was reached."""
    free = np.flatnonzero(coef * gram.diagonal())
    slope = (gradient + penalty.l2 * coef + penalty.l1 * np.sign(coef))[free]
    for _ in range(2 + 4000 // (free.size + 50)):
        if not free.size:
            return True
        face = gram.take(free, axis=0).take(free, axis=1)
        # The nudge turns a flat direction into a long step, which ends when a coefficient reaches 0.
        face.flat[:: free.size + 1] = face.diagonal() * (1 + 8 * EPS * free.size) + penalty.l2[free]
        _, step, failed = lapack.dposv(face.T, -slope, overwrite_a=True)
        if failed:
            return False
        crossing = -step / coef[free]
        first = crossing.argmax()
        if crossing[first] <= 1:
            coef[free] += step
            return True
        coef[free] += step / crossing[first]
        coef[free[first]] = 0
        stay = coef[free] != 0
        free, slope = free[stay], slope[stay] * (1 - 1 / crossing[first])
    return False


def normal_equations(moments: Moments, intercept: bool) -> tuple[ndarray, ndarray]:
    """The Gram matrix, with constant columns zeroed, and the features' products with each target."""
    size, products = moments.columns, moments.products(intercept)
    gram, cross = products[:size, :size].copy(), products[size:, :size].copy()
    constant = moments.squares(intercept)[:size] == 0
    gram[constant] = gram[:, constant] = cross[:, constant] = 0
    return gram, cross


def solve(moments: Moments, objective: Objective) -> Result | None:
    """None if the Gram matrix is too coarse to settle the matter."""
    size, penalty, centre = moments.columns, objective.penalty(moments), moments.centre(objective.intercept)
    gram, cross = normal_equations(moments, objective.intercept)
    fits = [minimise(gram, pull, penalty, np.zeros(size)) for pull in cross]
    coef = np.array([coef for coef, _ in fits])
    loss = 0.5 * moments.squares(objective.intercept)[size:] + ((0.5 * coef @ gram - cross) * coef).sum(
        axis=1
    )
    value = np.maximum(loss, 0) + [penalty.of(own) for own in coef]
    rounding = EPS * moments.blur * (np.abs(coef) @ np.sqrt(gram.diagonal())) ** 2
    allowed = 1e-9 * value + 1e-14 * moments.squares(objective.intercept)[size:]
    if (rounding > allowed).any() or not all(optimal for _, optimal in fits):
        return None
    bias = centre[size:] - coef @ centre[:size]
    return Result(coef, bias, "coordinate", objective=value, moments=moments)
