"""Airflow's own scheduler starts the steps as pods, under the role in infra/kubernetes/airflow. Needs `kubectl`."""

import json
import os
import signal
import subprocess
from datetime import UTC, date, datetime, timedelta

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from support.data import FAST, churn_pipeline, customers, replaced
from support.orchestrators import REPOSITORY, Airflow, aws_connection, manifest
from support.scheduler import poll, scheduling, wait_for

import shardline

FIRST_DAY = date(2025, 1, 1)
# Each day has one row more than the day before, so a window's count tells where it lay.
ROWS_BY_DAY = {FIRST_DAY + timedelta(day): 20 + day for day in range(45)}
NIGHTS = [date(2025, 2, day) for day in (10, 11, 12)]

DAGS = """
import os
from datetime import UTC, datetime
from pathlib import Path
from airflow.sdk import DAG
import shardline
from shardline.orchestration.airflow import StepPodOperator, pipeline_dag

file = Path(__file__).with_name("pipeline.yaml")
pod = {"namespace": os.environ["NAMESPACE"], "startup_check_interval_seconds": 1}

# With an end in the past, the scheduler adds no night of its own.
dates = {"start_date": datetime(2025, 2, 1, tzinfo=UTC), "end_date": datetime(2025, 2, 14, tzinfo=UTC)}
nightly = pipeline_dag(
    file, schedule="0 2 * * *", window="30d", pods=True, connections=["store"], operator_args=pod, **dates
)

def ingest(name, resources={}, **arguments):
    pipeline = shardline.load(file, set={f"resources.{key}": value for key, value in resources.items()})
    arguments = pod | {"connections": ["store"], "retries": 1} | arguments
    StepPodOperator(task_id=name, step="ingest", pipeline=pipeline, **arguments)

with DAG("held") as held:
    variables = {"PYTHONPATH": "/hold", "RELEASE": os.environ["BUCKET"] + "/release/{{ run_id }}"}
    ingest("ingest", {"secret_files": {"/hold": "hold"}}, env_vars=variables)

with DAG("lacking") as lacking:
    ingest("secret", {"secrets": {"absent-secret": ["TOKEN"]}})
    ingest("key", {"secrets": {"hold": ["ABSENT_KEY"]}})
    ingest("secret_file", {"secret_files": {"/keys": "absent-files"}})
    ingest("claim", {"volumes": {"/data": "absent-claim"}, "pull_secrets": ["hold"]})
    ingest("account", {"service_account": "absent-account"})
    ingest("image", {"image": "localhost/absent-image:1"}, image_pull_policy="Never")
    ingest("registry", {"image": "localhost/absent-image:1"}, retries=0)
    ingest("namespace", namespace="absent-namespace")
    ingest("namespace_as_admin", namespace="absent-namespace", kubernetes_conn_id="admin")
    ingest("permission", kubernetes_conn_id="launcher")
    ingest("cluster", kubernetes_conn_id="nowhere")
    on_gpus = {"workers": 2, "gpus_per_worker": 32, "kubernetes": {"shared_memory": "2Gi"}}
    StepPodOperator(
        task_id="gpu",
        step="train",
        pipeline=shardline.load(file, set={"train": on_gpus}),
        inputs={"transform": "s3://never/read"},
        pod_template_dict={"metadata": {}, "spec": {"containers": [], "tolerations": [{"key": "spot"}]}},
        schedule_timeout_seconds=15,
        on_finish_action="keep_pod",
        **pod,
    )
"""
# Python runs this before the step, which so stands still until the test lets it go.
HOLD = """
import os, signal, time, fsspec
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
while not fsspec.filesystem("s3", use_listings_cache=False).exists(os.environ["RELEASE"]):
    time.sleep(1)
"""


def kubectl(*arguments):
    return subprocess.check_output(["kubectl", *map(str, arguments)], text=True)


def kubeconfig(folder, namespace, account):
    """Write a kubeconfig that has a service account's rights and no others. Returns its path."""
    config = json.loads(kubectl("config", "view", "--minify", "--flatten", "--output=json"))
    token = kubectl("create", "token", account, "--namespace", namespace, "--duration=4h")
    config["users"][0]["user"] = {"token": token.strip()}
    (folder / account).write_text(json.dumps(config))
    return str(folder / account)


def connection(kubeconfig_path):
    return json.dumps({"conn_type": "kubernetes", "extra": {"kube_config_path": kubeconfig_path}})


@pytest.fixture(scope="module")
def connections(tmp_path_factory, core, namespace):
    """Apply the overlay. Gives the variables by which Airflow finds the cluster."""
    folder = tmp_path_factory.mktemp("overlay")
    overlay = os.path.relpath(REPOSITORY / "infra/kubernetes/airflow", folder)
    (folder / "kustomization.yaml").write_text(json.dumps({"namespace": namespace, "resources": [overlay]}))
    kubectl("apply", "--kustomize", folder)
    core.create_namespaced_secret(namespace, {"metadata": {"name": "hold"}, "stringData": {"sitecustomize.py": HOLD}})
    own = kubeconfig(folder, namespace, "shardline-airflow")
    return {
        "KUBECONFIG": own,
        "AIRFLOW_CONN_KUBERNETES_DEFAULT": connection(own),
        "AIRFLOW_CONN_LAUNCHER": connection(kubeconfig(folder, namespace, "shardline")),
        "AIRFLOW_CONN_ADMIN": connection(os.environ.get("KUBECONFIG", os.path.expanduser("~/.kube/config"))),
        "AIRFLOW_CONN_NOWHERE": connection(str(folder / "absent")),
    }


@pytest.fixture(scope="module")
def file(tmp_path_factory, images, bucket):
    days = np.repeat(list(ROWS_BY_DAY), list(ROWS_BY_DAY.values()))
    table = replaced(customers(len(days)), "joined", pa.array(days, pa.date32()))
    with fsspec.open(f"{bucket}/customers.parquet", "wb") as stream:
        pq.write_table(table, stream)
    window = "joined >= cast(:start as date) and joined < cast(:end as date)"
    folder = tmp_path_factory.mktemp("dags")
    (folder / "dags.py").write_text(DAGS)
    return churn_pipeline(
        folder,
        **FAST,
        params={"start": "2025-01-01", "end": "2025-01-31"},
        source={"uri": f"{bucket}/customers.parquet", "where": window},
        features={"exclude": ["tier", "spend", "joined"]},
        split={"key": "customer_id"},
        gates={"tolerance": 1},
        root=f"{bucket}/root",
        publish=f"{bucket}/models",
        resources=images | {"service_account": "shardline", "env": {"AWS_EC2_METADATA_DISABLED": "true"}},
    )


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, file, connections, s3_variables, namespace, bucket):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), file.parent)
    variables = {
        "NAMESPACE": namespace,
        "BUCKET": bucket,
        "AIRFLOW_CONN_STORE": aws_connection(s3_variables),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "600",
    }
    with scheduling(airflow, **variables, **connections):
        wait_for(airflow, "select 1 from serialized_dag limit 1 offset 2")
        yield airflow


def call(airflow, method, path, body):
    """What a click in Airflow's UI sends."""
    server = airflow.variables["AIRFLOW__API__BASE_URL"]
    token = requests.get(f"{server}/auth/token", timeout=600).json()["access_token"]
    headers = {"Authorization": f"Bearer {token}"}
    requests.request(method, f"{server}/api/v2/{path}", json=body, headers=headers, timeout=600).raise_for_status()


def trigger(airflow, dag_id, run_id):
    call(airflow, "POST", f"dags/{dag_id}/dagRuns", {"dag_run_id": run_id, "logical_date": None})


def outcome(airflow, run_id):
    """Wait for a run's end. Returns the state and the number of tries of each task."""
    wait_for(airflow, "select 1 from dag_run where run_id = ? and state in ('success', 'failed')", run_id)
    rows = airflow.query("select task_id, state, try_number from task_instance where run_id = ?", run_id)
    return {task: (state, tries) for task, state, tries in rows}


def failure(airflow, run_id, task):
    """The message of the exception that ended a task's first try."""
    [log] = airflow.home.glob(f"logs/*/run_id={run_id}/task_id={task}/attempt=1.log")
    records = [json.loads(line) for line in log.read_text().splitlines()]
    return [record["error_detail"] for record in records if "error_detail" in record][-1][0]["exc_value"]


def backfill(airflow, first, last):
    """Start the nights from `first` to `last` as the docs say to. Returns their runs' ids, in order."""
    poll(lambda: not airflow.query("select 1 from backfill where completed_at is null"), "the last backfill's end")
    # Airflow names a run by the start of its interval, which is the night before.
    start, end = (datetime(night.year, night.month, night.day, 2, tzinfo=UTC) - timedelta(1) for night in (first, last))
    dates = ["--from-date", start.isoformat(), "--to-date", end.isoformat()]
    airflow.command("backfill", "create", "--dag-id", "churn", *dates, "--max-active-runs", "1")
    latest = "select run_id from dag_run where backfill_id = (select max(id) from backfill) order by logical_date"
    return [run_id for (run_id,) in airflow.query(latest)]


def result(airflow, run_id, task):
    [(value,)] = airflow.query(
        "select value from xcom where key = 'result' and run_id = ? and task_id = ?", run_id, task
    )
    return json.loads(value)


@pytest.fixture
def nothing_left(core, namespace):
    """A function that waits until the namespace has no pod or Secret but those that these tests keep."""

    def is_empty():
        secrets = [secret.metadata.name for secret in core.list_namespaced_secret(namespace).items]
        pods = core.list_namespaced_pod(namespace, label_selector="task_id!=gpu").items
        return secrets == ["hold"] and not pods

    return lambda: poll(is_empty, "the pods and Secrets to go")


@pytest.fixture
def hold(airflow, core, namespace):
    """A function that starts a run whose step stands still, and returns its pod's name."""

    def start(run_id):
        trigger(airflow, "held", run_id)
        selectors = {"label_selector": f"run_id={run_id}", "field_selector": "status.phase=Running"}
        [pod] = poll(lambda: core.list_namespaced_pod(namespace, **selectors).items, "the held pod")
        return pod.metadata.name

    return start


def release(bucket, run_id):
    fsspec.filesystem("s3").touch(f"{bucket}/release/{run_id}")


@pytest.fixture(scope="module")
def lacking(airflow):
    trigger(airflow, "lacking", "lacking")
    return outcome(airflow, "lacking")


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("secret", ["absent-secret", "create"]),
        ("key", ["ABSENT_KEY", "hold"]),
        ("secret_file", ["absent-files", "create"]),
        ("claim", ["absent-claim", "create"]),
        ("account", ["no service account 'absent-account'", "`resources.service_account`"]),
        ("image", ["localhost/absent-image:1", "push"]),
        ("registry", ["localhost/absent-image:1", "push"]),
        ("gpu", ["nvidia.com/gpu", "schedule_timeout_seconds"]),
        ("namespace", ["'absent-namespace'", "does not exist", "infra/kubernetes/airflow"]),
        ("namespace_as_admin", ["no namespace 'absent-namespace'", "infra/kubernetes/airflow"]),
        ("permission", ["may not create pods, delete pods, create secrets", "infra/kubernetes/airflow"]),
        ("cluster", ["no Kubernetes cluster", "'nowhere'"]),
    ],
)
def test_what_the_cluster_lacks_is_named_in_one_line_with_no_retry(airflow, lacking, task, words):
    assert lacking[task] == ("failed", 1)
    [line] = failure(airflow, "lacking", task).splitlines()
    assert [word for word in words if word not in line] == [], line


def test_a_pod_with_gpus_tolerates_their_taint_and_has_shared_memory(lacking, core, namespace):
    [pod] = core.list_namespaced_pod(namespace, label_selector="task_id=gpu").items
    [container] = pod.spec.containers
    assert container.resources.limits["nvidia.com/gpu"] == "64"
    assert {"nvidia.com/gpu", "spot"} <= {toleration.key for toleration in pod.spec.tolerations}
    [name] = [mount.name for mount in container.volume_mounts if mount.mount_path == "/dev/shm"]
    [memory] = [volume.empty_dir for volume in pod.spec.volumes if volume.name == name]
    assert (memory.medium, memory.size_limit) == ("Memory", "2Gi")


def test_pods_that_never_started_are_removed(lacking, nothing_left):
    assert nothing_left()


def test_a_step_whose_pod_is_deleted_is_tried_again(airflow, hold, core, namespace, bucket, nothing_left):
    core.delete_namespaced_pod(hold("deleted"), namespace, grace_period_seconds=0)
    wait_for(airflow, "select 1 from task_instance where run_id = 'deleted' and (try_number = 2 or state = 'failed')")
    release(bucket, "deleted")
    assert outcome(airflow, "deleted") == {"ingest": ("success", 2)}
    assert failure(airflow, "deleted", "ingest") == "the pod of ingest went away before it had finished"
    assert nothing_left()


def test_a_task_whose_process_dies_reattaches_to_its_pod(airflow, hold, bucket, nothing_left):
    pod = hold("crashed")
    pod_name = "select value from xcom where run_id = 'crashed' and key = 'pod_name'"
    wait_for(airflow, pod_name)
    [(pid,)] = airflow.query("select pid from task_instance where run_id = 'crashed'")
    os.kill(pid, signal.SIGKILL)
    poll(lambda: "Found matching pod" in second_log(airflow, "crashed"), "the second try")
    release(bucket, "crashed")
    assert outcome(airflow, "crashed") == {"ingest": ("success", 2)}
    assert json.loads(airflow.query(pod_name)[0][0]) == pod
    assert nothing_left()


def second_log(airflow, run_id):
    return "".join(log.read_text() for log in airflow.home.glob(f"logs/*/run_id={run_id}/*/attempt=2.log"))


def test_a_run_that_is_marked_as_failed_takes_its_pod_and_secret_with_it(airflow, hold, nothing_left):
    hold("stopped")
    call(airflow, "PATCH", "dags/held/dagRuns/stopped", {"state": "failed"})
    assert nothing_left()
    assert outcome(airflow, "stopped") == {"ingest": ("failed", 1)}


@pytest.fixture(scope="module")
def nights(airflow):
    """The runs of a backfill of three nights, once they are over."""
    run_ids = backfill(airflow, NIGHTS[0], NIGHTS[-1])
    assert len(run_ids) == 3
    for run_id in run_ids:
        tasks = outcome(airflow, run_id)
        assert {state for state, _ in tasks.values()} == {"success"}, tasks
    return run_ids


def test_each_night_of_a_backfill_reads_its_own_thirty_days(airflow, nights):
    for run_id, end in zip(nights, NIGHTS, strict=True):
        start = end - timedelta(30)
        ingest = result(airflow, run_id, "ingest")
        assert manifest(ingest["uri"])["details"]["params"] == {"start": str(start), "end": str(end)}
        assert sum(ingest["rows"].values()) == sum(rows for day, rows in ROWS_BY_DAY.items() if start <= day < end)


def test_the_nights_are_published_in_order_and_each_is_compared_with_the_last(airflow, nights):
    assert [result(airflow, run_id, "publish")["version"] for run_id in nights] == [1, 2, 3]
    verdicts = [manifest(result(airflow, run_id, "evaluate")["uri"]) for run_id in nights[1:]]
    assert [verdict["details"]["published"]["version"] for verdict in verdicts] == [1, 2]


def test_a_backfill_of_an_earlier_night_leaves_the_served_model(airflow, nights, file):
    earlier = NIGHTS[0] - timedelta(1)
    [run_id] = backfill(airflow, earlier, earlier)
    assert outcome(airflow, run_id)["publish"] == ("failed", 1)
    refusal = failure(airflow, run_id, "publish")
    assert f"this model's data ends at {earlier}, before that of version 3 ({NIGHTS[-1]})" in refusal
    assert 'the conf {"accept": "model"}' in refusal
    assert [version.number for version in shardline.versions(file)] == [3, 2, 1]


def test_the_nights_leave_no_pod_and_no_secret_anywhere(airflow, nights, nothing_left, s3_variables):
    assert nothing_left()
    assert s3_variables["AWS_SECRET_ACCESS_KEY"].encode() not in airflow.stored()
