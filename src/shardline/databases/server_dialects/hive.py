"""Apache Hive, and what else its JDBC driver reaches."""

import re
from typing import ClassVar

from shardline.databases.connections.failures import Failure
from shardline.databases.server_dialects.base import JdbcError, ServerDialect
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.statements import Value
from shardline.lazy import pa

# Spark's server has the same URLs, and may fail before it has said what it is.
_SPARK_EXCEPTIONS = re.compile(r"^.*?org\.apache\.spark\.[\w.]+Exception: ")


class Hive(ServerDialect):
    name = "hive"
    products: ClassVar[tuple[str, ...]] = ("apache hive", "hive2")
    syntax = "hive"
    begin: ClassVar[tuple[str, ...]] = (
        "SET hive.resultset.use.unique.column.names=false",  # Or a column's name would start with its table's.
        "SET hive.compute.query.using.stats=false",  # Or a count could come from statistics that are stale.
    )
    indexed = False
    jdbc_binds_values = False  # The driver only pastes them into the SQL, and escapes them wrongly.

    def literal(self, value: Value) -> str:
        if isinstance(value, str):  # The server expands `${name}` even in a string.
            return f"decode(unhex('{value.encode().hex()}'), 'UTF-8')"
        return super().literal(value)

    def column(self, name: str, sql_type: str) -> Column:
        if sql_type == "float":
            return Column(name, pa.float32(), sql_type)
        arrow_type = types.from_sql(sql_type)
        if arrow_type is None:
            return Column(name, pa.string(), sql_type)
        if pa.types.is_temporal(arrow_type):  # The driver's calendar is Julian before 1582.
            return Column(name, arrow_type, sql_type, cast="CAST({} AS STRING)", fetch_as=pa.string())
        return Column(name, arrow_type, sql_type)

    def diagnose_jdbc(self, error: JdbcError) -> Failure:
        message = _SPARK_EXCEPTIONS.sub("", error.message)
        return Failure(message, error.lasting)
