"""The data steps with their workers in the Beam worker image, and the root on S3.

The job server runs beside this process. It and the pool listen on every address of the Docker host.
"""

import json
import subprocess
from contextlib import contextmanager

import docker
import fsspec
import pytest
from support import cli, runners
from support.data import FAST, churn_pipeline
from support.programs import serving, wait_until

from shardline.store.artifact import Artifact

DATA_STEPS = ("ingest", "validate", "transform", "predict")
PATIENCE = 1200
OPTIONS = {
    "job_endpoint": f"localhost:{runners.JOB_PORT}",
    "environment_type": "EXTERNAL",
    "environment_config": f"localhost:{runners.POOL_PORT}",
}
BEAM = f"beam={json.dumps({'runner': 'PortableRunner', 'options': OPTIONS})}"
KILL_HARNESSES = """
import os, pathlib
for process in pathlib.Path("/proc").glob("[0-9]*"):
    if (process / "cmdline").read_bytes().endswith(b"sdk_worker_main\\0"):
        os.kill(int(process.name), 9)
        print(process.name)
"""


@pytest.fixture(scope="module", params=["prism", "flink", "spark"])
def job_server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with serving(runners.job_server_command(request.param, folder), runners.JOB_PORT, folder / "log", cwd=folder):
        yield request.param


@pytest.fixture(scope="module")
def file(bucket, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    uri = f"{bucket}/customers.csv"
    settings = {"source": {"uri": uri, "partition_size": "20KB"}, "shards": {"size": "300KB"}, "predict": {"uri": uri}}
    file = churn_pipeline(folder, 6000, **settings, **FAST)
    fsspec.filesystem("s3").put_file(folder / "customers.csv", uri)
    return file


@pytest.fixture(scope="module")
def local(file):
    return cli.run_steps(file)


@contextmanager
def worker_pool(images, **options):
    image = f"{images['registry']}/shardline-beam-worker:{images['tag']}"
    containers = docker.from_env(timeout=PATIENCE).containers
    pool = containers.run(image, ["--worker_pool"], network_mode="host", detach=True, **options)

    def listens():
        pool.reload()
        assert pool.status != "exited", pool.logs().decode()
        return b"Started worker pool" in pool.logs()

    try:
        wait_until(listens, "the worker pool", PATIENCE)
        yield pool
    finally:
        pool.remove(force=True)


def contents(uri):
    paths = [file.path for file in Artifact.open(uri).manifest.files]
    store, folder = fsspec.url_to_fs(uri)
    return {path: store.cat_file(f"{folder}/{path}") for path in paths}


def test_the_files_are_those_of_a_local_run_though_a_worker_is_killed(
    job_server, images, s3_variables, bucket, file, local
):
    root = f"{bucket}/{job_server}"
    store = fsspec.filesystem("s3", use_listings_cache=False)
    command = [*cli.COMMAND, "run", file, "--json", "--set", f"root={root}", "--set", BEAM]
    with (
        worker_pool(images, environment=s3_variables) as pool,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run,
    ):
        try:
            wait_until(lambda: run.poll() is not None or store.find(f"{root}/_partitions"), "a partition", PATIENCE)
            killed = pool.exec_run(["python", "-c", KILL_HARNESSES]).output
            output, messages = run.communicate(timeout=PATIENCE)
        finally:
            run.kill()
    assert run.returncode == 0, messages
    assert killed.split()
    assert "submitting its unfinished tasks again" in messages
    steps = json.loads(output)["steps"]
    for name in DATA_STEPS:
        assert contents(steps[name]["uri"]) == contents(local[name]["uri"])


def test_workers_without_credentials_are_named(job_server, images, s3_variables, bucket, file):
    variables = {name: s3_variables[name] for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED")}
    settings = ["--set", f"root={bucket}/refused", "--set", BEAM]
    # As under runAsNonRoot.
    with worker_pool(images, environment=variables, user="10001"):
        done = cli.shardline("run", file, "--until", "ingest", *settings, status=2)
    assert "needs access of its own to the root" in done.stderr.splitlines()[-1]
