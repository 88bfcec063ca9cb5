"""Real databases for tests and benchmarks, each filled through its own client and not through ours."""

import os
import pwd
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pymysql
import pytest

from shardline import api
from support.data import read_splits
from support.programs import conda, debian, free_port, maven, serving, wait_until

PASSWORD = "s3cr3t/p@ss:w0rd?&%"
PASSWORD_VARIABLE = "SHARDLINE_TEST_PASSWORD"
JARS = Path("/usr/share/java")
DRIVERS = Path(__file__).parent / "jdbc"
POSTGRESQL = ("postgresql", "postgresql-jdbc")
MARIADB = ("mariadb", "mariadb-jdbc")
MYSQL = (*MARIADB, "mysql", "mysql-jdbc")
ENGINES = ("trino", "trino-jdbc", "spark-jdbc")
"""They have no snapshots."""
SERVERS = (*POSTGRESQL, *MYSQL, *ENGINES)
ROUTES = (*SERVERS, "h2", "duckdb", "sqlite")
FIRST_DAY = date(2020, 1, 1)

_PGBOUNCER = """
[databases]
postgres = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
ignore_startup_parameters = extra_float_digits
"""


def only(*routes):
    """Limit a test's `route` to these."""
    return pytest.mark.parametrize("route", routes, indirect=True)


def orders(days=10, kind=""):
    """SQL that makes the table `orders`: four rows a day from 2020-01-01, numbered from 0, and two with no day."""
    placed = [FIRST_DAY + timedelta(n // 4) for n in range(days * 4)]
    as_date, as_time = ("DATE", "TIMESTAMP") if kind in ("trino", "spark") else ("", "")
    nullable = "NULL" if kind in ("mariadb", "mysql") else ""
    rows = [
        f"({n}, {n - 7}, {as_date} '{day}', {as_time} '{day} {n % 4 * 6:02}:00:00', {n % 2}, 'a')"
        for n, day in enumerate(placed)
    ]
    rows += ["(-1, NULL, NULL, NULL, 1, 'a')", "(-2, NULL, NULL, NULL, 0, 'a')"]
    return [
        "DROP TABLE IF EXISTS orders",
        f"""CREATE TABLE orders (
            id INTEGER, n BIGINT, placed DATE, paid TIMESTAMP {nullable}, label INTEGER, note VARCHAR(99))""",
        f"INSERT INTO orders VALUES {', '.join(rows)}",
    ]


@dataclass(frozen=True)
class Route:
    """One way to one database."""

    kind: str
    uri: str
    execute: object
    settings: dict = field(default_factory=dict)

    @property
    def is_mysql(self):
        return self.kind in ("mariadb", "mysql")

    def source(self, **settings):
        return {"uri": self.uri, **self.settings, **settings}

    def convert(self, folder, params={}, **settings):
        """The table that `shardline convert` writes, and what it reports."""
        done = api.convert(self.uri, folder / "out.parquet", set=self.settings | settings, params=params)
        return pq.read_table(done.uri), done

    def pipeline(self, params={}, **settings):
        return {"name": "test", "params": params, "source": self.source(**settings), "label": "label"}

    def ingest(self, folder, params={}, **settings):
        return api.run(self.pipeline(params, **settings), root=folder, until="ingest").steps["ingest"]


def ids(step):
    """The `id` of each row of an ingest step, sorted."""
    return sorted(value for table in read_splits(step.uri).values() for value in table["id"].to_pylist())


def _jdbc(kind, uri, execute, package, jar):
    debian(package, "default-jdk-headless")
    return Route(kind, uri, execute, {"jars": [str(JARS / jar)], "password": {"env": PASSWORD_VARIABLE}})


class Server:
    """A server that can be stopped and started again on the same data."""

    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        # Neither server will run as root.
        nobody = pwd.getpwnam("nobody")
        self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        if self.user:
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

    @classmethod
    @contextmanager
    def running(cls):
        os.environ[PASSWORD_VARIABLE] = PASSWORD
        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            server = cls(Path(folder))
            try:
                server.create()
                yield server
            finally:
                server.stop()

    def call(self, *command):
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **self.user)

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder, **self.user)

        def ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            try:
                return self.execute("SELECT 1")
            except (RuntimeError, pymysql.OperationalError):
                return False

        wait_until(ready, self.command[0])

    def stop(self):
        """Without waiting for clients, as a crash would."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()


class PostgreSQL(Server):
    stop_signal = signal.SIGQUIT

    def create(self):
        debian("postgresql")
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
        self.call(self.bin / "initdb", "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync",
                  "--auth-local=trust", "--auth-host=scram-sha-256")  # fmt: skip
        # Not UTC, so that a reader which leaves the zone to the server is caught.
        self.command = [self.bin / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(self.port),
                        "-k", self.folder, "-c", "timezone=Asia/Kathmandu"]  # fmt: skip
        self.start()
        self.execute(f"CREATE USER reader PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")

    def execute(self, sql):
        command = [self.bin / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", self.folder, "-p", str(self.port)]
        done = subprocess.run([*command, "postgres", "admin"], input=sql, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    @property
    def native(self):
        uri = f"postgresql://reader@127.0.0.1:{self.port}/postgres"
        return Route("postgresql", uri, self.execute, {"password": {"env": PASSWORD_VARIABLE}})

    @property
    def jdbc(self):
        uri = f"jdbc:postgresql://127.0.0.1:{self.port}/postgres?user=reader"
        return _jdbc("postgresql", uri, self.execute, "libpostgresql-jdbc-java", "postgresql.jar")


@contextmanager
def pooled(server, route):
    """The route through a PgBouncer, which lends a session of PostgreSQL for a transaction at a time."""
    debian("pgbouncer")
    port = free_port()
    users = server.folder / "pgbouncer.users"
    users.write_text(f'"reader" "{PASSWORD}"\n')
    settings = server.folder / "pgbouncer.ini"
    settings.write_text(_PGBOUNCER.format(server_port=server.port, port=port, users=users))
    with serving(["/usr/sbin/pgbouncer", settings], port, server.folder / "pgbouncer.log", **server.user):
        yield replace(route, uri=route.uri.replace(f":{server.port}/", f":{port}/"))


class MariaDB(Server):
    def create(self):
        debian("mariadb-server-core", "mariadb-client-core")
        data = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M"]
        self.call("mariadb-install-db", *data, "--auth-root-authentication-method=normal", "--skip-test-db")
        self.command = [shutil.which("mariadbd") or "/usr/sbin/mariadbd", *data, "--bind-address=127.0.0.1",
                        f"--port={self.port}", f"--socket={self.folder}/socket", "--default-time-zone=+05:45",
                        "--character-set-server=utf8mb4", "--skip-name-resolve"]  # fmt: skip
        self.start_shop()

    def start_shop(self):
        self.database = None
        self.start()
        self.execute(
            f"CREATE DATABASE shop; CREATE USER reader IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON shop.* TO reader"
        )
        self.database = "shop"

    def execute(self, sql):
        several = pymysql.constants.CLIENT.MULTI_STATEMENTS
        with pymysql.connect(
            unix_socket=f"{self.folder}/socket",
            user="root",
            database=self.database,
            autocommit=True,
            client_flag=several,
        ) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            while cursor.nextset():
                pass
            return cursor.fetchall()

    @property
    def native(self):
        uri = f"mariadb://reader@127.0.0.1:{self.port}/shop"
        return Route("mariadb", uri, self.execute, {"password": {"env": PASSWORD_VARIABLE}})

    @property
    def jdbc(self):
        uri = f"jdbc:mariadb://reader@127.0.0.1:{self.port}/shop"
        return _jdbc("mariadb", uri, self.execute, "libmariadb-java", "mariadb-java-client.jar")


class MySQL(MariaDB):
    def create(self):
        server = conda("mysql-server=9.6") / "bin/mysqld"
        self.user = {}  # It runs as root when told to, and `nobody` may not reach the checkout.
        data = ["--no-defaults", f"--datadir={self.folder}/data", "--user=root", "--innodb-redo-log-capacity=8M"]
        self.call(server, *data, "--initialize-insecure")
        self.command = [server, *data, "--bind-address=127.0.0.1", f"--port={self.port}", "--mysqlx=OFF",
                        f"--socket={self.folder}/socket", "--default-time-zone=+05:45", "--skip-log-bin"]  # fmt: skip
        self.start_shop()

    @property
    def native(self):
        uri = f"mysql://reader@127.0.0.1:{self.port}/shop"
        return Route("mysql", uri, self.execute, {"password": {"env": PASSWORD_VARIABLE}})

    @property
    def jdbc(self):
        settings = {"jars": [f"{maven(DRIVERS / 'mysql-jdbc.xml')}/*.jar"], "password": {"env": PASSWORD_VARIABLE}}
        return Route("mysql", f"jdbc:mysql://reader@127.0.0.1:{self.port}/shop", self.execute, settings)


def h2(folder):
    os.environ[PASSWORD_VARIABLE] = PASSWORD
    uri = f"jdbc:h2:{folder}/shop;USER=reader;DATABASE_TO_LOWER=TRUE"

    def execute(sql):
        import jpype

        from shardline.databases.jdbc import jvm

        driver = jvm.driver_for(uri, route.settings["jars"], uri)
        properties = jpype.JClass("java.util.Properties")()
        properties.setProperty("password", PASSWORD)
        with driver.connect(uri, properties) as connection:
            connection.createStatement().execute(sql)

    route = _jdbc("h2", uri, execute, "libh2-java", "h2.jar")
    execute("SELECT 1")
    return route


def faulty(route, folder, refused="", most_rows=2**31 - 1):
    """An H2 route through a driver that refuses some methods, and ends results early with no error."""
    classes = folder / "driver"
    services = classes / "META-INF/services"
    services.mkdir(parents=True)
    (services / "java.sql.Driver").write_text("FaultyDriver\n")
    jars = route.settings["jars"]
    subprocess.run(["javac", "-cp", *jars, "-d", classes, DRIVERS / "FaultyDriver.java"], check=True)
    settings = route.settings | {"jars": [str(classes), *jars]}
    return Route("h2", f"jdbc:faulty:{refused}:{most_rows}:{route.uri}", route.execute, settings)


def duck(folder):
    def execute(sql):
        with duckdb.connect(folder / "shop.duckdb") as connection:
            connection.execute(sql)

    execute("SELECT 1")
    return Route("duckdb", f"duckdb:///{folder}/shop.duckdb", execute)


def sqlite(folder):
    def execute(sql):
        with closing(sqlite3.connect(folder / "shop.sqlite")) as connection:
            connection.executescript(sql)

    execute("PRAGMA journal_mode = WAL")
    return Route("sqlite", f"sqlite:///{folder}/shop.sqlite", execute)
