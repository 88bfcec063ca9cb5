"""A table's data files, reached as plain files."""

import json
import re
import shutil

import fsspec
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support.lakehouse import by_id, orders, read, rows

from shardline import InputError
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings


def write(path, table=None):
    with fsspec.open(str(path), "wb") as stream:
        pq.write_table(orders(1) if table is None else table, stream)


def touch(path, text=""):
    with fsspec.open(str(path), "w") as stream:
        stream.write(text)


def test_every_way_to_a_data_file_is_refused_with_the_table(table, tmp_path):
    table.append(orders(1, 2))
    table.delete("id = 100")
    file = min(table.data_files())
    folder = file.rpartition("/")[0]
    (tmp_path / "link").symlink_to(folder)
    ways = [file, folder, f"{folder}/*", f"{table.folder}/**/*.parquet", f"file://{folder}", tmp_path / "link"]
    ways += [tmp_path / "lake", tmp_path / "lake/*", tmp_path / "la*/ord*/**/*.parquet"]
    for way in ways:
        with pytest.raises(InputError, match=f"source.uri: .* name {re.escape(table.folder)} itself"):
            read(way)
    with pytest.raises(InputError, match=f"with no other `format` than {table.format}"):
        read(table.folder, format="parquet")
    with pytest.raises(InputError, match="orders is a zipped .* table; unpack it"):
        read(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "lake"))


def test_what_only_lies_near_a_table_is_read(table, tmp_path):
    table.append(orders(1))
    touch(f"{table.folder}/notes/ids.csv", "id\n1\n")
    for name in ("orders-2/a.parquet", "other/b.parquet", "other/metadata/c.parquet", "other/base_20260131/d.parquet"):
        write(tmp_path / "lake" / name)
    assert rows(f"{table.folder}/notes/ids.csv") == [{"id": 1}]
    assert len(rows(tmp_path / "lake/other")) == 300
    assert len(rows(tmp_path / "lake/*/[ab].parquet")) == 200


@pytest.mark.parametrize(
    ("kind", "marker", "data"),
    [
        ("Hudi table", ".hoodie/hoodie.properties", "2026/01/a.parquet"),
        ("Paimon table", "schema/schema-0", "day=1/bucket-0/data-0.parquet"),
        ("DuckLake table", "_none", "day=1/ducklake-0196d2f0-3c1e-7a55-b0a1-2f6f0c9d8e11.parquet"),
        ("Spark streaming sink", "_spark_metadata/0", "day=1/part-0.parquet"),
        ("Hive ACID table", "day=1/base_0000001/_orc_acid_version", "day=1/delta_0000002_0000002_0000/bucket_00000"),
    ],
)
def test_formats_that_cannot_be_read_are_refused_too(kind, marker, data, tmp_path):
    touch(tmp_path / "lake/t" / marker)
    write(tmp_path / "lake/t" / data)
    write(tmp_path / "lake/plain/a.parquet")
    for way in ("lake", "lake/t", "lake/t/*/*/*" if data.count("/") > 1 else "lake/t/*/*", f"lake/t/{data}"):
        with pytest.raises(InputError, match=f"the {kind} {tmp_path}/lake/t, .*query engine"):
            read(tmp_path / way)


def test_a_databricks_folder_is_refused_while_it_holds_uncommitted_files(tmp_path):
    folder = tmp_path / "t/part=1"
    write(tmp_path / "t/part=2/other.parquet", orders(3))
    write(folder / "old.parquet")
    write(folder / "new.parquet", orders(2))
    touch(folder / "_committed_1", json.dumps({"added": ["old.parquet"], "removed": []}))
    touch(folder / "_started_2")

    def refuses(name):
        for way in (tmp_path / "t", folder, folder / "*.parquet", folder / name):
            with pytest.raises(InputError, match=f"{name} is no committed file of the Databricks table {tmp_path}/t,"):
                read(way)

    refuses("new.parquet")
    touch(folder / "_committed_2", json.dumps({"added": ["new.parquet"], "removed": ["old.parquet"]}))
    refuses("old.parquet")
    (folder / "old.parquet").unlink()
    assert rows(folder) == by_id(orders(2))


class Restricted(MemoryFileSystem):
    """A store that lists only what lies below `/top/open`, and counts its listings."""

    protocol = "restricted"
    listings = []

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("restricted://"))

    def ls(self, path, detail=True, **options):
        self.listings.append(path)
        if not self._strip_protocol(path).startswith("/top/open"):
            raise PermissionError(path)
        return super().ls(path, detail, **options)


def test_closed_parents_are_passed_over_and_files_cost_no_listing():
    fsspec.register_implementation("restricted", Restricted, clobber=True)
    counts = []
    for folder, files in (("few", 2), ("many", 40)):
        for number in range(files):
            write(f"memory://top/open/{folder}/{number}.parquet", orders(number))
        Restricted.listings.clear()
        assert len(open_source(SourceSettings(uri=f"restricted://top/open/{folder}"), {}).partitions()) == files
        counts.append(len(Restricted.listings))
    assert counts[0] == counts[1]
    touch("memory://top/open/.hoodie/hoodie.properties")
    with pytest.raises(InputError, match="Hudi table restricted://top/open,"):
        read("restricted://top/open/few")
    fsspec.filesystem("memory").rm("/top", recursive=True)
