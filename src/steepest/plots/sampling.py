"""A picture of any number of rows from a fixed number of them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.errors import InputError


class Sample(NamedTuple):
    columns: ndarray
    """Columns × rows. The rows are in random order."""
    weights: ndarray
    """The weight of all the rows that each stands for."""
    extreme: ndarray
    """Whether a row is here for its score, and not by chance."""
    rows: int
    """In the whole data set."""


def draw(pieces: Iterable[tuple[Sequence[ndarray], ndarray, ndarray]], size: int, tail: int) -> Sample:
    """From pieces of (columns, weights, scores): `size` random rows, and the `tail` of each end by score."""
    random, kept, rows = np.random.default_rng(0), None, 0
    cut, low, high = 1.0, np.inf, -np.inf
    for columns, weights, scores in pieces:
        keys, rows = random.random(scores.size), rows + scores.size
        wanted = np.flatnonzero((keys < cut) | (scores < low) | (scores > high))
        fresh = np.stack([part[wanted] for part in (keys, scores, weights, *columns)])
        kept = fresh if kept is None else np.hstack([kept, fresh])
        if kept.shape[1] > 2 * size:
            kept, cut, low, high = _trimmed(kept, size, tail)
    if kept is None or not rows:
        raise InputError("There are no rows to draw.")
    kept = kept if rows <= size else _trimmed(kept, size, tail)[0]
    kept, extreme = kept.take(kept[0].argsort(), axis=1), np.zeros(kept.shape[1], bool)
    if rows > size:
        extreme[_ends(kept[1], tail)] = True
    stands_for = np.where(extreme, 1, (rows - extreme.sum()) / (~extreme).sum())
    return Sample(kept[3:], kept[2] * stands_for, extreme, rows)


def _ends(scores: ndarray, tail: int) -> ndarray:
    """The lowest few, ending with the highest of them; then the highest few, beginning with their lowest."""
    order = scores.argpartition(tail - 1)
    rest = order[tail:]
    return np.append(order[:tail], rest[scores[rest].argpartition(-tail)[-tail:]])


def _trimmed(kept: ndarray, size: int, tail: int) -> tuple[ndarray, float, float, float]:
    """The rows that can still be wanted, and the key and scores that a later row must beat."""
    lucky, ends = kept[0].argpartition(size - 1)[:size], _ends(kept[1], tail)
    wanted = np.zeros(kept.shape[1], bool)
    wanted[lucky] = wanted[ends] = True
    return kept.compress(wanted, axis=1), kept[0, lucky[-1]], kept[1, ends[tail - 1]], kept[1, ends[tail]]
