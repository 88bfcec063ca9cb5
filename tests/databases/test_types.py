"""Every type, from every database, by every route."""

import json
import struct
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from support import databases
from support.data import read_splits
from support.databases import MYSQL, POSTGRESQL, only
from support.sql_types import assert_same, contract

from shardline.errors import InputError


@pytest.mark.parametrize(
    "settings",
    [{"table": "every_type"}, {"query": "SELECT * FROM every_type;", "partition": {"column": "id", "every": 1}}],
    ids=["table", "ranges"],
)
def test_every_type_gives_the_same_table(route, tmp_path, settings):
    statements, expected = contract(route.kind)
    route.execute("; ".join(statements))
    table, done = route.convert(tmp_path, **settings)
    assert_same(table, expected)
    assert done.notices == []


def test_every_type_can_be_split_and_its_change_is_noticed(route, tmp_path):
    statements, expected = contract(route.kind)
    route.execute("; ".join(statements))
    query = "SELECT t.*, id AS label FROM every_type t"
    first = route.ingest(tmp_path, query=query)
    assert_same(pa.concat_tables(read_splits(first.uri).values()).drop_columns("label"), expected)
    assert route.ingest(tmp_path, query=query).cached
    route.execute("UPDATE every_type SET money = -money")
    assert not route.ingest(tmp_path, query=query).cached


@only(*POSTGRESQL)
def test_postgresql_types_without_an_arrow_twin(route, tmp_path):
    route.execute("DROP TYPE IF EXISTS mood CASCADE; CREATE TYPE mood AS ENUM ('ok', 'sad')")
    query = """SELECT 'sad'::mood AS mood, ARRAY['ok'::mood] AS moods, '10.0.0.0/8'::inet AS network,
        '{"b": 1,  "a": 2}'::jsonb AS document, '08:00+02'::timetz AS zoned, 12.5::money AS cash,
        int4range(1, 3) AS span, 4000000000::oid AS oid, 'NaN'::numeric(5, 2) AS nan, 'NaN'::float8 AS float_nan,
        1234::numeric(3, -2) AS hundreds,
        ARRAY['123e4567-e89b-12d3-a456-426614174000'::uuid] AS ids, NULL AS nothing"""
    assert route.convert(tmp_path, query=query)[0].to_pylist() == [
        {
            "mood": "sad",
            "moods": ["ok"],
            "network": "10.0.0.0/8",
            "document": '{"a": 2, "b": 1}',
            "zoned": "08:00:00+02",
            "cash": 12.5,
            "span": "[1,3)",
            "oid": 4_000_000_000,
            "nan": None,
            "float_nan": None,
            "hundreds": Decimal(1200),
            "ids": ["123e4567-e89b-12d3-a456-426614174000"],
            "nothing": None,
        }
    ]


@only("postgresql")
def test_postgresql_types_of_the_users_own_are_text_whatever_their_names(route, tmp_path):
    route.execute(
        """DROP SCHEMA IF EXISTS numerics CASCADE; CREATE SCHEMA numerics;
        CREATE TYPE numerics.pair AS (a int, b text); CREATE DOMAIN numerics.year AS int"""
    )
    query = """SELECT n % 2 AS label, (1, 'x')::numerics.pair AS pair, ARRAY[(1, 'x')::numerics.pair] AS pairs,
        1999::numerics.year AS year, ARRAY[1999::numerics.year] AS years, ARRAY[int4range(1, 3)] AS spans
        FROM generate_series(1, 9) n"""
    rows = pa.concat_tables(read_splits(route.ingest(tmp_path, query=query).uri).values())
    assert rows.drop_columns("label").to_pylist()[0] == {
        "pair": "(1,x)",
        "pairs": ["(1,x)"],
        "year": 1999,
        "years": ["1999"],
        "spans": '{"[1,3)"}',
    }


@only(*POSTGRESQL)
def test_a_numeric_as_text_is_spelled_as_the_server_spells_it(route, tmp_path):
    texts = ["0.00000001", "1.50", "100000000000000000000", "NaN", "-Infinity"]
    query = f"SELECT CAST(n AS numeric) AS n FROM unnest(ARRAY{texts}) n"
    assert route.convert(tmp_path, query=query, types={"n": "string"})[0]["n"].to_pylist() == texts


@only(*POSTGRESQL)
def test_losses_are_counted(route, tmp_path):
    query = """SELECT n::numeric AS n, i::interval AS i, a::int[] AS a FROM (VALUES
        ('0.1', '1 day', '{1}'), ('0.12345678901234567890', '1 year 1 month', '{{1,2},{3,4}}'),
        ('9007199254740993', NULL, NULL), ('1000000000000000000000.000', NULL, NULL)) v (n, i, a)"""
    table, done = route.convert(tmp_path, query=query)
    assert table["n"].to_pylist() == [0.1, 0.12345678901234568, 2.0**53, 1e21]
    assert table["i"].to_pylist()[:2] == [timedelta(days=1), timedelta(days=395.25)]
    assert table["a"].to_pylist()[1] == [1, 2, 3, 4]
    assert [notice.split(";")[0].split(",")[0] for notice in done.notices] == [
        "column 'a': 1 value had more than one dimension",
        "column 'i': 1 value counted months or years",
        "column 'n': 2 values had more digits than a float64 keeps",
    ]
    kept, done = route.convert(tmp_path, query=query, types={"n": "string"})
    assert kept["n"][1].as_py() == "0.12345678901234567890"
    assert len(done.notices) == 2


@only("h2", "duckdb", "sqlite")
def test_nanoseconds_are_dropped_and_counted(route, tmp_path):
    kind = "TIMESTAMP_NS" if route.kind == "duckdb" else "TIMESTAMP(9)"
    route.execute(f"CREATE TABLE fine (t {kind})")
    route.execute("INSERT INTO fine VALUES ('1969-12-31 23:59:59.000000999'), ('2026-01-01 00:00:00')")
    table, done = route.convert(tmp_path, table="fine")
    assert table["t"].to_pylist() == [datetime(1969, 12, 31, 23, 59, 59), datetime(2026, 1, 1)]
    assert done.notices == ["column 't': 1 value had digits below a microsecond, which were dropped"]


@only(*POSTGRESQL, "duckdb")
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinity_is_a_bad_row(route, tmp_path, kind):
    query = (
        f"SELECT n, CAST(t AS {kind}) AS t FROM (VALUES (1, '2026-01-01'), (2, 'infinity'), (3, '-infinity')) v (n, t)"
    )
    with pytest.raises(InputError, match=r"row 2: column 't' has a value out of range"):
        route.convert(tmp_path, query=query)
    table, done = route.convert(tmp_path, query=query, max_bad_rows=2, partition="t")
    assert table["n"].to_pylist() == [1]
    rejected = Path(f"{done.uri}.rejected.jsonl").read_text().splitlines()
    assert [json.loads(json.loads(line)["content"])["n"] for line in rejected] == [2, 3]


@only(*MYSQL)
def test_mysql_values_that_are_not_what_their_type_says(route, tmp_path):
    route.execute(
        """SET sql_mode = ''; DROP TABLE IF EXISTS odd;
        CREATE TABLE odd (d DATE, t TIME, b BOOLEAN, y YEAR, one BIT(1), bits BIT(9),
        e ENUM('a', 'b'), u INT UNSIGNED, tiny TINYINT); INSERT INTO odd VALUES
        ('2026-01-01', '08:00', 1, 2026, 1, 257, 'b', 4294967295, -5),
        ('0000-00-00', '25:00', 2, NULL, 0, 0, NULL, 0, 0)"""
    )
    for column, value in {"d": "0000-00-00", "t": "25:00:00", "b": "2"}.items():
        with pytest.raises(InputError, match=f"row 2: column '{column}' has '{value}"):
            route.convert(tmp_path, query=f"SELECT {column} FROM odd")
    table, _ = route.convert(tmp_path, table="odd", null_values="0000-00-00", types={"t": "string", "b": "int"})
    assert table.drop_columns("t").to_pydict() == {
        "d": [date(2026, 1, 1), None],
        "b": [1, 2],
        "y": [2026, None],
        "one": [True, False],
        "bits": [257, 0],
        "e": ["b", None],
        "u": [2**32 - 1, 0],
        "tiny": [-5, 0],
    }


@only(*MYSQL)
def test_mysql_checksums_bytes_that_are_not_utf_8(route, tmp_path):
    route.execute(
        """DROP TABLE IF EXISTS raw;
        CREATE TABLE raw (label INT, guid BINARY(16), name VARCHAR(9) CHARACTER SET latin1, place GEOMETRY);
        INSERT INTO raw VALUES (0, X'FFFE', 'é', POINT(1.5, 2)), (1, NULL, NULL, NULL)"""
    )
    step = route.ingest(tmp_path, table="raw")
    row = pa.concat_tables(read_splits(step.uri).values()).sort_by("label").to_pylist()[0]
    assert (row["guid"], row["name"]) == (b"\xff\xfe".ljust(16, b"\0"), "é")
    assert row["place"].endswith(struct.pack("<dd", 1.5, 2))
    assert route.ingest(tmp_path, table="raw").cached
    for change in ("guid = X'FFFD'", "name = 'è'", "place = POINT(1.75, 2)"):
        route.execute(f"UPDATE raw SET {change} WHERE label = 0")
        assert not route.ingest(tmp_path, table="raw").cached, change


def test_sqlite_values_that_are_not_what_their_type_says(tmp_path):
    route = databases.sqlite(tmp_path)
    route.execute("CREATE TABLE t (n INTEGER, d DATE, loose); INSERT INTO t VALUES (1, NULL, 1), (1.5, 20454, 'x')")
    for column, value in {"n": "1.5", "d": "20454"}.items():
        with pytest.raises(InputError, match=f"row 2: column '{column}' has '{value}'"):
            route.convert(tmp_path, query=f"SELECT {column} FROM t")
    query = "SELECT n, loose, n * 2 AS twice, length(loose) AS size, NULL AS empty FROM t"
    assert route.convert(tmp_path, query=query, types={"n": "float"})[0].to_pydict() == {
        "n": [1.0, 1.5],
        "loose": ["1", "x"],
        "twice": [2.0, 3.0],
        "size": [1, 1],
        "empty": [None, None],
    }


def test_duckdb_keeps_its_nested_types(tmp_path):
    query = """SELECT {'a': 1} AS s, [1, 2]::FLOAT[2] AS v, 'b'::ENUM('a', 'b') AS e, sum(2::BIGINT) AS total,
        INTERVAL '-13 months' AS back, '101'::BIT AS bits"""
    table, _ = databases.duck(tmp_path).convert(tmp_path, query=query)
    assert table.schema.field("v").type == pa.list_(pa.float32(), 2)
    assert table.to_pylist() == [
        {"s": {"a": 1}, "v": [1, 2], "e": "b", "total": 2, "back": -timedelta(days=395.25), "bits": "101"}
    ]


def test_a_sqlalchemy_driver_that_names_no_types_is_typed_by_its_values(tmp_path):
    native = databases.sqlite(tmp_path)
    native.execute(
        """CREATE TABLE t AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
        SELECT i, iif(i > 1400, i / 2.0, NULL) AS late, 'a:b' AS word, x'00' AS raw FROM n"""
    )
    route = databases.Route("sqlite", native.uri.replace("sqlite:", "sqlite+pysqlite:"), None)
    query = "SELECT * FROM t WHERE i >= :least AND word <> ' :not_a_parameter %s'"
    table, _ = route.convert(tmp_path, {"least": 2}, query=query, partition="i")
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string(), pa.binary()]
    assert table == native.convert(tmp_path, {"least": 2}, query=query)[0]
    assert len(table) == 1499
