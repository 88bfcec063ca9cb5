"""Runs and versions, as a real server and a SQLite file come to hold them."""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from support.data import FAST, churn_pipeline, customers, write_csv
from support.nightly import new_job
from support.programs import free_port

import shardline
from shardline import history
from shardline.orchestration import transport
from shardline.orchestration.recording import settings_until

AWKWARD = "price (€) / <b>night</b>"


def runs_of(client, name):
    """The oldest first."""
    experiment = client.get_experiment_by_name(name)
    return client.search_runs([experiment.experiment_id], order_by=["start_time"])


def registered(client, name):
    """By our number."""
    return {int(copy.tags["shardline.version"]): copy for copy in client.search_model_versions(f"name = '{name}'")}


def served(client, name):
    return int(client.get_model_version_by_alias(name, "champion").tags["shardline.version"])


def assert_alias_predicts_like(model, name, folder):
    write_csv(customers(50, seed=9), folder / "batch.csv")
    expected = pd.read_parquet(shardline.predict(model, folder / "batch.csv", folder / "expected.parquet").uri)
    found = mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(pd.read_csv(folder / "batch.csv"))
    pd.testing.assert_frame_equal(found, expected)


def test_a_run_and_its_version_reach_the_server(server, client, terminal, tmp_path):
    source = {"uri": "customers.csv", "derive": {AWKWARD: "age * 2"}}
    job = new_job(tmp_path, name="whole", source=source, params={"shop": "Köln"}, tracking={"mlflow": server})
    run = job.run()

    [copy] = runs_of(client, "whole")
    run_id = copy.info.run_id
    assert copy.info.status == "FINISHED"
    assert terminal.notices == [
        f"MLflow: {server}/#/experiments/{copy.info.experiment_id}/runs/{run_id}",
        "MLflow: models:/whole@champion is version 1",
    ]
    assert copy.data.params["train.options.num_leaves"] == "8"
    assert copy.data.params["params.shop"] == "Köln"
    assert "age * 2" in copy.data.params.values()
    assert copy.data.metrics["test_auc"] == run.metrics["auc"]
    assert copy.data.metrics["validation_auc"] == run.metrics["validation_auc"]
    assert copy.data.metrics["baseline_auc"] == 0.5

    epochs = json.loads(Path(run.steps["train"].uri, "history.json").read_text())["epochs"]
    curve = sorted((point.step, point.value) for point in client.get_metric_history(run_id, "validation_loss"))
    assert len(curve) > 1
    assert curve == [(epoch["epoch"], epoch["validation_loss"]) for epoch in epochs]

    [dataset] = copy.inputs.dataset_inputs
    assert json.loads(dataset.dataset.source) == {"uri": str(tmp_path / "customers.csv")}
    assert copy.data.tags["shardline.source.fingerprint"] == run.steps["ingest"].manifest.details["fingerprint"]
    assert copy.data.tags["shardline.export.uri"] == run.model
    assert mlflow.artifacts.load_text(f"runs:/{run_id}/report.html") == Path(run.report).read_text()
    assert mlflow.artifacts.load_dict(f"runs:/{run_id}/settings.json")["settings"][f"source.derive.{AWKWARD}"]

    assert registered(client, "whole")[1].run_id == run_id
    shutil.rmtree(tmp_path / ".shardline")
    moved = shutil.move(tmp_path / "models", tmp_path / "moved")
    assert_alias_predicts_like(moved / "whole", "whole", tmp_path)


@pytest.mark.slow
def test_nights_with_an_outage_a_rerun_a_refusal_and_a_rollback(server, client, terminal, tmp_path):
    job = new_job(tmp_path, name="nights", tracking={"mlflow": server})
    first = job.run(tracking__mlflow=f"http://127.0.0.1:{free_port()}")
    assert len(terminal.warnings) == 1
    assert first.published

    second = job.run(customers(3000, seed=1), gates__accept="all")
    rerun = job.run(gates__accept="all")
    assert all(step.cached for step in rerun.steps.values())
    copies = runs_of(client, "nights")
    assert [copy.data.tags["shardline.version"] for copy in copies] == ["1", "2", "2"]
    assert [copy.data.metrics["test_auc"] for copy in copies] == [run.metrics["auc"] for run in (first, second, rerun)]
    versions = registered(client, "nights")
    assert {number: copy.run_id for number, copy in versions.items()} == {
        1: copies[0].info.run_id,
        2: copies[1].info.run_id,
    }
    assert served(client, "nights") == 2

    refusal = job.refusal(customers(3000, seed=2).drop_columns("age"))
    refused = runs_of(client, "nights")[-1]
    assert refused.info.status == "FAILED"
    assert refused.data.tags["shardline.status"] == "refused"
    assert refused.data.tags["shardline.reason"] == str(refusal)

    history.rollback(job.file)
    assert served(client, "nights") == 3
    assert len(client.search_model_versions("name = 'nights'")) == 3
    assert registered(client, "nights")[3].tags["shardline.restores"] == "1"
    assert_alias_predicts_like(first.published, "nights", tmp_path)
    assert len(terminal.warnings) == 1


@pytest.mark.slow
def test_steps_that_run_apart_and_are_retried_share_one_run(server, client, tmp_path):
    file = churn_pipeline(tmp_path, name="apart", tracking={"mlflow": server}, **FAST)
    packed = transport.packed(settings_until(shardline.load(file), "validate"))

    def step(name, **arguments):
        result = shardline.step(name, transport.unpacked(packed), run="dag-2026-01-31T00:00", **arguments)
        [copy] = runs_of(client, "apart")
        return result, copy

    with pytest.raises(shardline.InputError) as caught:
        step("ingest", set={"source.where": "no_such_column > 1"})
    [copy] = runs_of(client, "apart")
    assert copy.info.status == "FAILED"
    assert copy.data.tags["shardline.reason"] == str(caught.value)

    ingested, copy = step("ingest", set={"source.where": "age > 1"})
    assert copy.info.status == "RUNNING"
    assert "shardline.reason" not in copy.data.tags
    assert copy.data.tags["shardline.changed.source.where"] == "age > 1"

    _, copy = step("validate", inputs={"ingest": ingested.uri})
    assert copy.info.status == "FINISHED"
    assert [point.value for point in client.get_metric_history(copy.info.run_id, "rows_train")] == [
        ingested.rows["train"]
    ]


@pytest.mark.slow
def test_sqlite_lies_beside_the_file_and_the_callers_run_is_left_alone(server, client, tmp_path, monkeypatch):
    working_folder = tmp_path / "elsewhere"
    working_folder.mkdir()
    monkeypatch.chdir(working_folder)
    search = {"search": {"options": {"num_leaves": [4, 8]}}, "trials": 2}
    job = new_job(tmp_path, train=FAST["train"] | search, tracking={"mlflow": "sqlite:///mlflow.db"})
    with mlflow.start_run() as theirs:
        run = job.run()
        assert mlflow.active_run().info.run_id == theirs.info.run_id
    assert mlflow.get_tracking_uri() == server
    assert client.get_run(theirs.info.run_id).data.metrics == {}
    assert list(working_folder.iterdir()) == []
    assert len(list(tmp_path.glob("mlruns/*/*/artifacts/report.html"))) == 1

    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    [copy] = runs_of(mlflow.MlflowClient(), "churn")
    trials = json.loads(Path(run.steps["train"].uri, "trials.json").read_text())["trials"]
    losses = [point.value for point in mlflow.MlflowClient().get_metric_history(copy.info.run_id, "trial_loss")]
    np.testing.assert_allclose(sorted(losses), sorted(trial["loss"] for trial in trials))
    assert_alias_predicts_like(run.published, "churn", tmp_path)

    untracked = job.run(tracking=None)
    assert all(step.cached for step in untracked.steps.values())
