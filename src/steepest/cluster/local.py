"""Where there is no Dask client: threads of this process, under Dask's own default scheduler."""

import pickle
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cloudpickle
import dask
import dask.threaded
import psutil
from dask.task_spec import Task, TaskRef
from distributed.system import MEMORY_LIMIT

from steepest.cluster.workers import Graph, Workers
from steepest.core.threads import count_threads, one_blas_thread

MEMORY_SHARE = 0.6
"""Once the process has this much of the memory, what it holds goes to disk, as on Dask's workers."""
_ONE_THREAD = ("sync", "synchronous", "single-threaded")


class Local(Workers):
    remote = False

    def __init__(self, n_jobs: int | None) -> None:
        super().__init__()
        asked = (
            1 if dask.config.get("scheduler", None) in _ONE_THREAD else dask.config.get("num_workers", None)
        )
        self.threads = count_threads(asked if n_jobs is None else n_jobs)
        self._cleanup, self._process = ExitStack(), psutil.Process()
        self._held: dict[Any, Callable[[], Any]] = {}
        self._folders: list[Path] = []

    def _pack(self, function: Callable[..., Any], name: str) -> tuple:
        return (function,)

    def _compute(self, graph: Graph, keys: list, kept: list, released: set) -> list:
        graph |= {key: Task(key, load) for key, load in self._held.items()}
        keeping = {("steepest_keep", at): key for at, key in enumerate(kept)}
        graph |= {own: Task(own, self._keep, key, TaskRef(key)) for own, key in keeping.items()}
        with ThreadPoolExecutor(self.threads) as pool, one_blas_thread():
            values, _ = dask.threaded.get(graph, [keys, list(keeping)], pool=pool)
        for key in released:
            self._held.pop(key, None)
        return list(values)

    def _keep(self, key: Any, value: Any) -> None:
        if self._process.memory_info().rss < MEMORY_SHARE * MEMORY_LIMIT:
            self._held[key] = lambda: value
            return
        if not self._folders:
            folder = tempfile.TemporaryDirectory(
                prefix="steepest-", dir=dask.config.get("temporary-directory")
            )
            self._folders.append(Path(self._cleanup.enter_context(folder)))
        path = self._folders[0] / uuid.uuid4().hex
        with path.open("wb") as file:
            cloudpickle.dump(value, file, protocol=5)

        def load() -> Any:
            with path.open("rb") as file:
                return pickle.load(file)

        self._held[key] = load

    def close(self) -> None:
        self._held.clear()
        self._cleanup.close()
