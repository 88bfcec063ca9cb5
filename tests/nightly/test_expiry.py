"""A store's lifecycle rule deletes files one by one, so an artifact can be gone, or half gone."""

import shutil
from pathlib import Path

import pytest
from support.nightly import new_job, tonight

import shardline


def test_what_is_left_of_an_ingest_is_not_taken_for_a_table(tmp_path):
    job = new_job(tmp_path)
    ingest = Path(job.run(tonight(1, rows=600), until="ingest").steps["ingest"].uri)
    for path in ingest.rglob("*"):
        if path.is_file() and path.parent.name != "train":
            path.unlink()
    with pytest.raises(shardline.InputError, match=r"manifest\.json"):
        shardline.step("validate", job.file, inputs={"ingest": str(ingest)})
    assert not job.run(until="ingest").steps["ingest"].cached


def test_a_model_loads_again_once_a_run_has_remade_its_features(tmp_path):
    job = new_job(tmp_path)
    first = job.run(tonight(1, rows=600))
    shutil.rmtree(first.steps["transform"].uri)
    with pytest.raises(shardline.InputError, match="transform"):
        shardline.load_trained(first.published)

    second = job.run()
    assert not second.steps["transform"].cached
    assert second.steps["train"].cached
    for model in (first.published, second.steps["train"].uri):
        assert shardline.load_trained(model).model.num_trees() > 0


@pytest.mark.slow
def test_a_warm_start_from_half_an_artifact_starts_from_scratch_and_says_so(tmp_path):
    job = new_job(tmp_path)
    transform = Path(job.run(tonight(1, rows=600)).steps["transform"].uri)
    for path in transform.rglob("*"):
        if path.is_file() and path.name != "manifest.json":
            path.unlink()
    train = job.run(tonight(2, rows=600), until="train", train__warm_start=True).steps["train"]
    assert "training started from scratch, not from version 1: its artifacts are gone" in train.manifest.notices
