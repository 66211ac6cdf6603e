"""Dask arrays and frames, and whatever goes with their rows, as runs of rows that line up."""

import math
import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.task_spec import DataNode, TaskRef
from scipy import sparse

from steepest.cluster import is_collection
from steepest.cluster.graphs import (
    by_rows,
    check_one_index,
    check_one_order,
    has_rows,
    height_of,
    keys_of,
    known_heights,
    titles_of,
)
from steepest.cluster.workers import Workers
from steepest.errors import InputError

T = TypeVar("T")
SMALL_CELLS = 1 << 17
"""A smaller partition costs less to move than to schedule, so it is joined with its neighbours."""
JOINED_CELLS = 1 << 21
_MOST_CELLS = 1 << 26
"""The most that is joined, or brought to this process, to avoid Gram matrices that outweigh their rows."""


class Run(NamedTuple):
    height: int
    call: tuple
    """The arguments of a function that `assembled` returns."""


class Aligned:
    """X and the values that go with its rows, each in its own partitions or in memory.

    Collections are computed in one graph as it stands. Optimised one by one, a shuffle or a sample that they
    have in common would run once for each, and could order their rows differently.
    """

    def __init__(self, workers: Workers, X: Any, others: Mapping[str, Any], keep: bool = True) -> None:
        """`keep` says whether the workers keep the partitions that they compute to count their rows."""
        check_one_order(X, others)
        self.workers, self.values = workers, {"X": X, **others}
        self.graph: dict[Any, Any] = {}
        self._parts: dict[str, list[TaskRef]] = {}
        heights: dict[str, Sequence[int] | None] = {}
        for name, own in self.values.items():
            if is_collection(own):
                own = by_rows(own, name)
                self.graph.update(own.__dask_graph__())
                self._parts[name], heights[name] = list(map(TaskRef, keys_of(own))), known_heights(own)
            elif name in ("X", "y") and not has_rows(own):
                raise InputError(f"{name} must be an array or a frame, not {own!r}.")
            elif has_rows(own):
                self.values[name] = own = own if hasattr(own, "shape") else np.asarray(own)
                heights[name] = [height_of(own)]
        workers.hold(self.graph, [part.key for own in self._parts.values() for part in own if keep])
        heights |= self._measure([name for name, own in heights.items() if own is None])
        self._edges = {name: list(accumulate(own or (), initial=0)) for name, own in heights.items()}
        self.height = self._edges["X"][-1]
        for name, edges in self._edges.items():
            if edges[-1] != self.height:
                counts = f"X has {self.height:,} rows but {name} has {edges[-1]:,}"
                raise InputError(f"Inconsistent numbers of samples: {counts}.")
        width = len(titles_of(X)) or math.prod(self.values["X"].shape[1:])
        self.width = 1 if math.isnan(width) else max(width, 1)

    def _measure(self, names: list[str]) -> dict[str, Sequence[int] | None]:
        """The heights of the partitions of these collections."""
        if not names:
            return {}
        titles = [titles_of(self.values[name]) for name in names]

        def measure(*parts: Any) -> list[int]:
            for part, own in zip(parts, titles, strict=True):
                if own and part is not None and titles_of(part) != own:
                    raise InputError(f"A partition has the columns {titles_of(part)}, and the frame {own}.")
            return [0 if part is None else height_of(part) for part in parts]

        found = self.workers.each(measure, list(zip_longest(*(self._parts[name] for name in names))), "count")
        return {name: [own[at] for own in found[: len(self._parts[name])]] for at, name in enumerate(names)}

    @property
    def is_small(self) -> bool:
        return self.height * self.width <= JOINED_CELLS or len(self._edges["X"]) == 2

    @property
    def is_wide(self) -> bool:
        """Whether the rows take less room than one Gram matrix would, and not much."""
        return self.height < self.width and self.height * self.width <= _MOST_CELLS

    def fetch(self) -> list[Any]:
        """All the rows of each value, in this process."""
        (run,) = self.cut([0, self.height])
        self.workers.release([run.call])
        return self.workers.each(assembled(lambda _, *values: list(values)), [run.call], "fetch")[0]

    def runs(self) -> list[Run]:
        """X's partitions, none empty and the small ones joined; or, of X in memory, one for each thread."""
        if "X" not in self._parts:
            return self.cut(
                np.unique(np.linspace(0, self.height, self.workers.threads + 1, dtype=int)).tolist()
            )
        small, room = max(SMALL_CELLS // self.width, self.width), max(JOINED_CELLS // self.width, self.width)
        cuts, open_ended = [0], False
        for begin, end in pairwise(dict.fromkeys(self._edges["X"])):
            joined = end - cuts[-2] if open_ended else math.inf
            if end - begin < small and joined <= room and joined * self.width <= _MOST_CELLS:
                cuts.pop()
            cuts.append(end)
            open_ended = end - begin < small
        return self.cut(cuts)

    def partitions(self) -> list[Run]:
        """X's partitions as they are."""
        return self.cut(self._edges["X"])

    def cut(self, cuts: Sequence[int]) -> list[Run]:
        runs = []
        for begin, end in pairwise(cuts):
            pieces = [self._pieces(name, begin, end) for name in self.values]
            spans = tuple(
                (name, *(span for _, span in own)) for name, own in zip(self.values, pieces, strict=True)
            )
            runs.append(Run(end - begin, (begin, spans, *(part for own in pieces for part, _ in own))))
        return runs

    def _pieces(self, name: str, begin: int, end: int) -> list[tuple[Any, tuple | None]]:
        """The partitions with these rows, each with (begin, end, its height), or None for all of it."""
        if name not in self._edges:
            return [(self.values[name], None)]
        if name not in self._parts:
            key = f"steepest_rows-{uuid.uuid4().hex}"
            self.graph[key] = node = DataNode(key, _slice(self.values[name], begin, end))
            return [(self.workers.hold({key: node}, [key])[0], None)]
        edges, parts = self._edges[name], self._parts[name]
        first = min(bisect_right(edges, begin), len(parts)) - 1
        return [
            (parts[at], (max(begin, low) - low, min(end, high) - low, high - low))
            for at in range(first, max(bisect_left(edges, end), first + 1))
            for low, high in [edges[at : at + 2]]
            if low < high or at == first
        ]


def assembled(function: Callable[..., T]) -> Callable[..., T]:
    """Make function(first row's number, X, *others) take a run's call."""

    def on_run(first: int, spans: tuple, *parts: Any) -> T:
        given = iter(parts)
        pieces = {name: [_take(next(given), span) for span in own] for name, *own in spans}
        check_one_index(pieces["X"], {name: own for name, own in pieces.items() if name != "X"})
        return function(first, *map(_join, pieces.values()))

    return on_run


def _take(part: Any, span: tuple[int, int, int] | None) -> Any:
    if span is None:
        return part
    begin, end, height = span
    if height_of(part) != height:
        raise InputError(
            f"A chunk has {height_of(part):,} rows, but its Dask array says {height:,}. "
            "Call the array's compute_chunk_sizes() first."
        )
    return part if end - begin == height else _slice(part, begin, end)


def _slice(values: Any, begin: int, end: int) -> Any:
    values = values.tocsr() if sparse.issparse(values) else values
    return getattr(values, "iloc", values)[begin:end]


def _join(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts, uniform=True, ignore_index=True)
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
    return (np.ma.concatenate if any(map(np.ma.isMA, parts)) else np.concatenate)(parts)
