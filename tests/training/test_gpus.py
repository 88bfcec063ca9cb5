"""These run wherever there is an NVIDIA GPU, and need the frameworks' CUDA builds."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import models, recovery, searches, texts, tickets
from support.training import train, write_shards

import shardline

NETWORK = {"epochs": 6, "batch_size": 32, "learning_rate": 0.01, "restarts": 0}


def count_gpus():
    if not shutil.which("nvidia-smi"):
        return 0
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return sum(line.startswith("GPU ") for line in listed.splitlines())


GPUS = count_gpus()
pytestmark = [
    pytest.mark.skipif(not GPUS, reason="needs a GPU"),
    pytest.mark.parametrize("framework", ["tensorflow", "torch"]),
]


def pipeline_of(folder, task):
    if task in tickets.LABELS:
        return tickets.pipeline(folder, task)
    if task == "ranking":
        return models.pipeline(folder, table=searches.searches(), label=searches.LABEL, features={})
    if task == "text":
        features = {"columns": {"remarks": ["text"]}, "exclude": ["cost", "part"]}
        return models.pipeline(folder, table=texts.tickets(), label="topic", features=features)
    return models.pipeline(folder, task)


def stored(run, name):
    return json.loads(Path(run.steps["train"].uri, name).read_text())


def best_loss(run):
    return min(epoch["validation_loss"] for epoch in stored(run, "history.json")["epochs"])


@pytest.mark.parametrize(
    ("workers", "gpus", "precision"),
    [
        (1, 1, "float32"),
        (1, 1, "mixed_float16"),
        (1, 1, "mixed_bfloat16"),
        (1, 2, "float32"),
        (2, 1, "mixed_float16"),
        (2, 2, "float32"),
    ],
)
def test_gpus_match_the_cpu(tmp_path, framework, workers, gpus, precision):
    if workers * gpus > GPUS:
        pytest.skip("needs more GPUs than this machine has")
    shards = write_shards(tmp_path, [150, 3, 88])
    done = train(shards, tmp_path, framework=framework, workers=workers, gpus_per_worker=gpus, precision=precision)
    done.assert_equal_on(workers * gpus if framework == "torch" else workers)
    # Even float32 is multiplied with TF32's ten bits on recent GPUs.
    assert done.losses[-1] == pytest.approx(train(shards, tmp_path, framework=framework).losses[-1], abs=0.02)


@pytest.mark.parametrize("precision", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(
    ("model", "task"),
    [
        ("linear", "regression"),
        ("mlp", "binary"),
        ("mlp", "quantile"),
        ("mlp", "text"),
        ("tabm", "multiclass"),
        ("tabm", "multilabel"),
        ("tabm", "ranking"),
    ],
)
def test_a_whole_run_exports_a_model_as_good_as_the_cpus(tmp_path, framework, model, task, precision):
    settings = pipeline_of(tmp_path, task) | {"export": ["onnx"], "gates": {"enforce": False}}
    network = NETWORK | {"model": model, "framework": framework}
    on_gpu = shardline.run(settings | {"train": network | {"gpus_per_worker": 1, "precision": precision}})
    on_cpu = shardline.run(settings | {"train": network}, until="train")
    assert "evaluate" in on_gpu.steps
    # Dropout draws other masks on a GPU.
    assert best_loss(on_gpu) == pytest.approx(best_loss(on_cpu), rel=0.1, abs=0.02)


@pytest.mark.parametrize("precision", ["float32", "mixed_float16"])
def test_a_killed_worker_resumes_on_its_gpu(tmp_path, framework, precision):
    resumed = recovery.survives(tmp_path, framework, 1, [0], tolerance=1e-3, gpus_per_worker=1, precision=precision)
    assert resumed == [(1, 64)]


def test_a_search_runs_its_trials_on_the_gpu(tmp_path, framework):
    search = {"search": {"hidden": [[16, 8]]}, "hidden": [4], "trials": 2}
    network = NETWORK | search | {"model": "mlp", "framework": framework, "gpus_per_worker": 1}
    run = shardline.run(models.pipeline(tmp_path, train=network, export=["onnx"]))
    assert [trial["settings"]["hidden"] for trial in stored(run, "trials.json")["trials"]] == [[4], [16, 8]]
    assert run.metrics["auc"] > 0.7


def test_a_night_on_a_gpu_starts_from_the_weights_of_one_on_the_cpu(tmp_path, framework):
    network = NETWORK | {"model": "mlp", "framework": framework}
    first = shardline.run(models.night(tmp_path, 0, network))
    second = shardline.run(models.night(tmp_path, 1, network | {"gpus_per_worker": 1}), until="train")
    cold, warm = (stored(run, "history.json")["epochs"][0]["loss"] for run in (first, second))
    assert warm < 0.9 * cold


def test_asking_for_more_gpus_than_there_are_is_refused(tmp_path, framework):
    with pytest.raises(shardline.InputError, match=f"needs {GPUS + 1} GPUs, but .* finds {GPUS};"):
        train(write_shards(tmp_path, [150]), tmp_path, framework=framework, gpus_per_worker=GPUS + 1)
