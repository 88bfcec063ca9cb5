"""What goes wrong, with which status, and what is left behind."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from support import databases
from support.cli import COMMAND, shardline
from support.databases import MARIADB, MYSQL, POSTGRESQL, SERVERS, ids, only
from support.programs import free_port, wait_until

from shardline.errors import InputError, ShardlineError


def test_bad_sql_is_the_users_to_fix(shop, tmp_path):
    for settings, message in (
        ({"query": "SELECT id FORM orders"}, r"(?is)source.query: the database says: .*(syntax|mismatched input)"),
        ({"query": "SELECT nonesuch FROM orders"}, r"(?s)source.query: the database says: .*nonesuch"),
        ({"table": "nonesuch"}, r"(?s)source.table: the database says: .*nonesuch"),
        ({"query": "DELETE FROM orders"}, "source.query: the database says"),
    ):
        with pytest.raises(InputError, match=message):
            shop.ingest(tmp_path, **settings)
    assert len(ids(shop.ingest(tmp_path, table="orders"))) == 42


@only(*POSTGRESQL, "duckdb")
def test_an_error_in_mid_result_is_the_users_too(route, tmp_path):
    query = "SELECT CAST(CASE WHEN n < 300000 THEN '1' ELSE 'x' END AS int) FROM generate_series(1, 300000) t (n)"
    with pytest.raises(InputError, match=r"source.query: the database says: .*['\"]x['\"]"):
        route.convert(tmp_path, query=query)
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize("settings", [{}, {"fingerprint": "none", "partition": "n"}], ids=["checked", "read"])
def test_an_empty_result_names_the_parameters(shop, tmp_path, settings):
    with pytest.raises(InputError, match=r"source.query: gives no rows at .* with start = '2031-01-01'"):
        shop.ingest(tmp_path, {"start": "2031-01-01"}, query="SELECT * FROM orders WHERE placed >= :start", **settings)
    assert not list(tmp_path.rglob("manifest.json"))


@only(*POSTGRESQL, *MYSQL, "h2")
def test_a_wrong_password_is_the_users_to_fix(route, tmp_path, monkeypatch):
    monkeypatch.setenv(databases.PASSWORD_VARIABLE, "n0t-the-one")
    with pytest.raises(InputError, match=r"cannot connect to .*`source.password`") as raised:
        route.ingest(tmp_path, table="orders")
    assert "n0t-the-one" not in str(raised.value)
    with pytest.raises(InputError, match="cannot connect to"):
        route.ingest(tmp_path, table="orders", password=None)


@only(*SERVERS)
def test_an_unknown_database_is_the_users_to_fix(shop, tmp_path):
    mistyped = replace(shop, uri=re.sub(r"(:\d+/)\w+", r"\1nonesuch", shop.uri))
    with pytest.raises(InputError, match="nonesuch") as raised:
        mistyped.ingest(tmp_path, table="orders")
    assert "Exception" not in str(raised.value)


@only("postgresql")
def test_a_server_that_calls_itself_redshift_is_given_the_right_url(shop, tmp_path):
    shop.execute(
        """CREATE SCHEMA IF NOT EXISTS amazon; CREATE OR REPLACE FUNCTION amazon.version() RETURNS text
        RETURN 'PostgreSQL 8.0.2 on i686-pc-linux-gnu, Redshift 1.0'"""
    )
    redshift = replace(shop, uri=f"{shop.uri}?options=-csearch_path%3Damazon,pg_catalog")
    with pytest.raises(InputError, match="is Redshift, which takes a redshift://"):
        redshift.ingest(tmp_path, table="orders")


@only(*SERVERS)
def test_a_server_that_is_down_is_worth_a_retry(route, tmp_path):
    closed = replace(route, uri=re.sub(r":\d+/", f":{free_port()}/", route.uri))
    with pytest.raises(ShardlineError, match="cannot connect to") as raised:
        closed.ingest(tmp_path, table="orders")
    assert raised.value.exit_status == 1


@pytest.mark.slow
@only("postgresql")
def test_the_command_line_gives_status_2(shop, tmp_path):
    wrong = shop.uri.replace("reader@", "reader:n0t-the-one@")
    for source, message in (
        (shop.source(query="SELEC 1"), 'syntax error at or near "1"'),
        (shop.source(query="SELECT * FROM orders WHERE false"), "gives no rows"),
        ({"uri": wrong, "table": "orders"}, "password authentication failed"),
    ):
        (tmp_path / "p.yaml").write_text(json.dumps(shop.pipeline() | {"source": source}))
        said = " ".join(shardline("run", tmp_path / "p.yaml", status=2).stderr.split())
        assert message in said
        assert "Traceback" not in said
        assert "n0t-the-one" not in said


_STALL = {
    "postgresql": (
        """CREATE OR REPLACE FUNCTION pause(id int) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN
        IF id = 19000 THEN PERFORM pg_sleep(seconds) FROM delay; END IF; RETURN 0; END $$;
        CREATE TABLE big AS SELECT id, id % 2 AS label, repeat('x', 200) AS filler FROM generate_series(0, 19999) id""",
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    ),
    "mariadb": (
        """CREATE FUNCTION pause(id INT) RETURNS INT RETURN IF(id = 19000, SLEEP((SELECT seconds FROM delay)), 0);
        GRANT EXECUTE ON shop.* TO reader;
        CREATE TABLE big AS SELECT seq AS id, seq % 2 AS label, repeat('x', 200) AS filler FROM seq_0_to_19999""",
        "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'",
    ),
}


@pytest.mark.slow
@only(*POSTGRESQL, *MARIADB)
def test_a_server_stopped_in_mid_read_leaves_no_artifact_and_the_rerun_is_whole(route, request, tmp_path):
    server, (setup, stalled) = request.getfixturevalue(route.kind), _STALL[route.kind]
    route.execute(
        "DROP TABLE IF EXISTS big, delay; DROP FUNCTION IF EXISTS pause; "
        f"CREATE TABLE delay AS SELECT 600 AS seconds; {setup}"
    )
    # The last range stalls after it has sent 4,000 rows. A checksum would stall first, so a query stands in for it.
    settings = {
        "query": "SELECT big.*, pause(id) AS paused FROM big",
        "partition": {"column": "id", "every": 5000, "start": 0, "end": 20000},
        "fingerprint": "SELECT count(*) FROM big",
    }
    file, root = tmp_path / "p.yaml", tmp_path / "root"
    file.write_text(json.dumps(route.pipeline(**settings)))
    with subprocess.Popen([*COMMAND, "run", file, "--root", root], stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(
                lambda: run.poll() or (route.execute(stalled) and list(root.glob("_partitions/*"))), "the stall", 600
            )
            server.stop()
            said = run.communicate(timeout=120)[1]
        finally:
            run.kill()
            server.stop()
            server.start()
    assert run.returncode == 1, said
    assert "Traceback" not in said
    assert not [*root.rglob("manifest.json"), *root.rglob("committed.json")]

    route.execute("UPDATE delay SET seconds = 0")
    step = route.ingest(root, **settings)
    assert ids(step) == list(range(20_000))
    assert 0 < step.manifest.details["reused_partitions"] < 5


@pytest.mark.parametrize(
    ("uri", "module", "command"),
    [
        ("postgresql://127.0.0.1:1/db", "adbc_driver_postgresql", 'pip install ".[postgresql]"'),
        ("jdbc:h2:mem:", "jpype", 'pip install ".[jdbc]"'),
        ("mysql://127.0.0.1:1/db", "sqlalchemy", 'pip install ".[sqlalchemy]"'),
        ("mysql://127.0.0.1:1/db", "pymysql", "pip install pymysql"),
        ("snowflake://me@127.0.0.1:1/db?account=a", "adbc_driver_snowflake", 'pip install ".[snowflake]"'),
        (
            "bigquery://p?emulator=127.0.0.1:1&storage_emulator=127.0.0.1:1",
            "google.cloud.bigquery_storage",
            'pip install ".[bigquery]"',
        ),
        ("clickhouse://127.0.0.1:1/db", "clickhouse_sqlalchemy", "pip install clickhouse-sqlalchemy"),
    ],
)
def test_a_missing_driver_names_its_install_command(tmp_path, monkeypatch, uri, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=re.escape(command)):
        databases.Route("", uri, None).convert(tmp_path, table="t")


@only("h2")
def test_a_missing_jar_or_file_is_explained(route, tmp_path):
    for uri, settings, message in (
        (route.uri, {"jars": []}, "source.jars: needs the driver's jar for jdbc:h2:"),
        (route.uri, {"jars": "/nowhere/*.jar"}, r"source.jars\[0\]: there is no file at /nowhere"),
        ("jdbc:other:x", {}, "no driver in h2.jar takes jdbc:other:x"),
        (f"jdbc:h2:{tmp_path}/typo", {}, "not found"),
        (f"sqlite:///{tmp_path}/typo", {}, "there is no database at"),
        (f"duckdb:///{tmp_path}/typo", {}, "there is no database at"),
    ):
        with pytest.raises(InputError, match=message):
            replace(route, uri=uri).convert(tmp_path, table="t", **settings)
    assert not list(tmp_path.glob("typo*"))
