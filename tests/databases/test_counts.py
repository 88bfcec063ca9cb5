"""A result that ends early is never taken for whole, and one that is whole is never refused."""

import re
from dataclasses import replace

import pytest
from support import databases
from support.databases import POSTGRESQL, SERVERS, ids, only
from support.proxy import failing_after

from shardline.errors import InputError, ShardlineError
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog

CUBE = "FROM orders a, orders b, orders c WHERE a.id >= 0 AND b.id >= 0 AND c.id >= 0"
CLOSED = {"column": "id", "every": 100, "start": 0, "end": 100, "closed_before": 100}


def left_behind(root):
    return [*root.rglob("manifest.json"), *root.rglob("committed.json")]


@only(*SERVERS)
@pytest.mark.parametrize("fingerprint", ["checksum", "none"])
def test_a_connection_that_is_cut_in_mid_result_leaves_nothing(shop, tmp_path, fingerprint):
    settings = {"query": f"SELECT a.id * 1600 + b.id * 40 + c.id AS id, a.label {CUBE}", "fingerprint": fingerprint}
    port = int(re.search(r":(\d+)/", shop.uri)[1])
    with failing_after(100_000, port) as (proxy, failed):
        behind_proxy = replace(shop, uri=shop.uri.replace(f":{port}/", f":{proxy}/"))
        with pytest.raises(ShardlineError) as raised:
            behind_proxy.ingest(tmp_path, **settings)
    assert failed.is_set()
    assert raised.value.exit_status == 1
    assert "\n" not in str(raised.value)
    assert not left_behind(tmp_path)
    assert ids(shop.ingest(tmp_path, **settings)) == list(range(64_000))


@only("h2", "duckdb", "sqlite")
def test_an_embedded_database_that_fails_in_mid_result_leaves_nothing(shop, tmp_path):
    overflow = "abs(CAST(-9223372036854775807 AS BIGINT) - CASE WHEN a.id + b.id + c.id = 117 THEN 1 ELSE 0 END)"
    with pytest.raises(InputError, match=r"(?i)the database says: .*(overflow|out of range)"):
        shop.ingest(tmp_path, query=f"SELECT a.label, {overflow} + 0e0 AS id {CUBE}", fingerprint="none")
    assert not left_behind(tmp_path)


@only("h2")
@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"table": "orders"}, 42),
        ({"table": "orders", "fingerprint": "none"}, 42),
        ({"table": "orders", "fingerprint": "SELECT max(id) FROM orders"}, 42),
        ({"table": "orders", "partition": CLOSED}, 40),
        ({"query": "SELECT * FROM orders WHERE rand() < 2", "fingerprint": "none"}, 42),
    ],
    ids=["checksum", "none", "version", "closed", "sample"],
)
def test_a_driver_that_ends_a_result_early_with_no_error_is_caught(shop, tmp_path, settings, rows):
    with pytest.raises(ShardlineError, match=f"sent 30 of {rows} rows") as raised:
        databases.faulty(shop, tmp_path, most_rows=30).ingest(tmp_path, **settings)
    assert raised.value.exit_status == 1
    assert not left_behind(tmp_path)


@only("h2")
def test_a_sample_whose_result_ends_before_its_first_row_is_caught(shop, tmp_path):
    faulty = databases.faulty(shop, tmp_path, most_rows=0)
    with pytest.raises(ShardlineError, match="sent 0 of 64,000 rows"):
        faulty.convert(tmp_path, query=f"SELECT a.id, a.label {CUBE} AND rand() < 2")


def test_a_file_that_is_half_copied_is_not_cached_under_the_checksum_of_the_whole(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("id\n1\n2\n3\n")
    source = open_source(SourceSettings(uri="duckdb://", query=f"FROM '{file}'"), {})
    [partition] = source.partitions()
    file.write_text("id\n1\n")
    with pytest.raises(ShardlineError, match="changed while it was being read"):
        list(source.read(partition, ReadLog(0)))
    source.release()


@pytest.mark.parametrize("partition", [None, "id"])
def test_a_random_sample_is_read_although_its_count_never_repeats(shop, tmp_path, partition):
    draw = {"postgresql": "random()", "duckdb": "random()", "sqlite": "abs(random() % 100) / 100.0"}.get(
        shop.kind, "rand()"
    )
    query = f"SELECT a.id * 40 + b.id AS id, a.label FROM orders a, orders b WHERE {draw} < 0.5 + a.id * b.id * 0"
    step = shop.ingest(tmp_path, query=f"{query} AND a.id >= 0 AND b.id >= 0", partition=partition, fingerprint="none")
    sample = ids(step)
    assert 600 < len(sample) < 1000
    assert len(set(sample)) == len(sample)


@only(*POSTGRESQL)
def test_rows_that_change_between_the_counts_are_read_with_a_notice(route, tmp_path):
    # A sequence stands outside the snapshot. Each run of the query finds it one higher.
    route.execute("DROP SEQUENCE IF EXISTS runs; CREATE SEQUENCE runs; SELECT nextval('runs')")
    route.execute(
        """CREATE EXTENSION IF NOT EXISTS dblink;
        CREATE OR REPLACE FUNCTION run_number() RETURNS bigint LANGUAGE sql SECURITY DEFINER AS $$
        SELECT n FROM dblink(format('host=%s port=%s dbname=postgres user=admin',
            current_setting('unix_socket_directories'), current_setting('port')),
            'SELECT nextval(''runs'')') AS t (n bigint) $$"""
    )
    query = "SELECT n FROM generate_series(1, 10 * run_number()) AS n"
    table, done = route.convert(tmp_path, query=query)
    assert len(table) == 30
    assert done.notices == ["the rows changed during the read; the server counted up to 10 more than came"]
