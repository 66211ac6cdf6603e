"""Starting and reaching clusters, and what happens when they fail."""

import json
import os
import socket
import time
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from dask.utils import key_split
from distributed import Client, SpecCluster
from made_up_tables import least_squares, shops, terms
from numpy.testing import assert_allclose

import steepest
from steepest import InputError, LinearRegression, extras
from steepest.cli import main
from steepest.cluster import connection, local, remote
from steepest.core.threads import count_threads


@pytest.fixture
def parts(tmp_path):
    for number in range(2):
        shops(seed=number).to_parquet(tmp_path / f"{number}.parquet")
    return tmp_path


def in_this_process():
    """The cluster of `start_local`, with a worker that is quicker to start."""
    with mock.patch.object(connection, "SpecCluster") as made:
        connection.start_local(1)
    (workers, scheduler), options = made.call_args
    own = {name: workers[0]["options"][name] for name in ("host", "protocol", "security", "nthreads")}
    return SpecCluster({0: {"cls": connection.WorkerWithoutHttp, "options": own}}, scheduler, **options)


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    found = (
        own for process in processes if process.status() != "zombie" for own in process.net_connections()
    )
    return {own.laddr for own in found if own.status == "LISTEN"}


def test_a_local_cluster_is_private_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    shops().to_csv(tmp_path / "shops.csv", index=False)
    before, threads, opened = listening(), os.environ.get("OMP_NUM_THREADS"), set()

    def look(*_):
        if not opened:
            opened.update(listening() - before)

    model = steepest.fit(tmp_path / "shops.csv", "sales", cluster="local", progress=look)
    assert terms(model) == least_squares(shops())
    assert {address.ip for address in opened} == {"127.0.0.1"}
    assert len(opened) == 1 + 2 * count_threads(None)  # The scheduler, workers and their nannies.
    assert (listening(), os.environ.get("OMP_NUM_THREADS")) == (before, threads)


def test_the_variable_that_dask_leaves_behind_does_not_hold_later_fits_to_one_thread(monkeypatch):
    before = count_threads(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_threads(None) == before


def test_a_local_cluster_turns_away_a_client_without_its_key():
    with in_this_process() as cluster:
        address = cluster.scheduler_address.replace("tls://", "tcp://")
        with pytest.raises(OSError):
            Client(address, timeout=0.3, set_as_default=False)


@pytest.mark.parametrize("memory", [0.6, 0], ids=["in memory", "on disk"])
def test_a_collection_needs_no_client_and_opens_no_port(tmp_path, monkeypatch, unjoined, memory):
    monkeypatch.setattr(local, "MEMORY_SHARE", memory)
    x, before, seen = da.arange(100.0, chunks=30), listening(), []

    def look(_):
        seen.append((listening(), any(tmp_path.iterdir())))

    with dask.config.set(scheduler="threads", temporary_directory=tmp_path):
        assert_allclose(LinearRegression("gd", tol=1e-9, callback=look).fit(x[:, None], 3 * x).coef_, [3])
        model = steepest.fit([dd.from_pandas(shops()[:200], 3), shops()[200:]], "sales", errors="hc1")
    assert terms(model) == least_squares(shops())
    assert seen[0] == (before, not memory)
    assert not any(tmp_path.iterdir())


def test_the_command_takes_an_address(client, parts, monkeypatch):
    monkeypatch.setattr(connection, "_at_hand", lambda *_: None)
    monkeypatch.chdir(parts)
    cluster, runner = ["--cluster", client.scheduler.address], CliRunner()
    fitted = runner.invoke(main, ["fit", "*.parquet", "--json", "--out", "model.json", *cluster])
    assert json.loads(fitted.stdout)["coefficients"] == pytest.approx(steepest.fit("*.parquet").coefficients)
    here, there = (
        runner.invoke(main, ["predict", "model.json", "*.parquet", *more]) for more in ([], cluster)
    )
    assert (there.exit_code, there.stdout) == (0, here.stdout)


def test_an_unreachable_scheduler_is_one_prompt_message(parts, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        result = CliRunner().invoke(main, ["fit", str(parts), "--cluster", address])
    assert result.exit_code == 1
    assert f"No Dask scheduler answers at {address}" in result.stderr


@pytest.mark.parametrize(("cluster", "message"), [("locl", "neither 'local' nor"), (4, "cluster must be")])
def test_what_is_no_cluster_is_refused(parts, cluster, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(parts, cluster=cluster)


def test_a_given_rate_is_refused_before_anything_is_read():
    with pytest.raises(InputError, match="one after another"):
        steepest.fit("absent.csv", solver="sgd", learning_rate=0.1, cluster="local")


def test_without_dask_the_message_says_how_to_install_it(parts, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install "\.\[cluster\]"'):
        steepest.fit(parts, cluster="local")


def test_a_cluster_without_workers_or_scheduler_is_not_waited_for(parts, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE", 0.2)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        in_this_process() as cluster,
        Client(cluster, set_as_default=False, timeout=1) as client,
    ):
        running = remote.Remote(client)
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(InputError, match="no worker"):
            steepest.fit(parts, cluster=client)
        cluster.loop.add_callback(cluster.scheduler.close)
        with pytest.raises(InputError, match="scheduler"):
            running.each(time.sleep, [(0,)], "nothing")


def test_a_file_that_a_worker_cannot_see_is_named(client, parts):
    def remove(label, _):
        if "workers" in label:
            (parts / "1.parquet").unlink()

    with pytest.raises(InputError, match=r"The worker tcp://\S+ cannot see \S+1\.parquet"):
        steepest.fit(parts, cluster=client, progress=remove)


@pytest.mark.parametrize("newcomer", [False, True])
@pytest.mark.parametrize("message", ["has steepest of old", "cannot load steepest"])
def test_a_worker_without_the_same_steepest_is_named(client, parts, message, newcomer):
    def estrange():
        import sys
        from unittest import mock

        from steepest.cluster import remote, version

        if message.startswith("has"):
            patches = [
                mock.patch.object(own, "fingerprint", lambda: "steepest of old") for own in (version, remote)
            ]
        else:
            patches = [mock.patch.dict(sys.modules, dict.fromkeys([version.__name__, remote.__name__]))]
        for patch in patches:
            patch.start()

    def restore():
        from unittest import mock

        mock.patch.stopall()

    remote.Remote(client)
    if not newcomer:
        remote._CHECKED.clear()
    address = max(client.nthreads())
    client.run(estrange, workers=[address])
    try:
        with pytest.raises(InputError, match=f"The worker {address} {message}"):
            steepest.fit(parts, cluster=client)
    finally:
        client.run(restore)


def test_a_worker_killed_in_mid_fit_changes_no_bit(client, parts, unjoined):
    """A restart is slow, so one death interrupts two fits: of arrays, and within its callback, of files."""
    random, killed, found = np.random.default_rng(0), [], []
    X = random.normal(size=(2000, 4))
    rows = dask.persist(
        *(da.from_array(own, chunks=500) for own in (X, X.sum(axis=1) + random.normal(size=2000)))
    )

    def fit_files(callback=None):
        return steepest.fit(parts, solver="sgd", cluster=client, callback=callback).coef.tolist()

    def fit_arrays(callback=None):
        return LinearRegression("sgd", callback=callback).fit(*rows).coef_.tolist()

    def kill(_):
        if not killed:
            address, held = max(client.has_what().items(), key=lambda own: len(set(map(key_split, own[1]))))
            assert {"steepest_shard", "steepest_encode"} <= set(map(key_split, held))
            killed.append(client.run(os.getpid, workers=[address])[address])
            psutil.Process(killed[0]).kill()

    def interrupt(_):
        if not found:
            found.append(fit_files(kill))

    expected = fit_arrays(), [fit_files()]
    assert (fit_arrays(interrupt), found) == expected
    assert killed
    client.wait_for_workers(2, timeout=30)


def test_a_failed_fit_leaves_nothing_on_the_workers_though_its_traceback_lives(client):
    x = da.arange(100.0, chunks=30)
    with pytest.raises(ZeroDivisionError) as fault:
        LinearRegression("gd", callback=lambda _: 1 / 0).fit(x[:, None], x**2)
    deadline = time.monotonic() + 5
    while any(key_split(key).startswith("steepest") for key in client.who_has()):
        assert time.monotonic() < deadline, fault
        time.sleep(0.01)


def test_data_persisted_on_another_cluster_is_refused(client):
    x = da.arange(100.0, chunks=30).persist()
    with pytest.raises(InputError, match="persisted on another cluster"):
        LinearRegression(cluster="local").fit(x[:, None], x)
