"""BigQuery through its Storage Read API, which streams Arrow, as bigquery://PROJECT/DATASET.

A query is billed for all that it scans, so the source is scanned once, into a staging table with a hash of each row.
Checksums then scan only the hashes, and partitions are read from that table with no query at all.

This uses Google's client. ADBC's driver (1.11) ends a stream early without an error when the connection fails, waits
for ever on a large result that has parameters, and gives an empty result no columns.
"""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import grpc
import pyarrow as pa
from google.api_core import exceptions, retry
from google.auth import exceptions as auth_exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, bigquery_storage
from google.oauth2 import service_account

from shardline.databases import columns
from shardline.databases.columns import Column
from shardline.databases.dialects import Dialect
from shardline.databases.failures import Failure
from shardline.databases.ranges import Range
from shardline.databases.selection import Selection
from shardline.databases.session import Session, Wire
from shardline.databases.statements import Snapshot, Statement, as_text
from shardline.errors import SettingError, unknown
from shardline.spec import sql

_OPTIONS = ("location", "maximum_bytes_billed", "staging_dataset", "emulator", "storage_emulator")
_PARAMETERS = {bool: "BOOL", int: "INT64", float: "FLOAT64", str: "STRING"}
_TYPES = {
    "TIMESTAMP": columns.TIMESTAMPTZ,
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "INTERVAL": columns.DURATION,
    "GEOGRAPHY": pa.string(),
}
_HASH = "shardline_hash"
_STAGED_FOR = timedelta(days=1)
# The client resumes a stream where it broke off, and left to itself would try for a day.
_RESUMING = retry.Retry(retry.if_exception_type(exceptions.ServiceUnavailable), maximum=10, timeout=60)
# These come with the status of a refusal.
_PASSING = ("rateLimitExceeded", "jobRateLimitExceeded", "backendError", "jobBackendError", "internalError")


class BigQuery(Dialect):
    indexed = False
    stores_results = True

    def compared(self, column: Column, parameter: str) -> str:
        return f"CAST({parameter} AS {column.sql_type.upper()})" if pa.types.is_temporal(column.type) else parameter

    def checksum(self, result: Sequence[Column]) -> str:
        return _sum_of(self.row_hash(result))

    def row_hash(self, result: Sequence[Column]) -> str:
        row = ", ".join(self.quote(column.name) for column in result)
        return f"FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({row})))"


class BigQuerySession(Session):
    dialect: BigQuery = BigQuery("bigquery")

    def _connect(self, url: str, password: str | None) -> None:
        parts = urlsplit(url)
        project, dataset, given = parts.netloc, parts.path.strip("/"), dict(parse_qsl(parts.query))
        if not project or "/" in dataset:
            raise SettingError(("source", "uri"), "must be like bigquery://PROJECT or bigquery://PROJECT/DATASET")
        for name in given.keys() - set(_OPTIONS):
            raise SettingError(("source", "uri"), unknown("option", name, _OPTIONS))
        if ("emulator" in given) != ("storage_emulator" in given):
            raise SettingError(("source", "uri"), "`emulator` and `storage_emulator` go together, each as HOST:PORT")
        self._staging_dataset = given.get("staging_dataset")
        self._staged: list[Any] = []
        defaults = bigquery.QueryJobConfig(default_dataset=f"{project}.{dataset}" if dataset else None)
        if limit := given.get("maximum_bytes_billed"):
            if not limit.isdecimal():
                raise SettingError(("source", "uri"), f"`maximum_bytes_billed` must be a number, not {limit!r}")
            defaults.maximum_bytes_billed = int(limit)
        credentials: Any = AnonymousCredentials() if "emulator" in given else _credentials(password)
        endpoint = {"api_endpoint": f"http://{given['emulator']}"} if "emulator" in given else None
        self._client = bigquery.Client(
            project,
            credentials,
            location=given.get("location"),
            default_query_job_config=defaults,
            client_options=endpoint,
        )
        if endpoint:
            channel = grpc.insecure_channel(given["storage_emulator"], [("grpc.max_receive_message_length", -1)])
            transport = bigquery_storage.BigQueryReadClient.get_transport_class("grpc")(channel=channel)
            self._storage = bigquery_storage.BigQueryReadClient(transport=transport)
        else:
            self._storage = bigquery_storage.BigQueryReadClient(credentials=credentials)

    def _job(self, statement: Statement, **options: Any) -> Any:
        text, values = self.positional(statement, lambda number, _: f"@p{number}")
        # Text is coerced to whichever of DATE, DATETIME and TIMESTAMP it meets. Those three do not compare.
        bound = [
            bigquery.ScalarQueryParameter(f"p{number}", _PARAMETERS[type(value)], value)
            for number, value in enumerate(map(as_text, values), 1)
        ]
        return self._client.query(text, bigquery.QueryJobConfig(query_parameters=bound, **options))

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        """`LIMIT 0` scans nothing. A table that requires a filter on its partition column wants one even so."""
        partition = self.settings.partition
        condition = f" WHERE {self.dialect.quote(partition.column)} IS NULL" if partition else ""
        job = self._job(Statement(f"SELECT * FROM {relation.sql}{condition} LIMIT 0", relation.values))
        return list(map(_column, job.result().schema))

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        """Only small results come this way."""
        table = self._job(statement).to_arrow(create_bqstorage_client=False)
        yield Wire([values.combine_chunks() for values in table.columns])

    def texts(self, statement: Statement) -> list[list[str]]:
        with self._reporting(self.url, statement.key):
            return [list(map(str, row.values())) for row in self._job(statement).result()]

    def size_of_last_result(self) -> int:
        with self._reporting(self.url):
            return self._client.get_table(self._staged[-1]).num_rows

    def _rows(self, selection: Selection, within: Range | None) -> Iterator[Wire]:
        names = [column.name for column in selection.columns]
        if selection.stored is None:
            return self._read(self._stage(selection.rows(within)), names, "")
        table = bigquery.TableReference.from_string(str(selection.stored.name))
        return self._read(table, names, self._restriction(selection, within) if within else "")

    def _freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot:
        items = [*selection.items, f"{self.dialect.row_hash(selection.columns)} AS {_HASH}"]
        # So that reading one range passes over the blocks of the others.
        clustering = [selection.by.name] if selection.by else None
        table = self._stage(selection.around(items, ranges), clustering)
        parts = (table.project, table.dataset_id, table.table_id)
        return Snapshot(".".join(parts), ".".join(map(self.dialect.quote, parts)), _sum_of(_HASH))

    def _stage(self, statement: Statement, clustering: list[str] | None = None) -> Any:
        """The result in a table that `close` deletes. One that BigQuery names itself may not exceed 10 GB."""
        empty = self._job(Statement(f"SELECT * FROM ({statement.sql}\n) LIMIT 0", statement.values))
        schema = empty.result().schema
        # The account's hidden dataset of cached results, which is in the same location as the data.
        dataset = bigquery.DatasetReference(empty.destination.project, empty.destination.dataset_id)
        if self._staging_dataset:
            dataset = bigquery.DatasetReference.from_string(self._staging_dataset, self._client.project)

        table = bigquery.Table(dataset.table(f"shardline_{uuid.uuid4().hex}"), schema)
        table.clustering_fields = clustering
        table.expires = datetime.now(UTC) + _STAGED_FOR  # In case this process is killed.
        self._staged.append(table)
        with suppress(exceptions.NotFound):  # An emulator hides that dataset even from its owner, but not from a job.
            self._client.create_table(table)
        self._job(statement, destination=table, clustering_fields=clustering).result(max_results=0)
        return table

    def _restriction(self, selection: Selection, within: Range) -> str:
        """The Storage Read API takes no parameters."""
        condition, bounds = selection.condition(within)
        return sql.replace_params(condition, lambda name: self.dialect.literal(as_text(bounds[name])), "bigquery")

    def _read(self, table: Any, names: Sequence[str], restriction: str) -> Iterator[Wire]:
        wanted = bigquery_storage.ReadSession(
            table=table.to_bqstorage(),
            data_format=bigquery_storage.DataFormat.ARROW,
            read_options={"selected_fields": names, "row_restriction": restriction},
        )
        parent = f"projects/{self._client.project}"
        # One stream keeps the order of an ORDER BY. With no rows to send, there is none.
        session = self._storage.create_read_session(parent=parent, read_session=wanted, max_stream_count=1)
        for stream in session.streams:
            schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
            for response in self._storage.read_rows(stream.name, retry=_RESUMING):
                message = pa.py_buffer(response.arrow_record_batch.serialized_record_batch)
                yield Wire(pa.ipc.read_record_batch(message, schema).select(names).columns)

    def _diagnose(self, error: Any) -> Failure | None:
        if isinstance(error, auth_exceptions.DefaultCredentialsError | auth_exceptions.RefreshError):
            return Failure(str(error), not error.retryable)
        if not isinstance(error, exceptions.GoogleAPICallError):
            return None
        details = [detail for detail in error.errors if isinstance(detail, dict)]
        lasting = error.code in (400, 401, 403, 404) and not any(each.get("reason") in _PASSING for each in details)
        return Failure(details[0].get("message", error.message) if details else error.message, lasting)

    def _close(self) -> None:
        for table in self._staged:
            with suppress(exceptions.GoogleAPIError):  # It expires in any case.
                self._client.delete_table(table, retry=bigquery.DEFAULT_RETRY.with_timeout(10))
        self._client.close()
        self._storage.transport.close()


def _sum_of(row_hash: str) -> str:
    return f"SUM(CAST({row_hash} AS NUMERIC))"


def _credentials(key: str | None) -> Any:
    """With no key, the clients find Application Default Credentials."""
    try:
        return key and service_account.Credentials.from_service_account_info(json.loads(key))
    except (ValueError, AttributeError):
        raise SettingError(("source", "password"), "for BigQuery, it must hold a service account's JSON key") from None


def _column(field: Any) -> Column:
    name, repeated = field.field_type, field.mode == "REPEATED"
    kind = _TYPES[name] if name in _TYPES else columns.named(name)
    if name.endswith("NUMERIC") and field.precision:
        kind = columns.decimal(field.precision, field.scale or 0)
    if kind is None:  # A STRUCT or a RANGE.
        return Column(field.name, pa.string(), name.lower(), "IF({} IS NULL, NULL, TO_JSON_STRING({}))")
    return Column(field.name, pa.list_(kind) if repeated else kind, name.lower())
