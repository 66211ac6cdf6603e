"""Work as a Dask graph: a task for each shard, and a tree that merges their results.

Every task can be run again from its inputs, and the tree's shape is fixed. So when a worker is lost, Dask
redoes its tasks elsewhere, and the answer keeps every bit.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

from dask.task_spec import Task, TaskRef
from distributed import get_worker

T = TypeVar("T")
Graph = dict[Any, Any]
FAN_IN = 8
"""Results that one task merges, and the most that reach the client."""


def whoever() -> str:
    """Who runs this task, to begin a message."""
    try:
        return f"The worker {get_worker().address}"
    except ValueError:
        return "This process"


class Workers(ABC):
    """Tasks wait until a result is asked for, and then go as one graph: each graph has a fixed cost."""

    threads: int
    remote: bool

    def __init__(self) -> None:
        self._graph: Graph = {}
        self._wanted: dict[Any, None] = {}
        self._released: set[Any] = set()

    def hold(self, graph: Mapping[Any, Any], keys: Sequence[Any]) -> list[TaskRef]:
        """References to the values of these keys, which the workers keep until they are released."""
        self._graph.update(graph)
        self._wanted.update(dict.fromkeys(keys))
        self._released -= set(keys)
        return [TaskRef(key) for key in keys]

    def release(self, calls: Iterable[tuple]) -> None:
        """What these calls refer to can go, once the tasks made so far have used it."""
        self._released |= {own.key for call in calls for own in call if isinstance(own, TaskRef)}

    def map(self, function: Callable[..., Any], calls: Sequence[tuple], name: str) -> list[TaskRef]:
        """Hold function(*call) for each call, in which a reference stands for its value."""
        return self.hold({}, self._add(function, calls, name))

    def fold(
        self, function: Callable[..., T], calls: Sequence[tuple], merge: Callable[[T, T], T], name: str
    ) -> T:
        """The results of the calls, merged with earlier ones on the left."""
        keys = self._add(function, calls, name)
        while len(keys) > FAN_IN:
            groups = [tuple(map(TaskRef, keys[at : at + FAN_IN])) for at in range(0, len(keys), FAN_IN)]
            keys = self._add(lambda *parts: reduce(merge, parts), groups, "merge")
        graph, released = self._graph, self._released
        kept = [key for key in self._wanted if key not in released]
        self._graph, self._wanted, self._released = {}, {}, set()
        return reduce(merge, self._compute(graph, keys, kept, released))

    def each(self, function: Callable[..., T], calls: Sequence[tuple], name: str) -> list[T]:
        """The results of the calls, in order."""
        return self.fold(lambda *call: [function(*call)], calls, list.__add__, name)

    def _add(self, function: Callable[..., Any], calls: Sequence[tuple], name: str) -> list:
        name = f"steepest_{name}-{uuid.uuid4().hex}"
        start, keys = self._pack(function, name), [(name, number) for number in range(len(calls))]
        self._graph.update({key: Task(key, *start, *call) for key, call in zip(keys, calls, strict=True)})
        return keys

    @abstractmethod
    def _pack(self, function: Callable[..., Any], name: str) -> tuple:
        """A callable and its first arguments, which together call the function on a worker."""

    @abstractmethod
    def _compute(self, graph: Graph, keys: list, kept: list, released: set) -> list:
        """The values of `keys`. Later graphs may refer to those `kept`, and no longer to those `released`."""

    @abstractmethod
    def close(self) -> None:
        """Free all that is held, even if a traceback still refers to it."""
