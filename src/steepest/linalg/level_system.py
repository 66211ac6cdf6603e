"""Solves (DᵀWD + ridge)·effects = right, where D has the indicators of several categories' levels.

The first category, which should be the largest, is eliminated exactly. Conjugate gradients solve for the
rest on the pairs of levels, without the rows. The diagonal preconditions them where levels are well mixed,
and approximate Cholesky factors take over where that proves slow.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.lazy import lazy
from steepest.core.threads import map_on_threads
from steepest.data.level_sums import LevelSums, first_codes
from steepest.kernels.memory import PADDING, aligned_zeros
from steepest.linalg.laplacian import LaplacianFactor

_FEW_LEVELS = 64
"""A category this small can cost conjugate gradients only so many steps, and gets no factor."""
_FACTORED_STEPS = 30
"""About how many steps a solution takes with the factors."""
_COMPILING_WORK = 1e9
"""Products that SciPy does in the time that the factors' kernels take to compile."""
_MOST_STEPS = 5000
_THREAD_PAIRS = 200_000
_FLAT = 1e-15
"""A direction with this share of the diagonal's curvature is a dependence among the levels."""


class LevelSystem:
    def __init__(
        self, sizes: Sequence[int], sums: LevelSums, ridge: ndarray | None = None, threads: int = 1
    ) -> None:
        self.sizes, self.firsts, self.compiled = tuple(sizes), first_codes(sizes), sums.compiled
        self.weights = sums.weights.copy()
        self.ridge = np.zeros(self.weights.size) if ridge is None else ridge
        self.diagonal = self.weights + self.ridge
        self.inverse = np.divide(1, self.diagonal, out=np.zeros(self.weights.size), where=self.diagonal > 0)
        self.pairs: list[Any] = sums.pairs.matrices(threads) if sums.pairs else []
        self.threads = max(1, min(threads, self.pairs[0].nnz // _THREAD_PAIRS)) if self.pairs else 1
        self.factored = False
        """Whether the diagonal has proved slow."""
        self.steps, self.converged = 0, True

    def later(self, category: int) -> slice:
        """The place of its levels among those of all categories but the first."""
        return slice(self.firsts[category] - self.sizes[0], self.firsts[category + 1] - self.sizes[0])

    def solve(self, right: ndarray, allowed: ndarray) -> ndarray:
        """Levels × columns. `allowed` is about each column's Σ w·(D·error)²."""
        split = self.sizes[0]
        out = aligned_zeros(*right.shape)
        np.multiply(right[:split], self.inverse[:split, None], out=out[:split])
        if not self.pairs:
            return out
        reduced = right[split:] - sum(self._in_parts(lambda own, at: own.T @ out[at]))
        for begin in range(0, right.shape[1], PADDING):
            columns = slice(begin, begin + PADDING)
            out[split:, columns] = self._conjugate_gradients(reduced[:, columns], allowed[columns])

        def answer(own: Any, at: slice) -> None:
            taken = own @ out[split:]
            taken *= self.inverse[at, None]
            out[at] -= taken

        self._in_parts(answer)
        return out

    def times(self, later: ndarray) -> ndarray:
        """DᵀWD·effects, for effects that are 0 in the first category."""
        return np.vstack([self.pairs[0] @ later, self._among_later(later)])

    @lazy
    def _parts(self) -> list[tuple[Any, slice]]:
        """The first category's pairs, in a share for each thread."""
        whole, parts = self.pairs[0], []
        cuts = np.searchsorted(whole.indptr, np.arange(self.threads) * whole.nnz // self.threads).tolist()
        for begin, end in pairwise([*cuts, whole.shape[0]]):
            # SciPy's slices and constructors would copy the entries.
            own, entries = type(whole)((end - begin, whole.shape[1])), slice(*whole.indptr[[begin, end]])
            own.data, own.indices = whole.data[entries], whole.indices[entries]
            own.indptr = whole.indptr[begin : end + 1] - whole.indptr[begin]
            parts.append((own, slice(begin, end)))
        return parts

    def _in_parts(self, work: Any) -> list[Any]:
        return map_on_threads(lambda part: work(*part), self._parts, self.threads)

    def _among_later(self, given: ndarray) -> ndarray:
        out = self.diagonal[self.sizes[0] :, None] * given
        for category, pairs in enumerate(self.pairs[1:], 1):
            out[self.later(category)] += pairs @ given
            out += pairs.T @ given[self.later(category)]
        return out

    def _schur_times(self, given: ndarray) -> ndarray:
        """By the later categories' matrix, once the first has answered them."""

        def through_first(own: Any, at: slice) -> ndarray:
            if not self.compiled:
                return own.T @ (self.inverse[at, None] * (own @ given))
            out, both = aligned_zeros(*given.shape), kernels.by_level
            run = both.through_first if given.shape[1] > 1 else both.through_first_once
            run(own.indptr, own.indices, own.data, self.inverse[at], given, out)
            return out

        out = self._among_later(given)
        for part in self._in_parts(through_first):
            out -= part
        return out

    @lazy
    def _factors(self) -> list[tuple[ndarray, ndarray, LaplacianFactor]]:
        """One for each two large categories, with the later levels that it solves for and their signs."""
        large = [at for at in range(1, len(self.sizes)) if self.sizes[at] > _FEW_LEVELS]

        def factor(both: tuple[int, int]) -> tuple[ndarray, ndarray, LaplacianFactor]:
            one, other = both
            levels = np.concatenate([np.arange(*self.firsts[at : at + 2]) for at in both])
            signs = np.repeat([-1.0, 1.0], [self.sizes[one], self.sizes[other]])[:, None]
            found = LaplacianFactor.of(self.pairs[one][:, self.later(other)], self.ridge[levels], one == 0)
            return levels[-found.order.size :] - self.sizes[0], signs[-found.order.size :], found

        return map_on_threads(factor, list(combinations([0, *large], 2)), self.threads)

    def _precondition(self, residual: ndarray) -> ndarray:
        out = self.inverse[self.sizes[0] :, None] * residual
        if self.factored:
            for category in range(1, len(self.sizes)):
                out[self.later(category)] *= self.sizes[category] <= _FEW_LEVELS
            for levels, signs, factor in self._factors:
                out[levels] += signs * factor.solve(signs * residual.take(levels, axis=0))
        return out

    def _is_slow(self, excesses: list[float]) -> bool:
        """Whether to turn to the factors, given each step's error over the one allowed."""
        if self.factored or len(excesses) < 5 or max(self.sizes[1:]) <= _FEW_LEVELS:
            return False
        if not self.compiled:
            return self.steps * PADDING * (2 * self.pairs[0].nnz + 10 * self.firsts[-1]) > _COMPILING_WORK
        return excesses[-1] * min(1, excesses[-1] / excesses[-3]) ** (_FACTORED_STEPS / 2) > 1

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _conjugate_gradients(self, right: ndarray, allowed: ndarray) -> ndarray:
        """For up to eight columns, each with steps of its own."""
        count = right.shape[1]
        width = PADDING if count > 1 and self.compiled else count
        found, residual, direction = (aligned_zeros(len(right), width) for _ in range(3))
        residual[:, :count] = right
        allowed = np.append(np.maximum(allowed, 1e-300), np.ones(width - count))
        diagonal, excesses = self.diagonal[self.sizes[0] :], list[float]()
        before, going = np.full(width, np.inf), np.ones(width, bool)
        for _ in range(_MOST_STEPS):
            if self._is_slow(excesses):
                self.factored, before = True, np.full(width, np.inf)
            eased = self._precondition(residual)
            error = np.einsum("ij,ij->j", residual, eased)
            going &= error > allowed
            if not going.any():
                return found[:, :count]
            excesses.append(float((error / allowed)[going].max()))
            direction *= np.where(going, error / before, 0)
            direction += eased
            change, before = self._schur_times(direction), error
            curvature = np.einsum("ij,ij->j", direction, change)
            going &= curvature > _FLAT * (diagonal @ (direction * direction))
            length = np.where(going, error / curvature, 0)
            found += length * direction
            residual -= length * change
            self.steps += 1
        self.converged = False
        return found[:, :count]
