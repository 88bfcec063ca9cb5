"""The image and the GPUs that each step's pod gets."""

import pytest

import shardline
from shardline.orchestration import gpus
from shardline.orchestration.step_pods import resources_of, warnings_of
from shardline.steps.table import NO_SOURCE, STEPS

BASE = {"name": "churn", "source": "s3://data/rows.csv", "label": "churned", "predict": "s3://data/new.csv"}
TREES = {"train": {"model": "gbdt"}, "export": ["onnx"]}
MODULE = {"features": {"module": "mine.py"}, "code": {"mine.py": "def preprocessing_fn(x): return x"}}
MYSQL = {"source": {"uri": "mysql://db/shop", "table": "orders"}}


def load(settings):
    return shardline.load(BASE | settings)


def image_of(step, pipeline):
    return resources_of(STEPS[step], pipeline).image.removeprefix("localhost/shardline-").partition(":")[0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "data data tensorflow tensorflow onnx onnx"),
        (TREES, "data data onnx onnx onnx onnx"),
        ({"train": {"model": "gbdt"}}, "data data onnx tensorflow onnx onnx"),
        (TREES | {"export": ["savedmodel"]}, "data data onnx tensorflow tensorflow tensorflow"),
        ({"train": {"model": "sklearn.linear_model.Ridge"}}, "data data onnx onnx onnx onnx"),
        ({"train": {"model": "auto"}, "export": ["onnx"]}, "data data tensorflow tensorflow onnx onnx"),
        ({"train": {"model": "auto"}, "export": ["lightgbm"]}, "data data onnx onnx onnx onnx"),
        ({"train": {"framework": "torch"}}, "data data torch torch onnx onnx"),
        (TREES | MODULE, "data tensorflow onnx tensorflow onnx onnx"),
        (TREES | {"features": {"plan": "s3://work/transform/a"}}, "data data onnx tensorflow onnx onnx"),
        (TREES | {"source": {"uri": "s3://lake/orders", "format": "delta"}}, "databases data onnx onnx onnx databases"),
        (TREES | {"predict": "iceberg://prod/shop.today"}, "data data onnx onnx onnx databases"),
        (TREES | MYSQL, "databases data onnx onnx onnx onnx"),
        (TREES | MYSQL | {"predict": "mysql://db/today"}, "databases data onnx onnx onnx databases"),
        (TREES | {"source": {"uri": "oracle://db/shop", "table": "orders"}}, "databases data onnx onnx onnx onnx"),
        (TREES | {"beam": {"runner": "DataflowRunner"}}, "tensorflow tensorflow onnx onnx tensorflow tensorflow"),
    ],
)
def test_each_step_gets_the_smallest_image_that_can_run_it(settings, expected):
    pipeline = load(settings)
    steps = ("ingest", "transform", "train", "export", "evaluate", "predict")
    assert [image_of(step, pipeline) for step in steps] == expected.split()
    assert not [warning for step in STEPS.values() for warning in warnings_of(step, pipeline)]


def test_a_lone_step_can_score_any_model():
    assert image_of("predict", load({"source": NO_SOURCE["source.uri"]})) == "tensorflow"


def test_a_step_that_no_image_can_run_gets_a_warning_until_one_is_named():
    settings = MODULE | {"train": {"framework": "torch"}}
    [warning] = warnings_of(STEPS["export"], load(settings))
    assert "name yours in `resources.steps.export.image`" in warning
    assert not warnings_of(STEPS["export"], load(settings | {"resources": {"image": "mine:1"}}))


@pytest.mark.parametrize(("held", "workers", "each"), [(1, 1, 1), (4, 1, 4), (4, 2, 2)])
def test_the_workers_share_the_gpus_that_their_pod_holds(held, workers, each):
    pipeline = load({"train": {"workers": workers}, "resources": {"steps": {"train": {"gpus": held}}}})
    assert gpus.shared_among_workers(STEPS["train"], pipeline).train.gpus_per_worker == each
    assert image_of("train", pipeline) == "tensorflow-cuda"
    assert not warnings_of(STEPS["train"], pipeline)


def test_auto_puts_the_gpus_to_use_if_it_has_a_network_among_its_candidates():
    def used(candidates):
        train = {"model": "auto", "candidates": candidates}
        return gpus.used(STEPS["train"], load({"train": train, "resources": {"gpus": 2}}))

    assert used(["gbdt", "mlp"]) == 2
    assert used(["gbdt"]) == 0


def test_only_train_takes_the_shared_gpus():
    pipeline = load({"resources": {"gpus": 1}})
    assert [name for name, step in STEPS.items() if resources_of(step, pipeline).gpus] == ["train"]


@pytest.mark.parametrize(
    ("step", "train", "message"),
    [
        ("train", {"gpus_per_worker": 0}, "uses none: `train.workers` is 1 and `train.gpus_per_worker` is 0"),
        ("train", {"workers": 2}, "holds 3 GPUs and uses 2"),
        ("train", {"workers": 4}, "uses none"),
        ("train", {"model": "gbdt"}, "gbdt trains on the CPU"),
        ("train", {"launcher": "trainjob"}, "the workers have pods of their own"),
        ("export", {}, "only train uses any"),
    ],
)
def test_a_gpu_that_would_be_idle_gets_a_warning(step, train, message):
    [warning] = warnings_of(STEPS[step], load({"train": train, "resources": {"steps": {step: {"gpus": 3}}}}))
    assert message in warning


def test_a_pod_with_too_few_gpus_for_its_workers_is_refused():
    pipeline = load({"train": {"workers": 2, "gpus_per_worker": 2}, "resources": {"gpus": 2}})
    with pytest.raises(shardline.InputError, match="the workers need 4 GPUs, and `resources` gives their pod 2"):
        resources_of(STEPS["train"], pipeline)
