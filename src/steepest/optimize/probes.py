"""A small gradient is not yet a minimum. These look around a point to tell what it is."""

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from steepest.data.moments import EPS
from steepest.optimize.function import Function, scale_of
from steepest.solvers.driver import Point

_MOST_DIRECTIONS = 20


def within_rounding(function: Function, start: ndarray, point: Point, errors: ndarray) -> bool:
    """Whether the gradient is as near 0 as floats allow.

    That is within its own errors, or what moving x in its eighth digit would change. At a kink the
    gradient is as large as its change, however long the move, so a kink does not pass.
    """
    change, unit = np.zeros(point.x.size), np.where(start == 0, np.abs(start).max() or 1.0, np.abs(start))
    for signs in np.random.default_rng(0).normal(size=(3, point.x.size)):
        nudge = 1e-5 * signs * np.maximum(np.abs(point.x), np.minimum(unit, 1.0))
        change = np.fmax(change, np.abs(function.gradient(point.x + nudge) - point.gradient))
    return bool((np.abs(point.gradient) <= 1e-3 * change + 4 * errors).all())


def endless_fall(function: Function, point: Point, drift: ndarray) -> str | None:
    """'unbounded' or 'asymptote', if f keeps falling however far x goes on drifting."""
    values = [point.value]
    for length in 2.0 ** np.arange(-7, 100):
        values.append(function.value(point.x + length * drift))
        if not values[-1] <= values[-2]:
            return None
        if values[-1] == -np.inf:
            return "unbounded"
    if not values[7] < values[1] < values[0]:
        return None
    return "unbounded" if values[-2] - values[-1] > 1e-3 * (values[0] - values[7]) else "asymptote"


def lower_ground(function: Function, point: Point, slack: float) -> ndarray | None:
    """A place nearby that is lower by more than the slack, as there is beside a saddle or on a shelf."""
    scale, level = scale_of(point.x), point.value - slack - 64 * EPS * abs(point.value)
    for direction in _doubtful_directions(function, point):
        for way in (direction, -direction):
            last, found = point.value, None
            for length in (1e-4, 1e-3, 1e-2, 1e-1, 1.0):
                value = function.value(there := point.x + length * scale * way)
                if not value <= last + 64 * EPS * abs(last):  # What lies past a rise is another basin.
                    break
                last, found = value, there if value < level else None
            if found is not None:
                return found
    return None


def _doubtful_directions(function: Function, point: Point) -> Iterator[ndarray]:
    """The direction that curves up least, and Newton's, from a few Hessian products (Lanczos, 1950)."""
    scale, shape = scale_of(point.x), (min(point.x.size, _MOST_DIRECTIONS), point.x.size)
    basis, products = np.zeros((2, *shape))
    # The noise reaches directions that symmetry hides from the gradient.
    noise = np.random.default_rng(0).normal(0, 1e-2 / math.sqrt(point.x.size), shape)
    following = point.gradient * scale
    for at in range(len(basis)):
        following = _unit(following) + noise[at]
        basis[at] = _unit(following - basis[:at].dot(following).dot(basis[:at]))
        nudge = 1e-5 * scale * basis[at]
        following = (function.gradient(point.x + nudge) - function.gradient(point.x - nudge)) * scale
        following = products[at] = np.where(np.isfinite(following), following, 0)
    hessian = basis @ products.T
    curvatures, axes = np.linalg.eigh(hessian + hessian.T)
    axes = basis.T @ axes
    yield axes[:, 0]
    yield _unit(axes @ ((point.gradient * scale) @ axes / np.maximum(np.abs(curvatures), 1e-150)))


def _unit(vector: ndarray) -> ndarray:
    vector = vector / (np.abs(vector).max() or 1.0)
    return vector / (math.sqrt(vector.dot(vector)) or 1.0)


def same_basin(function: Function, one: Point, other: Point) -> bool:
    """Whether two minima are one: next to each other, or with no ridge between them."""
    gap, top = other.x - one.x, max(one.value, other.value)
    if (np.abs(gap) <= 1e-7 * scale_of(one.x)).all():
        return True
    top += 64 * EPS * abs(top) + np.abs(gap) @ (np.abs(one.gradient) + np.abs(other.gradient))
    return all(function.value(one.x + share * gap) <= top for share in (0.382, 0.707, 0.053, 0.947))
