"""dags/returns_monitoring.py under Airflow, over days on which the orders are steady, then shift, then break."""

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
    """With a first model. The shops close on 3 April, and amounts are in cents from the 10th. It trains trees."""
    folder = tmp_path_factory.mktemp("checkout")
    (folder / "dags").mkdir()
    shutil.copy(REPOSITORY / f"dags/{DAG}.py", folder / "dags")
    warehouse = folder / "pipelines/data/warehouse.duckdb"
    runpy.run_path(str(REPOSITORY / "pipelines/warehouse_data.py"))["make"](warehouse)
    with duckdb.connect(warehouse) as database:
        database.execute("SET TimeZone = 'UTC'")
        database.execute("UPDATE orders SET channel = 'web' WHERE channel = 'shop' AND placed_at >= '2026-04-03'")
        database.execute("UPDATE orders SET amount = amount * 100 WHERE placed_at >= '2026-04-10'")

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
    not_skipped = {task: state for task, state in states.items() if state != "skipped"}
    assert not_skipped == {"check": "success", "monitor": "success"}


def test_a_day_without_drift_retrains_nothing(days):
    results, states = days["2026-04-02"]
    assert results["monitor"].items() >= {"drifted": False, "judged": True, "version": 1}.items()
    assert results["monitor"]["metrics"]["auc"] > 0.7
    assert_only_monitor_ran(states)


def test_the_first_day_with_drift_publishes_a_model_that_has_seen_it(days):
    results, states = days["2026-04-04"]
    assert results["monitor"]["drifted_columns"] == ["channel"]
    assert set(states.values()) == {"success"}
    assert manifest(results["retrain.ingest"]["uri"])["details"]["params"]["end"] == "2026-04-04"
    assert results["retrain.publish"]["version"] == 2


def test_drift_that_outlasts_the_retraining_starts_no_other_the_next_day(days):
    results, states = days["2026-04-05"]
    assert results["monitor"].items() >= {"drifted": True, "version": 2}.items()
    assert_only_monitor_ran(states)


def test_a_column_that_broke_upstream_fails_the_run_and_is_not_learned(days):
    results, states = days["2026-04-11"]
    assert results["check"]["drifted_columns"] == ["amount"]
    assert states["check"] == "failed"
    assert "success" not in states.values()


def test_the_lineage_has_the_same_datasets_on_each_day_and_the_version_that_was_monitored(airflow, days, checkout):
    events = airflow.lineage(f"{DAG}.monitor")
    names = [[dataset["name"] for dataset in event["inputs"] + event["outputs"]] for event in events]
    assert names == [names[0]] * 3
    models = [event["inputs"][0] for event in events]
    assert models[0]["name"] == f"{checkout}/pipelines/data/models/returns"
    assert [model["facets"]["version"]["datasetVersion"] for model in models] == ["1", "1", "2"]
