"""The workers of a Dask client, and what to say when they fail."""

import operator
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, KilledWorker

from steepest.cluster.version import fingerprint
from steepest.cluster.workers import Graph, Workers
from steepest.core.threads import one_blas_thread
from steepest.errors import InputError

PATIENCE = 20.0
"""Seconds to wait while a cluster has no worker at all."""
_INLINE_BYTES = 1 << 15
"""A larger function is a node of the graph, which each worker fetches once."""
_RELEASE_SECONDS = 0.25
"""A client sends a message every 10 ms at most, so freeing each round's results would delay the next."""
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


class Remote(Workers):
    remote = True

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client, self._released_at = client, time.monotonic()
        self._held: dict[Any, Future] = {}
        self._spent: list[Future] = []
        threads = self._present()
        self.threads = sum(threads.values())
        if not threads.keys() <= _CHECKED.get(client, set()):
            self._check()
            _CHECKED[client] = set(threads)

    def _pack(self, function: Callable[..., Any], name: str) -> tuple:
        """Only the running task opens the pickles.

        So the scheduler needs no steepest, and a worker that lacks it fails the task instead of crashing.
        """
        payload: Any = cloudpickle.dumps(function)
        if len(payload) > _INLINE_BYTES:
            key = f"function_of_{name}"
            self._graph[key], payload = DataNode(key, payload), TaskRef(key)
        return operator.call, Task(None, pickle.loads, pickle.dumps(_call)), fingerprint(), payload

    def _compute(self, graph: Graph, keys: list, kept: list, released: set) -> list:
        if self.client.status != "running":
            raise InputError(_LOST)
        futures = self.client.get(graph, keys + kept, sync=False)
        results = futures[: len(keys)]
        self._held.update(zip(kept, futures[len(keys) :], strict=True))
        for key in released & self._held.keys():
            self._held.pop(key).release()
        self._spent += results
        values = self._gather(results)
        if time.monotonic() > self._released_at + _RELEASE_SECONDS:
            self._spent, self._released_at = [], time.monotonic()
        return values

    def close(self) -> None:
        for future in (*self._held.values(), *self._spent):
            future.release()

    def _gather(self, futures: Sequence[Future]) -> list[Any]:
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
