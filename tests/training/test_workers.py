"""Real worker processes, against one worker on the same shards."""

import functools

import numpy as np
import pytest
from support.training import train, write_shards
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shardline import InputError

FRAMEWORKS = [pytest.param("tensorflow", marks=pytest.mark.slow), "torch"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Trains on unequal shards, whose 241 rows leave a last batch of one. The cache spares a second run."""
    root = tmp_path_factory.mktemp("workers")
    return functools.partial(train, write_shards(root, [150, 3, 88]), root)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_two_workers_end_equal_and_match_one(trained, framework):
    one, two = trained(framework=framework), trained(framework=framework, workers=2)
    assert one.losses[1][0] < one.losses[0][0]
    two.assert_equal_on(2)
    two.assert_like(one, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("framework", "processes"), [("tensorflow", 1), ("torch", 2)])
def test_two_devices_of_one_worker_match_one(trained, framework, processes):
    two = trained(framework=framework, logical_devices=2)
    two.assert_equal_on(processes)
    two.assert_like(trained(framework=framework), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("framework", "precision"), [("tensorflow", "mixed_float16"), ("torch", "mixed_bfloat16")])
def test_mixed_precision_comes_near_float32_and_keeps_float32_weights(trained, framework, precision):
    mixed, full = trained(framework=framework, precision=precision), trained(framework=framework)
    assert mixed.losses != full.losses
    assert mixed.losses[-1] == pytest.approx(full.losses[-1], abs=0.02)
    assert {values.dtype for values in mixed.weights.values()} == {np.dtype("float32")}


def test_tensorboard_reads_the_curves(trained):
    done = trained(framework="torch")
    for run, losses in zip(("train", "validation"), zip(*done.losses, strict=True), strict=True):
        points = EventAccumulator(f"{done.uri}/tensorboard/{run}").Reload().Scalars("loss")
        assert [point.step for point in points] == [1, 2]
        assert [point.value for point in points] == pytest.approx(losses)


def test_settings_that_change_no_result_are_not_in_the_key(trained):
    elsewhere = {"launcher": "kubernetes", "kubernetes": {"node_selector": {"pool": "gpu"}}, "stall_timeout": "1h"}
    here = trained(framework="torch")
    assert trained(framework="torch", **elsewhere).uri == here.uri


@pytest.mark.slow
def test_three_workers_share_one_shard_with_fewer_rows_than_a_batch(tmp_path):
    three = train(write_shards(tmp_path, [7], validation=[1]), tmp_path, framework="torch", workers=3)
    three.assert_equal_on(3)
    assert np.isfinite(three.losses).all()


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (2, {"workers": 3}, "train.workers: the train split has 2 rows, too few for 3 devices"),
        (9, {"workers": 4, "batch_size": 4}, "train.batch_size: an epoch would end in a batch of 2.*use 8 or more"),
        (99, {"workers": 4, "batch_size": 3}, "train.batch_size: counts rows over all workers"),
        (99, {"launcher": "tfjob", "framework": "torch"}, "train.launcher: tfjob is for `framework: tensorflow`"),
        (99, {"stall_timeout": "soon"}, "'soon' is not a duration"),
        (99, {"model": "forest"}, "unknown model 'forest'"),
    ],
)
def test_what_cannot_work_is_refused_before_launch(tmp_path, rows, settings, message):
    with pytest.raises(InputError, match=message):
        train(write_shards(tmp_path, [rows]), tmp_path, **settings)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_asking_for_a_gpu_where_there_is_none_is_an_error(trained, framework, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match=r"train.gpus_per_worker: this machine needs 1 GPU, but \w+ finds none"):
        trained(framework=framework, gpus_per_worker=1)
