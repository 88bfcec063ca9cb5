"""H2, which only JDBC reaches."""

from shardline.databases.connections.failures import Failure
from shardline.databases.server_dialects.base import JdbcDriver, JdbcError, ServerDialect
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column

_OWN_SQLSTATE_CLASS = "90"
# A lost connection, a closed or locked database, and I/O.
_PASSING_STATES = ("90020", "90028", "90031", "90067", "90098", "90108", "90121", "90135")


class H2(ServerDialect):
    name = "h2"
    products = ("h2",)
    begin = ("SET TIME ZONE 'UTC'", "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SNAPSHOT")
    repeatable = True
    jdbc_drivers = {"org.h2": JdbcDriver({"IFEXISTS": "TRUE"})}  # Or a mistyped path would make a new database.
    jdbc_types_array_items = True

    def column(self, name: str, sql_type: str) -> Column | None:
        if sql_type.startswith(("interval day", "interval hour", "interval minute", "interval second")):
            return Column(name, types.duration(), sql_type)
        return super().column(name, sql_type)

    def diagnose_jdbc(self, error: JdbcError) -> Failure:
        message, _, _ = error.message.partition("; SQL statement:")
        if error.sqlstate.startswith(_OWN_SQLSTATE_CLASS):
            return Failure(message, lasting=error.sqlstate not in _PASSING_STATES)
        return Failure(message, error.lasting)
