"""Whole runs on a table that grows, night after night."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli
from support.lakehouse import by_id, orders, read, without

import shardline


@pytest.fixture
def ingest(tmp_path):
    def run(source, split={"key": "id"}, params={}):
        pipeline = {"name": "orders", "source": source, "label": "late", "split": split, "params": params}
        return shardline.run(pipeline, root=tmp_path / "root", until="ingest").steps["ingest"]

    return run


def landed(result, split="*"):
    return by_id(pa.concat_tables(map(pq.read_table, Path(result.uri).glob(f"{split}/*.parquet"))))


def redone(result):
    return result.manifest.details["partitions"] - result.manifest.details["reused_partitions"]


def test_only_what_changed_is_read_again(table, ingest):
    table.append(orders(1, 2, 3))
    first = table.version
    assert redone(ingest({"uri": table.uri})) == 3
    assert ingest({"uri": table.uri}).cached

    table.append(orders(4))
    second = ingest({"uri": table.uri})
    assert (second.cached, redone(second)) == (False, 1)
    assert second.manifest.details["table"]["version"] == table.version

    table.delete("id = 205")
    third = ingest({"uri": table.uri})
    assert (redone(third), landed(third)) == (1, table.scan())

    pinned = ingest({"uri": table.uri, "version": first})
    assert (redone(pinned), landed(pinned)) == (0, by_id(orders(1, 2, 3)))


@pytest.mark.parametrize("column", ["day", "seen"])
def test_a_moving_window_and_split_read_only_the_new_day(table, ingest, column):
    source = {"uri": table.uri, "where": f"{column} >= :start AND {column} < :end AND id <> 505"}
    split = {"time": column, "test": "{test}"}
    table.append(orders(1, 2, 3, 4, 5, 6))
    ingest(source, split, {"start": "2026-01-02", "end": "2026-01-07", "test": "2026-01-06"})
    table.append(orders(7))
    night = ingest(source, split, {"start": "2026-01-03", "end": "2026-01-08", "test": "2026-01-07"})
    assert redone(night) == 1
    assert landed(night, "train") == by_id(without(orders(3, 4, 5, 6), [505]))
    assert landed(night, "test") == by_id(orders(7))
    assert night.manifest.dropped == {"filtered": 201, "rejected": 0}
    assert night.manifest.details["read"] == 700


@pytest.mark.parametrize(
    ("where", "settings", "is_reused"),
    [
        ("id >= :low", {}, True),
        ("id BETWEEN :low AND 199 AND amount > 0", {}, True),
        ("id >= :low", {"null_values": ["150"]}, True),
        ("id > :low", {}, False),
        ("id >= :low OR late", {}, False),
        ("id >= :low", {"derive": {"id": "id - 5"}}, False),
    ],
)
def test_a_file_that_the_window_cuts_is_never_taken_for_inside_it(where, settings, is_reused, table, ingest):
    table.append(orders(1))
    source = {"uri": table.uri, "where": where, **settings}
    ingest(source, params={"low": 50})
    night = ingest(source, params={"low": 100})
    assert redone(night) == (0 if is_reused else 1)
    assert landed(night) == by_id(read(table.uri, {"low": 100}, where=where, **settings)[0])


def test_a_rejected_row_is_numbered_in_its_file(make, kind, ingest):
    table = make(kind)
    table.append(orders(1, 2, 3), row_group=100)
    source = {"uri": table.uri, "derive": {"checked": "if(id = 350, error('no'), 1)"}, "where": "id >= 200"}
    result = ingest(source | {"max_bad_rows": 1, "partition_size": 2000})
    rejected = json.loads(Path(result.uri, "rejected.jsonl").read_text())
    assert (rejected["source"], rejected["row"]) == (table.data_files().pop(), 251)
    assert (sum(result.rows.values()), result.manifest.dropped) == (199, {"filtered": 100, "rejected": 1})


@pytest.mark.slow
def test_from_init_to_predictions_and_lineage(table, tmp_path):
    table.append(orders(1, 2, 3))
    first = table.version
    table.append(orders(4))
    settings = {"source.version": first, "train.model": "gbdt", "export": ["onnx"]}
    file = shardline.init(table.uri, "late", tmp_path / "pipeline.yaml", set=settings)
    assert shardline.load(file).source.format == table.format
    assert "fits them" in cli.shardline("doctor", file, "--no-pods").stdout

    model = shardline.run(file).steps["export"].uri
    source = shardline.lineage(model)["source"]
    assert (source["uri"], source["format"], source["version"]) == (table.uri, table.format, first)

    assert shardline.predict(model, table.uri, tmp_path / "now.parquet", keep=["id", "late"]).rows == 400
    scored = pq.read_table(tmp_path / "now.parquet")
    assert scored["id"].to_pylist()[-100:] == orders(4)["id"].to_pylist()
    assert shardline.predict(model, table.uri, tmp_path / "then.parquet", set={"version": first}).rows == 300
    pq.write_table(orders(9), tmp_path / "batch.parquet")
    assert shardline.predict(model, tmp_path / "batch.parquet", tmp_path / "batch.csv").rows == 100

    refusal = cli.shardline("run", file, "--set", "source.version=77", status=2).stderr.strip()
    assert len(refusal.splitlines()) == 1
