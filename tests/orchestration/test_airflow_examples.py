"""The DAGs under dags/, run by Airflow itself."""

import json
import runpy
import shutil

import fsspec
import onnxruntime
import pyarrow.compute as pc
import pyarrow.dataset
import pytest
from support.flights import write_tables
from support.orchestrators import REPOSITORY, Airflow, manifest
from support.stores import s3_bucket

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the DAGs and their pipeline files, with no data."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("dags", "pipelines"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("data", ".shardline"))
    return folder


@pytest.fixture(scope="module")
def flights(checkout):
    return write_tables(checkout / "pipelines/data")


@pytest.fixture(scope="module")
def airflow(checkout, tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"), checkout / "dags")


@pytest.fixture(scope="module")
def conf(minio_server, checkout, flights):
    """A source and a root on S3."""
    with s3_bucket(minio_server) as bucket:
        source = str(checkout / "pipelines/data/flights.csv")
        fsspec.filesystem("s3").put_file(source, f"{bucket}/flights.csv")
        yield {"source": f"{bucket}/flights.csv", "root": f"{bucket}/root"}


@pytest.fixture(scope="module")
def trained(airflow, conf):
    airflow.command("dags", "test", "flights_manual", "--conf", json.dumps(conf | {"start": "2013-06-01"}))
    return airflow.results("flights_manual")


def test_the_provider_is_registered(airflow):
    assert '"package_name": "shardline"' in airflow.command("providers", "list", "--output", "json")


def test_the_manual_dag_trains_and_exports_with_no_date_given(trained, conf):
    assert sum(trained["ingest"]["rows"].values()) == 1200
    assert all(result["uri"].startswith(conf["root"]) for result in trained.values())
    assert manifest(trained["ingest"]["uri"])["details"]["params"]["start"] == "2013-06-01"
    model = onnxruntime.InferenceSession(fsspec.filesystem("s3").cat_file(f"{trained['export']['uri']}/model.onnx"))
    inputs = {input.name for input in model.get_inputs()}
    assert {"plane_seats", "weather_visib", "airport_delay_2h", "route_delay_7d"} <= inputs
    assert not {"dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"} & inputs


def test_the_model_learns_from_the_weather_that_was_known(trained):
    assert trained["evaluate"]["metrics"]["auc"] > 0.99


def test_the_model_is_announced_after_its_evaluation(airflow, trained):
    [(task, extra)] = airflow.query(
        "select source_task_id, extra from asset_event where source_dag_id = ?", "flights_manual"
    )
    assert task == "evaluate"
    assert json.loads(extra) == {"uri": trained["export"]["uri"], "metrics": trained["evaluate"]["metrics"]}


def test_the_consumer_scores_with_the_announced_model(airflow, trained, conf, checkout, flights):
    airflow.run(checkout / "dags/flights_scoring.py", ["flights_scoring", None, conf])
    uri = airflow.results("flights_scoring")["predict"]["uri"]
    assert manifest(uri)["inputs"]["export"]["uri"] == trained["export"]["uri"]
    scored = pyarrow.dataset.dataset(f"{uri[5:]}/predictions", filesystem=fsspec.filesystem("s3")).to_table()
    assert scored["flight"].to_pylist() == flights.filter(pc.field("month") == 12)["flight"].to_pylist()


def test_the_nightly_dag_trains_and_exports_up_to_its_logical_date(airflow, tmp_path):
    runpy.run_path(str(REPOSITORY / "pipelines/warehouse_data.py"))["make"](tmp_path / "warehouse.duckdb")
    # A later start than the DAG's 90 days, to save time.
    conf = {"source": f"duckdb:///{tmp_path}/warehouse.duckdb", "root": str(tmp_path), "start": "2026-02-25"}
    airflow.command("dags", "test", "returns_nightly", "2026-03-01T02:00:00Z", "--conf", json.dumps(conf))
    results = airflow.results("returns_nightly")
    assert manifest(results["ingest"]["uri"])["details"]["params"] == {"start": "2026-02-25", "end": "2026-03-01"}
    assert sum(results["ingest"]["rows"].values()) == 4 * 300
    assert onnxruntime.InferenceSession(f"{results['export']['uri']}/model.onnx").get_outputs()
