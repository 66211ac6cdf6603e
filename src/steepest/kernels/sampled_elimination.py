"""Gaussian elimination on a graph's Laplacian, in which a random tree stands for each clique of fill.

Kyng and Sachdeva (2016), with the sampling of Gao, Kyng and Spielman (2023).
"""

import numpy as np
from numpy import ndarray

from steepest.kernels.compiler import inline, kernel
from steepest.kernels.shuffling import scramble
from steepest.kernels.simd import WIDTH, fma, load, splat, store


@inline
def _sort(edges: ndarray, count: int, weights: ndarray) -> None:
    """Shell's sort, lightest first."""
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            edge, at = edges[i], i
            while at >= gap and weights[edges[at - gap]] > weights[edge]:
                edges[at] = edges[at - gap]
                at -= gap
            edges[at] = edge
        gap //= 3


@kernel
def eliminate(
    graph: tuple[ndarray, ndarray, ndarray],
    skipped: int,
    work: tuple[ndarray, ndarray, ndarray, ndarray],
    factor: tuple[ndarray, ndarray, ndarray, ndarray],
) -> bool:
    """Eliminate the nodes in the order of their numbers, but for the last. False if `factor` lacks room.

    The graph, which is used up, has each edge's lower node, higher node and weight. The factor, of the nodes
    from `skipped` on, has each one's neighbours with their shares of its pivot, and that pivot's inverse.
    """
    (links, ends, weights), (heads, places, edges, tails) = graph, work
    starts, neighbours, shares, inverses = factor
    for edge in range(ends.size):  # Each node's edges to later nodes become a linked list.
        node = links[edge]
        links[edge], heads[node] = heads[node], edge
    draws = np.uint64(0)
    for node in range(heads.size - 1):
        count, edge = 0, heads[node]
        while edge >= 0:
            if places[ends[edge]] < 0:
                places[ends[edge]], edges[count] = edge, edge
                count += 1
            else:
                weights[places[ends[edge]]] += weights[edge]
            edge = links[edge]
        _sort(edges, count, weights)
        tails[count] = 0.0
        for i in range(count - 1, -1, -1):
            places[ends[edges[i]]], tails[i] = -1, tails[i + 1] + weights[edges[i]]
        if node >= skipped:
            begin = starts[node - skipped]
            if begin + count > neighbours.size:
                return False
            for i in range(count):
                neighbours[begin + i] = ends[edges[i]] - skipped
                shares[begin + i] = weights[edges[i]] / tails[0]
            starts[node - skipped + 1] = begin + count
            inverses[node - skipped] = 1 / tails[0] if count else 0.0
        for i in range(count - 1):
            # Each neighbour is joined to a heavier one, drawn by weight.
            draws += np.uint64(1)
            target, low, high = (scramble(draws) >> np.uint64(11)) * 2.0**-53 * tails[i + 1], i + 1, count - 1
            while low < high:
                middle = (low + high + 1) // 2
                low, high = (middle, high) if tails[middle] > target else (low, middle - 1)
            edge, one, other = edges[i], ends[edges[i]], ends[edges[low]]
            weights[edge] *= tails[i + 1] / tails[0]
            ends[edge], links[edge] = max(one, other), heads[min(one, other)]
            heads[min(one, other)] = edge
    return True


@kernel
def substitute(factor: tuple[ndarray, ndarray, ndarray, ndarray], right: ndarray) -> None:
    """Solve in place, for a matrix one vector wide. Its last row is the node that is held at 0."""
    starts, neighbours, shares, inverses = factor
    for node in range(inverses.size):
        own = load(right, node * WIDTH)
        for at in range(starts[node], starts[node + 1]):
            place = neighbours[np.uint64(at)] * WIDTH
            store(right, place, fma(splat(shares[np.uint64(at)]), own, load(right, place)))
    store(right, inverses.size * WIDTH, splat(0.0))
    for node in range(inverses.size - 1, -1, -1):
        own = load(right, node * WIDTH) * splat(inverses[node])
        for at in range(starts[node], starts[node + 1]):
            own = fma(splat(shares[np.uint64(at)]), load(right, neighbours[np.uint64(at)] * WIDTH), own)
        store(right, node * WIDTH, own)
