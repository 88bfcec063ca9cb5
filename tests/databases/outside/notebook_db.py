"""A database and a dialect from outside Shardline. The database keeps its rows in SQLite, and has a key of its own."""

import sqlite3

from shardline.plugins import Section
from shardline.plugins.databases import (
    Connection,
    Database,
    Dialect,
    Failure,
    ServerDialect,
    batches_from_rows,
    database_path,
    select_no_rows,
)


class NotebookSettings(Section):
    busy_seconds: float = 5
    """How long to wait for a notebook that is locked."""


class NotebookConnection(Connection):
    dialect = Dialect()

    def open(self, url, password):
        timeout = self.settings.part(NotebookSettings).busy_seconds
        self.client = sqlite3.connect(database_path(url), timeout, check_same_thread=False)

    def describe(self, relation):
        query, _ = self.dialect.positional(select_no_rows(relation), lambda *_: "NULL")
        self.client.execute(f"CREATE TEMP VIEW described AS {query}")
        declared = self.client.execute("SELECT name, lower(type) FROM pragma_table_info('described')")
        return [self.dialect.column(name, sql_type) for name, sql_type in declared]

    def stream(self, statement, columns):
        sql, values = self.dialect.positional(statement, lambda *_: "?")
        cursor = self.client.execute(sql, [self.bound(value) for value in values])
        return batches_from_rows(cursor.fetchmany, columns)

    def bound(self, value):
        return value if isinstance(value, int | float) else str(value)

    def diagnose(self, error):
        if not isinstance(error, sqlite3.Error):
            return None
        return Failure(str(error), lasting=error.sqlite_errorname != "SQLITE_BUSY")

    def close(self):
        self.client.close()


class Notebook(Database):
    name = "notebook"
    schemes = ("notebook",)
    Settings = NotebookSettings

    def connection(self, url, settings):
        return NotebookConnection(url, settings)


class SQLiteOverSQLAlchemy(ServerDialect):
    name = "pysqlite"
    products = ("sqlite",)
    syntax = "sqlite"
    list_tables = "SELECT name FROM sqlite_master"
