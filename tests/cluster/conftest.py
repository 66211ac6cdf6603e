import logging
import os
from unittest import mock

import pytest
from distributed import Client, LocalCluster, Nanny, Scheduler

from steepest.cluster import partitions
from steepest.cluster.connection import WorkerWithoutHttp


class NannyWithoutHttp(Nanny):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, worker_class=WorkerWithoutHttp, **options)


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback. Dask would leave their environment variables in this process."""
    with mock.patch.dict(os.environ), mock.patch.object(Scheduler, "start_http_server"):
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_class=NannyWithoutHttp,
            silence_logs=logging.CRITICAL,
        )
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def unjoined(monkeypatch):
    """The tests' partitions are small, and would else become a single shard."""
    monkeypatch.setattr(partitions, "SMALL_CELLS", 0)
    monkeypatch.setattr(partitions, "JOINED_CELLS", 0)
