"""Work on a stream of items on threads, in order and a few items at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from steepest.core.threads import awaited, count_threads

Item = TypeVar("Item")
T = TypeVar("T")
# Polars spreads each piece over all cores as well, and every piece in flight takes memory.
_MOST_THREADS = 4
_LARGE_BLOCK = 30 << 20


def map_ahead(work: Callable[[Item], T], items: Iterable[Item]) -> Generator[T, None, None]:
    """As `map`. The first item is done here and alone, since a small table or a sample has no other."""
    items = iter(items)
    yield from map(work, islice(items, 1))
    if not (second := list(islice(items, 1))):
        return
    # glibc keeps freed memory in proportion to the largest block freed so far (see mallopt(3)). After this
    # one, which is never touched, a piece takes the pages of an earlier one instead of faulting in new ones.
    bytes(_LARGE_BLOCK)
    threads, waiting = min(count_threads(None), _MOST_THREADS), deque[Future[T]]()
    pool = ThreadPoolExecutor(threads)
    try:
        waiting.append(pool.submit(work, second.pop()))
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield awaited(waiting.popleft())
        while waiting:
            yield awaited(waiting.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
