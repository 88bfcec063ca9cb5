"""Reading a user's SQL in each dialect."""

import json

import pytest

from shardline import api
from shardline.databases.duckdb.paths import with_absolute_paths
from shardline.errors import SettingError
from shardline.spec import sql


@pytest.mark.parametrize(
    ("text", "syntax"),
    [
        ("a::int, ':x', \":x\", v:x, list[1:x] /* :x */ -- :x\n", "duckdb"),
        ("$$ :x $$, $tag$ ' :x $tag$, E'\\' :x', 'ends in \\', /* /* :x */ :x */ 1", "postgres"),
        ("'it\\'s :x', \"\\\" :x\", `:x` # it's :x\n", "mysql"),
        ("'''it's :x''', r'\\d :x' # :x\n", "bigquery"),
        ("payload:x // it's :x\n", "snowflake"),
        ("[it's :x]", "tsql"),
        ("q'[it's :x]'", "oracle"),
        ("show", "postgres"),
    ],
)
def test_only_a_colon_in_code_starts_a_parameter(text, syntax):
    assert sql.bind(f"{text}, :end, ':x'", {"end": 1}, (), lambda _: "?", syntax) == (f"{text}, ?, ':x'", {"end": 1})
    with pytest.raises(SettingError, match="unknown parameter 'x'"):
        sql.bind(f"{text}, :x", {}, (), str, syntax)


@pytest.mark.parametrize(
    ("text", "ordered", "limited", "random"),
    [
        ("SELECT * FROM t ORDER\n BY a", True, False, False),
        ("SELECT * FROM t ORDER BY a LIMIT 5", True, True, False),
        ("SELECT rank() OVER (ORDER BY a), 'order by' FROM (SELECT * FROM t LIMIT 5) -- ORDER BY", False, False, False),
        ("SELECT * FROM t WHERE rand () < 0.1", False, False, True),
        ("SELECT * FROM t TABLESAMPLE BERNOULLI (1)", False, False, True),
        ("SELECT * FROM t USING SAMPLE 10%", False, False, True),
        ("SELECT sample, random, 'rand()' FROM sample s", False, False, False),
    ],
)
def test_what_a_query_does_is_read_from_its_code_alone(text, ordered, limited, random):
    assert sql.is_ordered(text, "duckdb") == ordered
    assert sql.is_limited(text, "duckdb") == limited
    assert sql.is_random(text, "duckdb") == random


@pytest.mark.parametrize(
    ("text", "message"),
    [("SELECT 'it", "never closed"), ("SELECT 1 /* it", "never closed"), ("SELECT 1; SELECT 2", "several statements")],
)
def test_sql_that_is_not_one_whole_statement_is_refused(text, message):
    with pytest.raises(SettingError, match=message):
        sql.one_statement(text, "postgres", ("source", "query"))


def test_only_paths_are_made_absolute_and_not_where_the_query_sees_them(tmp_path, monkeypatch):
    remote = "FROM postgres_scan('dbname=shop', 'public', 't'), read_csv('s3://bucket/a.csv'), \"a.csv\""
    assert with_absolute_paths(remote, tmp_path, ()) == remote
    assert with_absolute_paths("FROM 'days/*'", tmp_path, ()) == f"FROM '{tmp_path}/days/*'"
    by_name = "FROM read_csv('*.csv') WHERE filename <> 'backup.csv'"
    with pytest.raises(SettingError, match="write the path in full, or run from"):
        with_absolute_paths(by_name, tmp_path, ())
    monkeypatch.chdir(tmp_path)
    assert with_absolute_paths(by_name, tmp_path, ()) == by_name


def test_the_files_of_a_duckdb_query_are_relative_to_the_pipeline_file(tmp_path, monkeypatch):
    for folder, number in (("it's [here]", 1), ("elsewhere", 100)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").write_text(f"id,label\n{number},0\n{number},1\n")
    query = """SELECT *, 'a.csv' AS name FROM (
        FROM 'a.csv' UNION ALL FROM read_csv(['./a.csv', '*.csv'], delim = ',')
        UNION ALL FROM read_csv_auto('a' || :extension))"""
    source = {"uri": "duckdb://", "query": query, "where": "id = 1 AND name = 'a.csv'"}
    file = tmp_path / "it's [here]" / "p.yaml"
    file.write_text(json.dumps({"name": "p", "params": {"extension": ".csv"}, "source": source, "label": "label"}))
    monkeypatch.chdir(tmp_path / "elsewhere")
    manifest = api.run(file, until="ingest").steps["ingest"].manifest
    assert (sum(manifest.rows.values()), manifest.dropped["filtered"]) == (8, 0)
