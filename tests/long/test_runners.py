"""The data steps on Prism, and on Beam's job servers for Flink and Spark, with workers in processes of their own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from support import cli, runners
from support.data import FAST, churn_pipeline
from support.joined import assert_hot_key_was_shuffled, calls_join, plans_join
from support.programs import wait_until

import shardline
from shardline.store.artifact import Artifact

SUPPORT = Path(runners.__file__).parent
ENDPOINT = f"localhost:{runners.JOB_PORT}"
OTHER_POOL_PORT = runners.POOL_PORT + 1
DATA_STEPS = ("ingest", "join", "validate", "transform", "predict")
PATIENCE = 1200
MODULE = """
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    return {"visits": tft.scale_to_0_1(inputs["visits per week"])}
"""


@dataclass(frozen=True)
class Cluster:
    """A job server and a pool of workers, which obey support/worker_hook."""

    runner: str
    network: runners.Network
    orders: Path

    def order(self, name, pattern):
        """Returns the file that appears when a worker carries the order out."""
        (self.orders / f"{name}.order").write_text(pattern)
        return self.orders / f"{name}.done"

    def jobs(self, *action):
        command = self.network.command(sys.executable, "-P", SUPPORT / "job_client.py", ENDPOINT, *action)
        return json.loads(subprocess.check_output(command))


@pytest.fixture(scope="module")
def network():
    with runners.private_network() as network:
        yield network


@pytest.fixture(scope="class", params=["prism", "flink", "spark"])
def servers(request, network, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    orders = folder / "orders"
    orders.mkdir()
    command = runners.job_server_command(request.param, folder)
    hook = {"PYTHONPATH": str(SUPPORT / "worker_hook"), "WORKER_ORDERS": str(orders)}
    with (
        network.serving(command, runners.JOB_PORT, folder / "server.log", cwd=folder),
        network.worker_pool(runners.POOL_PORT, folder / "pool.log", **hook),
    ):
        yield Cluster(request.param, network, orders)


@pytest.fixture
def cluster(servers):
    yield servers
    for file in servers.orders.iterdir():
        file.unlink()


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """A pipeline with several partitions and shards."""
    source = {"uri": "customers.csv", "partition_size": "60KB"}
    predict = {"uri": "customers.csv", "keep": ["customer_id"]}
    folder = tmp_path_factory.mktemp("pipeline")
    return churn_pipeline(folder, 3000, source=source, shards={"size": "150KB"}, predict=predict, **FAST)


@pytest.fixture(scope="module")
def local(file):
    """The files of each data step, with their checksums, as the default runner makes them."""
    steps = shardline.run(file).steps
    return {name: listed_files(steps[name].uri) for name in DATA_STEPS if name in steps}


@pytest.fixture(scope="module")
def file_with_joins(tmp_path_factory):
    """A pipeline with a lookup, and a window join that takes the shuffle."""
    folder = tmp_path_factory.mktemp("joins")
    joins = {"plan": plans_join(folder), "calls": calls_join(folder)}
    return churn_pipeline(folder, 3000, source={"uri": "customers.csv", "partition_size": "60KB"}, joins=joins)


@pytest.fixture(scope="module")
def joined_locally(file_with_joins):
    return listed_files(shardline.run(file_with_joins, until="join").steps["join"].uri)


def listed_files(uri):
    """The content of an artifact's files. There must be no others than its manifest lists."""
    paths = {file.path for file in Artifact.open(uri).manifest.files}
    present = {str(path.relative_to(uri)) for path in Path(uri).rglob("*") if path.is_file()}
    assert present == paths | {"manifest.json"}
    return {path: Path(uri, path).read_bytes() for path in paths}


def portable(pool_port=runners.POOL_PORT, **options):
    pool = {"environment_type": "EXTERNAL", "environment_config": f"localhost:{pool_port}"}
    return {"runner": "PortableRunner", "options": {"job_endpoint": ENDPOINT} | pool | options}


@contextmanager
def started(network, file, root, beam, until="ingest", **options):
    settings = ["--set", f"root={root}", "--set", f"beam={json.dumps(beam)}"]
    command = network.command(*cli.COMMAND, "run", file, "--json", "--until", until, *settings)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as run:
        try:
            yield run
        finally:
            run.kill()


def finished(run):
    """The files of each data step of a run that succeeds, and what it told the user."""
    output, messages = run.communicate(timeout=PATIENCE)
    assert run.returncode == 0, messages
    steps = json.loads(output)["steps"]
    return {name: listed_files(steps[name]["uri"]) for name in DATA_STEPS if name in steps}, messages


def error_of(run, status):
    """The one line with which a run fails."""
    _, messages = run.communicate(timeout=PATIENCE)
    assert run.returncode == status, messages
    assert "Traceback" not in messages
    last = messages.splitlines()[-1]
    assert last.startswith("error: "), messages
    return last


def wait_for_worker(run, done):
    wait_until(lambda: done.exists() or run.poll() is not None, "a worker", PATIENCE)
    assert run.poll() is None, run.stderr.read()


class TestOnAJobServer:
    def test_the_files_are_those_of_a_local_run(self, cluster, file, local, tmp_path):
        with started(cluster.network, file, tmp_path, portable(), "predict") as run:
            files, messages = finished(run)
        assert files == local
        assert sum(path.startswith("train/") for path in files["transform"]) > 1
        assert "/predictions/" in (cluster.orders / "written.log").read_text()
        assert "Beam" not in messages
        assert "grpc" not in messages.lower()

    def test_joined_rows_are_the_same_when_a_worker_is_killed(self, cluster, file_with_joins, joined_locally, tmp_path):
        kill = cluster.order("kill", r"/joins/calls/")
        with started(cluster.network, file_with_joins, tmp_path, portable(), "join") as run:
            files, _ = finished(run)
        assert kill.exists()
        assert files["join"] == joined_locally
        assert_hot_key_was_shuffled((cluster.orders / "written.log").read_text().splitlines())

    def test_the_files_are_the_same_when_a_worker_is_killed_in_each_step(self, cluster, file, local, tmp_path):
        kills = [
            cluster.order("kill-ingest", r"/ingest/.*/train/part-00002"),
            cluster.order("kill-transform", r"/transform/.*/train/part-00001"),
            cluster.order("kill-predict", r"/predictions/"),
        ]
        with started(cluster.network, file, tmp_path, portable(), "predict") as run:
            files, messages = finished(run)
        assert all(kill.exists() for kill in kills)
        assert files == local
        assert "submitting its unfinished tasks again" in messages
        assert "Traceback" not in messages

    def test_finished_tasks_are_not_redone_after_a_worker_is_lost(self, cluster, file, local, tmp_path):
        kill = cluster.order("kill", r"/results\.json")
        with started(cluster.network, file, tmp_path, portable()) as run:
            files, _ = finished(run)
        assert kill.exists()
        assert files["ingest"] == local["ingest"]
        writes = Counter((cluster.orders / "written.log").read_text().splitlines())
        assert set(writes.values()) == {1}

    def test_an_unexpected_error_of_a_task_is_given_in_one_line(self, cluster, file, tmp_path):
        cluster.order("fail", f"{tmp_path}/ingest/")
        with started(cluster.network, file, tmp_path, portable()) as run:
            error = error_of(run, 1)
        assert error.startswith("error: the Beam job failed: ")
        assert error.endswith("the disk has failed")

    def test_sigterm_cancels_the_job(self, cluster, file, tmp_path):
        held = cluster.order("hold", f"{tmp_path}/ingest/")
        earlier = cluster.jobs()
        with started(cluster.network, file, tmp_path, portable()) as run:
            wait_for_worker(run, held)
            run.terminate()
            assert run.wait(PATIENCE) == 128 + signal.SIGTERM
        jobs = cluster.jobs()
        (job,) = jobs.keys() - earlier.keys()
        assert jobs[job] in ("CANCELLING", "CANCELLED")

    def test_a_job_that_someone_cancels_is_not_submitted_again(self, cluster, file, tmp_path):
        held = cluster.order("hold", f"{tmp_path}/ingest/")
        with started(cluster.network, file, tmp_path, portable()) as run:
            wait_for_worker(run, held)
            cluster.jobs("cancel")
            held.unlink()
            assert "the Beam job ended as CANCELLED" in error_of(run, 1)

    def test_a_worker_of_another_version_is_refused(self, cluster, file, tmp_path):
        package = shutil.copytree(Path(shardline.__file__).parent, tmp_path / "other/shardline")
        (package / "version.py").write_text('__version__ = "0.0.1"\n')
        with (
            cluster.network.worker_pool(OTHER_POOL_PORT, tmp_path / "log", PYTHONPATH=str(package.parent)),
            started(cluster.network, file, tmp_path / "root", portable(OTHER_POOL_PORT)) as run,
        ):
            error = error_of(run, 2)
        assert "a Beam worker runs Shardline 0.0.1 on Python" in error
        assert f"this step Shardline {shardline.__version__}" in error

    def test_a_worker_without_shardline_is_named(self, cluster, file, tmp_path):
        (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['shardline'] = None")
        with (
            cluster.network.worker_pool(OTHER_POOL_PORT, tmp_path / "log", PYTHONPATH=str(tmp_path)),
            started(cluster.network, file, tmp_path / "root", portable(OTHER_POOL_PORT)) as run,
        ):
            assert "Beam's workers lack this version of Shardline" in error_of(run, 2)

    def test_a_worker_that_does_not_see_the_root_is_named(self, cluster, file, tmp_path):
        root = tmp_path / "root"
        root.mkdir()
        with (
            cluster.network.worker_pool(OTHER_POOL_PORT, tmp_path / "log", hidden=root),
            started(cluster.network, file, root, portable(OTHER_POOL_PORT)) as run,
        ):
            assert "put `root` on an object store" in error_of(run, 2)

    def test_a_misspelt_option_is_refused_before_a_job_starts(self, cluster, file, tmp_path):
        right = {"prism": "sdk_worker_parallelism", "flink": "object_reuse", "spark": "storage_level"}[cluster.runner]
        earlier = cluster.jobs()
        with started(cluster.network, file, tmp_path, portable(**{right[:-1]: 1})) as run:
            assert f"did you mean '{right}'?" in error_of(run, 2)
        assert cluster.jobs().keys() == earlier.keys()


class TestWithoutWorkers:
    """On servers of its own, because Prism crashes over this."""

    def test_a_pool_that_is_not_there_is_named(self, cluster, file, tmp_path):
        with started(cluster.network, file, tmp_path, portable(OTHER_POOL_PORT)) as run:
            assert "`beam.options.environment_config`" in error_of(run, 1)


@pytest.mark.parametrize("runner", ["flink", "spark"])
def test_beam_starts_a_job_server_from_a_jar(network, file, local, tmp_path, runner):
    jar = runners.job_server_jar(runner, tmp_path)
    options = {f"{runner}_job_server_jar": str(jar), "job_server_jvm_properties": runners.JVM_FLAGS}
    with started(network, file, tmp_path / "root", {"runner": f"{runner.title()}Runner", "options": options}) as run:
        files, _ = finished(run)
    assert files["ingest"] == local["ingest"]


def test_a_job_server_that_is_not_there_is_named(network, file, tmp_path):
    with started(network, file, tmp_path, portable(job_endpoint="localhost:1", job_server_timeout=1)) as run:
        assert "no Beam job server answered at localhost:1" in error_of(run, 1)


@pytest.mark.parametrize(
    ("runner", "option"),
    [
        ("PrismRunner", "prism_location"),
        ("FlinkRunner", "flink_job_server_jar"),
        ("SparkRunner", "spark_job_server_jar"),
    ],
)
def test_a_job_server_that_cannot_be_started_is_named(network, file, tmp_path, runner, option):
    with started(network, file, tmp_path, {"runner": runner, "options": {option: str(tmp_path / "absent")}}) as run:
        error = error_of(run, 1)
    assert f"{runner} could not start a job server" in error
    assert f"`beam.options.{option}`" in error


class TestOnPrismRunner:
    """Beam starts Prism itself, and the workers are threads of the step."""

    @pytest.fixture
    def variables(self):
        return os.environ | {"PATH": f"{runners.prism().parent}{os.pathsep}{os.environ['PATH']}"}

    def test_the_files_are_those_of_a_local_run(self, network, file, local, tmp_path, variables):
        with started(network, file, tmp_path, {"runner": "PrismRunner"}, "predict", env=variables) as run:
            files, _ = finished(run)
        assert files == local

    def test_a_job_may_outlast_the_job_servers_timeout(self, network, file, local, tmp_path, variables):
        (tmp_path / "hold.order").write_text("/ingest/")
        variables |= {"PYTHONPATH": str(SUPPORT / "worker_hook"), "WORKER_ORDERS": str(tmp_path)}
        beam = {"runner": "PrismRunner", "options": {"job_server_timeout": 5}}
        with started(network, file, tmp_path / "root", beam, env=variables) as run:
            wait_for_worker(run, tmp_path / "hold.done")
            time.sleep(6)
            (tmp_path / "hold.done").unlink()
            files, _ = finished(run)
        assert files["ingest"] == local["ingest"]

    def test_a_bad_row_is_reported_as_by_a_local_run(self, network, tmp_path, variables):
        file = churn_pipeline(tmp_path, 300)
        with open(tmp_path / "customers.csv", "a") as source:
            source.write("too,short\n")
        expected = cli.shardline("run", file, status=2).stderr.splitlines()[-1]
        with started(network, file, tmp_path / "root", {"runner": "PrismRunner"}, env=variables) as run:
            assert error_of(run, 2) == expected

    def test_tensorflow_transform_analyses_on_it(self, network, tmp_path, variables):
        (tmp_path / "module.py").write_text(MODULE)
        file = churn_pipeline(tmp_path, 300, features={"module": "module.py"}, export=["savedmodel"])
        with started(network, file, tmp_path / "root", {"runner": "PrismRunner"}, "transform", env=variables) as run:
            files, messages = finished(run)
        assert "in this process" not in messages
        expected = listed_files(cli.run_steps(file, "--until", "transform")["transform"]["uri"])
        shards = [path for path in expected if path.startswith("train/")]
        assert shards
        assert all(files["transform"][path] == expected[path] for path in shards)

    def test_sigterm_leaves_no_server(self, network, file, tmp_path, variables):
        (tmp_path / "hold.order").write_text("/ingest/")
        variables |= {"PYTHONPATH": str(SUPPORT / "worker_hook"), "WORKER_ORDERS": str(tmp_path)}
        with started(network, file, tmp_path / "root", {"runner": "PrismRunner"}, env=variables) as run:
            wait_for_worker(run, tmp_path / "hold.done")
            (server,) = [child for child in psutil.Process(run.pid).children() if child.name() == "prism"]
            run.terminate()
            assert run.wait(PATIENCE) == 128 + signal.SIGTERM
        assert not server.is_running()
