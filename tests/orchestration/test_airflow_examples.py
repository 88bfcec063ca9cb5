"""The DAGs under dags/, run by Airflow itself."""

import json
import runpy

import fsspec
import onnxruntime
import pyarrow.compute as pc
import pyarrow.dataset
import pytest
from support.data import write_csv
from support.orchestrators import REPOSITORY, Airflow, flights, manifest
from support.stores import s3_bucket

pytestmark = pytest.mark.slow

DAGS = REPOSITORY / "dags"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"), DAGS)


@pytest.fixture(scope="module")
def conf(minio_server, tmp_path_factory):
    """A source and a root on S3."""
    with s3_bucket(minio_server) as bucket:
        source = write_csv(flights(), tmp_path_factory.mktemp("data") / "flights.csv")
        fsspec.filesystem("s3").put_file(source, f"{bucket}/flights.csv")
        yield {"source": f"{bucket}/flights.csv", "root": f"{bucket}/root"}


@pytest.fixture(scope="module")
def trained(airflow, conf):
    airflow.command("dags", "test", "flights_manual", "--conf", json.dumps(conf | {"epochs": 2}))
    return airflow.results("flights_manual")


def test_the_provider_is_registered(airflow):
    assert '"package_name": "shardline"' in airflow.command("providers", "list", "--output", "json")


def test_the_manual_dag_trains_and_exports_with_no_date_given(trained, conf):
    assert sum(trained["ingest"]["rows"].values()) == 1200
    assert all(result["uri"].startswith(conf["root"]) for result in trained.values())
    assert manifest(trained["train"]["uri"])["settings"]["train"]["epochs"] == 2
    model = onnxruntime.InferenceSession(fsspec.filesystem("s3").cat_file(f"{trained['export']['uri']}/model.onnx"))
    assert "dep_delay" in [input.name for input in model.get_inputs()]


def test_the_model_is_announced_after_its_evaluation(airflow, trained):
    [(task, extra)] = airflow.query(
        "select source_task_id, extra from asset_event where source_dag_id = ?", "flights_manual"
    )
    assert task == "evaluate"
    assert json.loads(extra) == {"uri": trained["export"]["uri"], "metrics": trained["evaluate"]["metrics"]}


def test_the_consumer_scores_with_the_announced_model(airflow, trained, conf):
    airflow.run(DAGS / "flights_scoring.py", ["flights_scoring", None, conf])
    uri = airflow.results("flights_scoring")["predict"]["uri"]
    assert manifest(uri)["inputs"]["export"]["uri"] == trained["export"]["uri"]
    scored = pyarrow.dataset.dataset(f"{uri[5:]}/predictions", filesystem=fsspec.filesystem("s3")).to_table()
    assert scored["flight"].to_pylist() == flights().filter(pc.field("month") == 12)["flight"].to_pylist()


def test_the_nightly_dag_trains_and_exports_up_to_its_logical_date(airflow, tmp_path):
    runpy.run_path(str(REPOSITORY / "pipelines/warehouse_data.py"))["make"](tmp_path / "warehouse.duckdb")
    # A later start than the DAG's 90 days, to save time.
    conf = {"source": f"duckdb:///{tmp_path}/warehouse.duckdb", "root": str(tmp_path), "start": "2026-02-25"}
    airflow.command("dags", "test", "returns_nightly", "2026-03-01T02:00:00Z", "--conf", json.dumps(conf))
    results = airflow.results("returns_nightly")
    assert manifest(results["ingest"]["uri"])["details"]["params"] == {"start": "2026-02-25", "end": "2026-03-01"}
    assert sum(results["ingest"]["rows"].values()) == 4 * 300
    assert onnxruntime.InferenceSession(f"{results['export']['uri']}/model.onnx").get_outputs()
