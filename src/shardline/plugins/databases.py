"""What a database or a SQL dialect is written against.

A database is a `Database`, named by an entry point in `shardline.databases`. It gives a `Connection`, which has a
`Dialect`. A database that JDBC or SQLAlchemy reaches needs only a `ServerDialect`, in `shardline.sql_dialects`.
"""

from shardline.databases.base import Database
from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.cursors import batches_from_rows
from shardline.databases.connections.embedded import database_path
from shardline.databases.connections.failures import Failure
from shardline.databases.server_dialects.base import JdbcDriver, JdbcError, JdbcType, ServerDialect
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.statements import Statement, select_no_rows
from shardline.spec.source import SourceSettings

__all__ = [
    "Column",
    "Connection",
    "Database",
    "Dialect",
    "Failure",
    "JdbcDriver",
    "JdbcError",
    "JdbcType",
    "RawBatch",
    "ServerDialect",
    "SourceSettings",
    "Statement",
    "batches_from_rows",
    "database_path",
    "select_no_rows",
]
