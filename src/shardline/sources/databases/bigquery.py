"""BigQuery through its Storage Read API, which streams Arrow, as bigquery://PROJECT/DATASET.

This uses Google's client. ADBC's driver (1.11) ends a stream early without an error when the connection fails, waits
for ever on a large result that has parameters, and gives an empty result no columns.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import grpc
import pyarrow as pa
from google.api_core import exceptions
from google.auth import exceptions as auth_exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, bigquery_storage
from google.oauth2 import service_account

from shardline.errors import SettingError, ShardlineError, unknown
from shardline.sources.databases import columns
from shardline.sources.databases.columns import Column
from shardline.sources.databases.dialects import Dialect
from shardline.sources.databases.session import Failure, Session, Snapshot, Statement, Wire, as_text

_OPTIONS = ("location", "maximum_bytes_billed", "emulator", "storage_emulator")
_PARAMETERS = {bool: "BOOL", int: "INT64", float: "FLOAT64", str: "STRING"}
_TYPES = {
    "TIMESTAMP": columns.TIMESTAMPTZ,
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "INTERVAL": columns.DURATION,
    "GEOGRAPHY": pa.string(),
}
# These come with the status of a refusal.
_PASSING = ("rateLimitExceeded", "jobRateLimitExceeded", "backendError", "jobBackendError", "internalError")


class BigQuery(Dialect):
    backslashes = True

    def quote(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def compared(self, column: Column, parameter: str) -> str:
        return f"CAST({parameter} AS {column.sql_type.upper()})" if pa.types.is_temporal(column.type) else parameter

    def checksum(self, result: Sequence[Column]) -> str:
        row = ", ".join(self.quote(column.name) for column in result)
        return f"SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({row}))) AS NUMERIC))"


class BigQuerySession(Session):
    dialect = BigQuery()

    def _connect(self, url: str, password: str | None) -> None:
        parts = urlsplit(url)
        project, dataset, given = parts.netloc, parts.path.strip("/"), dict(parse_qsl(parts.query))
        if not project or "/" in dataset:
            raise SettingError(("source", "uri"), "must be like bigquery://PROJECT or bigquery://PROJECT/DATASET")
        for name in given.keys() - set(_OPTIONS):
            raise SettingError(("source", "uri"), unknown("option", name, _OPTIONS))
        if ("emulator" in given) != ("storage_emulator" in given):
            raise SettingError(("source", "uri"), "`emulator` and `storage_emulator` go together, each as HOST:PORT")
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

    def _job(self, statement: Statement) -> Any:
        sql, values = self.positional(statement, lambda number, _: f"@p{number}")
        # Text is coerced to whichever of DATE, DATETIME and TIMESTAMP it meets. Those three do not compare.
        bound = [
            bigquery.ScalarQueryParameter(f"p{number}", _PARAMETERS[type(value)], value)
            for number, value in enumerate(map(as_text, values), 1)
        ]
        return self._client.query(sql, bigquery.QueryJobConfig(query_parameters=bound))

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        job = self._job(Statement(f"SELECT * FROM {relation.sql} LIMIT 0", relation.values))  # This scans nothing.
        return list(map(_column, job.result().schema))

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        result, count = self._job(statement).result(), 0
        for batch in result.to_arrow_iterable(self._storage, max_queue_size=2, max_stream_count=1):
            count += len(batch)
            yield Wire(batch.columns)
        if result.total_rows is not None and count != result.total_rows:
            raise ShardlineError(f"{self.url} sent {count:,} of {result.total_rows:,} rows")

    def texts(self, statement: Statement) -> list[list[str]]:
        with self._reporting(self.url, statement.key):
            return [list(map(str, row.values())) for row in self._job(statement).result()]

    def _freeze(self, statement: Statement) -> Snapshot:
        """Each result is a table for about a day. Selecting from it also spares the source a scan per partition."""
        job = self._job(statement)
        job.result(max_results=0)
        table = job.destination
        return Snapshot(relation=".".join(map(self.dialect.quote, (table.project, table.dataset_id, table.table_id))))

    def _diagnose(self, error: Any) -> Failure | None:
        if isinstance(error, auth_exceptions.DefaultCredentialsError | auth_exceptions.RefreshError):
            return Failure(str(error), not error.retryable)
        if not isinstance(error, exceptions.GoogleAPICallError):
            return None
        details = [detail for detail in error.errors if isinstance(detail, dict)]
        lasting = error.code in (400, 401, 403, 404) and not any(each.get("reason") in _PASSING for each in details)
        return Failure(details[0].get("message", error.message) if details else error.message, lasting)

    def _close(self) -> None:
        self._client.close()
        self._storage.transport.close()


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
