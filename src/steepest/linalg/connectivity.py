"""How many of several categories' levels are redundant: the rank of their indicators.

Two categories lose one level for each connected set. For more there is no such rule, so null vectors are
sought by random probes.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.lazy import lazy
from steepest.kernels.memory import PADDING
from steepest.linalg.level_system import LevelSystem

_MOST_PROBES = 64
"""Past this many dependences, those that no two categories show go uncounted, which only widens errors."""
_NULL = 1e-5
"""A probe has about 1 in the direction of each null vector, and after solving far less in any other."""


class Connectivity:
    def __init__(self, system: LevelSystem) -> None:
        self.system, self._sets = system, dict[tuple[int, int], tuple[ndarray, ndarray]]()
        self.counts = [int(np.count_nonzero(own)) for own in np.split(system.weights, system.firsts[1:-1])]
        """Of the levels that have rows."""
        self._is_plain = False

    def sets(self, one: int, other: int) -> tuple[ndarray, ndarray]:
        """For each level of two categories in order, a number that its set shares; −1 if it has no rows."""
        if (one, other) not in self._sets:
            system = self.system
            pairs, own, height = system.pairs[one], system.later(other), system.sizes[one]
            if system.compiled:
                earlier, later = np.empty(height, np.int32), np.arange(system.sizes[other], dtype=np.int32)
                kernels.by_level.unite(pairs.indptr, pairs.indices, own.start, earlier, later)
            else:
                from scipy.sparse import block_array
                from scipy.sparse.csgraph import connected_components

                graph = block_array([[None, pairs[:, own]], [pairs[:, own].T, None]])
                earlier, later = np.split(connected_components(graph, directed=False)[1], [height])
            for category, sets in ((one, earlier), (other, later)):
                sets[system.weights[system.firsts[category] :][: sets.size] == 0] = -1
            self._sets[one, other] = earlier, later
        return self._sets[one, other]

    def count(self, one: int, other: int) -> int:
        """Of the sets that two categories make."""
        return int(np.count_nonzero(np.bincount(self.sets(one, other)[1] + 1)[1:]))

    def rank_of(self, categories: Sequence[int]) -> int:
        """Of these categories' indicators. For three or more but not all, it may be too high."""
        return self._rank if len(categories) == len(self.counts) > 2 else self._by_pairs(categories)

    def _by_pairs(self, categories: Sequence[int]) -> int:
        return sum(
            self.counts[other] - max((self.count(one, other) for one in categories[:at]), default=0)
            for at, other in enumerate(categories)
        )

    @lazy
    def _rank(self) -> int:
        # As if each category after the second lost only its constant.
        most = self._by_pairs([0, 1]) + sum(self.counts[2:]) - len(self.counts[2:])
        if self._is_plain:
            return most
        lost, found = most - self._by_pairs(range(len(self.counts))), list[ndarray]()
        while lost < _MOST_PROBES and lost + 4 > PADDING * len(found):
            probes = self.probes(PADDING, len(found) + 1)
            solved = self.system.solve(self.system.times(probes), np.full(PADDING, 1e-18))
            found.append(self._null_parts(probes, solved))
            lost = max(lost, int(np.count_nonzero(np.linalg.svd(np.hstack(found), compute_uv=False) > _NULL)))
        return most - lost

    def probes(self, count: int, seed: int = 0) -> ndarray:
        """Random effects for the categories after the second, as `LevelSystem.times` takes them."""
        system = self.system
        probes = np.random.default_rng(seed).normal(size=(system.firsts[-1] - system.sizes[0], count))
        probes[system.later(1)] = 0
        return probes * np.sqrt(system.inverse[system.sizes[0] :, None])

    def learn(self, probes: ndarray, solved: ndarray) -> None:
        """From a probe that was solved beside other columns, which spares most fits a solution of its own."""
        self._is_plain = bool(np.linalg.norm(self._null_parts(probes, solved)) < _NULL)

    def _null_parts(self, probes: ndarray, solved: ndarray) -> ndarray:
        """Where the solutions differ from the probes that made their right sides, beyond a constant."""
        system, parts = self.system, []
        differences, weights = probes - solved[system.sizes[0] :], system.weights[system.sizes[0] :]
        for own in map(system.later, range(2, len(system.sizes))):
            mean = weights[own] @ differences[own] / weights[own].sum()
            parts.append((differences[own] - mean) * np.sqrt(weights[own, None]))
        return np.vstack(parts)
