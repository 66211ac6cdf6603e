"""The memory of past steps that turns a preconditioner into a faster method."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray


class LBFGS:
    """Recent steps and the changes in gradient that they made: L-BFGS (Nocedal, 1980).

    With exact line searches on a quadratic this is the method of conjugate gradients. The two loops are
    matrix products, by the inverse of the triangle of step · later change (Byrd, Nocedal and Schnabel, 1994).
    """

    def __init__(self, size: int) -> None:
        self.size, self.count = size, 0
        self._shape: tuple[int, ...] = ()
        self._steps = self._changes = np.empty((0, 0))
        self._inverse, self._curvatures = np.zeros((size, size)), np.zeros(size)

    def clear(self) -> None:
        self.count = 0

    def record(self, step: ndarray, change: ndarray) -> None:
        """Once the memory is full, this pair takes the oldest one's row."""
        self._shape, step, change = step.shape, step.ravel(), change.ravel()
        if not 0 < (curvature := float(step.dot(change))) < math.inf:
            return
        if not self._steps.size:
            self._steps, self._changes = np.empty((2, self.size, step.size))
        at, held = self.count % self.size, min(self.count + 1, self.size)
        self._steps[at], self._changes[at], self._curvatures[at] = step, change, curvature
        inverse = self._inverse[:held, :held]
        inverse[at] = inverse[:, at] = 0
        inverse[:, at] = inverse @ self._steps[:held].dot(change) / -curvature
        inverse[at, at] = 1 / curvature
        self.count += 1

    def stretch(self, precondition: Callable[[ndarray], ndarray]) -> float:
        """The factor that fits a preconditioner of unknown scale to the last step (Shanno and Phua, 1978)."""
        if not self.count:
            return 1.0
        last = (self.count - 1) % self.size
        change = self._changes[last].reshape(self._shape)
        return float(self._curvatures[last]) / max(float(np.vdot(change, precondition(change))), 1e-300)

    def solve(
        self, downhill: ndarray, precondition: Callable[[ndarray], ndarray], free: ndarray | None = None
    ) -> ndarray:
        """About Hessian⁻¹ · downhill, on the `free` coordinates."""
        if not (held := min(self.count, self.size)):
            return np.array(precondition(downhill.copy()))
        if free is not None:
            return self._on(free).solve(downhill, precondition)
        steps, changes, inverse = self._steps[:held], self._changes[:held], self._inverse[:held, :held]
        shares = inverse @ steps.dot(downhill.ravel())
        direction = precondition(downhill - shares.dot(changes).reshape(self._shape)).ravel()
        correction = ((self._curvatures[:held] * shares - changes.dot(direction)) @ inverse).dot(steps)
        return (direction + correction).reshape(self._shape)

    def _on(self, free: ndarray) -> "LBFGS":
        """The pairs that keep a fair part of their curvature on these coordinates."""
        face = LBFGS(self.size)
        for at in np.arange(max(0, self.count - self.size), self.count) % self.size:
            step, change = (own[at].reshape(self._shape) * free for own in (self._steps, self._changes))
            if np.vdot(step, change) > 0.1 * self._curvatures[at]:
                face.record(step, change)
        return face
