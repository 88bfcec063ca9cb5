"""What the ADBC drivers have in common. This uses their low-level interface, which prepares no statement unasked.

Results are read through the driver manager's private reader. Through pyarrow's, which is all that its public interface
gives, an error in mid-stream has no SQLSTATE, so a bad cast in row 300,000 cannot be told from a lost connection.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import adbc_driver_manager as manager
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader

from shardline.databases.connections.connection import Connection
from shardline.databases.connections.failures import Failure, is_lasting_state
from shardline.spec.params import Param

# The status and the driver's name before a message, and the codes after it.
_DECORATION = re.compile(r"^[A-Z_]+: (\[\w+\] )?|\.? (SQLSTATE|Vendor code): .*", re.DOTALL)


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
            with closing(AdbcRecordBatchReader._import_from_c(stream.address)) as reader:
                yield reader

    def run(self, sql: str) -> None:
        with manager.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    def diagnose(self, error: Exception) -> Failure | None:
        if not isinstance(error, manager.Error):
            return None
        return Failure(_DECORATION.sub("", str(error)), is_lasting_state(error.sqlstate))

    def close(self) -> None:
        try:
            self._connection.close()
        finally:
            self._database.close()
