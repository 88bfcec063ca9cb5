"""Any database with a JDBC driver, on a JVM in this process. Batches.java does all work that is per cell."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from typing import Any
from urllib.parse import unquote

import jpype
import numpy as np
import pyarrow as pa

from shardline.sources.databases import columns, jvm
from shardline.sources.databases.columns import NANOSECONDS, Column
from shardline.sources.databases.dialects import H2, Dialect, MySQL, PostgreSQL, dialect_of
from shardline.sources.databases.session import BATCH_BYTES, Failure, Session, Statement, Value, Wire, blames_user

_FETCH_ROWS = 5000
_USER = re.compile(r"(?:(?<=//)|(?<=^jdbc:oracle:thin:))([^/@?;:]+)@")
# By the start of the URL. What a URL sets itself is left alone.
_PROPERTIES = {
    "jdbc:postgresql:": {"stringtype": "unspecified", "ApplicationName": "shardline", "tcpKeepAlive": "true"},
    "jdbc:mariadb:": {"tinyInt1isBit": "false", "yearIsDateType": "false", "useServerPrepStmts": "false"},
    "jdbc:mysql:": {"tinyInt1isBit": "false", "yearIsDateType": "false"},
    "jdbc:h2:": {"IFEXISTS": "TRUE"},  # Or a mistyped path would make a new database.
}
# The codes of java.sql.Types, for drivers whose own names may mean anything: Oracle's DATE has a time.
_CODES = {
    **dict.fromkeys((-6, 5, 4, -5), "bigint"),
    **dict.fromkeys((-2, -3, -4, 2004), "binary"),
    -7: "boolean",
    16: "boolean",
    7: "real",
    6: "double",
    8: "double",
    2: "decimal",
    3: "decimal",
    1: "char",
    -15: "char",
    91: "date",
    92: "time",
    93: "timestamp",
    2014: "timestamptz",
}
_KINDS = {
    pa.int64(): "LONG",
    pa.bool_(): "BOOLEAN",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.date32(): "DATE",
    columns.TIMESTAMP: "TIMESTAMP",
    columns.TIMESTAMPTZ: "INSTANT",
    columns.DURATION: "DURATION",
    pa.binary(): "BINARY",
}
_EXACT = re.compile(r"numeric|decimal|decfloat")


class JdbcSession(Session):
    def _connect(self, url: str, password: str | None) -> None:
        given = next((some for start, some in _PROPERTIES.items() if url.startswith(start)), {})
        given = {name: value for name, value in given.items() if f"{name.lower()}=" not in url.lower()}
        if user := _USER.search(url):  # Few drivers take it there.
            given["user"] = unquote(user[1])
            url = url[: user.start()] + "@" * url.startswith("jdbc:oracle:") + url[user.end() :]
        driver = jvm.driver_for(url, self.settings.jars, self.url)
        properties = jpype.JClass("java.util.Properties")()
        for name, value in (given | ({"password": password} if password else {})).items():
            properties.setProperty(name, value)
        self._connection = driver.connect(url, properties)
        about = self._connection.getMetaData()
        mark = "`" if about.getIdentifierQuoteString() == "`" else '"'
        self.dialect = dialect_of(str(about.getDatabaseProductName()), mark, bool(about.storesUpperCaseIdentifiers()))
        # MySQL's own driver streams only at this size, and PostgreSQL's only inside a transaction.
        self._fetch_rows = -(2**31) if str(about.getDriverName()).startswith("MySQL") else _FETCH_ROWS
        with suppress(jpype.JClass("java.sql.SQLException")):
            self._connection.setAutoCommit(False)

    @contextmanager
    def _result(self, statement: Statement) -> Iterator[Any]:
        sql, values = self.positional(statement, lambda *_: "?")
        with self._connection.prepareStatement(sql) as prepared:
            prepared.setFetchSize(self._fetch_rows)
            for number, value in enumerate(values, 1):
                _bind(prepared, number, value)
            with prepared.executeQuery() as result:
                yield result

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        with self._result(empty) as result:
            about = result.getMetaData()
            return [self._column(about, number) for number in range(1, about.getColumnCount() + 1)]

    def _column(self, about: Any, number: int) -> Column:
        name, own = str(about.getColumnLabel(number)), str(about.getColumnTypeName(number) or "").lower()
        precision, scale = int(about.getPrecision(number)), int(about.getScale(number))
        standard = _CODES.get(int(about.getColumnType(number)), "text")
        if type(self.dialect) is Dialect and columns.named(own) != columns.TIMESTAMPTZ and "[]" not in own:
            own = "decimal" if own.endswith("unsigned") or own.startswith("uint") else standard
        if isinstance(self.dialect, PostgreSQL):
            own = f"{own[1:]}[]" if own.startswith("_") else own
            scale = (scale ^ 1024) - 1024 if scale > 1000 else scale  # A signed number of 11 bits.
        if isinstance(self.dialect, MySQL) and own in ("tinyint", "bit"):
            own = f"{own}({precision})"
        if scale != -127:  # Oracle's mark of a floating number.
            own = re.sub(r"^(numeric|decimal)\b(?!\()", rf"\1({precision},{scale})", own)
        column = self.dialect.column(name, own) or self.dialect.column(name, standard)
        assert column
        if pa.types.is_list(column.type) and not isinstance(self.dialect, PostgreSQL | H2):
            return replace(column, wire=pa.list_(pa.string()))  # Many drivers give items only as objects.
        if isinstance(self.dialect, MySQL) and pa.types.is_temporal(column.type):
            return replace(column, cast="CAST({} AS CHAR)")  # Even getString goes through java.sql.Date.
        return column

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        with self._result(statement) as result:
            if columns is None:
                columns = [Column("", pa.string())] * result.getMetaData().getColumnCount()
            kinds = [_kind(column.delivered, column.sql_type if column.wire is None else "") for column in columns]
            batches = jvm.batches_class()(result, kinds)
            while batches.next(BATCH_BYTES):
                filled = list(zip(columns, kinds, batches.columns, strict=True))
                lost = {(column.name, NANOSECONDS): _truncated(cells) for column, _, cells in filled}
                yield Wire([_array(cells, kind) for _, kind, cells in filled], lost)

    def _run(self, sql: str) -> None:
        with self._connection.createStatement() as statement:
            statement.execute(sql)

    def _diagnose(self, error: Any) -> Failure | None:
        if not isinstance(error, jpype.JException):
            return None
        if not isinstance(error, jpype.JClass("java.sql.SQLException")):
            return Failure(str(error), False)
        state, message = str(error.getSQLState() or ""), str(error.getMessage())
        lasting = blames_user(state) or "no password was provided" in message
        if self.url.startswith("jdbc:h2:") and state.startswith("90"):
            # H2 has a class of its own. These are for a lost connection, a closed or locked database, and I/O.
            lasting = state not in ("90020", "90028", "90031", "90067", "90098", "90108", "90121", "90135")
        return Failure(re.sub(r"^(ERROR: |\(conn=\d+\) )|; SQL statement:.*", "", message, flags=re.DOTALL), lasting)

    def _close(self) -> None:
        with self._connection:
            if not self._connection.getAutoCommit():
                self._connection.rollback()


def _bind(prepared: Any, number: int, value: Value) -> None:
    if isinstance(value, datetime):
        prepared.setObject(number, jpype.JClass("java.time.LocalDateTime").parse(value.isoformat()))
    elif isinstance(value, date):
        prepared.setDate(number, jpype.JClass("java.sql.Date").valueOf(value.isoformat()))
    elif isinstance(value, bool):
        prepared.setBoolean(number, value)
    elif isinstance(value, str):
        prepared.setString(number, value)
    elif isinstance(value, int) and abs(value) < 2**63:
        (prepared.setInt if abs(value) < 2**31 else prepared.setLong)(number, value)
    else:
        prepared.setBigDecimal(number, jpype.JClass("java.math.BigDecimal")(str(value)))


def _kind(kind: pa.DataType, sql_type: str) -> str:
    if pa.types.is_list(kind):
        return f"LIST {_kind(kind.value_type, sql_type)}"
    # A number that will become a float is still read in full, so that what is lost can be counted.
    return "DECIMAL" if pa.types.is_decimal(kind) or _EXACT.match(sql_type) else _KINDS.get(kind, "TEXT")


def _truncated(cells: Any) -> int:
    return int(cells.truncated) if cells.items is None else _truncated(cells.items)


def _array(cells: Any, kinds: str) -> pa.Array:
    kind, _, inner = kinds.partition(" ")
    size = int(cells.size)
    words, missing = np.array(cells.words[:size], np.int64), np.array(cells.missing[:size], bool)
    if kind in ("DECIMAL", "TEXT", "BINARY", "LIST"):
        offsets = np.concatenate([[0], words]).astype(np.int32)
        if kind == "LIST":
            return pa.ListArray.from_arrays(offsets, _array(cells.items, inner), mask=pa.array(missing))
        valid = np.packbits(~missing, bitorder="little")
        buffers = map(pa.py_buffer, (valid, offsets, np.array(cells.data[: cells.used], np.int8)))
        return pa.Array.from_buffers(pa.binary() if kind == "BINARY" else pa.string(), size, list(buffers))
    if kind in ("FLOAT", "DOUBLE"):
        return pa.array(words.view(np.float64), mask=missing)
    if kind == "DATE":
        return pa.array((words // 86_400_000_000).astype(np.int32), pa.date32(), mask=missing)
    if kind == "BOOLEAN":
        return pa.array(words != 0, mask=missing)
    return pa.array(words, next(type for type, name in _KINDS.items() if name == kind), mask=missing)
