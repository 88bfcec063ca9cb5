"""Whole runs of `ensemble`. tests/models/test_contract.py has the plain labels, and tests/search the engine."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import searches, texts, tickets

import shardline
from shardline import progress
from shardline.errors import GateError, InputError, ShardlineError

QUICK = {"model": "ensemble", "trials": 2, "folds": 3}
PARTS = ["train"] * 3 + ["validation", "test"]


def requests(rows=4000):
    """Whether a user gets a resource depends on the pair, and on neither alone."""
    random = np.random.default_rng(0)
    user = random.integers(40, size=rows)
    resource = random.integers(20, size=rows)
    logits = 3 * random.choice([-1, 1], (40, 20))[user, resource]
    return pa.table(
        {
            "user": [f"u{number}" for number in user],
            "resource": [f"r{number}" for number in resource],
            "load": random.normal(size=rows),
            "granted": random.logistic(size=rows) < logits,
            "part": np.resize(PARTS, rows),
        }
    )


def pipeline(folder, table, label, train=QUICK, **sections):
    folder.mkdir(exist_ok=True)
    pq.write_table(table, folder / "rows.parquet")
    base = {"name": "blend", "root": str(folder / "root"), "source": str(folder / "rows.parquet"), "label": label}
    others = {"split": {"column": "part"}, "export": "onnx", "evaluate": {"importance": False}}
    return base | {"train": train} | others | sections


def stored(run, path):
    return json.loads(Path(run.steps["train"].uri, path).read_text())


def model_files(run):
    folder = Path(run.steps["train"].uri, "network")
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def on_requests(tmp_path_factory):
    return shardline.run(pipeline(tmp_path_factory.mktemp("requests"), requests(), "granted"))


def test_it_finds_what_only_a_cross_tells(on_requests, tmp_path):
    trees = shardline.run(pipeline(tmp_path, requests(), "granted", {"model": "gbdt"}))
    assert on_requests.metrics["auc"] > 0.9
    assert on_requests.metrics["auc"] > trees.metrics["auc"] + 0.02


@pytest.mark.slow
def test_codes_that_are_written_as_numbers_are_crossed_too(tmp_path):
    random = np.random.default_rng(0)
    shop, item = random.integers(100, size=(2, 30_000))
    logits = random.normal(size=100)[shop] + random.normal(size=100)[item]
    logits += 3 * random.choice([-1, 1], (100, 100))[shop, item]
    columns = {"shop": 117_000 + shop, "item": 7 * item, "sold": random.logistic(size=30_000) < logits}
    table = pa.table(columns | {"part": np.resize(PARTS, 30_000)})
    assert shardline.run(pipeline(tmp_path, table, "sold")).metrics["auc"] > 0.88


def test_its_members_are_the_trials_with_a_weight(on_requests):
    members = stored(on_requests, "network/ensemble.json")["members"]
    weights = {trial["number"]: trial["weight"] for trial in stored(on_requests, "trials.json")["trials"]}
    assert {member["trial"]: member["weight"] for member in members} == {n: w for n, w in weights.items() if w}
    assert sum(weights.values()) == pytest.approx(1)


def test_its_report_has_the_trials_in_place_of_learning_curves(on_requests):
    report = Path(on_requests.report).read_text()
    assert "Best loss so far" in report
    assert "Learning curves" not in report


def test_the_test_split_changes_nothing(on_requests, tmp_path):
    table = requests()
    is_test = pc.equal(table["part"], "test")
    for name, in_test in {"granted": pc.invert(table["granted"]), "user": "someone new", "load": 1e6}.items():
        table = table.set_column(table.column_names.index(name), name, pc.if_else(is_test, in_test, table[name]))
    assert model_files(shardline.run(pipeline(tmp_path, table, "granted"), until="train")) == model_files(on_requests)


class StopsAtTheSecondTrial(progress.Watcher):
    def update(self, activity, done, total):
        if activity.startswith("trial 1"):
            raise KeyboardInterrupt


@pytest.fixture
def interrupted(tmp_path):
    """The settings of a search that has stored one trial."""
    settings = pipeline(tmp_path, requests(), "granted")
    with progress.watched_by(StopsAtTheSecondTrial()), pytest.raises(KeyboardInterrupt):
        shardline.run(settings, until="train")
    return settings


def test_an_interrupted_search_ends_as_an_unbroken_one(on_requests, interrupted, tmp_path):
    (first_trial,) = (tmp_path / "root").rglob("search/trials/*.json")
    ended = json.loads(first_trial.read_text())["ended"]

    resumed = shardline.run(interrupted, until="train")
    assert stored(resumed, "trials.json")["trials"][0]["ended"] == round(ended, 2)
    assert model_files(resumed) == model_files(on_requests)


@pytest.mark.slow
def test_half_written_columns_are_made_again(on_requests, interrupted, tmp_path):
    (columns,) = (tmp_path / "root").rglob("columns.npz")
    columns.write_bytes(columns.read_bytes()[:1000])
    with pytest.raises(ShardlineError, match=r"columns\.npz is damaged"):
        shardline.run(interrupted, until="train")
    assert model_files(shardline.run(interrupted, until="train")) == model_files(on_requests)


def visits():
    """Each customer's visits look alike and share a label, which nothing else tells."""
    random = np.random.default_rng(0)
    customer = np.arange(3000) // 5
    return pa.table(
        {
            "customer": [f"c{number}" for number in customer],
            "day": np.datetime64("2026-01-01") + customer,
            "height": random.normal(size=600)[customer],
            "mood": random.normal(size=3000),
            "left": (random.random(600) < 0.5)[customer],
        }
    )


@pytest.mark.parametrize(
    ("split", "lowest_auc", "highest_auc"),
    [
        ({}, 0.85, 1),
        ({"key": "customer"}, 0.4, 0.6),
        ({"time": "day", "validation": "2026-08-01", "test": "2027-08-01"}, 0.4, 0.6),
    ],
)
@pytest.mark.slow
def test_the_folds_keep_apart_what_the_split_does(tmp_path, split, lowest_auc, highest_auc):
    split = split if "time" in split else split | {"validation": 0.4}
    run = shardline.run(pipeline(tmp_path, visits(), "left", split=split), until="train")
    assert lowest_auc < run.metrics["validation_auc"] <= highest_auc


@pytest.mark.slow
def test_a_category_that_only_the_validation_split_has_is_learnt(tmp_path):
    part = np.resize(PARTS, 1500)
    shop = np.where((part != "train") & (np.arange(1500) % 2 == 0), np.arange(1500) % 4 + 10, np.arange(1500) % 7)
    table = pa.table({"shop": [f"s{number}" for number in shop], "sales": 10.5 * shop, "part": part})
    table = table.append_column("noise", [np.random.default_rng(0).normal(size=1500)])
    label = {"column": "sales", "task": "regression"}
    assert shardline.run(pipeline(tmp_path, table, label), until="evaluate").metrics["rmse"] < 2


@pytest.mark.slow
def test_without_a_test_split_nothing_shows_that_it_has_learnt(tmp_path):
    split = {"validation": 0.2, "test": 0}
    settings = pipeline(tmp_path, requests().drop_columns("part"), "granted", split=split)
    with pytest.raises(GateError, match="no row is held out"):
        shardline.run(settings | {"publish": {"uri": str(tmp_path / "models")}})


@pytest.mark.slow
def test_it_needs_no_validation_split(tmp_path):
    split = {"validation": 0, "test": 0.2}
    run = shardline.run(pipeline(tmp_path, requests().drop_columns("part"), "granted", split=split))
    assert run.metrics["auc"] > 0.9
    assert not run.steps["train"].manifest.warnings


@pytest.mark.slow
@pytest.mark.parametrize(("task", "trials"), [("quantile", 2), ("multilabel", 3)])
def test_it_matches_the_trees_on_a_label_with_several_targets(tmp_path, task, trials):
    trees = shardline.run(tickets.pipeline(tmp_path, task, label={"weight": "importance"}))
    settings = {"label": {"weight": "importance"}, "train": QUICK | {"trials": trials}}
    run = shardline.run(tickets.pipeline(tmp_path, task, **settings))
    loss = "pinball_loss" if task == "quantile" else "log_loss"
    assert run.metrics[loss] < 1.03 * trees.metrics[loss]


@pytest.mark.slow
def test_it_ranks(tmp_path):
    trees, run = (
        shardline.run(pipeline(tmp_path, searches.searches(), searches.LABEL, train, split={"test": 0.3}))
        for train in ({"model": "gbdt"}, QUICK)
    )
    assert run.metrics["ndcg"] > trees.metrics["ndcg"] - 0.01


@pytest.mark.slow
def test_it_reads_text_and_crosses_in_both_exports(tmp_path):
    table = texts.tickets()
    table = table.append_column("desk", [[f"d{row % 50}" for row in range(len(table))]])
    table = table.append_column("floor", [[f"f{row % 3}" for row in range(len(table))]])
    sections = {"features": {"exclude": ["cost"], "columns": {"remarks": ["text"]}}}
    trees = shardline.run(pipeline(tmp_path, table, "topic", {"model": "gbdt"}, **sections))
    run = shardline.run(
        pipeline(tmp_path, table, "topic", QUICK | {"trials": 3}, export=["onnx", "savedmodel"], **sections)
    )
    assert run.metrics["log_loss"] < 1.03 * trees.metrics["log_loss"]
    assert run.metrics["accuracy"] > 0.5


@pytest.mark.slow
def test_a_savedmodel_holds_the_statistics(tmp_path):
    run = shardline.run(pipeline(tmp_path, requests(), "granted", export="savedmodel"))
    assert run.metrics["auc"] > 0.9


@pytest.mark.slow
def test_workers_share_the_trials(tmp_path):
    run = shardline.run(pipeline(tmp_path, requests(), "granted", QUICK | {"trials": 8, "workers": 2}))
    assert {trial["worker"] for trial in stored(run, "trials.json")["trials"]} == {0, 1}
    assert run.metrics["auc"] > 0.9


@pytest.mark.slow
def test_a_limit_on_latency_is_measured(tmp_path):
    run = shardline.run(pipeline(tmp_path, requests(), "granted", QUICK | {"max_latency": "500ms"}), until="train")
    assert 0 < stored(run, "network/ensemble.json")["latency"] <= 0.5
    assert run.steps["train"].manifest.summary.endswith("ms a row")


def test_a_limit_that_the_features_alone_pass_is_refused_before_the_search(tmp_path):
    with pytest.raises(InputError, match=r"train.max_latency: the features alone take .* ms a row"):
        shardline.run(pipeline(tmp_path, requests(), "granted", QUICK | {"max_latency": "0.00001ms"}))
    assert not list(tmp_path.rglob("trials/*.json"))


@pytest.mark.parametrize(
    ("train", "export", "problem"),
    [
        ({"warm_start": True}, "onnx", "ensemble is always fitted anew"),
        ({"options": {"num_leaves": 5}}, "onnx", "is not read by ensemble"),
        ({"gpus_per_worker": 1}, "onnx", "is for networks"),
        ({"folds": 2}, "onnx", "train.folds"),
        ({"search": {"folds": [3, 4]}}, "onnx", "train.search"),
        ({}, "lightgbm", "ensemble gives savedmodel, .*onnx"),
    ],
)
def test_what_cannot_work_is_refused_on_loading(train, export, problem):
    with pytest.raises(InputError, match=problem):
        shardline.load({"name": "n", "source": "a.csv", "label": "y", "train": QUICK | train, "export": export})
