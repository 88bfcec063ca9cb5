"""The step that writes the rows summarises them for validate and transform, which give the same without that."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.compute.dataset import Chunk
from shardline.errors import InputError
from shardline.tensors.statistics import Sketch

STEPS = ("validate", "transform")
ROWS = 1000


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that a few hundred rows are a part by themselves, and more than is sampled."""
    monkeypatch.setattr("shardline.compute.parts.USUAL_BUNDLE_ROWS", 50)
    monkeypatch.setattr("shardline.compute.ahead.USUAL_BUNDLE_ROWS", 50)
    monkeypatch.setattr("shardline.validation.part_profile._SAMPLE_ROWS", 200)
    monkeypatch.setattr("shardline.validation.summaries._COUNTED", 20)
    monkeypatch.setattr("shardline.validation.duplicates._KEPT_ROWS", 300)
    monkeypatch.setattr("shardline.features.sampling._MOST_ROWS", 200)


@pytest.fixture
def reads(monkeypatch):
    """The columns of each read of some train rows, but for those of the label alone."""
    seen = []
    read = Chunk.read

    def noting(chunk, columns):
        if chunk.split == "train" and columns.names != ["y"] and "ingest" in chunk.artifact:
            seen.append(set(columns.names))
        return read(chunk, columns)

    monkeypatch.setattr(Chunk, "read", noting)
    return seen


def day(number, label):
    random = np.random.default_rng(number)
    blank = random.random(ROWS) < 0.1
    labels = {
        "binary": (random.random(ROWS) < 0.3).astype(int),
        # The first day lacks the rare class.
        "rare": np.where(random.random(ROWS) < 0.01 * number, "fraud", "fine"),
        "regression": random.normal(size=ROWS),
        "sets": [["a", "b"][:size] for size in random.integers(0, 3, ROWS)],
    }
    return pa.table(
        {
            "amount": pa.array(random.lognormal(size=ROWS), mask=blank),
            "visits": pa.array(random.integers(0, 50, ROWS), mask=np.roll(blank, 1)),
            "shop": pa.array(random.zipf(1.3, ROWS).astype(str), mask=np.roll(blank, 2)),
            "token": [f"{token:x}" for token in random.integers(2**60, size=ROWS)],
            "seen": pa.array(random.integers(1.6e9, 1.7e9, ROWS), pa.timestamp("s")),
            "tags": [["x", "y", "z"][:size] for size in random.integers(0, 4, ROWS)],
            "y": pa.array(list(labels[label]), mask=np.roll(blank, 3)),
        }
    )


def pipeline(folder, label="binary", **settings):
    (folder / "days").mkdir()
    for number in range(4):
        pq.write_table(day(number, label), folder / f"days/{number}.parquet")
    file = folder / "pipeline.yaml"
    file.write_text(json.dumps({"name": "ahead", "source": "days", "label": "y", **settings}))
    return file


def checksums(run):
    return {step: {file.path: file.xxh128 for file in run.steps[step].manifest.files} for step in STEPS}


def run_in_two_goes(file, root, first):
    shardline.run(file, root=root, until=first)
    assert not list(root.glob("_partitions/*.summaries"))
    return shardline.run(file, root=root, until="transform")


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("binary", {}),
        ("rare", {}),
        ("regression", {"features": {"columns": {"shop": ["target"], "amount": [{"impute": "median"}, "zscore"]}}}),
        ("sets", {}),
        ("binary", {"train": {"model": "ensemble"}}),
    ],
)
def test_the_result_is_that_of_steps_which_read_the_rows(tmp_path, label, settings):
    file = pipeline(tmp_path, label, **settings)
    ahead = shardline.run(file, root=tmp_path / "one go", until="transform")
    assert checksums(ahead) == checksums(run_in_two_goes(file, tmp_path / "two goes", first="ingest"))


@pytest.mark.parametrize("label", ["binary", "rare", "regression"])
def test_train_rows_are_read_only_to_write_the_shards(tmp_path, reads, label):
    run = shardline.run(pipeline(tmp_path, label, features={"exclude": ["tags"]}), until="transform")
    assert len(reads) == 1
    assert [run.steps[step].manifest.details["reused_parts"] for step in STEPS] == [0, 0]


def test_what_cannot_be_gathered_ahead_reads_only_its_own_columns(tmp_path, reads):
    shardline.run(pipeline(tmp_path, features={"columns": {"shop": ["target"]}}), until="transform")
    assert reads[:-1] == [{"y", "shop", "tags"}] * 4


def test_steps_in_processes_of_their_own_find_the_summaries(tmp_path, reads):
    file = pipeline(tmp_path)
    ingest = shardline.step("ingest", file)
    shardline.step("validate", file, inputs={"ingest": ingest.uri})
    assert reads == []


def test_they_count_as_reused_from_their_second_use(tmp_path):
    file = pipeline(tmp_path)
    shardline.run(file, until="transform")
    pq.write_table(day(4, "binary"), tmp_path / "days/4.parquet")
    details = shardline.run(file, until="validate").steps["validate"].manifest.details
    assert (details["reused_parts"], details["parts"]) == (12, 15)


def test_join_summarises_the_joined_rows(tmp_path):
    pq.write_table(pa.table({"shop": ["1", "2"], "size": [3.0, 4.0]}), tmp_path / "shops.parquet")
    file = pipeline(tmp_path, joins={"of": {"source": {"uri": "shops.parquet"}, "key": "shop"}})
    root = tmp_path / "one go"
    ahead = shardline.run(file, root=root, until="transform")
    assert checksums(ahead) == checksums(run_in_two_goes(file, tmp_path / "two goes", first="join"))

    root = tmp_path / "by step"
    ingest = shardline.step("ingest", file, root=root)
    assert not list(root.glob("_partitions/*.summaries"))
    shardline.step("join", file, root=root, inputs={"ingest": ingest.uri})
    assert list(root.glob("_partitions/*.summaries"))


def test_a_fault_of_the_data_is_told_by_the_step_that_it_concerns(tmp_path):
    file = pipeline(tmp_path, "regression")
    file.write_text(json.dumps({"name": "ahead", "source": "days", "label": {"column": "y", "weight": "amount"}}))
    ingest = shardline.step("ingest", file)
    with pytest.raises(InputError, match="'amount' is missing in"):
        shardline.step("transform", file, inputs={"ingest": ingest.uri})


def test_a_statistic_that_raises_fails_transform_and_not_ingest(tmp_path, monkeypatch):
    """A plug-in's may raise anything."""
    summarise = Sketch.summarise

    def only_of_no_rows(statistic, values):
        if len(values):
            raise ValueError("unforeseen values")
        return summarise(statistic, values)

    monkeypatch.setattr(Sketch, "summarise", only_of_no_rows)
    file = pipeline(tmp_path, features={"columns": {"amount": [{"impute": "median"}]}})
    ingest = shardline.step("ingest", file)
    with pytest.raises(Exception, match="unforeseen values"):
        shardline.step("transform", file, inputs={"ingest": ingest.uri})


def test_workers_that_are_sent_the_work_by_beam_summarise_too(tmp_path, reads):
    file = pipeline(tmp_path, features={"exclude": ["tags"]})
    ingest = shardline.step("ingest", file, set={"beam.options.direct_num_workers": "1"})
    for step in STEPS:
        shardline.step(step, file, inputs={"ingest": ingest.uri})
    assert len(reads) == 1
