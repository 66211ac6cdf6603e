"""From what the user names as a cluster to a Dask client."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dask
from distributed import Client, Nanny, Scheduler, Security, SpecCluster, Worker, default_client, futures_of
from distributed.comm import normalize_address
from distributed.deploy import Cluster
from distributed.system import MEMORY_LIMIT

from steepest.core.threads import count_threads
from steepest.errors import InputError

CONNECT_SECONDS = 5.0
_LOOPBACK = "127.0.0.1"


@contextmanager
def client_of(cluster: Any, collections: Sequence[Any]) -> Iterator[Client]:
    """What is started or connected here is closed at the exit; what the user made stays open."""
    if cluster is None or (isinstance(cluster, str) and cluster != "local"):
        cluster = _at_hand(cluster, collections) or cluster
    if isinstance(cluster, Client):
        if cluster.status != "running" or cluster.asynchronous:
            state = "asynchronous" if cluster.status == "running" else cluster.status
            raise InputError(f"The Dask client is {state}. Pass one that is running, and not asynchronous.")
        yield cluster
    elif cluster is None or (isinstance(cluster, str) and cluster == "local"):
        with _local(processes=cluster is not None) as own, _connect(own) as client:
            yield client
    elif isinstance(cluster, str | Cluster):
        with _connect(cluster) as client:
            yield client
    else:
        raise InputError(
            f"cluster must be 'local', a scheduler's address, or a Dask client or cluster; got {cluster!r}."
        )


def _at_hand(address: str | None, collections: Sequence[Any]) -> Client | None:
    """The client that holds the data or else Dask's default one, unless it has another address."""
    clients = [future.client for collection in collections for future in futures_of(collection)[:1]]
    with suppress(ValueError):
        clients.append(default_client())
    with suppress(ValueError):
        for client in clients:
            if address is None or (
                client.scheduler and client.scheduler.address == normalize_address(address)
            ):
                return client
    return None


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


def start_local(count: int, processes: bool = True) -> SpecCluster:
    """So many workers of one thread each or, without `processes`, one worker here with so many threads.

    Whoever can talk to a worker can run code as its user. So they listen on loopback only, and ask even
    this machine's other users for a key that is made for the occasion.
    """
    security = Security.temporary()
    private = {"host": _LOOPBACK, "protocol": "tls://", "security": security}
    scheduler = {"cls": SchedulerWithoutHttp, "options": private | {"port": 0, "dashboard": False}}
    if processes:
        own = {"nthreads": 1, "memory_limit": MEMORY_LIMIT // count, "env": {"POLARS_MAX_THREADS": "1"}}
        options = private | own | {"worker_class": WorkerWithoutHttp, "silence_logs": logging.CRITICAL}
        workers = {number: {"cls": Nanny, "options": options} for number in range(count)}
    else:
        workers = {
            0: {
                "cls": WorkerWithoutHttp,
                "options": private | {"nthreads": count, "memory_limit": MEMORY_LIMIT},
            }
        }
    return SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL)


@contextmanager
def _local(processes: bool) -> Iterator[SpecCluster]:
    # Dask sets the workers' variables in this process too, which would hold later fits to one thread.
    unset = {*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"} - set(os.environ)
    try:
        try:
            cluster = start_local(count_threads(None), processes)
        except RuntimeError as error:
            raise InputError(
                f"The local workers did not start ({error}). Each imports the running script, so a script "
                "must keep its work under `if __name__ == '__main__':`."
            ) from error
        with cluster:
            yield cluster
    finally:
        for name in unset:
            os.environ.pop(name, None)
