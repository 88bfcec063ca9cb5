"""Models that would not fit in memory say so before they start."""

import json
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from lightgbm.basic import _ConfigAliases
from support import cli, models

import shardline
from shardline.compute.free_memory import least_room
from shardline.compute.machine import cores
from shardline.models.base import family_of
from shardline.models.ensemble import memory as ensemble_memory
from shardline.models.gbdt import memory
from shardline.models.matrix.layout import Matrix
from shardline.models.matrix.size import MatrixSize
from shardline.shards import Shards
from shardline.spec.pod import memory_in_bytes
from shardline.tasks.label import Label

# Its histograms alone would take gigabytes.
HUGE = {"model": "gbdt", "options": {"num_leaves": 100_000, "num_iterations": 1}}
ESTIMATOR = "sklearn.linear_model.LogisticRegression"


def pod(amount):
    return {"steps": {"train": {"memory": amount}}}


def test_a_pod_that_is_too_small_is_refused_before_any_shard_is_written(tmp_path):
    pipeline = models.pipeline(tmp_path, train=HUGE, resources=pod("1Gi"))
    with pytest.raises(shardline.InputError) as error:
        shardline.run(pipeline, until="transform")
    error.match(r"train.model: gbdt needs about \d\.\d\d GB of memory for \d+ rows of \d features")
    error.match(r"the room in a pod of 1Gi is 0.92 GB; raise `resources.steps.train.memory`")
    error.match(r"`source.where`.*`features.exclude`.*network")
    assert not list(tmp_path.glob("root/transform/*/*/train*"))


def test_the_train_step_refuses_too_when_the_shards_are_in_the_cache(shared):
    transform = shardline.run(models.pipeline(shared), until="transform").steps["transform"]
    pipeline = models.pipeline(shared, train=HUGE, resources={"memory": "1Gi"})
    with pytest.raises(shardline.InputError, match=r"gbdt needs about .* in a pod of 1Gi"):
        shardline.step("train", pipeline, inputs={"transform": transform.uri})


def test_a_local_run_trains_whatever_the_pod_would_have(shared):
    pipeline = models.pipeline(shared, train={"model": "gbdt"}, resources=pod("100M"))
    assert shardline.run(pipeline, until="train").steps["train"].manifest.details["model"] == "gbdt"


def test_only_a_run_that_will_train_here_holds_the_shards_back_for_this_machine(tmp_path):
    beyond_any_machine = {"model": "gbdt", "options": {"num_iterations": 10**9, "early_stopping_round": 0}}
    pipeline = models.pipeline(tmp_path, train=beyond_any_machine)
    with pytest.raises(shardline.InputError, match="gbdt needs about"):
        shardline.run(pipeline)
    assert not list(tmp_path.glob("root/transform/*/*/train*"))
    shardline.run(pipeline, until="transform")
    assert list(tmp_path.glob("root/transform/*/*/train*"))


@pytest.mark.slow
def test_auto_leaves_out_what_does_not_fit_and_tries_it_once_it_does(shared):
    transform = shardline.run(models.pipeline(shared), until="transform").steps["transform"]

    def train(amount):
        auto = {"model": "auto", "candidates": ["gbdt", "linear"], "epochs": 1}
        pipeline = models.pipeline(shared, train=auto, export="onnx", resources=pod(amount))
        return shardline.step("train", pipeline, inputs={"transform": transform.uri})

    small = train("300M")
    assert list(small.manifest.details["candidates"]) == ["linear"]
    assert any(notice.startswith("auto left out gbdt: it needs about") for notice in small.manifest.notices)
    assert train("300M").cached
    assert list(train("2G").manifest.details["candidates"]) == ["gbdt", "linear"]
    assert train("300M").cached


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "flag"), [(resource.RLIMIT_DATA, "-d"), (resource.RLIMIT_AS, "-v")])
def test_a_real_limit_refuses_large_trees_and_lets_small_ones_grow(shared, tmp_path, kind, flag):
    transform = shardline.run(models.pipeline(shared), until="transform").steps["transform"]
    file = tmp_path / "pipeline.json"
    file.write_text(json.dumps(models.pipeline(shared, train={"model": "gbdt"}, root=str(tmp_path / "root"))))
    limit = 1_500_000_000 + 200_000_000 * cores()
    step = partial(cli.shardline, "step", "train", file, "--input", f"transform={transform.uri}")
    limited = {"preexec_fn": partial(resource.setrlimit, kind, (limit, limit))}

    many_trees = f"train.options={{num_iterations: {limit // 10_000}, early_stopping_round: 0}}"
    refused = step("--set", many_trees, status=2, **limited)
    assert f"raise `ulimit {flag}`" in " ".join(refused.stderr.split())
    step(**limited)


V2 = {"memory.max": "1000000\n", "memory.current": "700000\n", "memory.stat": "anon 400000\ninactive_file 300000\n"}
V1 = {
    "memory.limit_in_bytes": "1000000\n",
    "memory.usage_in_bytes": "700000\n",
    "memory.stat": "inactive_file 5\ntotal_inactive_file 300000\n",
}


@pytest.mark.parametrize(
    ("membership", "folder", "files", "expected"),
    [
        ("0::/", "", V2, 600_000),
        ("0::/jobs/7/task", "jobs/7", V2, 600_000),
        ("4:memory:/docker/abc\n0::/", "memory", V1, 600_000),
        ("0::/", "", V2 | {"memory.max": "max\n"}, 2_048_000),
    ],
    ids=["container", "a parent's limit", "version 1", "no limit"],
)
def test_the_room_is_the_least_limit_less_what_is_in_use(tmp_path, membership, folder, files, expected):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership)
    (tmp_path / "proc/meminfo").write_text("MemTotal: 9000 kB\nMemAvailable: 2000 kB\n")
    (tmp_path / "cgroup" / folder).mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "cgroup" / folder / name).write_text(text)
    assert least_room(tmp_path / "proc", tmp_path / "cgroup").bytes == expected


def test_the_size_is_that_of_the_matrix_and_no_larger_before_it_is_laid_out(shared):
    shards = Shards(shardline.run(models.pipeline(shared), until="transform").steps["transform"].uri)
    for model in ("gbdt", ESTIMATOR):
        recipe = models.prepared(shards, model=model)
        matrix = Matrix.in_recipe(recipe)
        assert MatrixSize.of(shards.schema, shards.rows, matrix).columns == len(matrix.names)
        needed = partial(family_of(recipe.settings).memory_needed, shards.schema, shards.rows)
        assert 0 < needed(None) <= needed(recipe)


def test_options_count_under_each_of_lightgbms_names():
    aliases = _ConfigAliases._get_all_param_aliases()
    assert {name: set(names) for name, names in memory.NAMES.items()} == {
        name: set(aliases[name]) for name in memory.NAMES
    }
    size = MatrixSize(10_000, 1000, 100, 25_500, Label(column="y", task="regression"))
    usual = memory.boosting_bytes(size, {})
    assert memory.boosting_bytes(size, {"max_leaves": 1024}) > 10 * usual
    assert memory.boosting_bytes(size, {"max_leaves": 1024, "max_depth": 4}) < usual
    assert memory.boosting_bytes(size, {"num_leaves": "many", "max_depth": -1}) == usual
    endless = {"n_estimators": 10**6}
    assert memory.boosting_bytes(size, endless) < 10**9 < memory.boosting_bytes(size, endless | {"early_stopping": 0})


def test_amounts_of_memory_are_read_as_kubernetes_reads_them():
    assert [memory_in_bytes(text) for text in ("500M", "2Gi", "1T")] == [500_000_000, 2**31, 10**12]


@pytest.mark.slow
def test_the_estimate_is_not_below_the_real_peak_nor_twice_it():
    script = Path(__file__).parents[2] / "benchmarks/memory.py"
    table = subprocess.check_output([sys.executable, script, "--shapes", "leaves"], text=True)
    peak, estimate = map(float, table.splitlines()[-1].strip("| ").split(" | ")[-2:])
    assert 1 < peak <= estimate < 2 * peak


def test_no_more_leaves_are_counted_than_the_rows_can_fill():
    small = MatrixSize(800, 100, 10, 2_550, Label(column="y", task="regression"))
    options = {"num_leaves": 1024, "early_stopping_round": 0}
    assert memory.boosting_bytes(small, options) < 150_000_000
    assert memory.boosting_bytes(small, options | {"min_child_samples": 1}) > 10**9


def test_large_trees_for_ten_classes_that_stop_early_are_let_into_two_gigabytes():
    label = Label(column="y", task="multiclass", classes=tuple("abcdefghij"))
    size = MatrixSize(80_000, 10_000, 20, 5_100, label)
    assert memory.boosting_bytes(size, {"num_leaves": 255}) < 1.5 * 10**9


def test_a_limit_on_the_pool_of_histograms_counts():
    wide = MatrixSize(10_000, 1000, 2_000, 510_000, Label(column="y", task="regression"))
    options = {"num_leaves": 500, "num_iterations": 10}
    assert memory.boosting_bytes(wide, options) > 4 * 10**9
    assert memory.boosting_bytes(wide, options | {"histogram_pool_size": 256}) < 10**9


def test_an_ensemble_is_not_charged_for_rows_that_its_budget_leaves_no_time_for():
    size = MatrixSize(800_000, 100_000, 32, 6_300, Label(column="y", task="regression"), categories=12)
    needed = partial(ensemble_memory.working_bytes, size, folds=6, threads=2)
    assert needed(budget=60) < needed(budget=600) < needed(budget=None) == needed(budget=10**6)
    assert needed(budget=60) < needed(budget=None) / 2
