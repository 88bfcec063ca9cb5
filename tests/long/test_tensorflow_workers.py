"""The cases of tests/training that start many TensorFlow processes."""

import pytest
from support import recovery
from support.training import train, write_shards


def test_resumes_after_either_worker_or_the_launcher_is_killed(tmp_path):
    assert recovery.survives(tmp_path, "tensorflow", 2, [0, 1, "launcher"]) == [(1, 64), (2, 0), (2, 64)]


def test_a_worker_that_stops_answering_fails_the_step(tmp_path):
    recovery.fails_when_a_worker_freezes(tmp_path, "tensorflow", 45)


def test_three_workers_share_one_shard_with_fewer_rows_than_a_batch(tmp_path):
    shards = write_shards(tmp_path, [7], validation=[1])
    three = train(shards, tmp_path, workers=3)
    three.assert_equal_on(3)
    three.assert_like(train(shards, tmp_path), 1e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("mixed_float16", 0.02)])
def test_two_workers_with_two_devices_each_match_one_device(tmp_path, precision, tolerance):
    shards = write_shards(tmp_path, [150, 3, 88])
    four = train(shards, tmp_path, workers=2, logical_devices=2, precision=precision)
    four.assert_equal_on(2)
    assert four.losses[-1] == pytest.approx(train(shards, tmp_path).losses[-1], abs=tolerance)
