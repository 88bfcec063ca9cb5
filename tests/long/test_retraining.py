"""dags/returns_monitoring.py under Airflow, over days on which the orders first stay as they were, and then change."""

import runpy
import shutil

import duckdb
import pytest
from support.orchestrators import REPOSITORY, Airflow, manifest

import shardline

DAG = "returns_monitoring"
DAYS = ("2026-04-02", "2026-04-04", "2026-04-05", "2026-04-11")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """With a first model, and with amounts that are in cents from 3 April on. It trains trees, to save time."""
    folder = tmp_path_factory.mktemp("checkout")
    (folder / "dags").mkdir()
    shutil.copy(REPOSITORY / f"dags/{DAG}.py", folder / "dags")
    warehouse = folder / "pipelines/data/warehouse.duckdb"
    runpy.run_path(str(REPOSITORY / "pipelines/warehouse_data.py"))["make"](warehouse)
    with duckdb.connect(warehouse) as database:
        database.execute("UPDATE orders SET amount = amount * 100 WHERE placed_at >= '2026-04-03 00:00:00+00'")

    text = (REPOSITORY / "pipelines/warehouse.yaml").read_text()
    text = text.replace("model: mlp, seed: 0, epochs: 5", "model: gbdt").replace("savedmodel, ", "")
    (folder / "pipelines/warehouse.yaml").write_text(text)
    shardline.run(folder / "pipelines/warehouse.yaml")
    return folder


@pytest.fixture(scope="module")
def airflow(checkout, tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), checkout / "dags")
    airflow.record_lineage()
    return airflow


@pytest.fixture(scope="module")
def days(airflow, checkout):
    """By the day on which a run's window ends: its results, and its tasks' states."""
    days = {}
    for day in DAYS:
        airflow.run(checkout / f"dags/{DAG}.py", [DAG, f"{day}T02:00:00Z", {}])
        states = {task: state for task, (state, _) in airflow.tasks(DAG).items()}
        days[day] = airflow.results(DAG), states
    return days


def assert_only_monitor_ran(states):
    assert {task: state for task, state in states.items() if state != "skipped"} == {"monitor": "success"}


def test_a_day_without_drift_retrains_nothing(days):
    results, states = days["2026-04-02"]
    assert results["monitor"].items() >= {"drifted": False, "judged": True, "version": 1}.items()
    assert results["monitor"]["metrics"]["auc"] > 0.7
    assert_only_monitor_ran(states)


def test_the_first_day_with_drift_publishes_a_model_that_has_seen_it(days):
    results, states = days["2026-04-04"]
    assert results["monitor"]["drifted_columns"] == ["amount"]
    assert set(states.values()) == {"success"}
    assert manifest(results["retrain.ingest"]["uri"])["details"]["params"]["end"] == "2026-04-04"
    assert results["retrain.publish"]["version"] == 2


def test_drift_that_outlasts_the_retraining_starts_no_other_for_a_week(days):
    results, states = days["2026-04-05"]
    assert results["monitor"].items() >= {"drifted": True, "version": 2}.items()
    assert_only_monitor_ran(states)
    results, _ = days["2026-04-11"]
    assert results["retrain.publish"]["version"] == 3


def test_a_retraining_accepts_the_change_in_the_column_that_drifted(days):
    results, _ = days["2026-04-11"]
    checks = manifest(results["retrain.validate"]["uri"])["checks"]
    assert {check["subject"] for check in checks if check["status"] == "accepted"} == {"amount"}


def test_the_lineage_has_the_same_datasets_on_each_day_and_the_version_that_was_monitored(airflow, days, checkout):
    def names(event):
        return [dataset["name"] for dataset in event["inputs"] + event["outputs"]]

    for task in days["2026-04-04"][0]:
        first, *later = airflow.lineage(f"{DAG}.{task}")
        assert later
        assert all(names(event) == names(first) != [] for event in later)

    models = [event["inputs"][0] for event in airflow.lineage(f"{DAG}.monitor")]
    assert {model["name"] for model in models} == {f"{checkout}/pipelines/data/models/returns"}
    assert [model["facets"]["version"]["datasetVersion"] for model in models] == ["1", "1", "2", "2"]
