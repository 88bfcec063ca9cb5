"""Trino, through its JDBC driver or its Python client."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shardline.databases.connections.failures import Failure
from shardline.databases.server_dialects.base import JdbcError, ServerDialect
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.lazy import pa

_NESTED_TYPES = ("array", "map", "row")
_USER_ERROR_CODES = range(0x10000)
_QUERY_FAILED = re.compile(r"^Query failed \(#\w+\): ")


class Trino(ServerDialect):
    name = "trino"
    products = ("trino",)
    syntax = "trino"
    begin = ("SET TIME ZONE 'UTC'",)
    indexed = False
    jdbc_binds_values = False  # The driver only pastes them into the SQL, and refuses times.
    sqlalchemy_arguments = {"timezone": "UTC"}

    def column(self, name: str, sql_type: str) -> Column | None:
        column = super().column(name, sql_type)
        if column is None and sql_type.startswith(_NESTED_TYPES):
            return Column(name, pa.string(), sql_type)
        return column

    def checksum(self, columns: Sequence[Column]) -> str | None:
        if any(column.sql_type.startswith(_NESTED_TYPES) for column in columns):
            return None  # Not all of these can be cast to text.
        cells = ", ".join(self._as_text(column) for column in columns)
        return f"to_hex(checksum(json_format(CAST(ROW({cells}) AS JSON))))"

    def _as_text(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.type == pa.binary():
            return f"to_hex({name})"
        if column.sql_type == "json":
            return f"json_format({name})"
        return f"CAST({name} AS varchar)"

    def jdbc_column(self, column: Column) -> Column:
        if column.type in (pa.date32(), types.timestamp()):
            # As objects, they are on a calendar that is Julian before 1582.
            return replace(column, fetch_as=pa.string())
        return super().jdbc_column(column)

    def diagnose_jdbc(self, error: JdbcError) -> Failure:
        if error.message.startswith("Query failed"):  # Only then is the code the server's.
            return Failure(_QUERY_FAILED.sub("", error.message), lasting=error.code in _USER_ERROR_CODES)
        return Failure(error.message, error.lasting)

    def diagnose_dbapi(self, error: Any) -> Failure | None:
        if not hasattr(error, "error_type"):
            return None
        return Failure(error.message, lasting=error.error_type == "USER_ERROR")
