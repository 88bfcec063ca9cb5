"""Any database with a JDBC driver, on a JVM in this process."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any
from urllib.parse import unquote

import jpype
import pyarrow as pa

from shardline.databases import jdbc_batches, jdbc_columns, jvm
from shardline.databases.columns import Column
from shardline.databases.dialects import Hive, Spark, Trino, dialect_of
from shardline.databases.failures import Failure, blames_user, mysql_blames_user
from shardline.databases.jvm import optional
from shardline.databases.session import Session, Wire
from shardline.databases.statements import Statement, Value

_FETCH_ROWS = 5000
_USER = re.compile(r"(?:(?<=//)|(?<=^jdbc:oracle:thin:))([^/@?;:]+)@")
# By the driver's package. What a URL sets itself is left alone.
_PROPERTIES = {
    "org.postgresql": {"stringtype": "unspecified", "ApplicationName": "shardline", "tcpKeepAlive": "true"},
    "org.mariadb": {"tinyInt1isBit": "false", "yearIsDateType": "false", "useServerPrepStmts": "false"},
    "com.mysql": {"yearIsDateType": "false"},
    "org.h2": {"IFEXISTS": "TRUE"},  # Or a mistyped path would make a new database.
}
_LASTING_ERRORS = (
    "java.sql.SQLDataException",
    "java.sql.SQLFeatureNotSupportedException",
    "java.sql.SQLInvalidAuthorizationSpecException",
    "java.sql.SQLSyntaxErrorException",
)
# Drivers give these with no SQLSTATE, or with that of a lost connection.
_LASTING_WORDS = re.compile(
    r"no password was provided|Authentication failed|Error validating the login|Method not supported"
    r"|Unrecognized connection property|TLS/SSL is required|Public Key Retrieval is not allowed"
)
# H2 has a class of its own. These are for a lost connection, a closed or locked database, and I/O.
_H2_PASSING = ("90020", "90028", "90031", "90067", "90098", "90108", "90121", "90135")
_TRINO_USER_ERRORS = range(0x10000)
# Spark gives its own SQLSTATE in the message, and Hive's driver may report another.
_STATE_IN_MESSAGE = re.compile(r"SQLSTATE: (\w{5})")
_PREFIX = re.compile(r"^(ERROR: |\(conn=\d+\) |Query failed \(#\w+\): |.*?org\.apache\.spark\.[\w.]+Exception: )")
# The statement, Spark's plan of it, or a stack trace.
_TRAILER = re.compile(r"(; SQL statement:| SQLSTATE: \w{5}|\n\s+at \w+\.).*", re.DOTALL)


class JdbcSession(Session):
    def _connect(self, url: str, password: str | None) -> None:
        given = {}
        user = _USER.search(url)
        if user:  # Few drivers take it there.
            given["user"] = unquote(user[1])
            url = url[: user.start()] + ("@" if url.startswith("jdbc:oracle:") else "") + url[user.end() :]
        if password:
            given["password"] = password
        driver = jvm.driver_for(url, self.settings.jars, self.url)
        package = ".".join(str(driver.getClass().getName()).split(".")[:2])
        for name, value in _PROPERTIES.get(package, {}).items():
            if f"{name.lower()}=" not in url.lower():
                given[name] = value
        properties = jpype.JClass("java.util.Properties")()
        for name, value in given.items():
            properties.setProperty(name, value)
        self._connection = driver.connect(url, properties)

        about = self._connection.getMetaData()
        self.dialect = dialect_of(
            product=str(optional(about.getDatabaseProductName) or url.split(":")[1]),
            quote_mark=str(optional(about.getIdentifierQuoteString)),
            upper=bool(optional(about.storesUpperCaseIdentifiers)),
        )
        # MySQL's own driver streams only at this size, and PostgreSQL's only inside a transaction.
        self._fetch_rows = -(2**31) if package == "com.mysql" else _FETCH_ROWS
        optional(self._connection.setAutoCommit, False)

    @contextmanager
    def _result(self, statement: Statement) -> Iterator[Any]:
        if isinstance(self.dialect, Hive | Trino):
            # Their drivers only paste values into the SQL. Hive's escapes them wrongly, and Trino's refuses times.
            sql, _ = self.positional(statement, lambda _, name: self.dialect.literal(statement.values[name]))
            with _closing(self._connection.createStatement()) as plain:
                optional(plain.setFetchSize, self._fetch_rows)
                with _closing(plain.executeQuery(sql)) as result:
                    yield result
            return

        sql, values = self.positional(statement, lambda *_: "?")
        with _closing(self._connection.prepareStatement(sql)) as prepared:
            optional(prepared.setFetchSize, self._fetch_rows)
            for number, value in enumerate(values, 1):
                _bind(prepared, number, value)
            with _closing(prepared.executeQuery()) as result:
                yield result

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        if isinstance(self.dialect, Spark):
            # Its results do not tell the type of an item, or whether a time has a zone.
            rows = self.texts(Statement(f"DESCRIBE QUERY {empty.sql}", empty.values, relation.key))
            return [self.dialect.column(name, sql_type.lower()) for name, sql_type, _ in rows]
        with self._result(empty) as result:
            return jdbc_columns.described(result.getMetaData(), self.dialect)

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        with self._result(statement) as result:
            if columns is None:
                columns = [Column("", pa.string())] * result.getMetaData().getColumnCount()
            yield from jdbc_batches.wires(result, columns)

    def _run(self, sql: str) -> None:
        with _closing(self._connection.createStatement()) as statement:
            statement.execute(sql)

    def _diagnose(self, error: Any) -> Failure | None:
        if not isinstance(error, jpype.JException):
            return None
        if _is_a(error, "java.lang.LinkageError", "java.util.ServiceConfigurationError"):
            return Failure(f"{error}; `source.jars` must hold the driver and all that it depends on", True)
        if not _is_a(error, "java.sql.SQLException"):
            return Failure(str(error), _is_a(error, "java.lang.UnsupportedOperationException"))

        message = str(error.getMessage())
        stated = _STATE_IN_MESSAGE.search(message)
        state = stated[1] if stated else str(error.getSQLState() or "")
        if self.url.startswith("jdbc:h2:") and state.startswith("90"):
            lasting = state not in _H2_PASSING
        elif self.url.startswith(("jdbc:mysql:", "jdbc:mariadb:")) and error.getErrorCode() > 0:
            # MariaDB's driver gives a lost connection a number that the server uses for something else.
            lasting = not state.startswith("08") and mysql_blames_user(int(error.getErrorCode()))
        elif self.url.startswith("jdbc:trino:") and message.startswith("Query failed"):
            lasting = int(error.getErrorCode()) in _TRINO_USER_ERRORS
        else:
            lasting = blames_user(state) or _is_a(error, *_LASTING_ERRORS) or bool(_LASTING_WORDS.search(message))
        return Failure(_TRAILER.sub("", _PREFIX.sub("", message)), lasting)

    def _close(self) -> None:
        optional(self._connection.rollback)
        self._connection.close()


@contextmanager
def _closing(resource: Any) -> Iterator[Any]:
    """On a lost connection closing fails too, and that must not hide the first error."""
    try:
        yield resource
    finally:
        optional(resource.close)


def _is_a(error: Any, *classes: str) -> bool:
    return isinstance(error, tuple(map(jpype.JClass, classes)))


def _bind(prepared: Any, number: int, value: Value) -> None:
    if isinstance(value, datetime):
        moment = jpype.JClass("java.time.LocalDateTime").parse(value.isoformat())
        try:
            prepared.setObject(number, moment)
        except jvm.refusals():  # A driver from before JDBC 4.2.
            prepared.setTimestamp(number, jpype.JClass("java.sql.Timestamp").valueOf(moment))
    elif isinstance(value, date):
        prepared.setDate(number, jpype.JClass("java.sql.Date").valueOf(value.isoformat()))
    elif isinstance(value, bool):
        prepared.setBoolean(number, value)
    elif isinstance(value, str):
        prepared.setString(number, value)
    elif isinstance(value, int) and abs(value) < 2**31:
        prepared.setInt(number, value)
    elif isinstance(value, int) and abs(value) < 2**63:
        prepared.setLong(number, value)
    else:
        prepared.setBigDecimal(number, jpype.JClass("java.math.BigDecimal")(str(value)))
