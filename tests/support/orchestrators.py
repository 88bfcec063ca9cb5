"""A private Airflow, and what the tests of both orchestrators share."""

import json
import os
import runpy
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import fsspec

from shardline.orchestration.kubeflow import task
from shardline.steps.table import STEPS

REPOSITORY = Path(__file__).parents[2]
# Another environment's Python tries another Airflow. The small install is enough for steps that run in pods.
AIRFLOW_PYTHON = os.environ.get("SHARDLINE_TEST_AIRFLOW_PYTHON", sys.executable)
# Each piece means something to a shell, Kubernetes, Jinja, YAML or SQL.
AWKWARD = """it's "quoted" $(HOME) $(echo no) $$ ${HOME} `id` {{ ds }} {% raw %} \\n; -- größer: #1\nnext line"""

# `airflow dags test` always makes a logical date up, and takes seconds to start; this runs several DAGs, as it does.
_RUN_DAGS = """
import json, runpy, sys, pendulum
dags = {value.dag_id: value for value in runpy.run_path(sys.argv[1]).values() if type(value).__name__ == "DAG"}
for dag_id, date, conf in json.loads(sys.argv[2]):
    dags[dag_id].test(logical_date=date and pendulum.parse(date), run_conf=conf)
"""


class Airflow:
    def __init__(self, home, dags, database=True):
        """Without a database, which takes seconds to make, it can parse DAGs but not run them."""
        self.home = home
        self.variables = {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        }
        if database:
            self.command("db", "migrate")

    def command(self, *arguments, **variables):
        return self.python("-m", "airflow", *arguments, **variables)

    def run(self, file, *runs, **variables):
        """Run a file's DAGs, each given as its id, its logical date or None, and its conf. Returns the log."""
        return self.python("-c", _RUN_DAGS, file, json.dumps(runs), **variables)

    def python(self, *arguments, **variables):
        done = subprocess.run(
            [AIRFLOW_PYTHON, *map(str, arguments)],
            env=os.environ | self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        with open(self.home / "output.log", "a") as log:
            log.write(done.stdout)
        assert done.returncode == 0, done.stdout[-8000:]
        return done.stdout

    def query(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql, values).fetchall()

    def tasks(self, dag_id):
        """The state and the number of tries of each task in the DAG's last run."""
        rows = self.query(f"select task_id, state, try_number from task_instance {_LAST_RUN}", dag_id)
        return {task: (state, tries) for task, state, tries in rows}

    def results(self, dag_id):
        rows = self.query(f"select task_id, value from xcom {_LAST_RUN} and key = 'result'", dag_id)
        return {task: json.loads(value) for task, value in rows}

    def record_lineage(self):
        """Turn OpenLineage's listener on. With no transport, as in all other tests, the provider does nothing."""
        transport = {"type": "file", "log_file_path": str(self.home / "lineage.jsonl"), "append": True}
        self.variables["AIRFLOW__OPENLINEAGE__TRANSPORT"] = json.dumps(transport)
        self.variables["AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT"] = "300"

    def lineage(self, job, event_type="COMPLETE"):
        """The events of a job, which is DAG.TASK, the oldest first."""
        events = [json.loads(line) for line in (self.home / "lineage.jsonl").read_text().splitlines()]
        return [event for event in events if event["job"]["name"] == job and event["eventType"] == event_type]

    def stored(self):
        """All that Airflow keeps: rendered templates, XComs, serialized DAGs and log files."""
        return b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())


_LAST_RUN = "where (dag_id, run_id) = (select dag_id, run_id from dag_run where dag_id = ? order by id desc limit 1)"


def aws_connection(variables):
    """An Airflow connection, as JSON, with what the usual variables hold."""
    extra = {"endpoint_url": variables["AWS_ENDPOINT_URL"], "region_name": "us-east-1"}
    login, password = variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
    return json.dumps({"conn_type": "aws", "login": login, "password": password, "extra": extra})


def example(name):
    return runpy.run_path(str(REPOSITORY / "pipelines/kubeflow" / name))


@contextmanager
def kfp_runner(folder):
    """KFP's own local runner, with a process in place of each container."""
    from kfp import local
    from kfp.local import config, docker_task_handler, status

    def run(handler):
        environment = os.environ | handler.env_vars | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        failed = subprocess.run(handler.full_command, env=environment).returncode
        return status.Status.FAILURE if failed else status.Status.SUCCESS

    with mock.patch.object(docker_task_handler.DockerTaskHandler, "run", run):
        local.init(local.DockerRunner(), pipeline_root=str(folder))
        try:
            yield
        finally:
            config.LocalExecutionConfig.instance = None


def run_kfp_task(step, folder, inputs={}, **values):
    """Run a step as KFP's launcher would. Returns its output parameters."""
    outputs = {
        "artifacts": {name: {"artifacts": [{"uri": f"{folder}/{name}"}]} for name in ("dataset", "metrics", "report")},
        "parameters": {name: {"outputFile": f"{folder}/{name}"} for name in ("uri", "verdict")},
        "outputFile": f"{folder}/output.json",
    }
    artifacts = {name: {"artifacts": [{"uri": str(uri)}]} for name, uri in inputs.items()}
    request = {"inputs": {"parameterValues": {"run_id": "one", **values}, "artifacts": artifacts}, "outputs": outputs}
    task.run(STEPS[step], json.dumps(request))
    return json.loads((folder / "output.json").read_text())["parameterValues"]


def manifest(uri):
    with fsspec.open(f"{uri}/manifest.json") as file:
        return json.load(file)


def shards(uri):
    """The bytes of each shard in an artifact."""
    store, folder = fsspec.url_to_fs(uri, use_listings_cache=False)
    found = {path.removeprefix(folder): store.cat_file(path) for path in store.find(folder) if "/part-" in path}
    assert found
    return found
