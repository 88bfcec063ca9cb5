"""Snowflake through ADBC, as snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=W&role=R."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import adbc_driver_snowflake
import pyarrow as pa

from shardline.databases import columns
from shardline.databases.adbc import AdbcSession, batches
from shardline.databases.columns import NANOSECONDS, Column
from shardline.databases.dialects import Dialect
from shardline.databases.failures import Failure
from shardline.databases.ranges import Range
from shardline.databases.selection import Selection
from shardline.databases.session import Wire
from shardline.databases.statements import Snapshot, Statement, as_text
from shardline.errors import SettingError, ShardlineError

_SQL, _CLIENT = "adbc.snowflake.sql.", "adbc.snowflake.sql.client_option."
# Any other name in the URL is one of the driver's options in full, or a parameter of the session.
_NAMES = {
    "account": f"{_SQL}account",
    "warehouse": f"{_SQL}warehouse",
    "role": f"{_SQL}role",
    "protocol": f"{_SQL}uri.protocol",
    "private_key_file": f"{_CLIENT}jwt_private_key",
}
_AUTHENTICATORS = {"oauth": "auth_oauth", "programmatic_access_token": "auth_pat"}
# The defaults hold up to 200 batches for each of 10 downloads.
_BOUNDED = {"adbc.rpc.result_queue_size": "1", "adbc.snowflake.rpc.prefetch_concurrency": "2"}
_TIMES = {
    "time": columns.TIME,
    "timestamp_ntz": columns.TIMESTAMP,
    "timestamp_ltz": columns.TIMESTAMPTZ,
    "timestamp_tz": columns.TIMESTAMPTZ,
}


class Snowflake(Dialect):
    indexed = False
    stores_results = True

    def checksum(self, result: Sequence[Column]) -> str:
        return f"HASH_AGG({', '.join(self.quote(column.name) for column in result)})"


class SnowflakeSession(AdbcSession):
    dialect = Snowflake("snowflake", upper=True)

    def _connect(self, url: str, password: str | None) -> None:
        # Or the driver asks each cloud's metadata address where it is running, for Snowflake's telemetry.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        self._open(adbc_driver_snowflake.connect(db_kwargs=options(url, password)))

    def _execute(self, statement: Statement) -> Any:
        sql, values = self.positional(statement, lambda *_: "?")
        return self._result(sql, list(map(as_text, values)), _BOUNDED)  # The driver binds no dates or times.

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        with self._execute(empty) as reader:
            return list(map(_column, reader.schema))

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        with self._execute(statement) as reader:
            yield from (Wire(batch.columns) for batch in batches(reader))

    def size_of_last_result(self) -> int:
        [count] = self.one_row(Statement(f"SELECT COUNT(*) FROM {self._last_result()}"))
        return int(count)

    def _freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot:
        with self._execute(selection.around(["*"], ranges)):
            pass
        return Snapshot(relation=self._last_result())

    def _last_result(self) -> str:
        """Snowflake keeps each result for a day, and any session of the same user can select from it."""
        [query] = self.one_row(Statement("SELECT LAST_QUERY_ID()"))
        if not re.fullmatch(r"[0-9a-f-]+", query):
            raise ShardlineError(f"{self.url} gave {query!r} as the id of a query")
        return f"TABLE(RESULT_SCAN('{query}'))"

    def _diagnose(self, error: Any) -> Failure | None:
        failure = super()._diagnose(error)
        # A refused login has the SQLSTATE of a lost connection. 26000x is a missing account, user or password.
        refused = failure and re.search(r"\b(3901(00|02|44|86|89)|39030[13]|390201|26000[0-2])\b", failure.message)
        return Failure(failure.message, True) if failure and refused else failure


def options(url: str, password: str | None) -> dict[str, str]:
    """The driver's options. Its own URLs demand the password inside them."""
    parts = urlsplit(url)
    given, path = dict(parse_qsl(parts.query)), [unquote(part) for part in parts.path.split("/") if part]
    if not parts.hostname or not parts.username or len(path) > 2:
        raise SettingError(("source", "uri"), "must be like snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=W")
    found = {"username": unquote(parts.username), **dict(zip((f"{_SQL}db", f"{_SQL}schema"), path, strict=False))}
    if "account" in given:  # Then the URL names a host, such as a private link.
        found |= {f"{_SQL}uri.host": parts.hostname, f"{_SQL}uri.port": str(parts.port or 443)}
    else:
        found[f"{_SQL}account"] = parts.hostname.removesuffix(".snowflakecomputing.com")
    secret = "password"
    if method := given.pop("authenticator", None):
        if method.lower() not in _AUTHENTICATORS:
            raise SettingError(("source", "uri"), f"`authenticator` must be one of {', '.join(_AUTHENTICATORS)}")
        found[f"{_SQL}auth_type"], secret = _AUTHENTICATORS[method.lower()], f"{_CLIENT}auth_token"
        password = given.pop("token", password)
    elif password and "PRIVATE KEY-----" in password:
        found[f"{_SQL}auth_type"], secret = "auth_jwt", f"{_CLIENT}jwt_private_key_pkcs8_value"
    elif "private_key_file" in given:
        found[f"{_SQL}auth_type"] = "auth_jwt"
    found |= {secret: password} if password else {}
    found |= {f"{_CLIENT}disable_telemetry": "true", **{_NAMES.get(name, name): value for name, value in given.items()}}
    # In nanoseconds, the default, times outside 1677 to 2262 wrap round.
    return found | {
        "TIMEZONE": "UTC",
        f"{_CLIENT}max_timestamp_precision": "microseconds",
        f"{_CLIENT}use_high_precision": "true",
    }


def _column(field: pa.Field) -> Column:
    about = field.metadata or {}
    sql_type = (about.get(b"SNOWFLAKE_TYPE") or about.get(b"logicalType") or b"").decode().lower()
    if sql_type in _TIMES:
        # The driver misreads most other scales: it takes scale / 3 for the unit, and a TZ's ticks for seconds.
        cast = f"CAST({{}} AS {sql_type.upper()}(9))"
        probe = None if sql_type == "time" else ("DATE_PART(nanosecond, {}) % 1000 <> 0", NANOSECONDS)
        return Column(field.name, _TIMES[sql_type], sql_type, cast, probe=probe)
    if field.type == pa.decimal128(38, 0):  # What every integer type stands for.
        return Column(field.name, pa.int64(), sql_type)
    return Column(field.name, columns.canonical(field.type), sql_type)
