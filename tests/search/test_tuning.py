"""`train.search` on real models."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from sklearn.metrics import log_loss, roc_auc_score
from support import models
from support.training import write_shards

import shardline
from shardline import InputError
from shardline.store.artifact import Artifact
from shardline.testing.parcels import pipeline

WRITTEN = {"model": "gbdt", "options": {"num_iterations": 15, "learning_rate": 0.01, "max_bin": 63}}
SPACE = {"learning_rate": {"low": 0.02, "high": 0.5, "log": True}, "num_leaves": {"low": 2, "high": 16}}
TUNED = WRITTEN | {"search": {"options": SPACE}, "trials": 9}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tuning")


@pytest.fixture(scope="module")
def tuned(folder):
    return shardline.run(pipeline(folder, train=TUNED, export="onnx"))


def trained(folder, train, task="binary"):
    return shardline.run(pipeline(folder, task, train=train, export="onnx"), until="train")


def read(run, path, step="train"):
    return Path(run.steps[step].uri, path).read_bytes()


def trials_of(run):
    return json.loads(read(run, "trials.json"))["trials"]


def test_the_first_trial_is_as_written_and_the_best_is_kept(folder, tuned):
    first, *others = trials_of(tuned)
    assert first["settings"] == {"options.learning_rate": 0.01}
    assert first["loss"] == trained(folder, WRITTEN).steps["train"].manifest.details["candidates"]["gbdt"]
    assert len(others) == 8
    for trial in others:
        assert 0.02 <= trial["settings"]["options.learning_rate"] <= 0.5
        assert trial["settings"]["options.num_leaves"] in range(2, 17)

    best = min(others, key=lambda trial: trial["loss"])
    assert [trial for trial in others if trial["weight"]] == [best]
    options = json.loads(read(tuned, "model.json", "export"))["settings"]["train"]["options"]
    assert options == WRITTEN["options"] | {name: best["settings"][f"options.{name}"] for name in SPACE}
    assert not list(folder.glob("root/_checkpoints/*"))


def test_the_printed_settings_train_the_same_model(folder, tuned):
    (notice,) = tuned.steps["train"].manifest.notices
    pasted = yaml.safe_load(notice.partition("write ")[2])["train"]
    assert read(trained(folder, pasted), "network/trees.txt") == read(tuned, "network/trees.txt")


def test_validation_metrics_are_those_of_the_export_on_the_raw_validation_rows(folder, tuned):
    table = pq.read_table(Path(tuned.steps["ingest"].uri, "validation"))
    is_late = np.array(table["late"].to_pylist()) == "yes"
    probabilities = models.predictions(tuned.model, table)[:, 1]
    assert tuned.metrics["validation_auc"] == pytest.approx(roc_auc_score(is_late, probabilities), abs=1e-4)
    assert tuned.metrics["validation_log_loss"] == pytest.approx(log_loss(is_late, probabilities), abs=1e-4)
    assert tuned.metrics["auc"] == tuned.steps["evaluate"].manifest.details["metrics"]["auc"]
    assert trained(folder, TUNED).metrics == {
        name: value for name, value in tuned.metrics.items() if name.startswith("validation_")
    }


def test_the_same_model_comes_again_whatever_the_order_of_the_keys(tmp_path, tuned):
    again = trained(tmp_path, TUNED | {"search": {"options": dict(reversed(SPACE.items()))}})
    assert read(again, "network/trees.txt") == read(tuned, "network/trees.txt")


def test_the_report_lists_the_trials_and_a_failure_as_text(folder):
    run = trained(folder, WRITTEN | {"search": {"options": {"max_bin": [15, 31, "<b>"]}}, "trials": 9})
    assert len(trials_of(run)) == 4
    assert re.match(r"1 of 4 trials failed; trial \d: train.options: LightGBM", run.steps["train"].manifest.notices[1])
    page = Path(run.report).read_text()
    table = page.partition('id="trials"')[2].partition("</table>")[0]
    assert table.count("<tr>") == 5
    assert "options.max_bin: &lt;b&gt;" in table
    assert 'aria-label="loss by seconds"' in page


def test_a_quantile_objective_is_compared_by_its_own_loss(folder):
    options = {"objective": "quantile", "alpha": 0.95, "num_iterations": 30}
    train = {"model": "gbdt", "options": options, "search": {"options": {"learning_rate": [0.2]}}, "trials": 2}
    run = trained(folder, train, "regression")
    details = run.steps["train"].manifest.details
    assert min(trial["loss"] for trial in trials_of(run)) == details["best_loss"] != details["candidates"]["gbdt"]


def test_trees_that_would_grow_for_long_stop_with_the_budget(folder):
    endless = {"num_iterations": 300_000, "num_leaves": 2, "early_stopping_round": 0}
    run = trained(folder, {"model": "gbdt", "options": endless, "search": {"options": SPACE}, "budget": 1})
    assert [trial["cut_short"] for trial in trials_of(run)] == [True]
    assert "train.budget" in run.warnings[-1]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("gbdt", {"num_leafs": [4]}, "search.options.num_leafs: unknown LightGBM parameter"),
        ("gbdt", {"boosting": ["gbdt", "dart"]}, "search.options.boosting: must be gbdt"),
        ("sklearn.tree.DecisionTreeClassifier", {"max_dept": [4]}, "max_dept: unknown parameter .* 'max_depth'"),
        ("{folder}/mine.py:build", {"widht": [4]}, "search.options.widht: unknown parameter .* 'width'"),
    ],
)
def test_a_wrong_option_is_refused_before_any_trial(folder, model, options, message):
    (folder / "mine.py").write_text("def build(spec, width=2):\n    raise NotImplementedError\n")
    framework = "tensorflow" if model == "gbdt" else "sklearn"
    train = {"model": model.format(folder=folder), "framework": framework, "search": {"options": options}, "trials": 3}
    with pytest.raises(InputError, match=message):
        trained(folder, train)


def train_step(root, shards, train):
    settings = {"name": "shop", "root": str(root), "source": "unread.csv", "label": "sold", "train": train}
    return shardline.step("train", settings | {"export": "onnx"}, inputs={"transform": shards})


def test_an_empty_validation_split_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"train\.search: compares trials on the validation split, which is empty"):
        train_step(tmp_path, write_shards(tmp_path, [50], validation=[0]), TUNED)


def test_the_test_split_is_never_read(tmp_path, tuned, monkeypatch):
    shards = shutil.copytree(tuned.steps["transform"].uri, tmp_path / "shards")
    shutil.rmtree(shards / "test")
    monkeypatch.setattr(Artifact, "verify", lambda _: None)  # Every step checks all its inputs' checksums.
    assert "best of 9 trials" in train_step(tmp_path, str(shards), TUNED).manifest.summary


def test_two_workers_tune_trees(folder):
    run = trained(folder, TUNED | {"workers": 2})
    assert [trial["number"] for trial in trials_of(run)] == list(range(9))
    assert run.metrics["validation_auc"] > 0.9


@pytest.mark.slow
def test_an_estimator_that_never_ends_is_stopped_and_its_metrics_come_with_the_export(folder):
    (folder / "slow.py").write_text(
        "import time\nfrom sklearn.tree import DecisionTreeClassifier\n\n"
        "def build(spec, wait=0):\n    time.sleep(wait)\n    return DecisionTreeClassifier(max_depth=4)\n"
    )
    train = {"model": f"{folder}/slow.py:build", "framework": "sklearn", "search": {"options": {"wait": [10**6]}}}
    run = shardline.run(pipeline(folder, train=train | {"budget": 8}), until="export")
    assert [trial["settings"] for trial in trials_of(run)] == [{}]
    assert run.metrics["validation_auc"] > 0.8


@pytest.mark.slow
def test_a_network_is_tuned_and_stops_with_the_budget(folder):
    network = {"model": "mlp", "framework": "torch", "hidden": [4], "epochs": 2, "search": {"hidden": [[16, 8]]}}
    run = trained(folder, network | {"trials": 2})
    assert [trial["settings"] for trial in trials_of(run)] == [{"hidden": [4]}, {"hidden": [16, 8]}]
    (kept,) = (trial for trial in trials_of(run) if trial["weight"])
    assert json.loads(read(run, "network/recipe.json"))["settings"]["hidden"] == kept["settings"]["hidden"]

    endless = trained(folder, network | {"epochs": 10**9, "patience": 10**9, "budget": 0.1})
    assert len(json.loads(read(endless, "history.json"))["epochs"]) == 1
