"""What the ADBC drivers have in common. This uses their low-level interface, which prepares no statement unasked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import adbc_driver_manager as manager
import pyarrow as pa

from shardline.databases.connections.connection import Connection
from shardline.databases.connections.failures import Failure, is_lasting_state
from shardline.spec.params import Param

# The status and the driver's name before a message, and the codes after it.
_DECORATION = re.compile(r"^([A-Z_]+: )?(\[\w+\] )?|\.? (SQLSTATE|Vendor code): .*", re.DOTALL)


class StreamError(Exception):
    """A result failed after it had begun. Arrow's stream carries the driver's message, but not its SQLSTATE."""


class AdbcConnection(Connection):
    def open_database(self, database: manager.AdbcDatabase) -> None:
        try:
            self._connection = manager.AdbcConnection(database)
        except BaseException:
            database.close()
            raise
        self._database = database

    @contextmanager
    def result(
        self, sql: str, values: Sequence[Param] = (), options: Mapping[str, str] = {}
    ) -> Iterator[pa.RecordBatchReader]:
        """Run a query with values for its placeholders, and with the driver's options for a statement."""
        with manager.AdbcStatement(self._connection) as statement:
            statement.set_options(**options)
            statement.set_sql_query(sql)
            if values:
                row = pa.record_batch({str(index): [value] for index, value in enumerate(values)})
                schema, array = row.__arrow_c_array__()
                statement.bind(array, schema)
            stream, _ = statement.execute_query()
            try:
                with pa.RecordBatchReader.from_stream(stream) as reader:
                    yield reader
            except (OSError, pa.ArrowException) as error:
                raise StreamError(str(error)) from error

    def run(self, sql: str) -> None:
        with manager.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    def sqlstate(self, error: manager.Error | StreamError) -> str | None:
        return error.sqlstate if isinstance(error, manager.Error) else None

    def diagnose(self, error: Exception) -> Failure | None:
        if not isinstance(error, manager.Error | StreamError):
            return None
        return Failure(_DECORATION.sub("", str(error)), is_lasting_state(self.sqlstate(error)))

    def close(self) -> None:
        try:
            self._connection.close()
        finally:
            self._database.close()
