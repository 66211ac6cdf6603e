"""Work on all cores, in an order that does not depend on timing."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import repeat, takewhile
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from steepest.errors import InputError

Item = TypeVar("Item")
T = TypeVar("T")

_SHARE = "OMP_NUM_THREADS"


def count_threads(n_jobs: int | None) -> int:
    """Threads for scikit-learn's `n_jobs`, except that None means all cores."""
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    # Joblib and Dask tell each worker its share of the cores through this variable. Dask also leaves it
    # behind in the process that started the workers, whose own share is the one that it began with.
    share = (_first_environment() if "distributed.nanny" in sys.modules else os.environ).get(_SHARE, "")
    return max(1, min(cores, int(share))) if share.isdecimal() else cores


@cache
def _first_environment() -> dict[str, str]:
    import psutil  # Dask's scheduler needs it too.

    # Windows keeps only the current environment, in which Dask's value cannot be told from the user's.
    return {} if sys.platform == "win32" else psutil.Process().environ()


@contextmanager
def crew() -> Iterator[ThreadPoolExecutor]:
    """Keep this thread's helpers from pass to pass, since starting one takes as long as a small pass.

    None outlives the outermost call, which keeps fork safe.
    """
    if (pool := getattr(_Shared.crews, "pool", None)) is not None:
        yield pool
        return
    with ThreadPoolExecutor(sys.maxsize) as _Shared.crews.pool:
        try:
            yield _Shared.crews.pool
        finally:
            _Shared.crews.pool = None


def awaited(future: Future[T]) -> T:
    while not future.done():  # On Windows, Ctrl-C does not end a wait that has no time limit.
        wait([future], timeout=0.1)
    return future.result()


def in_lanes(work: Callable[[int, Iterator[Item]], T], lanes: Sequence[Iterable[Item]]) -> list[T]:
    """Run work(number, items) for each lane on a thread of its own, the first on this one.

    After an error or Ctrl-C the other lanes stop at their next item.
    """
    if len(lanes) == 1:
        return [work(0, iter(lanes[0]))]
    failed = threading.Event()

    def run(number: int) -> T:
        with one_blas_thread():
            return work(number, takewhile(lambda _: not failed.is_set(), lanes[number]))

    with crew() as pool:
        others: list[Future[T]] = []
        try:
            others += (pool.submit(run, number) for number in range(1, len(lanes)))
            return [run(0), *map(awaited, others)]
        except BaseException:
            failed.set()
            wait(others)
            raise


def map_on_threads(work: Callable[[Item], T], items: Sequence[Item], threads: int) -> list[T]:
    """The results in order, from up to so many threads."""
    count = max(1, min(threads, len(items)))
    found = in_lanes(lambda _, own: list(map(work, own)), [items[lane::count] for lane in range(count)])
    return [found[at % count][at // count] for at in range(len(items))]


def interruptibly(work: Callable[[], T]) -> T:
    """Wait for one long library call in a way that Ctrl-C can end. The call then finishes unheeded."""

    def run() -> T:
        with one_blas_thread():
            return work()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(run)
    pool.shutdown(wait=False)
    result = awaited(future)
    pool.shutdown()
    return result


class _Shared:
    """Most BLAS libraries have one thread count per process, so fits that overlap share one limit."""

    lock = threading.Lock()
    users = 0
    before: Sequence[int] = ()
    crews = threading.local()


def _after_fork() -> None:
    _Shared.lock, _Shared.crews = threading.Lock(), threading.local()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """The BLAS libraries whose thread count is per process, and those whose count is per thread."""
    import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, found only once it is loaded.)

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    own = [
        library
        for library in found
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    return [library for library in found if library not in own], own


def _swap(libraries: list[Any], counts: Iterable[int]) -> list[int]:
    if not libraries:
        return []
    before = [library.get_num_threads() for library in libraries]
    for library, count in zip(libraries, counts, strict=False):
        library.set_num_threads(count)
    # Otherwise only this thread could set them back.
    OpenBLASController.clear_controlling_thread()
    return before


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread: its own threads would fight ours, and keep spinning after each call."""
    shared, own = _libraries()
    with _Shared.lock:
        if _Shared.users == 0:
            _Shared.before = _swap(shared, repeat(1))
        _Shared.users += 1
    before = _swap(own, repeat(1))
    try:
        yield
    finally:
        _swap(own, before)
        with _Shared.lock:
            _Shared.users -= 1
            if _Shared.users == 0:
                _swap(shared, _Shared.before)
