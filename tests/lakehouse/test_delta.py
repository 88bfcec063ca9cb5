"""What only Delta Lake has: its log, its reader features and Unity Catalog."""

import json
import os
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.lakehouse import Delta, by_id, catalog_server, orders, read, rows, without

import shardline
from shardline import InputError, ShardlineError
from shardline.lakehouse.delta.deletion_vectors import DeletionVector

TOKEN = "dapi-planted-token"


@pytest.fixture
def table(make):
    made = make(Delta)
    made.append(orders(1))
    return made


def commit_file(table, version):
    return Path(table.folder, "_delta_log", f"{version:020}.json")


def commit(table, *actions):
    """Add what deltalake cannot write."""
    commit_file(table, int(table.version) + 1).write_text("\n".join(map(json.dumps, actions)))


def first_action(table, kind):
    return next(action[kind] for action in map(json.loads, commit_file(table, 0).open()) if kind in action)


def needing(*features):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}


def test_a_log_that_starts_at_a_checkpoint(table):
    table.append(orders(2))
    table.table.create_checkpoint()
    table.append(orders(3))
    commit_file(table, 0).unlink()
    # What a writer leaves that dies half way through a checkpoint.
    Path(table.folder, "_delta_log", f"{2:020}.checkpoint.{1:010}.{2:010}.parquet").write_bytes(b"PAR1")
    assert rows(table.uri) == by_id(orders(1, 2, 3))
    assert rows(table.uri, version=1) == by_id(orders(1, 2))
    with pytest.raises(InputError, match="version 0 of .* is no longer in its log; choose from 1 to 2"):
        read(table.uri, version=0)


def test_invalid_text_in_a_data_file_makes_a_bad_row(table, tmp_path):
    (data_file,) = Path(table.folder).rglob("*.parquet")
    pq.write_table(pq.read_table(data_file), data_file, compression="none")
    data_file.write_bytes(data_file.read_bytes().replace(b"rich", b"ric\xe9"))
    with pytest.raises(InputError, match="row 2: column 'city' has .*, which is not valid UTF-8"):
        shardline.convert(table.uri, tmp_path / "out.parquet")


def test_a_real_vacuum(table):
    table.delete("id = 100")
    table.table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    assert rows(table.uri) == table.scan()
    with pytest.raises(InputError, match="version 0 of .* has lost"):
        read(table.uri, version=0)


def test_a_time_goes_by_the_commit_and_else_by_its_file(table):
    table.append(orders(2))
    os.utime(commit_file(table, 0), (1e9, 1e9))
    os.utime(commit_file(table, 1), (1.1e9, 1.1e9))
    commit(table, {"commitInfo": {"inCommitTimestamp": 1_200_000_000_000}})
    versions = [read(table.uri, version=time)[2].version.version for time in ("2002-01-01", "2005-01-01", "2009-01-01")]
    assert versions == ["0", "1", "2"]
    assert read(table.uri, version=0)[2].version.committed == "2001-09-09T01:46:40.000Z"


@pytest.mark.parametrize("feature", ["fromTheFuture", "variantShredding"])
def test_an_unknown_reader_feature_is_refused(table, feature):
    commit(table, needing(feature))
    with pytest.raises(InputError, match=f"{feature}.*query engine") as refusal:
        read(table.uri)
    assert "\n" not in str(refusal.value)
    assert rows(table.uri, version=0) == by_id(orders(1))


def test_a_damaged_log_is_refused(table):
    commit_file(table, 1).write_text('{"add": {"pa')
    with pytest.raises(InputError, match="deltalake cannot read version 1"):
        read(table.uri)


def test_a_deletion_vector_in_the_log(table):
    # The rows 3, 4, 7, 11, 18 and 29.
    text = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": 44, "cardinality": 6}
    added = first_action(table, "add")
    removed = {"path": added["path"], "dataChange": True}
    commit(table, needing("deletionVectors"), {"remove": removed}, {"add": added | {"deletionVector": vector}})
    assert rows(table.uri) == table.scan() == by_id(without(orders(1), [103, 104, 107, 111, 118, 129]))
    assert read(table.uri, where="id < 0")[1] == 94


def test_the_file_of_a_deletion_vector_is_named_as_in_the_protocol():
    descriptor = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^"}
    vector = DeletionVector.of("s3://mytable", descriptor | {"offset": 4, "sizeInBytes": 40, "cardinality": 6})
    assert vector.uri == "s3://mytable/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"


def test_a_file_elsewhere_with_no_statistics(table, tmp_path):
    pq.write_table(orders(2), tmp_path / "other file.parquet")
    size = (tmp_path / "other file.parquet").stat().st_size
    added = {"path": (tmp_path / "other file.parquet").as_uri(), "size": size, "partitionValues": {}}
    commit(table, {"add": added | {"modificationTime": 1, "dataChange": True}})
    assert rows(table.uri) == by_id(orders(1, 2))
    result, filtered, _ = read(table.uri, where="id < 200")
    assert (by_id(result), filtered) == (by_id(orders(1)), 100)


def test_a_table_with_no_files_has_no_partitions(tmp_path):
    deltalake.DeltaTable.create(tmp_path, pa.schema({"id": pa.int64()}))
    result, _, source = read(tmp_path, where="id > 0")
    assert (result.column_names, source.partitions()) == (["id"], [])


@pytest.fixture
def unity(table, monkeypatch):
    """A stand-in for Unity Catalog's REST API, on loopback. It gives the tables that it knows, to be changed."""
    tables = {"main.shop.orders": {"data_source_format": "DELTA", "storage_location": f"file://{table.folder}"}}

    def answer(path, authorization):
        if authorization != f"Bearer {TOKEN}":
            return 401, {}
        described = tables.get(path.removeprefix("/api/2.1/unity-catalog/tables/"), 404)
        return (described, {}) if isinstance(described, int) else (200, described)

    with catalog_server(answer) as url:
        monkeypatch.setenv("DATABRICKS_HOST", url)
        monkeypatch.setenv("DATABRICKS_TOKEN", TOKEN)
        yield tables


def test_by_its_name_in_unity_catalog(table, unity, monkeypatch):
    table.append(orders(2))
    assert rows("uc://main.shop.orders") == table.scan()
    assert rows("uc://main.shop.orders", version=0) == by_id(orders(1))

    unity["main.shop.view"] = {"table_type": "VIEW"}
    unity["main.shop.masked"] = unity["main.shop.orders"] | {"columns": [{"mask": {"function_name": "hide"}}]}
    unity["main.shop.busy"] = 503
    for name, message, status in [
        ("main.shop.other", "has no table", 2),
        ("main.shop.view", "is a view", 2),
        ("main.shop.masked", "column mask", 2),
        ("orders", "must be like", 2),
        ("main.shop.busy", "answered 503", 1),
    ]:
        with pytest.raises(ShardlineError, match=message) as refusal:
            read(f"uc://{name}")
        assert refusal.value.exit_status == status
    for token in ("planted", "planted\nsecond line"):
        monkeypatch.setenv("DATABRICKS_TOKEN", token)
        with pytest.raises(InputError, match="DATABRICKS_TOKEN") as refusal:
            read("uc://main.shop.orders")
        assert "planted" not in str(refusal.value)
