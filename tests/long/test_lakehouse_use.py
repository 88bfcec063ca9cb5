"""A table in each kind of store, and the example in docs/lakehouse.md."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import more_stores
from support.lakehouse import Delta, by_id, orders, read, rows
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
    page = (Path(__file__).parents[2] / "docs/lakehouse.md").read_text()
    _, script, pipeline, commands = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:4]
    (tmp_path / "night.py").write_text(script)
    (tmp_path / "pipeline.yaml").write_text(pipeline)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    details = [json.loads(file.read_text())["details"] for file in tmp_path.glob(".shardline/ingest/*/*/manifest.json")]
    read_anew = {night["table"]["version"]: night["partitions"] - night["reused_partitions"] for night in details}
    assert read_anew == {"6": 7, "7": 2}
