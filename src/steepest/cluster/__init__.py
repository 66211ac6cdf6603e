"""The same fits on a Dask cluster. Importing this package loads Dask only once a cluster is wanted."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from steepest.errors import InputError
from steepest.extras import require_cluster_extra

if TYPE_CHECKING:
    from steepest.cluster.workers import Workers
    from steepest.core.settings import Settings
    from steepest.readers.reading import Reading
    from steepest.readers.sources import Progress, Table

IN_SEQUENCE = (
    "A given learning rate, an update rule or no shuffling means updates one after another, which a cluster "
    "cannot share out. Leave those automatic, choose the solver 'gd', or fit on one machine."
)


def is_collection(value: Any) -> bool:
    """Whether it is a Dask array, frame or series."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def is_wanted(cluster: Any, *data: Any) -> bool:
    return cluster is not None or any(map(is_collection, data))


def connect(cluster: Any, *data: Any, n_jobs: int | None = None) -> AbstractContextManager[Workers]:
    """The workers of `cluster`: "local", an address, a client, or None for those that suit `data`."""
    require_cluster_extra()
    from steepest.cluster.connection import workers_of

    return workers_of(cluster, list(filter(is_collection, data)), n_jobs)


@contextmanager
def open_table(
    data: Any,
    reading: Reading,
    progress: Progress | None,
    cluster: Any,
    settings: Settings | None = None,
    repeatable: bool = False,
) -> Iterator[Table]:
    """As `tables.sources.open_table`, but shared among workers if a cluster or a Dask frame is given."""
    from steepest.readers import sources

    given = list(data) if isinstance(data, list | tuple) else [data]
    if not is_wanted(cluster, *given):
        with sources.open_table(data, reading, progress, repeatable) as table:
            yield table
        return
    if settings and settings.in_sequence:
        raise InputError(IN_SEQUENCE)  # Before any row is read.
    with connect(cluster, *given) as workers:
        from steepest.cluster.dask_frames import Partitions, source_of
        from steepest.cluster.tables import spread

        given = [source_of(workers, source) if is_collection(source) else source for source in given]
        with sources.open_table(given, reading, progress, repeatable) as table:
            shared = workers.remote or any(isinstance(part, Partitions) for part in table.parts)
            yield spread(table, workers) if shared else table
