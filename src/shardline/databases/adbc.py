"""What the ADBC drivers share. This is their low-level interface, which prepares nothing that was not asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import adbc_driver_manager as manager
import pyarrow as pa

# Unlike pyarrow's reader, it keeps the SQLSTATE of an error in mid-stream.
from adbc_driver_manager._reader import AdbcRecordBatchReader

from shardline.databases.failures import Failure, blames_user
from shardline.databases.session import Session
from shardline.spec.params import Param


class AdbcSession(Session):
    def _open(self, database: manager.AdbcDatabase) -> None:
        try:
            self._database, self._connection = database, manager.AdbcConnection(database)
        except BaseException:
            database.close()
            raise

    @contextmanager
    def _result(self, sql: str, values: Sequence[Param] = (), options: Mapping[str, Any] = {}) -> Iterator[Any]:
        with manager.AdbcStatement(self._connection) as statement:
            statement.set_options(**options)
            statement.set_sql_query(sql)
            if values:
                row = pa.record_batch([[value] for value in values], list(map(str, range(len(values)))))
                schema, array = row.__arrow_c_array__()
                statement.bind(array, schema)
            stream, _ = statement.execute_query()
            reader = AdbcRecordBatchReader._import_from_c(stream.address)
            try:
                yield reader
            finally:
                reader.close()

    def _run(self, sql: str) -> None:
        with manager.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    def _diagnose(self, error: Any) -> Failure | None:
        if not isinstance(error, manager.Error):
            return None
        message = re.sub(r"^[A-Z_]+: (\[\w+\] )?|\.? (SQLSTATE|Vendor code): .*", "", str(error), flags=re.DOTALL)
        return Failure(message, blames_user(error.sqlstate))

    def _close(self) -> None:
        try:
            self._connection.close()
        finally:
            self._database.close()


def batches(reader: Any) -> Iterator[pa.RecordBatch]:
    while True:
        try:
            yield reader.read_next_batch()
        except StopIteration:
            return
