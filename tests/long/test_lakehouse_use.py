"""A table in each kind of store, and the example in docs/guides/lakehouse.md."""

import json

import pytest
from support import more_stores
from support.lakehouse import Delta, by_id, orders, read, rows
from support.manual.pages import MANUAL
from support.manual.reader import follow
from support.stores import gcs, gcs_server  # noqa: F401

from shardline import InputError
from shardline.store import files


@pytest.fixture
def azure(tmp_path_factory):
    with more_stores.azurite(tmp_path_factory.mktemp("azurite")) as port, more_stores.azure_store(port) as uri:
        yield uri


@pytest.fixture
def hdfs(tmp_path_factory):
    with more_stores.hdfs(tmp_path_factory.mktemp("hdfs")) as port, more_stores.hdfs_store(port) as uri:
        yield uri


@pytest.mark.parametrize("store", ["gcs", "azure", "hdfs"])
def test_a_delta_table_in_another_store(store, request, tmp_path):
    table = Delta(tmp_path / "orders", tmp_path, ["day"])
    table.append(orders(1, 2))
    table.delete("id < 150")
    lake = files.join(request.getfixturevalue(store), "lake")
    uri = files.join(lake, "orders")
    for name in sorted(files.sizes(table.folder)):
        files.copy(files.join(table.folder, name), files.join(uri, name))

    assert rows(uri) == table.scan()
    assert rows(uri, version=0) == by_id(orders(1, 2))
    assert rows(uri, version="2999-01-01", where="day = '2026-01-02'") == by_id(orders(2))
    for way in (lake, f"{uri}/day=2026-01-01", f"{uri}/*/*.parquet"):
        with pytest.raises(InputError, match=f"name {uri} itself"):
            read(way)


def test_the_example_in_the_docs(tmp_path):
    follow(MANUAL / "guides/lakehouse.md", tmp_path)

    manifests = tmp_path.glob("work/.shardline/ingest/*/*/manifest.json")
    details = [json.loads(file.read_text())["details"] for file in manifests]
    read_anew = {night["table"]["version"]: night["partitions"] - night["reused_partitions"] for night in details}
    assert read_anew == {"6": 7, "7": 1}
