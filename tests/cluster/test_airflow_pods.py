"""A DAG whose steps are real pods, with its root on S3."""

import json
import os

import fsspec
import pytest
from support import cli
from support.data import churn_pipeline
from support.orchestrators import AWKWARD, Airflow, aws_connection, manifest, shards
from support.programs import wait_until

from shardline.spec.secrets import PASSWORD_VARIABLE

DAGS = """
import os
from pathlib import Path
import airflow, shardline
from shardline.orchestration.airflow import pipeline_dag

file = Path(__file__).with_name("pipeline.yaml")
pod = {"namespace": os.environ["NAMESPACE"], "in_cluster": False, "image_pull_policy": "IfNotPresent"}
common = {"pods": True, "connections": ["store"], "operator_args": pod | {"on_finish_action": "keep_pod"}}
churn = pipeline_dag(file, **common)
database = {"uri": "duckdb:////absent.duckdb", "table": "orders", "password": {"kubernetes_secret": "warehouse"}}
wrong = pipeline_dag(shardline.load(file, set={"source": database}), dag_id="wrong", until="ingest", **common)
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory, images, bucket, core, namespace):
    folder = tmp_path_factory.mktemp("dags")
    source = {"uri": "customers.csv", "where": ":note <> ''"}
    steps = {"train": {"cpu": "200m", "memory": "3Gi", "service_account": "trainer"}}
    resources = images | {"env": {"AWS_EC2_METADATA_DISABLED": "true"}, "steps": steps}
    resources["secret_files"] = {"/var/secrets/warehouse": "warehouse"}
    file = churn_pipeline(folder, source=source, params={"note": "a"}, resources=resources, publish=f"{bucket}/models")
    fsspec.filesystem("s3").put_file(folder / "customers.csv", f"{bucket}/customers.csv")
    core.create_namespaced_secret(namespace, {"metadata": {"name": "warehouse"}, "stringData": {"password": "x"}})
    core.create_namespaced_service_account(namespace, {"metadata": {"name": "trainer"}})
    wait_until(lambda: len(core.list_namespaced_service_account(namespace).items) == 2, "the default account")
    (folder / "dags.py").write_text(DAGS)
    return file


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, file, s3_variables, namespace):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), file.parent)
    kubernetes = {"conn_type": "kubernetes", "extra": {"kube_config_path": os.environ.get("KUBECONFIG")}}
    airflow.variables |= {
        "NAMESPACE": namespace,
        "AIRFLOW_CONN_STORE": aws_connection(s3_variables),
        "AIRFLOW_CONN_KUBERNETES_DEFAULT": json.dumps(kubernetes),
    }
    return airflow


@pytest.fixture(scope="module")
def results(airflow, bucket):
    # The root is in each pod's arguments, where Kubernetes would expand this.
    conf = {"source": f"{bucket}/customers.csv", "root": f"{bucket}/$(AWS_ENDPOINT_URL)$$", "note": AWKWARD}
    airflow.command("dags", "test", "churn", "--conf", json.dumps(conf))
    return airflow.results("churn")


def test_the_pods_give_the_shards_of_a_local_run(results, airflow, file):
    assert set(airflow.tasks("churn").values()) == {("success", 1)}
    here = cli.run_steps(file, "--until", "transform", "--set", "publish=null")
    assert shards(results["transform"]["uri"]) == shards(here["transform"]["uri"])
    assert results["evaluate"]["metrics"]["auc"] > 0.8
    assert fsspec.filesystem("s3").exists(f"{results['publish']['model']}/saved_model.pb")


def test_awkward_text_arrives_as_it_was(results, bucket):
    assert manifest(results["ingest"]["uri"])["details"]["params"] == {"note": AWKWARD}
    assert results["export"]["uri"].startswith(f"{bucket}/$(AWS_ENDPOINT_URL)$$/export/")


def test_each_pod_has_its_resources_and_no_secret_is_left_or_shown(results, airflow, core, namespace, s3_variables):
    listed = core.list_namespaced_pod(namespace, label_selector="dag_id=churn").items
    pods = {pod.metadata.labels["task_id"]: pod.spec for pod in listed}
    assert "shardline-data:" in pods["transform"].containers[0].image
    assert pods["train"].service_account_name == "trainer"
    assert pods["train"].containers[0].resources.requests == {"cpu": "200m", "memory": "3Gi"}
    key = s3_variables["AWS_SECRET_ACCESS_KEY"]
    assert key not in str(listed)
    assert key.encode() not in airflow.stored()
    assert [secret.metadata.name for secret in core.list_namespaced_secret(namespace).items] == ["warehouse"]


def test_wrong_input_fails_without_a_retry_and_the_pod_had_its_password(airflow, file, bucket, core, namespace):
    log = airflow.run(file.with_name("dags.py"), ["wrong", None, {"root": bucket}])
    assert airflow.tasks("wrong") == {"ingest": ("failed", 1)}
    assert "ingest ended with status 2: source." in log
    [pod] = core.list_namespaced_pod(namespace, label_selector="dag_id=wrong").items
    [password] = [
        each.value_from.secret_key_ref for each in pod.spec.containers[0].env if each.name == PASSWORD_VARIABLE
    ]
    assert (password.name, password.key) == ("warehouse", "password")
