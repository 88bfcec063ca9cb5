"""A real Trino server, through SQLAlchemy. `make test-trino` runs this."""

from decimal import Decimal

import pyarrow.compute as pc
import pytest
import trino
from support.databases import Route, ids
from support.programs import conda, free_port, serving, wait_until
from support.sql_types import assert_same, contract

from shardline.errors import InputError


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    prefix, folder, port = conda("trino-server=434"), tmp_path_factory.mktemp("trino"), free_port()
    home = prefix / "opt/trino-server"
    (folder / "plugin").mkdir()
    (folder / "etc/catalog").mkdir(parents=True)
    for name in ("memory", "tpch"):
        (folder / "plugin" / name).symlink_to(home / "plugin" / name)
        (folder / f"etc/catalog/{name}.properties").write_text(f"connector.name={name}\n")
    (folder / "config").write_text(f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\n")
    node = {"environment": "test", "bind-ip": "127.0.0.1", "internal-address": "127.0.0.1"}
    command = [prefix / "bin/java", "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
    command += ["-Duser.timezone=Asia/Kathmandu", "-Dconfig=config", *(f"-Dnode.{k}={v}" for k, v in node.items())]

    def execute(sql):
        with trino.dbapi.connect("127.0.0.1", port, "admin", catalog="memory", schema="default") as connection:
            return connection.cursor().execute(sql).fetchall()

    def ready():
        try:
            return execute("SELECT count(*) FROM tpch.tiny.nation")
        except trino.exceptions.Error:
            return False

    with serving([*command, "-cp", home / "lib/*", "io.trino.server.TrinoServer"], port, folder / "log", cwd=folder):
        wait_until(ready, "Trino", 600)
        yield Route("trino", f"trino://reader@127.0.0.1:{port}/memory/default", execute)


def test_every_type_gives_the_same_table(server, tmp_path):
    statements, expected = contract("trino")
    for sql in statements:
        server.execute(sql)
    assert_same(server.convert(tmp_path, table="every_type")[0], expected)
    flat = [name for name in expected.column_names if not hasattr(expected[name].type, "value_type")]
    table, _ = server.convert(tmp_path, query=f"SELECT {', '.join(flat)} FROM every_type", partition="id")
    assert_same(table, expected.select(flat))


def test_a_window_of_tpch_agrees_with_the_servers_own_sums(server, tmp_path):
    query = "SELECT orderkey, orderdate, CAST(totalprice AS decimal(12, 2)) AS price FROM tpch.tiny.orders"
    params = {"start": "1995-01-01T00:00:00+00:00", "status": "O"}
    window = {"column": "orderdate", "every": "52w", "start": "{start}"}
    table, _ = server.convert(tmp_path, params, query=f"{query} WHERE orderstatus = :status", partition=window)
    sums = f"SELECT count(*), sum(price) FROM ({query} WHERE orderstatus = 'O' AND orderdate >= DATE '1995-01-01')"
    ((rows, total),) = server.execute(sums)
    assert rows > 5000
    assert (len(table), pc.sum(table["price"]).as_py()) == (rows, Decimal(total))


def test_a_change_is_noticed(server, tmp_path):
    server.execute("CREATE TABLE t AS SELECT id, id % 2 AS label FROM UNNEST(sequence(0, 19)) AS n (id)")
    server.ingest(tmp_path, table="t")
    assert server.ingest(tmp_path, table="t").cached
    server.execute("INSERT INTO t VALUES (20, 0)")
    assert ids(server.ingest(tmp_path, table="t")) == list(range(21))


def test_bad_sql_and_lost_digits(server, tmp_path):
    with pytest.raises(InputError, match=r"the database says: .*nonesuch"):
        server.convert(tmp_path, query="SELECT nonesuch")
    _, done = server.convert(tmp_path, query="SELECT TIMESTAMP '2026-01-01 00:00:00.123456189' AS t")
    assert done.notices == ["column 't' is timestamp(9), of which this driver keeps only microseconds"]
