"""Tasks on a Dask cluster: one for each shard, and a tree that merges their results.

Every task can be run again from its inputs, and the tree's shape is fixed. So when a worker is lost, Dask
redoes its tasks elsewhere, and the answer keeps every bit.
"""

import operator
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import reduce
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import cloudpickle
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, KilledWorker

from steepest.cluster.version import fingerprint
from steepest.core.threads import one_blas_thread
from steepest.errors import InputError

T = TypeVar("T")
FAN_IN = 8
"""Results that one task merges, and the most that reach the client."""
PATIENCE = 20.0
"""Seconds to wait while a cluster has no worker at all."""
_INLINE_BYTES = 1 << 15
"""A larger function is a node of the graph, which each worker fetches once."""
_LOST = "The connection to the Dask scheduler was lost. Start the cluster again."

_CHECKED: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


class _Stranger(Exception):
    """A worker with other code joined after the workers were checked."""


def _call(expected: str, payload: bytes, *arguments: Any) -> Any:
    if fingerprint() != expected:
        raise _Stranger
    function = pickle.loads(payload)
    with one_blas_thread():
        return function(*arguments)


class Workers:
    def __init__(self, client: Client) -> None:
        self.client = client
        threads = self._present()
        self.threads = sum(threads.values())
        if not threads.keys() <= _CHECKED.get(client, set()):
            self._check()
            _CHECKED[client] = set(threads)

    def hold(self, graph: Mapping[Any, Any], keys: Sequence[Any]) -> list[Future]:
        """Start on these keys. Their values stay on the workers for as long as the futures live."""
        if self.client.status != "running":
            raise InputError(_LOST)
        return self.client.get(graph, list(keys), sync=False)

    def map(self, function: Callable[..., Any], calls: Sequence[tuple], name: str) -> list[Future]:
        """Start function(*call) for each call, in which a future stands for its value."""
        graph: dict[Any, Any] = {}
        return self.hold(graph, _add_tasks(graph, function, calls, name))

    def fold(
        self, function: Callable[..., T], calls: Sequence[tuple], merge: Callable[[T, T], T], name: str
    ) -> T:
        """The results of the calls, merged with earlier ones on the left."""
        graph: dict[Any, Any] = {}
        keys = _add_tasks(graph, function, calls, name)
        while len(keys) > FAN_IN:
            groups = [tuple(map(TaskRef, keys[at : at + FAN_IN])) for at in range(0, len(keys), FAN_IN)]
            keys = _add_tasks(graph, lambda *parts: reduce(merge, parts), groups, "merge")
        return reduce(merge, self.gather(self.hold(graph, keys)))

    def each(self, function: Callable[..., T], calls: Sequence[tuple], name: str) -> list[T]:
        """The results of the calls, in order."""
        return self.fold(lambda *call: [function(*call)], calls, list.__add__, name)

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """The values of a few futures. The first fault in any is raised without waiting for the others."""
        news = threading.Semaphore(0)
        for future in futures:
            future.add_done_callback(lambda _: news.release())
        try:
            while pending := [future for future in futures if future.status != "finished"]:
                for future in pending:
                    if future.status in ("error", "cancelled"):
                        future.result()
                if not news.acquire(timeout=1):
                    self._present()
            return self.client.gather(list(futures))
        except InputError as error:
            raise error.with_traceback(None) from None
        except CancelledError as error:
            raise InputError(f"The cluster dropped the work, as when its scheduler stops: {error}") from None
        except KilledWorker:
            raise InputError(
                "One task has ended several workers in turn, most likely for lack of memory. "
                "Give the workers more, or use smaller partitions."
            ) from None
        except (_Stranger, ImportError, AttributeError):
            self._check()
            raise

    def _present(self) -> dict[str, int]:
        """Each worker's threads, once there is a worker."""
        deadline = time.monotonic() + PATIENCE
        while self.client.status == "running":
            # Silence may mean only that the scheduler is busy. If it is gone, the client notices.
            with suppress(OSError):
                if threads := self.client.nthreads(callback_timeout=2):
                    return threads
                if time.monotonic() > deadline:
                    address = self.client.scheduler.address
                    raise InputError(
                        f"The cluster has had no worker for {PATIENCE:g} s. Start one: dask worker {address}"
                    )
            time.sleep(0.1)
        raise InputError(_LOST)

    def _check(self) -> None:
        answers = self.client.run(fingerprint, on_error="return")
        for address, answer in answers.items():
            # A worker that has just died is Dask's concern.
            if answer != fingerprint() and not isinstance(answer, OSError):
                has = f"has {answer}" if isinstance(answer, str) else f"cannot load steepest ({answer})"
                raise InputError(
                    f"The worker {address} {has}, but this process has {fingerprint()}. "
                    "Install the same for every worker, and restart them."
                )


def _add_tasks(
    graph: dict[Any, Any], function: Callable[..., Any], calls: Sequence[tuple], name: str
) -> list:
    """Only the running task opens the pickles.

    So the scheduler needs no steepest, and a worker that lacks it fails the task instead of crashing.
    """
    name, pickled = f"steepest_{name}-{uuid.uuid4().hex}", cloudpickle.dumps(function)
    payload: Any = pickled
    entry = Task(None, pickle.loads, pickle.dumps(_call))
    if len(pickled) > _INLINE_BYTES:
        key = f"function_of_{name}"
        graph[key], payload = DataNode(key, pickled), TaskRef(key)
    keys = [(name, number) for number in range(len(calls))]
    for own, call in zip(keys, calls, strict=True):
        graph[own] = Task(own, operator.call, entry, fingerprint(), payload, *call)
    return keys
