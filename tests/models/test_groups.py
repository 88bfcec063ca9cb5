"""Shards, batches and networks for a label that has groups."""

import itertools
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import models
from support.searches import LABEL, searches, sklearn_ndcgs
from support.training import train

import shardline
from shardline import InputError
from shardline.export.model import Model
from shardline.shards import Shards, writing
from shardline.shards.formats import FORMATS
from shardline.store.artifact import Artifact

TABLE = searches().append_column("row", [np.arange(len(searches()))])
QUERIES = TABLE["query"].to_numpy()


def transformed(folder, **shards):
    """From four files, over which each query's rows are spread, into many small shards."""
    if not (folder / "source").exists():
        (folder / "source").mkdir()
        for part in range(4):
            pq.write_table(TABLE.take(np.arange(part, len(TABLE), 4)), folder / "source" / f"{part}.parquet")
    settings = {
        "name": "searches",
        "root": str(folder / "root"),
        "source": str(folder / "source"),
        "label": LABEL,
        "features": {"columns": {"row": []}},
        "shards": {"size": 40_000, **shards},
    }
    return shardline.run(settings, until="transform").steps["transform"].uri


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Shards(transformed(tmp_path_factory.mktemp("groups")))


def queries_of(batch):
    """The batch's queries in order. Each must have all its rows there, next to each other."""
    queries = []
    for query, rows in itertools.groupby(QUERIES[batch["row"].astype(int)]):
        assert len(list(rows)) == (query == QUERIES).sum()
        queries.append(query)
    return queries


@pytest.mark.parametrize("workers", [1, 2, 7])
@pytest.mark.parametrize("batch_size", [1, 64, 100_000])
def test_each_worker_gets_whole_groups_and_the_steps_are_the_same_for_any_number(shards, workers, batch_size):
    assert len([path for path in shards.schema.group_counts if path.startswith("train/")]) > 4
    parts = [list(shards.batches("train", batch_size, seed=1, worker=n, workers=workers)) for n in range(workers)]
    assert {len(part) for part in parts} == {shards.steps("train", batch_size)}
    steps = [sorted(query for batch in step for query in queries_of(batch)) for step in zip(*parts, strict=True)]
    assert steps == [sorted(queries_of(batch)) for batch in shards.batches("train", batch_size, seed=1)]
    seen = list(itertools.chain(*steps))
    assert len(seen) == len(set(seen))
    assert np.isin(QUERIES, seen).sum() == shards.rows["train"]


def test_the_order_follows_the_epoch_and_can_be_taken_up_at_any_step(shards):
    def order(**options):
        return [queries_of(batch) for batch in shards.batches("train", 32, seed=1, **options)]

    assert order(start=70) == order()[70:] != []
    assert order(epoch=1) != order()
    assert np.mean([len(batch["row"]) for batch in shards.batches("train", 64)]) == pytest.approx(64, rel=0.15)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "tfrecord"])
def test_groups_are_whole_in_every_format_however_many_chunks_there_are(tmp_path, monkeypatch, format):
    monkeypatch.setattr(writing, "_MOST_SOURCES", 1)
    written = Shards(transformed(tmp_path, format=format, size=20_000))
    by_split = [queries_of(batch) for split in written.rows for batch in written.batches(split, 100_000)]
    assert sorted(itertools.chain(*by_split)) == sorted(set(QUERIES))


def test_a_retry_keeps_finished_shards_and_their_counts_of_groups(shards, tmp_path, monkeypatch):
    write = writing.Sharding.write
    finished = []

    def failing(sharding, path, pieces):
        if len(finished) >= 3:
            raise RuntimeError("the disk is full")
        finished.append(write(sharding, path, pieces))
        return finished[-1]

    with monkeypatch.context() as patch:
        patch.setattr(writing.Sharding, "write", failing)
        with pytest.raises(Exception, match="the disk is full"):
            transformed(tmp_path)
    retried = Artifact.open(transformed(tmp_path))
    assert retried.manifest.details["reused_shards"] > 0
    assert Shards(retried).schema == shards.schema


def test_a_batch_with_fewer_groups_than_devices_is_refused(shards, tmp_path):
    with pytest.raises(InputError, match=r"a batch of 1 group, too few for 2 devices; use \d\d or more"):
        train(shards.uri, tmp_path, workers=2, batch_size=8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "mlp", "hidden": [32]},
        {"model": "tabm", "hidden": [16], "members": 3},
        {"model": "tabm", "hidden": [16], "members": 3, "framework": "torch"},
    ],
    ids=lambda settings: f"{settings['model']}-{settings.get('framework', 'tensorflow')}",
)
def test_a_network_learns_to_rank_and_its_validation_loss_is_one_less_ndcg(child, tmp_path, settings):
    network = settings | {"epochs": 8, "learning_rate": 0.01}
    pipeline = models.pipeline(tmp_path, table=searches(), label=LABEL, features={}, train=network, export="onnx")
    run = child(models.run, pipeline)

    def ndcg(table):
        scores = np.concatenate([part["score"] for part in Model.open(run.model).score(table)])
        return sklearn_ndcgs(table["relevance"].to_numpy(), scores, table["query"].to_numpy()).mean()

    validation = pq.read_table(f"{run.steps['ingest'].uri}/validation")
    assert run.steps["train"].manifest.details["best_loss"] == pytest.approx(1 - ndcg(validation), abs=1e-3)
    assert ndcg(searches(200, seed=1)) > 0.9  # A random order has 0.54, and the order by `match` alone 0.87.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "devices"), [("torch", {"workers": 2}), ("tensorflow", {"logical_devices": 2})], ids=["torch", "tf"]
)
def test_two_devices_learn_what_one_does(child, shards, tmp_path, framework, devices):
    """They would not, if a group were cut between them. The last bias changes no order, and so is free to differ."""
    settings = {"framework": framework, "batch_size": 128}
    alone = child(partial(train, shards.uri, tmp_path, **settings))
    together = train(shards.uri, tmp_path, **settings, **devices)
    np.testing.assert_allclose(together.losses, alone.losses, atol=1e-4)


def test_the_target_op_hides_a_whole_groups_labels_from_its_rows(tmp_path):
    """With folds of single rows, the rows of one query would get different means of the same shopper."""
    features = {"columns": {"shopper": ["target", "zscore"]}}
    settings = models.pipeline(tmp_path, table=searches(), label=LABEL, features=features)
    written = Shards(shardline.run(settings, until="transform").steps["transform"].uri)
    (rows,) = written.batches("train", written.rows["train"])
    assert len(set(zip(rows[written.schema.group], rows["shopper"], strict=True))) == written.schema.groups_in("train")
    assert len(set(rows["shopper"])) == 2 * 5
