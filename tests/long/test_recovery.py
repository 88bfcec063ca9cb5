from support import models, recovery
from support.searches import LABEL, searches

import shardline


def test_torch_resumes_after_either_worker_or_the_launcher_is_killed(tmp_path):
    assert recovery.survives(tmp_path, "torch", 2, [0, 1, "launcher"]) == [(1, 64), (2, 0), (2, 64)]


def test_tensorflow_resumes_with_its_optimizer_and_its_dropout(tmp_path):
    assert recovery.survives(tmp_path, "tensorflow", 1, [0]) == [(1, 64)]


def test_a_ranking_resumes_in_the_middle_of_an_epoch_of_whole_groups(tmp_path):
    table = searches(900).rename_columns({"price": "unit_price"})
    settings = models.pipeline(tmp_path, table=table, label=LABEL, features={}, shards={"size": 200_000})
    shards = shardline.run(settings, until="transform").steps["transform"].uri
    (tmp_path / "killed").mkdir()
    assert recovery.survives(tmp_path / "killed", "torch", 2, [1], shards, batch_size=50, epochs=2) == [(1, 64)]


def test_a_worker_that_stops_answering_fails_the_step(tmp_path):
    assert "made no progress for 10 s" in recovery.fails_when_a_worker_freezes(tmp_path, "torch", 10)
