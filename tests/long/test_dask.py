"""The data steps on a Dask cluster of separate worker processes."""

import os
import signal
import subprocess

import pytest
from distributed import Client, LocalCluster
from support import cli
from support.data import FAST, churn_pipeline, customers, write_csv
from support.joined import assert_hot_key_was_shuffled, calls_join, plans_join
from support.orchestrators import shards
from support.programs import wait_until

import shardline
from shardline.store.artifact import Artifact

FEATURES = {
    "exclude": ["tier", "spend"],
    "columns": {"age": [{"impute": "median"}, "zscore"], "customer_id": [{"vocabulary": 50}], "plan": ["target"]},
}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 3, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


# Runs in each worker. A marker is renamed into place after each partition that the worker has read.
COUNT_PARTITIONS = """
import sys
sys.markers = []
sys.addaudithook(lambda event, args: event == "os.rename" and "_partitions" in str(args[1]) and sys.markers.append(1))
"""


@pytest.mark.parametrize("kill", [False, True])
def test_a_dask_run_gives_the_files_of_a_local_one(client, tmp_path, kill):
    source = {"uri": "customers.csv", "partition_size": "60KB"}
    file = churn_pipeline(tmp_path, 20_000, source=source, features=FEATURES, shards={"size": "500KB"})
    pids = client.run(os.getpid)
    if not kill:
        client.run(exec, COUNT_PARTITIONS, {})
    beam = f"beam={{runner: DaskRunner, options: {{dask_client_address: '{client.scheduler.address}'}}}}"
    with subprocess.Popen([*cli.COMMAND, "run", file, "--until", "transform", "--set", beam]) as run:
        if kill:
            wait_until(lambda: run.poll() or any(tmp_path.glob(".shardline/_partitions/*.json")), "a partition")
            busy = wait_until(lambda: [worker for worker, tasks in client.processing().items() if tasks], "work", 20)
            os.kill(pids[busy[0]], signal.SIGKILL)
    assert run.returncode == 0
    if not kill:
        assert sum(count > 0 for count in client.run(eval, "len(__import__('sys').markers)").values()) >= 2

    on_dask, local = (
        shardline.run(file, until="transform", set={"root": root}).steps for root in (".shardline", "local")
    )
    for name, result in on_dask.items():
        assert result.cached
        assert Artifact.open(result.uri).manifest.files == Artifact.open(local[name].uri).manifest.files


# Runs in each worker. It notes the name of each file of a cell's results that the worker has written.
LIST_CELLS = """
import sys
sys.cells = []
sys.addaudithook(lambda event, args: event == "os.rename" and "/joins/" in str(args[1]) and sys.cells.append(args[1]))
"""


def test_joins_on_dask_give_the_bytes_of_a_local_run(client, tmp_path):
    joins = {"plan": plans_join(tmp_path), "calls": calls_join(tmp_path)}
    source = {"uri": "customers.csv", "partition_size": "60KB"}
    file = churn_pipeline(tmp_path, 3000, source=source, joins=joins, predict="customers.csv", **FAST)
    client.run(exec, LIST_CELLS, {})
    beam = f"beam={{runner: DaskRunner, options: {{dask_client_address: '{client.scheduler.address}'}}}}"
    on_dask = cli.run_steps(file, "--set", beam)
    local = shardline.run(file, root=tmp_path / "local").steps
    for step in ("join", "transform", "predict"):
        assert shards(on_dask[step]["uri"]) == shards(local[step].uri)

    cells_by_worker = client.run(eval, "[str(cell) for cell in __import__('sys').cells]")
    assert_hot_key_was_shuffled(cell for cells in cells_by_worker.values() for cell in cells)


def test_dask_workers_reuse_the_summaries_that_a_local_run_has_kept(client, tmp_path):
    days = tmp_path / "days"
    days.mkdir()
    file = churn_pipeline(tmp_path, source={"uri": "days"})
    for day in range(3):
        write_csv(customers(500, day), days / f"{day}.csv")
    shardline.run(file, until="transform")
    (days / "0.csv").unlink()
    write_csv(customers(500, 3), days / "3.csv")

    beam = f"beam={{runner: DaskRunner, options: {{dask_client_address: '{client.scheduler.address}'}}}}"
    cli.shardline("run", file, "--until", "transform", "--set", beam)
    on_dask = shardline.run(file, until="transform").steps
    from_scratch = shardline.run(file, until="transform", root=tmp_path / "scratch").steps
    for name in ("validate", "transform"):
        assert on_dask[name].cached
        # Each day has a part in each split.
        assert on_dask[name].manifest.details["reused_parts"] == 6
        assert on_dask[name].manifest.files == from_scratch[name].manifest.files
