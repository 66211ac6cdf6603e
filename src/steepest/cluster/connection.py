"""From what the user names as a cluster to its workers."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import dask
from dask.base import get_scheduler
from distributed import Client, Nanny, Scheduler, Security, SpecCluster, Worker, futures_of
from distributed.comm import normalize_address
from distributed.deploy import Cluster
from distributed.system import MEMORY_LIMIT

from steepest.cluster.local import Local
from steepest.cluster.remote import Remote
from steepest.cluster.workers import Workers
from steepest.core.threads import count_threads
from steepest.errors import InputError

CONNECT_SECONDS = 5.0
_LOOPBACK = "127.0.0.1"


@contextmanager
def workers_of(cluster: Any, collections: Sequence[Any], n_jobs: int | None) -> Iterator[Workers]:
    """What is started or connected here is closed at the exit; what the user made stays open."""
    holders = {future.client for collection in collections for future in futures_of(collection)[:1]}
    if cluster is None or (isinstance(cluster, str) and cluster != "local"):
        cluster = _at_hand(cluster, holders) or cluster
    with ExitStack() as stack:
        if isinstance(cluster, str) and cluster == "local":
            _check_holders(holders, None)
            cluster = stack.enter_context(_local())
        if isinstance(cluster, str | Cluster):
            cluster = stack.enter_context(_connect(cluster))
        if cluster is None:
            yield stack.enter_context(closing(Local(n_jobs)))
            return
        if not isinstance(cluster, Client):
            raise InputError(
                f"cluster must be 'local', an address, or a Dask client or cluster; got {cluster!r}."
            )
        if cluster.status != "running" or cluster.asynchronous:
            state = "asynchronous" if cluster.status == "running" else cluster.status
            raise InputError(f"The Dask client is {state}. Pass one that is running, and not asynchronous.")
        _check_holders(holders, cluster)
        yield stack.enter_context(closing(Remote(cluster)))


def _address(client: Client) -> str | None:
    return client.scheduler.address if client.scheduler else None


def _at_hand(address: str | None, holders: Collection[Client]) -> Client | None:
    """The client that holds the data or else Dask's current one, unless it has another address."""
    clients = list(holders)
    # Under `dask.config.set(scheduler="threads")` this is no client's method.
    if isinstance(current := getattr(get_scheduler(), "__self__", None), Client):
        clients.append(current)
    with suppress(ValueError):
        for client in clients:
            if address is None or _address(client) == normalize_address(address):
                return client
    return None


def _check_holders(holders: Collection[Client], chosen: Client | None) -> None:
    for client in set(holders) - {chosen}:
        alive = client.status == "running"
        if not (alive and chosen and client.scheduler_info()["id"] == chosen.scheduler_info()["id"]):
            raise InputError(
                f"The data was persisted on another cluster ({_address(client) or 'now closed'}). "
                "Fit there, by leaving `cluster` out, or pass data that is not persisted."
            )


def _connect(target: str | Cluster) -> Client:
    try:
        if isinstance(target, str) and not normalize_address(target).rpartition(":")[2].isdecimal():
            raise ValueError("it has no port")
        return Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"{target!r} is neither 'local' nor an address such as tcp://HOST:8786: {error}."
        ) from None
    except (OSError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {target} ({error}). "
            "Check the address and that `dask scheduler` runs there, or use --cluster local."
        ) from None


class _NoHttp:
    """Dask serves logs and status over HTTP even without a dashboard, to anyone who can reach the port."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class SchedulerWithoutHttp(_NoHttp, Scheduler):
    pass


class WorkerWithoutHttp(_NoHttp, Worker):
    pass


def start_local(count: int) -> SpecCluster:
    """So many worker processes of one thread each.

    Whoever can talk to a worker can run code as its user. So they listen on loopback only, and ask even
    this machine's other users for a key that is made for the occasion.
    """
    security = Security.temporary()
    private = {"host": _LOOPBACK, "protocol": "tls://", "security": security}
    scheduler = {"cls": SchedulerWithoutHttp, "options": private | {"port": 0, "dashboard": False}}
    own = {"nthreads": 1, "memory_limit": MEMORY_LIMIT // count, "env": {"POLARS_MAX_THREADS": "1"}}
    options = private | own | {"worker_class": WorkerWithoutHttp, "silence_logs": logging.CRITICAL}
    workers = {number: {"cls": Nanny, "options": options} for number in range(count)}
    return SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL)


@contextmanager
def _local() -> Iterator[SpecCluster]:
    # Dask sets the workers' variables in this process too, which would hold later fits to one thread.
    names = *dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        try:
            cluster = start_local(count_threads(None))
        except RuntimeError as error:
            raise InputError(
                f"The local workers did not start ({error}). Each imports the running script, so a script "
                "must keep its work under `if __name__ == '__main__':`."
            ) from error
        with cluster:
            yield cluster
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)
