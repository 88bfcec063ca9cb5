"""Pipelines under KFP's own local runner, with a process in place of each container. tests/cluster has real ones."""

import json
import sys
from pathlib import Path
from unittest import mock

import fsspec
import pyarrow.parquet as pq
import pytest
from kfp import components, dsl
from support import cli
from support.data import churn_pipeline, customers
from support.joined import calls_join, plans_join
from support.orchestrators import AWKWARD, REPOSITORY, example, kfp_runner, manifest, run_kfp_task, shards
from support.stores import gcs_bucket

import shardline
from shardline import progress
from shardline.orchestration import kubeflow
from shardline.orchestration.kubeflow import checks, retrying
from shardline.shards import Shards
from shardline.steps.table import STEPS

pytestmark = pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kfp")
    with kfp_runner(folder):
        yield folder


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    source = {"uri": "customers.csv", "where": ":note <> '' and age > :youngest"}
    return churn_pipeline(tmp_path_factory.mktemp("churn"), 600, source=source, params={"note": "a", "youngest": 0})


@pytest.fixture(scope="module")
def outputs(runner, file, gcs_server):
    """Every step, with its source and its root on GCS."""
    with gcs_bucket(gcs_server) as bucket:
        source = f"{bucket}/customers.csv"
        fsspec.filesystem("gs").pipe_file(source, file.with_name("customers.csv").read_bytes())
        pipeline = kubeflow.pipeline(shardline.load(file, set={"predict": source}))
        yield pipeline(source=source, root=f"{bucket}/root", epochs=2, note=AWKWARD, youngest=20).outputs


@pytest.mark.slow
def test_the_forms_values_arrive_as_they_were_given(outputs):
    assert manifest(outputs["ingest_uri"])["details"]["params"] == {"note": AWKWARD, "youngest": 20}
    assert manifest(outputs["train_uri"])["settings"]["train"]["epochs"] == 2
    assert manifest(outputs["predict_uri"])["rows"]["predictions"] > 500


@pytest.mark.slow
def test_the_shards_are_those_of_a_local_run(outputs, file):
    here = shardline.run(file, until="transform", params={"youngest": 20})
    assert shards(outputs["transform_uri"]) == shards(here.steps["transform"].uri)


@pytest.mark.slow
def test_kfp_is_handed_pointers_to_datasets_and_copies_of_models(outputs, runner):
    for step in ("ingest", "transform", "predict"):
        [pointer] = runner.glob(f"churn-*/shardline-{step}/dataset")
        assert json.loads(pointer.read_text())["shardline_uri"] == outputs[f"{step}_uri"]
        assert pointer.stat().st_size < 1000
    assert Shards(*runner.glob("churn-*/shardline-transform/dataset")).uri == outputs["transform_uri"]
    copy = Path(outputs["model"].path)
    assert (copy / "model.onnx").read_bytes() == fsspec.filesystem("gs").cat(f"{outputs['export_uri']}/model.onnx")
    assert (copy / "saved_model/saved_model.pb").exists()


@pytest.mark.slow
def test_kfp_is_handed_metrics_and_a_report(outputs, runner):
    [folder] = runner.glob("churn-*/shardline-evaluate")
    [metrics] = json.loads((folder / "executor_output.json").read_text())["artifacts"]["metrics"]["artifacts"]
    assert metrics["metadata"].items() >= manifest(outputs["evaluate_uri"])["details"]["metrics"].items() != {}.items()
    for section in ("learning", "roc", "parity", "profile"):
        assert f'id="{section}"' in (folder / "report").read_text()


@pytest.mark.slow
def test_joined_rows_give_the_shards_of_a_local_run(runner, tmp_path):
    joins = {"plan": plans_join(tmp_path), "calls": calls_join(tmp_path, rows=1000)}
    file = churn_pipeline(tmp_path, 300, name="joined", root="kfp", joins=joins)
    outputs = kubeflow.pipeline(file, until="transform")().outputs
    here = shardline.run(file, until="transform", root=tmp_path / "here").steps
    assert shards(outputs["join_uri"]) == shards(here["join"].uri)
    assert shards(outputs["transform_uri"]) == shards(here["transform"].uri)


@pytest.mark.slow
def test_a_component_works_between_other_peoples(runner, tmp_path):
    assert 350 < example("own_steps.py")["own_steps"](root=str(tmp_path), rows=500).output < 450


def test_a_component_from_its_file_takes_another_tasks_dataset(runner, file, tmp_path):
    ingest = components.load_component_from_file(REPOSITORY / "components/ingest/component.yaml")

    @dsl.pipeline
    def alone(text: str) -> str:
        data = dsl.importer(str(file.with_name("customers.csv")), dsl.Dataset).output
        arguments = {"root": str(tmp_path), "params": {"youngest": 50}, "settings": {"split.train": 1}}
        return ingest(pipeline=text, run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER, data=data, **arguments).outputs["uri"]

    made = manifest(alone(text=file.read_text()).output)
    assert made["details"]["params"]["youngest"] == 50
    assert made["rows"]["train"] == 600 - made["dropped"]["filtered"] < 400


@pytest.mark.parametrize(
    ("filled", "start", "end"),
    [
        ({}, "2026-02-22T02:00:00+00:00", "2026-03-01T02:00:00+00:00"),
        ({"param_end": "2026-01-08"}, "2026-01-01T00:00:00+00:00", "2026-01-08"),
    ],
)
def test_the_window_follows_the_scheduled_time(file, tmp_path, filled, start, end):
    params = {"note": "a", "youngest": 0, "start": "2020-01-01T00:00:00Z", "end": "2020-01-02T00:00:00Z"}
    text = shardline.load(file, root=tmp_path, set={"params": params}).portable()
    values = {"param_start": "", "param_end": "", "param_youngest": 30.0, "window": "7d", **filled}
    uri = run_kfp_task("ingest", tmp_path, pipeline=text, scheduled_time="2026-03-01T02:00:07Z", **values)["uri"]
    assert manifest(uri)["details"]["params"] == {"note": "a", "youngest": 30, "start": start, "end": end}


@pytest.mark.parametrize("time", [dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER, "", "1970-01-01T00:00:00Z"])
def test_a_back_end_that_gives_no_scheduled_time_fails_the_run(file, tmp_path, time):
    with pytest.raises(shardline.InputError, match="no scheduled time"):
        run_kfp_task("ingest", tmp_path, pipeline=file.read_text(), window="1d", scheduled_time=time)


def test_a_pointer_is_followed_when_its_metadata_is_lost(file, tmp_path):
    text = shardline.load(file, root=tmp_path / "root").portable()
    first = run_kfp_task("ingest", tmp_path / "first", pipeline=text)["uri"]
    second = run_kfp_task("transform", tmp_path / "second", {"ingest": tmp_path / "first/dataset"}, pipeline=text)[
        "uri"
    ]
    assert manifest(second)["inputs"]["ingest"]["uri"] == first


@pytest.fixture
def theirs(s3):
    with fsspec.open(f"{s3}/theirs/0.parquet", "wb") as stream:
        pq.write_table(customers(200), stream)
    return f"{s3}/theirs"


def test_a_lone_transform_needs_only_a_label_and_reads_a_dataset_that_kfp_did_not_download(theirs, s3, tmp_path):
    fsspec.filesystem("s3").pipe_file(f"{s3}/features.yaml", b"label: churned")
    for text in ("label: churned", f"{s3}/features.yaml"):
        uri = run_kfp_task("transform", tmp_path, {"ingest": theirs}, pipeline=text, root=f"{s3}/root")["uri"]
        assert sum(manifest(uri)["rows"].values()) == 200


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"root": ""}, "transform has no root, so its files would be lost"),
        ({"pipeline": "churn.yaml"}, "cannot see your file churn.yaml; pass its text"),
        ({"ingest_uri": "minio://mlpipeline/rows"}, "ingest_uri: .* write s3://mlpipeline/rows"),
    ],
)
def test_what_cannot_work_in_a_container_is_refused(tmp_path, monkeypatch, values, message):
    monkeypatch.chdir("/")
    with pytest.raises(shardline.InputError, match=message):
        run_kfp_task(
            "transform", tmp_path, **{"pipeline": "label: a", "root": "s3://a", "ingest_uri": "s3://b"} | values
        )


@pytest.mark.parametrize(("root", "notices"), [("/unmounted/work", 1), ("/dev/.shardline", 0), ("memory://work", 0)])
def test_a_root_on_no_volume_gets_a_notice(file, root, notices):
    with progress.watched_by(watcher := mock.Mock()):
        checks.check_root(STEPS["transform"], shardline.load(file, root=root))
    assert watcher.notice.call_count == notices


@pytest.mark.slow
def test_a_gate_that_refuses_succeeds_with_its_report_and_the_next_task_fails(outputs, file, tmp_path):
    text = shardline.load(file, root=tmp_path, set={"gates.thresholds.log_loss": 0}).portable()
    inputs = {f"{name}_uri": outputs[f"{name}_uri"] for name in STEPS["evaluate"].inputs}
    verdict = run_kfp_task("evaluate", tmp_path, pipeline=text, **inputs)["verdict"]
    for expected in ("evaluate said no", "must be at most 0", 'id="roc"'):
        assert expected in (tmp_path / "report").read_text()
    assert "must be at most 0" in cli.shardline("gate", "--", verdict, status=3).stderr


@pytest.mark.parametrize(
    ("ending", "status", "waits"),
    [("exit 0", 0, []), ("exit 2", 2, []), ("exit 3", 3, []), ("exit 1", 1, [10, 20]), ("kill -9 $$", 137, [10, 20])],
)
def test_only_a_failure_that_may_pass_is_tried_again(tmp_path, monkeypatch, ending, status, waits):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho try >> "$0.log"\n{ending}\n')
    python.chmod(0o755)
    slept = []
    watcher = mock.Mock()
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr("time.sleep", slept.append)
    with progress.watched_by(watcher):
        assert retrying.run(["step"], retries=2) == status
    assert slept == waits
    assert (tmp_path / "python.log").read_text().count("try") == 1 + len(waits)
    notices = [f"ended with status {status}; trying again in {wait} s ({n} of 2)" for n, wait in enumerate(waits, 1)]
    assert [call.args[0] for call in watcher.notice.call_args_list] == notices
