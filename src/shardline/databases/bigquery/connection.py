"""BigQuery through its Storage Read API, which streams Arrow.

A query is billed for all that it scans, so the source is scanned once, into a staging table with a hash of each row.
Checksums then scan only the hashes, and partitions are read from that table with no query at all.

This uses Google's client. ADBC's driver (1.11) ends a stream early without an error when the connection fails, waits
for ever on a large result that has parameters, and gives an empty result no columns.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from google.api_core import exceptions, retry
from google.auth import exceptions as auth_exceptions
from google.cloud import bigquery, bigquery_storage

from shardline.databases.bigquery.clients import Address, open_clients
from shardline.databases.bigquery.dialect import BigQueryDialect, column_of
from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.failures import Failure
from shardline.databases.sql.columns import Column
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot, Statement, time_as_text
from shardline.spec import sql
from shardline.spec.database import DatabaseSettings

_PARAMETER_TYPES = {bool: "BOOL", int: "INT64", float: "FLOAT64", str: "STRING"}
_HASH_COLUMN = "shardline_hash"
_STAGED_FOR = timedelta(days=1)
_DELETING_SECONDS = 10
# The client resumes a stream where it broke off, and left to itself would try for a day.
_RESUMING = retry.Retry(retry.if_exception_type(exceptions.ServiceUnavailable), maximum=10, timeout=60)
_REFUSAL_STATUSES = (400, 401, 403, 404)
# These come with the status of a refusal.
_PASSING_REASONS = ("rateLimitExceeded", "jobRateLimitExceeded", "backendError", "jobBackendError", "internalError")


class BigQueryConnection(Connection):
    dialect: BigQueryDialect = BigQueryDialect()

    def open(self, url: str, password: str | None) -> None:
        self._address = Address.parse(url)
        self._staged: list[bigquery.Table] = []
        self._client, self._storage = open_clients(self._address, password)

    def describe(self, relation: Statement) -> list[Column]:
        # `LIMIT 0` scans nothing. A table that requires a filter on its partition column wants one even so.
        partition = self.settings.part(DatabaseSettings).partition
        condition = f" WHERE {self.dialect.quote(partition.column)} IS NULL" if partition else ""
        job = self._job(Statement(f"SELECT * FROM {relation.sql}{condition} LIMIT 0", relation.values))
        return [column_of(field) for field in job.result().schema]

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        """Only small results come this way, since `rows` does not use it."""
        table = self._job(statement).to_arrow(create_bqstorage_client=False)
        yield RawBatch([values.combine_chunks() for values in table.columns])

    def texts(self, statement: Statement) -> list[list[str]]:
        rows = self._job(statement).result()
        return [[str(value) for value in row.values()] for row in rows]

    def rows(self, selection: Selection, within: Range | None) -> Iterator[RawBatch]:
        names = [column.name for column in selection.columns]
        if selection.stored is None:
            return self._read_table(self._stage(selection.rows(within)), names, restriction="")
        table = bigquery.TableReference.from_string(str(selection.stored.name))
        restriction = self._restriction(selection, within) if within else ""
        return self._read_table(table, names, restriction)

    def size_of_last_result(self) -> int:
        return self._client.get_table(self._staged[-1]).num_rows

    def freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot:
        items = [*selection.items, f"{self.dialect.row_hash(selection.columns)} AS {_HASH_COLUMN}"]
        # So that reading one range passes over the blocks of the others.
        clustering = [selection.partition_column.name] if selection.partition_column else None
        table = self._stage(selection.across(items, ranges), clustering)
        name_parts = (table.project, table.dataset_id, table.table_id)
        return Snapshot(
            name=".".join(name_parts),
            relation=".".join(self.dialect.quote(part) for part in name_parts),
            checksum=self.dialect.sum_of(_HASH_COLUMN),
        )

    def diagnose(self, error: Exception) -> Failure | None:
        if isinstance(error, auth_exceptions.DefaultCredentialsError | auth_exceptions.RefreshError):
            return Failure(str(error), lasting=not error.retryable)
        if not isinstance(error, exceptions.GoogleAPICallError):
            return None
        details = [detail for detail in error.errors if isinstance(detail, dict)]
        message = details[0].get("message", error.message) if details else error.message
        may_pass = any(detail.get("reason") in _PASSING_REASONS for detail in details)
        return Failure(message, lasting=error.code in _REFUSAL_STATUSES and not may_pass)

    def close(self) -> None:
        for table in self._staged:
            with suppress(exceptions.GoogleAPIError):  # It expires in any case.
                self._client.delete_table(table, retry=bigquery.DEFAULT_RETRY.with_timeout(_DELETING_SECONDS))
        self._client.close()
        self._storage.transport.close()

    def _job(self, statement: Statement, **options: Any) -> Any:
        text, values = self.dialect.positional(statement, lambda number, _: f"@p{number}")
        parameters = []
        for number, value in enumerate(values, 1):
            # Text is coerced to whichever of DATE, DATETIME and TIMESTAMP it meets. Those three do not compare.
            plain = time_as_text(value)
            parameters.append(bigquery.ScalarQueryParameter(f"p{number}", _PARAMETER_TYPES[type(plain)], plain))
        return self._client.query(text, bigquery.QueryJobConfig(query_parameters=parameters, **options))

    def _stage(self, statement: Statement, clustering: list[str] | None = None) -> bigquery.Table:
        """Store the result in a table that `close` deletes. One that BigQuery names itself may not exceed 10 GB."""
        empty_job = self._job(Statement(f"SELECT * FROM ({statement.sql}\n) LIMIT 0", statement.values))
        schema = empty_job.result().schema
        if self._address.staging_dataset:
            dataset = bigquery.DatasetReference.from_string(self._address.staging_dataset, self._client.project)
        else:  # The account's hidden dataset of cached results, which is in the same location as the data.
            dataset = bigquery.DatasetReference(empty_job.destination.project, empty_job.destination.dataset_id)

        table = bigquery.Table(dataset.table(f"shardline_{uuid.uuid4().hex}"), schema)
        table.clustering_fields = clustering
        table.expires = datetime.now(UTC) + _STAGED_FOR  # In case this process is killed.
        self._staged.append(table)
        with suppress(exceptions.NotFound):  # An emulator hides that dataset even from its owner, but not from a job.
            self._client.create_table(table)
        self._job(statement, destination=table, clustering_fields=clustering).result(max_results=0)
        return table

    def _restriction(self, selection: Selection, within: Range) -> str:
        """The range's condition with its values written out, since the Storage Read API takes no parameters."""
        condition, bounds = selection.condition(within)
        return sql.replace_params(condition, lambda name: self.dialect.literal(time_as_text(bounds[name])), "bigquery")

    def _read_table(self, table: Any, names: Sequence[str], restriction: str) -> Iterator[RawBatch]:
        request = bigquery_storage.ReadSession(
            table=table.to_bqstorage(),
            data_format=bigquery_storage.DataFormat.ARROW,
            read_options={"selected_fields": names, "row_restriction": restriction},
        )
        parent = f"projects/{self._client.project}"
        # One stream keeps the order of an ORDER BY. With no rows to send, there is none.
        session = self._storage.create_read_session(parent=parent, read_session=request, max_stream_count=1)
        for stream in session.streams:
            schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
            for response in self._storage.read_rows(stream.name, retry=_RESUMING):
                message = pa.py_buffer(response.arrow_record_batch.serialized_record_batch)
                yield RawBatch(pa.ipc.read_record_batch(message, schema).select(names).columns)
