"""A preconditioner that knows that a category's indicators exclude each other.

Centred, they have the covariance diag(p) − ppᵀ, which is flat, or nearly, along a move of all levels
together. A diagonal misses that direction. Sherman and Morrison's formula inverts the whole block.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.moments import Moments
from steepest.linalg.hessian import Hessian

_ROUNDING = 1e-9


def complete_categories(moments: Moments) -> tuple[range, ...]:
    """Runs of columns that look one-hot: all 0 or 1, with means that add up to 1, and to 1 again, exactly."""
    mean, variance = moments.mean[: moments.columns], moments.variance[: moments.columns]
    binary = (mean >= 0) & (np.abs(variance - mean * (1 - mean)) <= _ROUNDING * mean)
    runs: list[range] = []
    for begin, end in np.flatnonzero(np.diff(binary, prepend=False, append=False)).reshape(-1, 2).tolist():
        totals = mean[begin:end].cumsum()
        whole = np.arange(1, round(totals[-1]) + 1)
        ends = totals.searchsorted(whole + _ROUNDING)
        if whole.size and ends[-1] == totals.size and (np.abs(totals[ends - 1] - whole) < _ROUNDING).all():
            runs += [range(begin + a, begin + b) for a, b in pairwise([0, *ends.tolist()]) if b - a > 1]
    return tuple(runs)


@dataclass(frozen=True, eq=False, kw_only=True)
class OneHotHessian(Hessian):
    """For a smooth penalty, with an intercept. The gap is bounded as by the diagonal."""

    runs: tuple[range, ...]

    @lazy
    def _blocks(self) -> tuple[ndarray, list[tuple[slice, ndarray, float]]]:
        """The inverse, as a diagonal and, for each category, a vector and the weight of its square."""
        inverse, blocks = 1 / self.diagonal, []
        for at in (slice(run.start, run.stop) for run in self.runs):
            shares, l2 = self.centre[at] * self.free[at], self.penalty.l2[at]
            own = np.divide(1, self.typical * shares + l2, out=np.zeros(l2.size), where=shares > 0)
            # 1 − typical·pᵀ·own·p, without its cancellation.
            rest = max(1 - shares.sum(), 0) + shares @ (l2 * own)
            if rest > _ROUNDING:
                inverse[at] = np.where(shares > 0, own, inverse[at])
                blocks.append((at, shares * own, self.typical / rest))
        return inverse, blocks

    def solve(self, downhill: ndarray) -> ndarray:
        (inverse, blocks), pull = self._blocks, self.separate(downhill)
        move = pull * inverse
        for at, vector, weight in blocks:
            move[:, at] += np.outer(weight * (pull[:, at] @ vector), vector)
        return self.rejoin(move, downhill)
