"""What earlier releases stored opens whole. Each folder under samples/ was written by make_sample.py."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.json
import pytest
from support.data import FAST

import shardline
from shardline.export.base import format_named
from shardline.shards import Shards
from shardline.store import cache, partitions
from shardline.store.artifact import Artifact
from shardline.training.checkpoint import Checkpoint

SAMPLES = sorted(Path(__file__).with_name("samples").iterdir())


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "moved")


def moved(sample, uri):
    return "/".join([str(sample), "root", *uri.split("/")[-3:]])


def assert_predicts_as_it_did(sample, model, number):
    out = shardline.predict(model, sample / "rows.csv", sample / "now.jsonl").uri
    found, expected = (pyarrow.json.read_json(path) for path in (out, sample / f"predictions-{number}.jsonl"))
    np.testing.assert_allclose(found["probabilities"].to_pylist(), expected["probabilities"].to_pylist(), atol=1e-5)


def test_every_format_version_has_a_sample():
    source = "".join(path.read_text() for path in Path(shardline.__file__).parent.rglob("*.py"))
    newest = max(map(int, re.findall(r"(?:_VERSION|format_version: int) = (\d+)", source.replace("IR_VERSION", ""))))
    assert [path.name for path in SAMPLES] == [f"v{number}" for number in range(1, newest + 1)]


def test_artifacts_markers_shards_and_checkpoints_open(sample):
    root, pointers = sample / "root", list(sample.glob("root/*/*/committed.json"))
    assert {path.parts[-3] for path in pointers} >= {"ingest", "validate", "transform", "train", "export", "evaluate"}
    for pointer in pointers:
        artifact = cache.find(str(root), *pointer.parts[-3:-1])
        artifact.verify()
        if artifact.manifest.step == "transform":
            batches = Shards(artifact.uri).batches("train", 32)
            assert sum(len(batch["churned"]) for batch in batches) == artifact.manifest.rows["train"]
    markers = {path.stem: partitions.read_marker(str(root), path.stem) for path in root.glob("_partitions/*.json")}
    of_the_source = [marker for marker in markers.values() if "readings" in marker]
    assert sum(file["rows"] for marker in of_the_source for file in marker["files"]) == 150
    assert len(markers) > len(of_the_source)
    attempt = cache.Attempt(str(root), "transform", "0" * 24)
    for key, marker in markers.items():
        assert len(partitions.Marker(attempt, key, partitions.Result).resume().files) == len(marker["files"])
    (folder,) = root.glob("_checkpoints/*")
    assert Checkpoint.load(str(folder)).optimizer


def test_published_models_predict_as_they_did(sample):
    assert [(one.number, one.restores) for one in shardline.versions(sample / "pipeline.yaml")] == [
        (3, 1),
        (2, None),
        (1, None),
    ]
    assert_predicts_as_it_did(sample, sample / "models/churn", 1)
    assert_predicts_as_it_did(sample, sample / "models/churn/2", 2)
    folder = sample / "models/churn/1"
    request = json.loads((folder / "sample_request.json").read_text())["inputs"]
    tensors = {name: np.array(row, object if row[1] == "" else float) for name, row in request.items()}
    saved = format_named("savedmodel").load(folder)(tensors)
    onnx = format_named("onnx").load(folder / "model.onnx")(tensors)
    np.testing.assert_allclose(saved["probabilities"], onnx["probabilities"], atol=1e-5)


def test_a_published_model_is_explained_from_its_train_split(sample):
    model = sample / "models/churn/1"
    described = json.loads((model / "model.json").read_text())
    ingest = described["lineage"]["ingest"]
    ingest["uri"] = moved(sample, ingest["uri"])
    (model / "model.json").write_text(json.dumps(described))
    out = shardline.predict(model, sample / "rows.csv", sample / "now.jsonl", explain=True).uri
    for row in pyarrow.json.read_json(out).to_pylist():
        contributions = [value for name, value in row.items() if name.startswith("contribution_")]
        assert any(contributions)
        assert row["base_value"] + sum(contributions) == pytest.approx(row["probabilities"][1])


@pytest.mark.parametrize("number", [1, 2])
def test_a_stored_plan_and_weights_export_again(sample, number):
    made = json.loads((sample / f"models/churn/{number}/version.json").read_text())["artifacts"]
    inputs = {name: moved(sample, made[name]["uri"]) for name in ("ingest", "transform", "train")}
    settings = {"export": ["onnx"], "train": Artifact.open(inputs["train"]).manifest.settings["train"]}
    export = shardline.step("export", sample / "pipeline.yaml", inputs=inputs, root=sample / "new", set=settings)
    assert not export.cached
    assert_predicts_as_it_did(sample, export.uri, number)


def test_the_next_night_goes_on_from_it(sample):
    file = sample / "pipeline.yaml"
    assert {run.outcome for run in shardline.runs(file)} >= {"published version 1", "published version 2"}
    run = shardline.run(file, set=FAST)
    assert run.steps["validate"].manifest.details["drift"]["age"] == 0
    assert run.steps["evaluate"].manifest.details["published"]["version"] == 3
    assert run.published.endswith("/4")
