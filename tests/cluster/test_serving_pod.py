"""The pod of the InferenceService that runs `shardline serve`. KServe's controller is not needed to start it."""

import json

import fsspec
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import yaml
from support.cluster import eventually, new_namespace
from support.data import customers
from support.nightly import new_job

import shardline

MODULES = """
import importlib.util, json, os
names = ["apache_beam", "lightgbm", "onnxruntime", "tensorflow", "torch"]
print(json.dumps([os.getuid(), [name for name in names if importlib.util.find_spec(name)]]))
"""


@pytest.fixture(scope="module")
def cluster(images, s3_variables):
    with new_namespace("base", images, s3_variables) as space:
        yield space


@pytest.fixture(scope="module")
def job(cluster, images, bucket, tmp_path_factory):
    """A job with a derived column and a join, which has published once."""
    with fsspec.open(f"{bucket}/plans.csv", "w") as file:
        file.write("plan,price\nbasic,5\npro,20\n")
    job = new_job(
        tmp_path_factory.mktemp("job"),
        source={"uri": "customers.csv", "derive": {"decades": "age // 10", "month": "month(joined)"}},
        joins={"tariff": {"source": f"{bucket}/plans.csv", "key": "plan"}},
        publish={"uri": f"{bucket}/models", "server": "shardline"},
        resources={**images, "secrets": cluster.secrets, "steps": {"serve": {"memory": "512Mi"}}},
        gates={"enforce": False},
    )
    job.run()
    return job


@pytest.fixture(scope="module")
def pod(cluster, bucket, job):
    with fsspec.open(f"{bucket}/models/churn/inferenceservice.yaml") as file:
        service = yaml.safe_load(file)
    cluster.put("Pod", "churn", spec=service["spec"]["predictor"])
    cluster.kubectl("wait", "pod/churn", "--for=condition=Ready", "--timeout=300s")
    return f"/api/v1/namespaces/{cluster.name}/pods/churn:8080/proxy"


def test_the_image_has_no_library_for_training_and_does_not_run_as_root(cluster, pod):
    assert json.loads(cluster.kubectl("exec", "churn", "--", "python", "-c", MODULES)) == [10001, ["onnxruntime"]]


def test_the_pod_equals_predict_and_follows_a_new_version_and_a_rollback(cluster, bucket, job, pod, tmp_path):
    batch = customers(50, seed=9)
    pyarrow.csv.write_csv(batch, tmp_path / "batch.csv")
    body = json.dumps({"rows": batch.to_pylist()}, default=str)

    def assert_serves(version):
        eventually(lambda: served_versions() == [version], f"version {version}")
        scores = tmp_path / f"{version}.parquet"
        shardline.predict(f"{bucket}/models/churn/{version}", tmp_path / "batch.csv", scores)
        answer = json.loads(cluster.kubectl("create", "--raw", f"{pod}/predict", "--filename", "-", input=body))
        served = [prediction["probabilities"] for prediction in answer["predictions"]]
        np.testing.assert_allclose(served, pq.read_table(scores)["probabilities"].to_pylist(), atol=1e-7)

    def served_versions():
        return [served["version"] for served in json.loads(cluster.kubectl("get", "--raw", f"{pod}/"))["versions"]]

    assert_serves("1")
    job.run(customers(seed=1))
    assert_serves("2")
    shardline.rollback(job.file)
    assert_serves("3")
    [status] = cluster.get("pods")[0]["status"]["containerStatuses"]
    assert status["restartCount"] == 0
