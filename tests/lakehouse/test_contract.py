"""What holds for both Delta Lake and Iceberg."""

import os
import pickle
import shutil
import sys
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.lakehouse import by_id, orders, read, rows, without
from support.stores import minio_server, s3  # noqa: F401

from shardline import InputError
from shardline.spec.source import SourceSettings


def test_deleted_and_replaced_rows_are_gone(table):
    table.append(orders(1, 2))
    table.delete("id >= 150 AND id < 210")
    table.append(orders(3))
    expected = by_id(without(orders(1, 2, 3), range(150, 210)))
    assert table.scan() == expected
    assert rows(table.uri) == expected
    assert rows(table.folder) == expected
    assert rows(f"file://{table.folder}/", format=table.format) == expected


def test_a_version_is_named_by_number_time_or_parameter(table):
    table.append(orders(1))
    first = table.version
    time.sleep(0.02)
    between = datetime.now(UTC).isoformat()
    time.sleep(0.02)
    table.delete("id < 150")
    table.append(orders(2).append_column("extra", pa.array(range(100))))

    assert rows(table.uri, version=int(first)) == by_id(orders(1))
    assert rows(table.uri, version=between) == by_id(orders(1))
    assert rows(table.uri, {"at": first}, version="{at}") == by_id(orders(1))
    assert rows(table.uri, {"at": ""}, version="{at}") == table.scan()
    assert rows(table.uri, version="2999-01-01") == table.scan()
    assert read(table.uri, version=between)[2].version.version == first
    for wrong, message in [("77", "has no (version|snapshot) 77"), ("2001-01-01", "give a"), ("soon", "'soon'")]:
        with pytest.raises(InputError, match=f"source.version: .*{message}"):
            read(table.uri, version=wrong)


def test_an_opened_source_keeps_its_version_and_travels_without_its_files(table):
    table.append(orders(1))
    source = read(table.uri)[2]
    table.append(orders(2))
    later = read(table.uri)[2]
    assert len(source.partitions()) == 1
    assert source.fingerprint() != later.fingerprint()
    assert source.fingerprint() == read(table.uri, version=source.version.version)[2].fingerprint()
    assert b".parquet" not in pickle.dumps(later)


def test_types_are_kept(make, kind):
    table = make(kind)
    written = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int32()),
            "price": [Decimal("12345678901234567890.01"), None, Decimal("-0.10")],
            "local": [datetime(1, 1, 1), None, datetime(9999, 12, 31, 23, 59, 59, 999999)],
            "bytes": [b"\xff\x00", None, b""],
            "dotted.name": ["a", None, ""],
            "tags": [["a", None], None, []],
            "items": [[{"n": 1, "s": "x"}, None], [None], []],
            "user": [{"name": "a", "home": {"zip": 1}}, None, {"name": None, "home": None}],
            "counts": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        }
    )
    table.append(written)
    assert rows(table.uri) == written.to_pylist()


def test_an_added_column_is_missing_in_older_rows(table):
    table.append(orders(1))
    table.append(orders(2).append_column("coupon", pa.array(["x"] * 100)))
    assert [row["coupon"] for row in rows(table.uri)] == [None] * 100 + ["x"] * 100
    assert len(rows(table.uri, where="coupon IS NULL")) == 100


def test_partition_values_that_need_escaping(make, kind):
    table = make(kind, partition_by=["city", "late"])
    table.append(orders(1))
    assert rows(table.uri) == by_id(orders(1))
    assert read(table.uri, select=["city"])[0].sort_by("city").equals(orders(1).select(["city"]).sort_by("city"))


def test_partition_values_of_other_types(make, kind):
    table = make(kind, partition_by=["seen", "price", "n"])
    written = orders(1)[:2].append_column("price", [[Decimal("1.25"), None]]).append_column("n", [[-1, 2**40]])
    table.append(written)
    assert rows(table.uri) == by_id(written)
    assert rows(table.uri, where="price > 1 AND n < 0 AND seen > '2026-01-01'") == by_id(written[:1])


# The condition, and how many of the four days' files it needs.
CONDITIONS = {
    "day >= :start AND day < '2026-01-04'": 2,
    "id BETWEEN 190 AND 205": 2,
    "id IN (101, 450) AND amount >= 0": 2,
    "seen > TIMESTAMPTZ '2026-01-02 00:01:39.0005+00'": 3,
    "city = '東京' AND day = :start": 1,
    "city > 'a' OR id = 100": 4,
    "city IS NULL": 4,
    "id > 1000": 1,
}


@pytest.mark.parametrize("partition_by", [(), ("day",)], ids=["by statistics", "by partition"])
def test_where_leaves_files_unread_and_counts_their_rows(make, kind, partition_by):
    table = make(kind, partition_by=partition_by)
    for day in (1, 2, 3, 4):
        table.append(orders(day))
    table.delete("id = 120")
    everything = without(orders(1, 2, 3, 4), [120])
    for where, needed in CONDITIONS.items():
        kept = duckdb.from_arrow(everything).filter(where.replace(":start", "'2026-01-02'")).select("id").fetchall()
        result, filtered, source = read(table.uri, {"start": "2026-01-02"}, where=where)
        assert sorted(result["id"].to_pylist()) == sorted(id for (id,) in kept), where
        assert filtered == len(everything) - len(kept), where
        assert len(source.partitions()) == needed, where


def test_where_sees_partition_values_as_the_settings_type_them(make, kind):
    table = make(kind, partition_by=["shop"])
    table.append(pa.table({"id": [1, 2, 3], "shop": ["9", "10", "none"]}))
    settings = {"types": {"shop": "int"}, "null_values": ["none"]}
    assert rows(table.uri, where="shop > 9", **settings) == [{"id": 2, "shop": 10}]
    result, filtered, source = read(table.uri, where="shop IS NULL", **settings)
    assert (result.to_pylist(), filtered, len(source.partitions())) == ([{"id": 3, "shop": None}], 2, 1)


def test_long_text_is_not_ruled_out_by_a_cut_bound(make, kind):
    table = make(kind)
    table.append(pa.table({"id": [1], "text": ["a"]}))
    table.append(pa.table({"id": [2], "text": ["x" * 200 + "😀"]}))
    assert [row["id"] for row in rows(table.uri, {"text": "x" * 200 + "😀"}, where="text = :text")] == [2]


def test_a_large_file_is_cut_and_its_row_groups_are_ruled_out(make, kind):
    table = make(kind)
    table.append(orders(*range(1, 31)), row_group=100)
    result, _, source = read(table.uri, partition_size=10_000)
    assert len(source.partitions()) > 3
    assert result.to_pylist() == orders(*range(1, 31)).to_pylist()

    (file,) = table.data_files()
    offset = pq.read_metadata(file).row_group(0).column(0).data_page_offset
    with open(file, "r+b") as stream:
        stream.seek(offset)
        stream.write(b"\xff" * 30)
    result, filtered, _ = read(table.uri, where="day = '2026-01-07'", partition_size=10_000)
    assert (by_id(result), filtered) == (by_id(orders(7)), 2900)
    assert len(read(table.uri, select=["city", "day"])[0]) == 3000
    with pytest.raises(InputError, match="is not a readable Parquet file"):
        read(table.uri)


def test_a_vacuumed_version_is_refused(table):
    table.append(orders(1))
    first = table.version
    (file,) = table.data_files()
    table.delete("id = 100")
    os.remove(file)
    assert len(rows(table.uri)) == 99
    with pytest.raises(InputError, match=f"{first} of .* has lost .*parquet, as after a vacuum.*read a later version"):
        read(table.uri, version=first)
    os.remove(table.data_files().pop())
    with pytest.raises(InputError, match="has lost"):
        read(table.uri)


def test_a_file_that_was_replaced_behind_the_table_is_refused(make, kind):
    table = make(kind)
    table.append(orders(1))
    (file,) = table.data_files()
    pq.write_table(pq.read_table(file)[:40], file)
    with pytest.raises(InputError, match="has 40 rows, but .* says 100"):
        read(table.uri)


def test_a_table_made_again_has_another_fingerprint(make, kind, tmp_path):
    table = make(kind)
    table.append(orders(1))
    before = read(table.folder)[2].fingerprint()
    shutil.rmtree(table.folder)
    if kind.format == "iceberg":
        table.catalog.drop_table("shop.orders")
    table.append(orders(2))
    assert read(table.folder)[2].fingerprint() != before


def test_wrong_settings_are_named(table, tmp_path):
    table.append(orders(1))
    pq.write_table(orders(1), tmp_path / "plain.parquet")
    for uri, settings, message in [
        (table.uri, {"select": ["citty"]}, "did you mean 'city'"),
        (table.uri, {"query": "SELECT 1"}, "source.query: is for a database"),
        (table.uri, {"sheet": "a"}, "source.sheet: does not apply"),
        (tmp_path / "nowhere", {"format": table.format}, "there is no .* table at"),
        (tmp_path / "plain.parquet", {"version": 0}, "source.version: is for a Delta Lake or Iceberg table"),
        ("sqlite:///:memory:", {"version": 0, "query": "SELECT 1"}, "source.version: does not apply to a database"),
    ]:
        with pytest.raises(InputError, match=message):
            read(uri, **settings)


def test_a_missing_extra_is_named(table, monkeypatch):
    table.append(orders(1))
    monkeypatch.setitem(sys.modules, {"delta": "deltalake", "iceberg": "pyiceberg"}[table.format], None)
    with pytest.raises(InputError, match=rf'table, which needs the "{table.format}" extra'):
        read(table.folder)


def test_on_s3_with_the_credentials_of_any_other_source(make, kind, s3, monkeypatch):  # noqa: F811
    table = make(kind, f"{s3}/lake/orders", ["day"])
    table.append(orders(1, 2))
    first = table.version
    table.delete("id < 130")
    assert rows(table.uri) == table.scan()
    assert rows(table.folder) == table.scan()
    assert rows(table.folder, version=first, where="day = '2026-01-01'") == by_id(orders(1))
    with pytest.raises(InputError, match=f"name {table.folder} itself"):
        read(f"{table.folder}/**/*.parquet")
    assert {row["day"] for row in rows(table.uri, version="2999-01-01")} == {date(2026, 1, 1), date(2026, 1, 2)}


def test_an_unset_version_is_in_no_dump_and_so_in_no_cache_key():
    assert "version" not in SourceSettings(uri="a").model_dump(mode="json")
    assert SourceSettings(uri="a", version=0).model_dump(mode="json")["version"] == "0"


def test_settings_show_a_table_without_looking_at_it():
    tables = [{"uri": "iceberg://a/b.c"}, {"uri": "uc://a.b.c"}, {"format": "delta"}, {"version": 0}]
    assert all(SourceSettings(**{"uri": "s3://a/b"} | settings).names_lakehouse_table for settings in tables)
    assert not SourceSettings(uri="s3://a/b", format="parquet").names_lakehouse_table
