"""A connection through SQLAlchemy. What is special to one database is in its dialect."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy import exc

from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.cursors import batches_from_rows, inferred_type
from shardline.databases.connections.failures import Failure, is_lasting_state
from shardline.databases.server_dialects.base import ServerDialect, UnknownDialect, dialect_of
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.statements import Statement, select_no_rows
from shardline.errors import InputError, SettingError

_SAMPLE_ROWS = 1000
# What to install for a dialect that SQLAlchemy lacks, or for a missing module whose package has another name.
_PACKAGES = {
    "clickhouse": "clickhouse-sqlalchemy",
    "clickhousedb": "clickhouse-connect",
    "redshift": "sqlalchemy-redshift psycopg2-binary",
    "trino": "trino",
    "MySQLdb": "mysqlclient",
    "psycopg2": "psycopg2-binary",
}
_FINER_THAN_MICROSECONDS = re.compile(r"time\w*\(([7-9]|1\d)\b")
_LASTING_ERRORS = (exc.ProgrammingError, exc.DataError, exc.NotSupportedError, exc.ArgumentError)
# Many drivers raise these as an OperationalError with no SQLSTATE, as they do a lost connection.
_LASTING_WORDS = re.compile(r"authentication failed|login failed|error 40[13]|syntax error|no such", re.IGNORECASE)


class SQLAlchemyConnection(Connection):
    dialect: ServerDialect = UnknownDialect()

    def open(self, url: str, password: str | None) -> None:
        try:
            address = sqlalchemy.make_url(url).set(password=password)
        except (exc.ArgumentError, ValueError):
            raise SettingError(("source", "uri"), f"{self.url} is not like dialect://user@host:port/database") from None

        self.dialect = dialect_of(address.get_backend_name())  # Until the engine tells, the URL has to.
        if "+" not in address.drivername and self.dialect.sqlalchemy_driver:
            address = address.set(drivername=f"{address.drivername}+{self.dialect.sqlalchemy_driver}")
        self._engine = _create_engine(address, self.dialect)
        self._connection = self._engine.connect()

        about = self._engine.dialect
        dialect = dialect_of(about.name, about.identifier_preparer.initial_quote, bool(about.requires_name_normalize))
        self.dialect = dialect.for_sqlalchemy()

    def describe(self, relation: Statement) -> list[Column]:
        """The columns by the names of their types. Where the driver gives none, a sample of the rows tells."""
        with closing(self._connection.execute(self._clause(select_no_rows(relation)))) as result:
            descriptions: list[Any] = list(result.cursor.description)
            sql_types = self.dialect.dbapi_type_names(result.cursor)

        sample = None
        columns = []
        for index, (description, sql_type) in enumerate(zip(descriptions, sql_types, strict=True)):
            name = description[0]
            column = self.dialect.column(name, sql_type)
            if column is None:
                if sample is None:
                    sample = self._sample(relation)
                values = [row[index] for row in sample if row[index] is not None]
                if not values and len(sample) == _SAMPLE_ROWS:
                    values = [row[index] for row in self._sample(relation, not_null=name)]
                precision_and_scale = description[4:6]
                column = Column(name, _sampled_type(values, *precision_and_scale), sql_type)
            if _FINER_THAN_MICROSECONDS.search(sql_type):
                column = replace(column, caveat=f"is {sql_type}, of which this driver keeps only microseconds")
            columns.append(column)
        return columns

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        result = self._connection.execute(self._clause(statement), execution_options={"stream_results": True})
        with closing(result), self.dialect.dbapi_fetching(result.cursor):
            yield from batches_from_rows(result.fetchmany, columns)

    def run(self, sql: str) -> None:
        self._connection.execute(self._clause(Statement(sql)))

    def diagnose(self, error: Exception) -> Failure | None:
        cause = getattr(error, "orig", None) or error
        failure = self.dialect.diagnose_dbapi(cause)
        if failure:
            return failure
        sqlstate = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
        if sqlstate:
            return Failure(str(cause), is_lasting_state(sqlstate))
        lasting = isinstance(error, _LASTING_ERRORS) or _LASTING_WORDS.search(str(cause)) is not None
        return Failure(str(cause), lasting)

    def close(self) -> None:
        self._connection.close()
        self._engine.dispose()

    def _clause(self, statement: Statement) -> Any:
        # SQLAlchemy would find parameters in strings and comments too. So ours are marked with a NUL at first, and
        # every colon is escaped.
        marked, values = self.dialect.positional(statement, lambda number, _: f"\0p{number} ")
        sql = marked.replace(":", r"\:").replace("\0", ":")
        by_name = {f"p{number}": value for number, value in enumerate(values, 1)}
        return sqlalchemy.text(sql).bindparams(**by_name)

    def _sample(self, relation: Statement, not_null: str | None = None) -> list[Any]:
        """The first rows, or the first in which the column `not_null` has a value."""
        if not_null:
            relation = replace(relation, sql=f"{relation.sql} WHERE {self.dialect.quote(not_null)} IS NOT NULL")
        query = sqlalchemy.select(sqlalchemy.text("*")).select_from(self._clause(relation)).limit(_SAMPLE_ROWS)
        return list(self._connection.execute(query))


def _create_engine(address: sqlalchemy.URL, dialect: ServerDialect) -> sqlalchemy.Engine:
    arguments = dict(dialect.sqlalchemy_arguments)
    try:
        return sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool, connect_args=arguments)
    except (exc.NoSuchModuleError, ImportError) as error:
        missing_module = getattr(error, "name", None)
        package = _PACKAGES.get(missing_module or address.get_backend_name(), missing_module)
        if package:
            raise InputError(f"a {address.drivername}: URL needs its driver: run `pip install {package}`") from None
        raise InputError(f"SQLAlchemy has no dialect {address.drivername!r}; install the package for it") from None


def _sampled_type(values: Sequence[Any], precision: int | None = None, scale: int | None = None) -> pa.DataType:
    arrow_type = inferred_type(values)
    if arrow_type is None:
        return pa.string()
    are_decimals = arrow_type == pa.float64() and not any(isinstance(value, float) for value in values)
    return types.decimal(precision, scale) if are_decimals else arrow_type
