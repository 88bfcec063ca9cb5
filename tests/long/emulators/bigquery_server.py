"""Start local-bigquery without the two DuckDB extensions that it would download: no time travel, no geography."""

import duckdb
from local_bigquery import cli
from local_bigquery.engine import database

_connect = duckdb.connect


class Offline:
    def __init__(self, *args, config={}):
        self._connection = _connect(*args, config=config | {"autoinstall_known_extensions": False})

    def execute(self, sql, *args):
        if not sql.startswith(("SET ducklake", "INSTALL")):
            return self._connection.execute(sql, *args)

    def __getattr__(self, name):
        return getattr(self._connection, name)


def attach(connection, project):
    connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {database.quote(project)}")
    database._attached.add(project)


duckdb.connect, database._attach = Offline, attach
cli.main()
