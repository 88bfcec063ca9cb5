"""The events that OpenLineage's own listener sends while Airflow runs the steps."""

import json

import deltalake
import duckdb
import pyarrow as pa
import pytest
from support.data import FAST, churn_pipeline, customers
from support.joined import PLANS
from support.orchestrators import Airflow

import shardline
from shardline.orchestration import transport
from shardline.orchestration.airflow.lineage.events import Datasets
from shardline.steps.graph import graph_of

DAGS = """
import sys
from pathlib import Path
import shardline
from airflow.sdk import DAG
from shardline.orchestration.airflow import StepOperator, StepPodOperator, pipeline_dag

file = Path(__file__).with_name("pipeline.yaml")
nightly = pipeline_dag(file, dag_id="nightly", until="join")

database = {"uri": "postgresql://me@db/shop", "table": "orders", "password": {"airflow_connection": "warehouse"}}
remote = shardline.load(file, set={"source": database, "root": "s3://bucket/root"})
with DAG("others") as others:
    no_cluster = {"in_cluster": False, "config_file": "/absent"}
    StepPodOperator(task_id="pod", step="ingest", pipeline=remote, retries=0, **no_cluster)

    class Broken(StepOperator):
        def get_openlineage_facets_on_complete(self, task_instance):
            self._execution.result = None
            return super().get_openlineage_facets_on_complete(task_instance)

    Broken(task_id="broken", step="ingest", pipeline=file)
"""
PASSWORD = "the-warehouse's-telltale"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dags")
    with duckdb.connect(folder / "shop.duckdb") as database:
        database.from_arrow(customers(900)).create("customers")
        database.execute("CREATE TABLE staff AS SELECT 'c0-000000' AS customer_id")
    for _ in range(2):
        deltalake.write_deltalake(folder / "plans", pa.table({"plan": PLANS, "price": [5, 9, 20]}), mode="overwrite")
    query = "SELECT * FROM customers WHERE customer_id NOT IN (SELECT customer_id FROM staff) AND age <> :night"
    (folder / "dags.py").write_text(DAGS)
    return churn_pipeline(
        folder,
        params={"night": 1},
        source={"uri": "duckdb:///shop.duckdb", "query": query},
        split={"key": "customer_id"},
        joins={"plan": {"source": "plans", "key": "plan"}},
        gates={"accept": "all"},
        root="root",
        publish="models",
        predict="customers.csv",
        **FAST,
    )


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, file):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), file.parent)
    airflow.record_lineage()
    connection = json.dumps({"conn_type": "generic", "password": PASSWORD})
    variables = {"AIRFLOW_CONN_WAREHOUSE": connection, "AIRFLOW__OPENLINEAGE__INCLUDE_FULL_TASK_INFO": "true"}
    airflow.run(file.with_name("dags.py"), ["nightly", None, {}], ["others", None, {}], **variables)
    return airflow


def names(datasets):
    return {(dataset["namespace"], dataset["name"]) for dataset in datasets}


def test_ingest_reads_the_querys_tables_and_writes_its_artifact(airflow, file):
    [event] = airflow.lineage("nightly.ingest")
    result = airflow.results("nightly")["ingest"]
    assert names(event["inputs"]) == {("file", f"{file.parent}/shop.duckdb/{name}") for name in ("customers", "staff")}
    [output] = event["outputs"]
    assert names([output]) == {("file", f"{file.parent}/root/ingest/churn")}
    assert output["facets"]["version"]["datasetVersion"] == result["uri"]
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == sum(result["rows"].values()) > 800
    assert [field["name"] for field in output["facets"]["schema"]["fields"]] == customers().column_names
    assert not {"columns", "sources"} & result.keys()


def test_join_reads_that_artifact_and_a_version_of_a_delta_table(airflow, file):
    [ingest] = airflow.lineage("nightly.ingest")
    [join] = airflow.lineage("nightly.join")
    rows, plans = join["inputs"]
    assert names([rows]) == names(ingest["outputs"])
    assert rows["facets"]["version"] == ingest["outputs"][0]["facets"]["version"]
    assert names([plans]) == {("file", f"{file.parent}/plans")}
    assert plans["facets"]["version"]["datasetVersion"] == "1"
    assert plans["inputFacets"]["inputStatistics"]["rowCount"] == len(PLANS)
    assert join["outputs"][0]["facets"]["schema"]["fields"][-1]["name"] == "plan_price"


def test_a_pod_that_fails_has_its_datasets_with_no_version_and_no_password(airflow):
    [event] = airflow.lineage("others.pod", "FAIL")
    assert names(event["inputs"]) == {("postgres://db:5432", "shop.public.orders")}
    assert names(event["outputs"]) == {("s3://bucket", "root/ingest/churn")}
    assert "version" not in event["outputs"][0]["facets"]
    assert b"telltale" not in airflow.stored()


def test_an_error_in_lineage_fails_no_task(airflow):
    assert airflow.tasks("others")["broken"] == ("success", 1)
    [event] = airflow.lineage("others.broken")
    assert event["outputs"] == []


def edges_of_night(file, night):
    """Each step's inputs and output, from a local run whose results make the journey that a pod's do."""
    pipeline = shardline.load(file, params={"night": night})
    steps = shardline.run(pipeline).steps
    edges = set()
    versions = {}
    for node in graph_of(pipeline):
        result = transport.decode_result(transport.encode_result(steps[node.name]).decode())
        uris = {port: steps[producer].uri for port, producer in node.inputs.items()}
        lineage = Datasets(node.step, pipeline, result).lineage(uris, assets={})
        [output] = lineage.outputs
        edges |= {(dataset.name, output.name) for dataset in lineage.inputs}
        versions[output.name] = output.facets["version"].datasetVersion
    return edges, versions


@pytest.mark.slow
def test_the_graph_leads_from_the_table_to_the_model_and_only_its_versions_change(file):
    edges, versions = edges_of_night(file, 1)
    next_edges, next_versions = edges_of_night(file, 30)
    assert next_edges == edges
    assert all(next_versions[name] != version for name, version in versions.items())
    assert next_versions[f"{file.parent}/models/churn"] == "2"

    reached = {f"{file.parent}/shop.duckdb/customers"}
    for _ in versions:
        reached |= {output for input, output in edges if input in reached}
    assert reached > versions.keys()


@pytest.mark.parametrize("asked", [False, True])
def test_openlineage_is_imported_only_when_it_asks_and_needs_no_data_library(file, tmp_path, asked):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["numpy", "pyarrow", "duckdb", "apache_beam", "deltalake", "pyiceberg"]))
import shardline
from shardline.orchestration.airflow import pipeline_dag
from shardline.steps.table import STEPS
pipeline_dag({str(file)!r}, pods=True)
if {asked}:
    from shardline.orchestration.airflow.lineage.events import Datasets
    print("inputs:", len(Datasets(STEPS["ingest"], shardline.load({str(file)!r}), {{}}).lineage({{}}, {{}}).inputs))
print("imported:", "openlineage" in sys.modules)
"""
    printed = Airflow(tmp_path, tmp_path, database=False).python("-c", script)
    assert f"imported: {asked}" in printed
    assert ("inputs: 2" in printed) == asked
