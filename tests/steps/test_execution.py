"""What the steps of one run share."""

import pytest
from support.counted_store import counted_uri, requests
from support.data import FAST, churn_pipeline

import shardline


def reads_of_test_shard(made):
    """No step has a use for transform's test split, so only the check of the whole artifact reads it."""
    return [one for one in made if one.kind == "read" and "/transform/" in one.path and "/test/part-" in one.path]


def test_each_run_checks_an_input_once_however_many_steps_take_it(tmp_path):
    file = churn_pipeline(tmp_path, rows=300, root=counted_uri(tmp_path / "root"), **FAST)
    shardline.run(file, until="transform")
    for seed in (1, 2):
        with requests() as made:
            shardline.run(file, until="export", set={"train.seed": seed})
        assert len(reads_of_test_shard(made)) == 1


def test_an_input_that_is_misspelt_or_left_out_is_named(tmp_path):
    file = churn_pipeline(tmp_path, rows=300)
    with pytest.raises(shardline.InputError, match="validate: unknown input 'ingets'; did you mean 'ingest'"):
        shardline.step("validate", file, inputs={"ingets": str(tmp_path)})
    with pytest.raises(shardline.InputError, match="validate needs the artifact of ingest: pass --input ingest=URI"):
        shardline.step("validate", file)
