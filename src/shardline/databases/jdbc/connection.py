"""A connection through a JDBC driver. What is special to one database is in its dialect."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from typing import Any
from urllib.parse import unquote

import jpype
import pyarrow as pa

from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.failures import Failure
from shardline.databases.jdbc import errors, jvm
from shardline.databases.jdbc.batches import raw_batches
from shardline.databases.jdbc.columns import result_columns
from shardline.databases.jdbc.jvm import optional
from shardline.databases.jdbc.settings import JdbcSettings
from shardline.databases.server_dialects.base import DIALECTS, JdbcDriver, ServerDialect, dialect_of
from shardline.databases.sql.columns import Column
from shardline.databases.sql.statements import Statement, Value, select_no_rows

_USER = re.compile(r"(?:(?<=//)|(?<=^jdbc:oracle:thin:))([^/@?;:]+)@")


class JdbcConnection(Connection):
    dialect: ServerDialect

    def open(self, url: str, password: str | None) -> None:
        subprotocol = url.split(":")[1]
        self.dialect = dialect_of(subprotocol)  # Until the driver tells, the URL has to.

        url, user = _without_user(url)
        driver = jvm.driver_for(url, self.settings.part(JdbcSettings).jars, self.url)
        setup = _setup_of(driver)
        properties = jpype.JClass("java.util.Properties")()
        for name, value in setup.properties.items():
            if f"{name.lower()}=" not in url.lower():
                properties.setProperty(name, value)
        if user:
            properties.setProperty("user", user)
        if password:
            properties.setProperty("password", password)
        self._connection = driver.connect(url, properties)
        self._fetch_size = setup.fetch_size
        if setup.tune:
            optional(setup.tune, self._connection, url)

        about = self._connection.getMetaData()
        self.dialect = dialect_of(
            product=str(optional(about.getDatabaseProductName) or subprotocol),
            quote_mark=str(optional(about.getIdentifierQuoteString)),
            folds_to_upper=bool(optional(about.storesUpperCaseIdentifiers)),
        )
        optional(self._connection.setAutoCommit, False)  # Some drivers stream only inside a transaction.

    def describe(self, relation: Statement) -> list[Column]:
        query = select_no_rows(relation)
        if self.dialect.jdbc_describe is None:
            with self._result(query) as result:
                return result_columns(result.getMetaData(), self.dialect)
        columns = []
        for name, sql_type, *_ in self.texts(replace(query, sql=f"{self.dialect.jdbc_describe} {query.sql}")):
            column = self.dialect.column(name, sql_type.lower())
            columns.append(column or Column(name, pa.string(), sql_type.lower()))
        return columns

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        with self._result(statement) as result:
            if columns is None:
                columns = [Column("", pa.string())] * result.getMetaData().getColumnCount()
            yield from raw_batches(result, columns)

    def run(self, sql: str) -> None:
        with _closing(self._connection.createStatement()) as statement:
            statement.execute(sql)

    def diagnose(self, error: Exception) -> Failure | None:
        return errors.diagnose(error, self.dialect) if isinstance(error, jpype.JException) else None

    def close(self) -> None:
        optional(self._connection.rollback)
        self._connection.close()

    @contextmanager
    def _result(self, statement: Statement) -> Iterator[Any]:
        """The statement's java.sql.ResultSet."""
        if not self.dialect.jdbc_binds_values:
            sql, _ = self.dialect.positional(statement, lambda _, name: self.dialect.literal(statement.values[name]))
            with _closing(self._connection.createStatement()) as plain:
                optional(plain.setFetchSize, self._fetch_size)
                with _closing(plain.executeQuery(sql)) as result:
                    yield result
            return

        sql, values = self.dialect.positional(statement, lambda *_: "?")
        with _closing(self._connection.prepareStatement(sql)) as prepared:
            optional(prepared.setFetchSize, self._fetch_size)
            for number, value in enumerate(values, 1):
                _bind(prepared, number, value)
            with _closing(prepared.executeQuery()) as result:
                yield result


def _without_user(url: str) -> tuple[str, str | None]:
    """The URL less its `USER@`, which few drivers take, and that user."""
    match = _USER.search(url)
    if match is None:
        return url, None
    kept = "@" if url.startswith("jdbc:oracle:") else ""  # There it also starts the address.
    return url[: match.start()] + kept + url[match.end() :], unquote(match[1])


def _setup_of(driver: Any) -> JdbcDriver:
    class_name = str(driver.getClass().getName())
    package = ".".join(class_name.split(".")[:2])
    for dialect in DIALECTS.values():
        if package in dialect.jdbc_drivers:
            return dialect.jdbc_drivers[package]
    return JdbcDriver()


@contextmanager
def _closing(resource: Any) -> Iterator[Any]:
    """On a lost connection closing fails too, and that must not hide the first error."""
    try:
        yield resource
    finally:
        optional(resource.close)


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
