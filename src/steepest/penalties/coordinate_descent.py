"""The lasso, the elastic net and bounds on a Gram matrix, to the last digits.

Coordinate descent finds which coefficients are off their kinks, and their signs. A Newton step on those then
lands on the optimum, however correlated they are (Lee, Battle, Raina and Ng's feature-sign search, 2006).
"""

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

from steepest import kernels
from steepest.data.moments import EPS
from steepest.kernels.memory import PADDING
from steepest.penalties.elastic_net import Penalty

_SWEPT = 5
"""Rounds of coordinate descent. If they fail, it lets in many more columns than the rows can support."""
_ADMITTED = 8
_WARM_SWEEPS = 10


def minimise(gram: ndarray, downhill: ndarray, penalty: Penalty, start: ndarray) -> tuple[ndarray, bool]:
    """Minimise ½·δᵀ·gram·δ − downhill·δ + penalty(start + δ). Return start + δ, and whether it is optimal.

    `start` is within the bounds. Columns whose diagonal element is 0 stay where they are.
    Of many, a few at a time are worked on.
    """
    coef, gradient, optimal = start.copy(), -downhill, False
    for _ in range(50 if start.size > 200 and not penalty.is_smooth else 0):
        chosen = working_set(coef, gradient + penalty.l2 * coef, penalty, gram.diagonal(), start.size)
        if 2 * chosen.size > start.size:
            break
        few = gram.take(chosen, axis=0).take(chosen, axis=1)
        coef[chosen], optimal = _minimise(few, -gradient[chosen], penalty.of_columns(chosen), coef[chosen])
        gradient = times(gram, coef - start) - downhill
        if not np.delete(
            penalty.subgradient(gradient + penalty.l2 * coef, coef) * gram.diagonal(), chosen
        ).any():
            return coef, optimal
    return _minimise(gram, -gradient, penalty, coef)


def times(gram: ndarray, coef: ndarray) -> ndarray:
    """gram · coef, which is quicker if most coefficients are 0."""
    used = coef.nonzero()[0]
    return coef[used] @ gram[used] if 4 * used.size < coef.size else gram @ coef


def working_set(coef: ndarray, gradient: ndarray, penalty: Penalty, diagonal: ndarray, limit: int) -> ndarray:
    """The columns in use, and those nearest to being worth their penalty (Johnson and Guestrin, 2015)."""
    slack, in_use = penalty.l1 - np.abs(gradient), ~penalty.is_held(coef)
    if penalty.bounds is not None:
        up = np.where(coef < 0, -penalty.l1, penalty.l1) + gradient
        down = np.where(coef > 0, -penalty.l1, penalty.l1) - gradient
        slack = np.where([coef > penalty.bounds[0], coef < penalty.bounds[1]], [down, up], np.inf).min(axis=0)
    slack = np.divide(slack, np.sqrt(diagonal), out=np.full(coef.size, np.inf), where=diagonal > 0)
    slack[in_use] = -np.inf
    support = int(np.count_nonzero(in_use))
    wanted = support + min(max(support, 100), 2 * (int(np.count_nonzero(slack < 0)) - support) + 20)
    size = min(wanted, limit, int(np.count_nonzero(slack < np.inf)))
    return np.sort(np.argpartition(slack, size - 1)[:size])


def _minimise(gram: ndarray, downhill: ndarray, penalty: Penalty, start: ndarray) -> tuple[ndarray, bool]:
    coef, l1, l2, size = start.copy(), penalty.l1, penalty.l2, start.size
    room, diagonal = np.zeros(size + PADDING), gram.diagonal()
    gradient, spread = room[:size], np.sqrt(diagonal)
    gradient -= downhill
    idle = 0
    for attempt in range(200 + 2 * size):
        # A factorisation costs as much as some sweeps, and sweeps that settle the signs save many.
        sweeps = min(6 + 2 * attempt, 20) + min(size, 4 * int(np.count_nonzero(coef)) + 100) // 8
        if not attempt and 2 * np.count_nonzero(coef) > size:  # From a warm start, few signs change.
            sweeps = min(sweeps, _WARM_SWEEPS)
        if attempt < _SWEPT:
            kernels.coordinates.descend(gram, l1, l2, penalty.box, coef, room, sweeps)
        elif not _admit(gram, penalty, coef, gradient) and (idle := idle + 1) > 12:
            break
        landed = _step_on_face(gram, penalty, coef, gradient, patient=attempt >= _SWEPT - 1)
        gradient[:] = gram @ (coef - start) - downhill
        if landed:
            rounding = 64 * EPS * (spread * (spread @ np.abs(coef - start)) + np.abs(downhill))
            excess = np.abs(penalty.subgradient(gradient + l2 * coef, coef))
            if ((excess <= 1e-9 * l1 + rounding) | (diagonal == 0)).all():
                return coef, True
    return coef, False


def _admit(gram: ndarray, penalty: Penalty, coef: ndarray, gradient: ndarray) -> int:
    """Let in, one after another, the few columns that would gain most. Return how many."""
    l2, diagonal = penalty.l2, gram.diagonal()
    for count in range(_ADMITTED):
        slope = penalty.subgradient(gradient + l2 * coef, coef) * (penalty.is_held(coef) & (diagonal > 0))
        there = penalty.clip(coef - slope / np.maximum(diagonal + l2, 1e-300))
        gain = slope * (coef - there)
        if not gain[best := gain.argmax()]:
            return count
        gradient += (there[best] - coef[best]) * gram[best]
        coef[best] = there[best]
    return _ADMITTED


def _step_on_face(gram: ndarray, penalty: Penalty, coef: ndarray, gradient: ndarray, patient: bool) -> bool:
    """Go to the best point with these signs, holding those that reach a kink. Say if it was reached."""
    lower, upper = penalty.stretch(coef)
    free = np.flatnonzero((lower < upper) & (gram.diagonal() > 0))
    slope = (gradient + penalty.l2 * coef + penalty.l1 * np.sign(coef))[free]
    nudge = 8 * EPS * free.size
    for _ in range(free.size + 4 if patient else 4 + 4000 // (free.size + 50)):
        if not free.size:
            return True
        face = gram.take(free, axis=0).take(free, axis=1)
        # The nudge turns a flat direction into a long step, which ends when a coefficient reaches a kink.
        face.flat[:: free.size + 1] = face.diagonal() * (1 + nudge) + penalty.l2[free]
        _, step, failed = lapack.dposv(face.T, -slope, overwrite_a=True)
        if failed:  # Rounding in the Gram matrix has made a flat direction curve downwards.
            nudge *= 100
            continue
        ends = np.where(step < 0, lower[free], upper[free])
        crossing = step / (ends - coef[free])
        first = crossing.argmax()
        if crossing[first] <= 1:
            coef[free] = np.clip(coef[free] + step, lower[free], upper[free])
            return True
        coef[free] = np.clip(coef[free] + step / crossing[first], lower[free], upper[free])
        coef[free[first]] = ends[first]
        stay = (lower[free] < coef[free]) & (coef[free] < upper[free])
        free, slope = free[stay], slope[stay] * (1 - 1 / crossing[first])
    return False
