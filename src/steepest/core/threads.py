"""Work on all cores, in an order that does not depend on timing."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import repeat, takewhile
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from steepest.errors import InputError

Item = TypeVar("Item")
T = TypeVar("T")


def count_threads(n_jobs: int | None) -> int:
    """Threads for scikit-learn's `n_jobs`, except that None means all cores."""
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    # Joblib and Dask tell each worker its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(share))) if share.isdecimal() else cores


def in_lanes(work: Callable[[int, Iterator[Item]], T], lanes: Sequence[Iterable[Item]]) -> list[T]:
    """Run work(number, items) for each lane on a thread of its own, the first on this one.

    After an error or Ctrl-C the other lanes stop at their next item. No thread outlives the call,
    which keeps fork safe.
    """
    if len(lanes) == 1:
        return [work(0, iter(lanes[0]))]
    failed = threading.Event()

    def run(number: int) -> T:
        with one_blas_thread():
            return work(number, takewhile(lambda _: not failed.is_set(), lanes[number]))

    with ThreadPoolExecutor(len(lanes) - 1) as pool:
        try:
            others = [pool.submit(run, number) for number in range(1, len(lanes))]
            return [run(0), *(other.result() for other in others)]
        finally:
            failed.set()


def interruptibly(work: Callable[[], T]) -> T:
    """Wait for one long library call in a way that Ctrl-C can end. The call then finishes unheeded."""

    def run() -> T:
        with one_blas_thread():
            return work()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(run)
    pool.shutdown(wait=False)
    result = future.result()
    pool.shutdown()
    return result


class _Blas:
    """Most BLAS libraries have one thread count per process, so fits that overlap share one limit."""

    lock = threading.Lock()
    users = 0
    before: Sequence[int] = ()


def _after_fork() -> None:
    _Blas.lock = threading.Lock()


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
    with _Blas.lock:
        if _Blas.users == 0:
            _Blas.before = _swap(shared, repeat(1))
        _Blas.users += 1
    before = _swap(own, repeat(1))
    try:
        yield
    finally:
        _swap(own, before)
        with _Blas.lock:
            _Blas.users -= 1
            if _Blas.users == 0:
                _swap(shared, _Blas.before)
