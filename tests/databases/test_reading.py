"""Queries, parameters and partitions."""

import re
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.databases import POSTGRESQL, SERVERS, ids, only

from shardline.databases.reading.partitioning import Partitioning
from shardline.databases.sql.columns import Column
from shardline.errors import InputError
from shardline.spec.partition import PartitionSettings

EVERY_ID = list(range(-2, 40))


@pytest.mark.parametrize(
    ("partition", "count"),
    [("n", 6 + 1), ({"column": "PLACED", "every": "2d"}, 5 + 1), ({"column": "paid", "every": "36h"}, 8 + 1)],
    ids=["integer", "date", "timestamp"],
)
def test_partitions_hold_each_row_once_nulls_included(shop, tmp_path, partition, count):
    step = shop.ingest(tmp_path, table="orders", partition=partition)
    assert ids(step) == EVERY_ID
    assert step.manifest.details["partitions"] == count


@pytest.mark.parametrize("column", ["placed", "paid"])
def test_times_are_bound_as_instants_whatever_the_servers_zone(shop, tmp_path, column):
    # A bare date, and a time as Airflow passes it.
    params = {"start": "2020-01-03", "end": "2020-01-05T02:00:00+02:00"}
    query = f"SELECT id FROM orders WHERE {column} >= :start AND {column} < :end ORDER BY id"
    assert shop.convert(tmp_path, params, query=query)[0]["id"].to_pylist() == list(range(8, 16))
    window = {"column": column, "start": "{start}", "end": "{end}"}
    assert ids(shop.ingest(tmp_path, params, table="orders", partition=window)) == [-2, -1, *range(8, 16)]


def test_parameters_stay_values(shop, tmp_path):
    text = "x' OR '1'='1'; -- \\ :least %s ? $1 ${x} é"
    doubled = text.replace("'", "''").replace("\\", "\\\\" if shop.is_mysql else "\\")
    literal = f"CAST(X'{text.encode().hex()}' AS STRING)" if shop.kind == "spark" else f"'{doubled}'"
    shop.execute(f"UPDATE orders SET note = {literal} WHERE id IN (1, 5, 6)")
    query = """SELECT id, note, ':kept %' AS plain FROM orders -- it's not :this?
        WHERE note = :text AND id > :least AND id < :most AND (id > :least) = :yes -- nor :this"""
    table, _ = shop.convert(tmp_path, {"text": text, "least": 1, "most": 5.5, "yes": True}, query=query)
    assert table.to_pylist() == [{"id": 5, "note": text, "plain": ":kept %"}]


@only(*POSTGRESQL)
def test_postgresql_types_text_as_it_would_a_literal_and_never_sees_it_in_sql(route, tmp_path):
    guid = "123e4567-e89b-12d3-a456-426614174000"
    query = f"SELECT current_query() AS sql WHERE '{guid}'::uuid = :id AND 5 = :five AND length(:word) > 1"
    (row,) = route.convert(tmp_path, {"id": guid, "five": "5", "word": "xyzzy"}, query=query)[0].to_pylist()
    assert "length(" in row["sql"]
    assert "xyzzy" not in row["sql"]


def test_the_order_of_a_query_is_kept(shop, tmp_path):
    table, _ = shop.convert(tmp_path, query="SELECT id, placed FROM orders ORDER BY id DESC")
    assert table["id"].to_pylist() == EVERY_ID[::-1]


def test_comments_may_stand_anywhere(shop, tmp_path):
    comments = "-- " + "- " * 40 + "\n" + "-" * 80 + "\n-- it's :done; really\n"
    if shop.is_mysql:
        comments = comments.replace("-" * 80, "# it's :done")
    query = f"{comments}SELECT id /* ; */ FROM orders {comments} WHERE id < :most; {comments}"
    assert sorted(shop.convert(tmp_path, {"most": 1}, query=query)[0]["id"].to_pylist()) == [-2, -1, 0]


def test_names_stay_names(route, tmp_path):
    mark = "`" if route.is_mysql or route.kind == "spark" else '"'
    table = "select" if route.kind == "spark" else "Odd; Table"  # Its tables take letters and digits alone.
    column = f"order :by {mark} 'x"
    names = [mark + name.replace(mark, mark * 2) + mark for name in (table, column)]
    route.execute("DROP TABLE IF EXISTS {0}; CREATE TABLE {0} ({1} INTEGER); INSERT INTO {0} VALUES (1)".format(*names))
    assert route.convert(tmp_path, table=table, partition=column)[0].to_pydict() == {column: [1]}


def test_derive_where_and_types_apply_as_to_a_file(shop, tmp_path):
    settings = {"derive": {"twice": "n * 2"}, "where": "id = :id", "types": {"id": "float", "label": "bool"}}
    table, done = shop.convert(tmp_path, {"id": 9}, query="SELECT id, n, label FROM orders", **settings)
    assert table.to_pylist() == [{"id": 9.0, "n": 2, "label": True, "twice": 4}]
    assert done.dropped["filtered"] == 41


@only(*SERVERS, "sqlite")
def test_a_result_of_many_batches_arrives_whole(shop, tmp_path):
    filler = "'" + "x" * 500 + "'"
    query = f"""SELECT a.id * 1600 + b.id * 40 + c.id AS id, a.label, {filler} AS filler
        FROM orders a, orders b, orders c WHERE a.id >= 0 AND b.id >= 0 AND c.id >= 0"""
    step = shop.ingest(tmp_path, query=query, fingerprint="none")
    assert pq.read_metadata(f"{step.uri}/train/part-00000-of-00001.parquet").num_row_groups > 1
    assert ids(step) == list(range(64_000))


@only("duckdb", "sqlite")
def test_an_embedded_database_can_be_named_by_its_path(shop, tmp_path):
    by_path = type(shop)(shop.kind, shop.uri.partition(":///")[2], None)
    assert ids(by_path.ingest(tmp_path, table="orders")) == EVERY_ID
    with pytest.raises(InputError, match="needs `table` or `query`; its tables are orders"):
        by_path.ingest(tmp_path)


@only("sqlite")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partition": "note"}, "partition.column: must be an integer, date or timestamp column, but is varchar(99)"),
        ({"partition": "plcaed"}, "did you mean 'placed'"),
        ({"partition": {"column": "placed", "every": "6h"}}, "must be whole days like 1d"),
        ({"partition": {"column": "n", "every": "1d"}}, "must be a number like 100000"),
        ({"partition": {"column": "n", "every": "often"}}, "is not a whole number, nor a length of time"),
        ({"partition": {"column": "paid", "every": "1s"}}, "more than 10,000 ranges"),
        ({"partition": {"column": "n", "start": 5, "end": 5}}, "must come after `start`"),
        ({"partition": {"column": "n", "closed_before": 5}}, "partition.every: is required with `closed_before`"),
        ({"query": "SELECT 1"}, "table: cannot go with `query`"),
        ({"table": None, "query": "SELECT :strat"}, "query: unknown parameter 'strat'"),
        ({"fingerprint": "never"}, "must be `checksum`, `none` or a SELECT"),
        ({"table": 'a"b'}, "is not a name like orders"),
    ],
)
def test_wrong_settings_are_explained(shop, tmp_path, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        shop.convert(tmp_path, **{"table": "orders", **settings})


@given(st.sets(st.integers(-300, 300), min_size=1), st.none() | st.integers(1, 50), st.data())
def test_ranges_cover_the_window_exactly(days, every, data):
    start = data.draw(st.none() | st.integers(-400, 400))
    end = data.draw(st.none() | st.integers((-400 if start is None else start) + 1, 500))
    day = lambda n: None if n is None else date(1970, 1, 1) + timedelta(n)  # noqa: E731
    bounds = {name: str(day(n)) for name, n in (("start", start), ("end", end)) if n is not None}
    settings = PartitionSettings(column="d", every=every and f"{every}d", **bounds)
    *ranges, nulls = Partitioning(settings, {}, Column("d", pa.date32())).cut(lambda: (min(days), max(days)))
    assert nulls.null
    for n in range(-500, 600, 7):
        inside = [each for each in ranges if (each.low or date.min) <= day(n) < (each.high or date.max)]
        assert len(inside) == ((start is None or start <= n) and (end is None or n < end))
