"""An approximate Cholesky factor of the equations of two categories, which are a graph's Laplacian."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.kernels.memory import PADDING, aligned_zeros


@dataclass(frozen=True, eq=False)
class LaplacianFactor:
    """Each level is a node, and each pair of levels an edge. A ridge is an edge to a node held at 0."""

    order: ndarray
    """The nodes that it solves for, as they are eliminated."""
    factor: tuple[ndarray, ndarray, ndarray, ndarray]

    @classmethod
    def of(cls, pairs: Any, ridge: ndarray, columns_only: bool) -> LaplacianFactor:
        """The nodes are the rows of `pairs`, then its columns. The rows' may be eliminated and forgotten."""
        pairs, (height, width) = pairs.tocoo(), pairs.shape
        nodes, skipped, held = height + width, height * columns_only, np.flatnonzero(ridge)
        one, other = np.append(pairs.row, held), np.append(pairs.col + height, np.full(held.size, nodes))
        degrees = np.bincount(np.append(one, other), minlength=nodes + 1)[skipped:nodes]
        # Few neighbours first. Without chance among equals, a band would be eaten from one end.
        order = np.argsort(degrees * np.random.default_rng(0).uniform(1, 2, degrees.size))
        number = np.arange(nodes + 1, dtype=np.int32)
        number[skipped + order] = number[skipped:nodes].copy()
        one, other, room = number[one], number[other], 2 * (one.size + nodes)
        while True:
            graph = np.minimum(one, other), np.maximum(one, other), np.append(pairs.data, ridge[held])
            heads, places, edges = np.full((3, nodes + 1), -1, np.int32)
            starts, inverses = np.zeros(order.size + 1, np.int64), np.empty(order.size)
            factor = starts, np.empty(room, np.int32), np.empty(room), inverses
            work = heads, places, edges, np.empty(nodes + 2)
            if kernels.sampled_elimination.eliminate(graph, skipped, work, factor):
                return cls(order, factor)
            room *= 4

    def solve(self, right: ndarray) -> ndarray:
        """For up to eight columns."""
        own, out = aligned_zeros(len(right) + 1, PADDING), np.empty_like(right)
        own[:-1, : right.shape[1]] = right.take(self.order, axis=0)
        kernels.sampled_elimination.substitute(self.factor, own)
        out[self.order] = own[:-1, : right.shape[1]]
        return out
