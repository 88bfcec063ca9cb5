"""MySQL and MariaDB, through either's JDBC driver or through PyMySQL."""

import re
from collections.abc import Sequence
from dataclasses import replace

from shardline.databases.connections.failures import Failure
from shardline.databases.server_dialects.base import JdbcDriver, JdbcError, JdbcType, ServerDialect
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.lazy import pa
from shardline.spec import sql

_NO_LIMIT = 2**63 - 1
_STREAMING_FETCH_SIZE = -(2**31)

# Most errors have the same SQLSTATE, so they are told by their numbers.
_FIRST_ERROR_NUMBER = 1000
_PASSING_ERRORS = {
    *(1021, 1037, 1038),  # Out of disk or memory
    *(1040, 1203, 1226),  # Too many connections or queries
    *(1205, 1213, 1412),  # Locks, and a table that was altered under the snapshot
    *(1053, 1317, 1927, 4031),  # Shutdown, and a query or connection that was ended
    *range(1152, 1162),  # The network
    *range(2000, 2100),  # The client's own
}
_CONNECTION_SQLSTATE_CLASS = "08"
_CONNECTION_ID = re.compile(r"^\(conn=\d+\) ")


class MySQL(ServerDialect):
    name = "mysql"
    products = ("mysql", "mariadb")
    syntax = "mysql"
    begin = (
        "SET time_zone = '+00:00', net_write_timeout = 3600",
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    )
    repeatable = True
    jdbc_drivers = {
        "org.mariadb": JdbcDriver({"tinyInt1isBit": "false", "yearIsDateType": "false", "useServerPrepStmts": "false"}),
        "com.mysql": JdbcDriver({"yearIsDateType": "false"}, fetch_size=_STREAMING_FETCH_SIZE),
    }
    sqlalchemy_driver = "pymysql"

    def keeping_order(self, query: str) -> str:
        if sql.is_ordered(query, self.syntax) and not sql.is_limited(query, self.syntax):
            return f"{query}\nLIMIT {_NO_LIMIT}"
        return query

    def column(self, name: str, sql_type: str) -> Column | None:
        if sql_type == "tinyint(1)":  # What BOOLEAN stands for. It can hold other numbers than 0 and 1.
            return Column(name, pa.bool_(), sql_type, fetch_as=pa.int64())
        if sql_type.startswith("bit"):
            bits_type = pa.bool_() if sql_type == "bit(1)" else pa.int64()
            return Column(name, bits_type, sql_type, cast="{} + 0", fetch_as=pa.string())
        if sql_type.startswith("float"):  # The server would send six digits of it.
            return Column(name, pa.float32(), sql_type, cast="{} + 0e0", fetch_as=pa.float64())

        arrow_type = types.timestamptz() if sql_type == "timestamp" else types.from_sql(sql_type)
        if arrow_type is None:
            return None
        if pa.types.is_temporal(arrow_type):
            # As objects, drivers turn 0000-00-00 into NULL, and a TIME of 25 hours into one o'clock.
            return Column(name, arrow_type, sql_type, fetch_as=pa.string())
        return Column(name, arrow_type, sql_type)

    def checksum(self, columns: Sequence[Column]) -> str:
        cells = ", ".join(self._as_hex(column) for column in columns)
        return f"SUM(CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {cells}), 256), 15), 16, 10) AS UNSIGNED))"

    def _as_hex(self, column: Column) -> str:
        # Bytes that are not UTF-8 cannot be joined, and a row longer than max_allowed_packet would give NULL.
        as_bytes = f"CAST({self.selected(column)} AS BINARY)"
        digits = f"HEX({as_bytes})" if pa.types.is_primitive(column.type) else f"SHA2({as_bytes}, 256)"
        return f"IFNULL({digits}, '-')"

    def jdbc_type_name(self, jdbc_type: JdbcType) -> str:
        if jdbc_type.name in ("tinyint", "bit") and jdbc_type.precision is not None:
            return f"{jdbc_type.name}({jdbc_type.precision})"
        return super().jdbc_type_name(jdbc_type)

    def jdbc_column(self, column: Column) -> Column:
        if pa.types.is_temporal(column.type):  # Even getString goes through java.sql.Date.
            return replace(column, cast="CAST({} AS CHAR)")
        return super().jdbc_column(column)

    def diagnose_jdbc(self, error: JdbcError) -> Failure:
        message = _CONNECTION_ID.sub("", error.message)
        if error.code <= 0:
            return Failure(message, error.lasting)
        # MariaDB's driver gives a lost connection a number that the server uses for something else.
        is_lost = error.sqlstate.startswith(_CONNECTION_SQLSTATE_CLASS)
        return Failure(message, lasting=not is_lost and _is_lasting(error.code))

    def diagnose_dbapi(self, error: BaseException) -> Failure | None:
        match error.args:
            case (int() as number, message):
                return Failure(str(message), _is_lasting(number))
        return None


def _is_lasting(error_number: int) -> bool:
    return error_number >= _FIRST_ERROR_NUMBER and error_number not in _PASSING_ERRORS
