"""Real query engines for tests: Trino, and Spark's Thrift server."""

import os
from contextlib import closing, contextmanager
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType

from support.databases import DRIVERS, Route
from support.programs import conda, free_port, maven, pypi, serving, wait_until


@dataclass(frozen=True)
class Engine:
    native: Route | None
    jdbc: Route


@contextmanager
def trino(folder):
    from trino import dbapi, exceptions

    prefix = conda("trino-server=434")
    home = prefix / "opt/trino-server"
    port = free_port()
    (folder / "plugin").mkdir()
    (folder / "etc/catalog").mkdir(parents=True)
    for name in ("memory", "tpch"):
        (folder / "plugin" / name).symlink_to(home / "plugin" / name)
        (folder / f"etc/catalog/{name}.properties").write_text(f"connector.name={name}\n")
    (folder / "config").write_text(f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\n")
    node = {"environment": "test", "bind-ip": "127.0.0.1", "internal-address": "127.0.0.1"}
    command = [prefix / "bin/java", "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
    command += ["-Duser.timezone=Asia/Kathmandu", "-Dconfig=config", *(f"-Dnode.{k}={v}" for k, v in node.items())]

    def run(sql):
        with dbapi.connect("127.0.0.1", port, "admin", catalog="memory", schema="default") as connection:
            return connection.cursor().execute(sql).fetchall()

    def ready():
        try:
            return run("SELECT count(*) FROM tpch.tiny.nation")
        except exceptions.Error:
            return False

    with serving([*command, "-cp", home / "lib/*", "io.trino.server.TrinoServer"], port, folder / "log", cwd=folder):
        wait_until(ready, "Trino", 600)
        execute = _with_changes(run, "trino")
        place = f"trino://reader@127.0.0.1:{port}/memory/default"
        jars = [f"{maven(DRIVERS / 'trino-jdbc.xml')}/*.jar"]
        yield Engine(Route("trino", place, execute), Route("trino", f"jdbc:{place}", execute, {"jars": jars}))


@contextmanager
def spark(folder):
    import jpype

    from shardline.databases.jdbc import jvm

    home = pypi("pyspark==4.0.1") / "pyspark"
    jars = [f"{home}/jars/*.jar"]
    port = free_port()
    uri = f"jdbc:hive2://127.0.0.1:{port}/default"
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "Asia/Kathmandu",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    command = [home / "bin/spark-submit", "--master", "local[1]"]
    command += [argument for name, value in settings.items() for argument in ("--conf", f"{name}={value}")]
    command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "HIVE_SERVER2_THRIFT_BIND_HOST": "127.0.0.1",
        "HIVE_SERVER2_THRIFT_PORT": str(port),
    }

    def run(sql):
        driver = jvm.driver_for(uri, jars, uri)
        with closing(driver.connect(uri, jpype.JClass("java.util.Properties")())) as connection:
            statement = connection.createStatement()
            statement.execute("SET TIME ZONE 'UTC'")
            if not statement.execute(sql):
                return None
            result = statement.getResultSet()
            numbers = range(1, result.getMetaData().getColumnCount() + 1)
            rows = []
            while result.next():
                rows.append([str(result.getString(number)) for number in numbers])
            return rows

    with serving(command, port, folder / "log", cwd=folder, env=environment):
        yield Engine(None, Route("spark", uri, _with_changes(run, "spark"), {"jars": jars}))


def _with_changes(run, syntax):
    """These engines take one statement at a time, and change a plain table only by writing it anew."""

    def execute(script):
        result = None
        for sql in _statements(script, syntax):
            if sql.startswith(("UPDATE", "DELETE")):
                table, select = _as_select(sqlglot.parse_one(sql, syntax), syntax, run)
                run(f"CREATE TABLE changed AS {select}")
                run(f"DROP TABLE {table}")
                run(f"ALTER TABLE changed RENAME TO {table}")
            else:
                result = run(sql)
        return result

    return execute


def _statements(script, syntax):
    ends = [token.start for token in sqlglot.tokenize(script, syntax) if token.token_type == TokenType.SEMICOLON]
    return [script[start + 1 : end].strip() for start, end in zip([-1, *ends], [*ends, len(script)], strict=True)]


def _as_select(change, syntax, run):
    """The table that an UPDATE or a DELETE changes, and a query for what it holds afterwards."""
    table = change.this.name
    where = change.args.get("where")
    chosen = f"coalesce({where.this.sql(syntax)}, false)" if where else "true"
    if isinstance(change, exp.Delete):
        return table, f"SELECT * FROM {table} WHERE NOT {chosen}"
    [assignment] = change.expressions
    column = assignment.this.name
    changed = f"IF({chosen}, {assignment.expression.sql(syntax)}, {column}) AS {column}"
    names = [name for name, *_ in run(f"DESCRIBE {table}")]
    return table, f"SELECT {', '.join(changed if name == column else name for name in names)} FROM {table}"
