"""Any database with a SQLAlchemy dialect. Rows pass through Python, so this is the slowest route."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy import exc

from shardline.databases import columns, cursors
from shardline.databases.columns import Column
from shardline.databases.dialects import Dialect, PostgreSQL, dialect_of
from shardline.databases.failures import Failure, blames_user, mysql_blames_user
from shardline.databases.session import Session, Wire
from shardline.databases.statements import Statement
from shardline.errors import InputError, SettingError

_SAMPLE_ROWS = 1000
# What to install, where that is not the name of the missing module.
_PACKAGES = {
    "clickhouse": "clickhouse-sqlalchemy",
    "clickhousedb": "clickhouse-connect",
    "redshift": "sqlalchemy-redshift psycopg2-binary",
    "trino": "trino",
    "MySQLdb": "mysqlclient",
    "psycopg2": "psycopg2-binary",
}
_MYSQL_TYPES = {
    **dict.fromkeys((2, 3, 9, 13), "int"),
    1: "tinyint",
    4: "float",
    5: "double",
    7: "timestamp",
    8: "bigint",
    10: "date",
    11: "time",
    12: "datetime",
    16: "bit",
    245: "json",
    246: "decimal",
}


class SQLAlchemySession(Session):
    def _connect(self, url: str, password: str | None) -> None:
        try:
            address = sqlalchemy.make_url(re.sub(r"^(mysql|mariadb)://", r"\1+pymysql://", url)).set(password=password)
        except (exc.ArgumentError, ValueError):
            raise SettingError(("source", "uri"), f"{self.url} is not like dialect://user@host:port/database") from None
        backend = address.get_backend_name()
        options = {"timezone": "UTC"} if backend == "trino" else {}
        try:
            self._engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool, connect_args=options)
        except (exc.NoSuchModuleError, ImportError) as error:
            missing = getattr(error, "name", None)
            if package := _PACKAGES.get(missing or backend, missing):
                raise InputError(f"a {address.drivername}: URL needs its driver: run `pip install {package}`") from None
            raise InputError(f"SQLAlchemy has no dialect {address.drivername!r}; install the package for it") from None
        self._connection = self._engine.connect()
        dialect = self._engine.dialect
        quote_mark = dialect.identifier_preparer.initial_quote
        self.dialect = dialect_of(dialect.name, quote_mark, bool(dialect.requires_name_normalize))
        if isinstance(self.dialect, PostgreSQL):  # This route is for servers that only speak its protocol.
            self.dialect = Dialect()

    def _text(self, statement: Statement) -> Any:
        # SQLAlchemy would find parameters in strings and comments too, so every other colon is escaped.
        sql, values = self.positional(statement, lambda number, _: f"\0p{number} ")
        clause = sqlalchemy.text(sql.replace(":", r"\:").replace("\0", ":"))
        return clause.bindparams(**{f"p{number}": value for number, value in enumerate(values, 1)})

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        with closing(self._connection.execute(self._text(empty))) as result:
            described: list[Any] = list(result.cursor.description)
            # Only PyMySQL's own record of a field tells signed from unsigned, and bytes from text.
            fields = getattr(getattr(result.cursor, "_result", None), "fields", None)
        types = [_mysql_type(field) for field in fields] if fields else [entry[1] for entry in described]
        sample: list[Any] | None = None
        found = []
        for index, ((name, *sizes), sql_type) in enumerate(zip(described, types, strict=True)):
            sql_type = sql_type.lower() if isinstance(sql_type, str) else ""
            if (column := self.dialect.column(name, sql_type)) is None:
                sample = self._sample(relation, None) if sample is None else sample
                values = [row[index] for row in sample if row[index] is not None]
                if not values and len(sample) == _SAMPLE_ROWS:
                    values = [row[index] for row in self._sample(relation, name)]
                column = Column(name, _sampled_type(values, *sizes[3:5]), sql_type)
            if re.search(r"time\w*\(([7-9]|1\d)\b", sql_type):
                column = replace(column, caveat=f"is {sql_type}, of which this driver keeps only microseconds")
            found.append(column)
        return found

    def _sample(self, relation: Statement, filled: str | None) -> list[Any]:
        condition = f" WHERE {self.dialect.quote(filled)} IS NOT NULL" if filled else ""
        rows = self._text(Statement(relation.sql + condition, relation.values))
        return list(
            self._connection.execute(sqlalchemy.select(sqlalchemy.text("*")).select_from(rows).limit(_SAMPLE_ROWS))
        )

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        result = self._connection.execute(self._text(statement), execution_options={"stream_results": True})
        pending = getattr(result.cursor, "_result", None)
        with closing(result):
            try:
                yield from cursors.wires(result.fetchmany, columns)
            except exc.DBAPIError:
                if pending:  # PyMySQL would read on from the dead socket when it is collected, and print a traceback.
                    pending.unbuffered_active = False
                raise

    def _run(self, sql: str) -> None:
        self._connection.execute(self._text(Statement(sql)))

    def _diagnose(self, error: Any) -> Failure | None:
        cause = getattr(error, "orig", None) or error
        if hasattr(cause, "error_type"):  # Trino's
            return Failure(cause.message, cause.error_type == "USER_ERROR")
        if self.url.startswith(("mysql", "mariadb")) and len(cause.args) == 2 and isinstance(cause.args[0], int):
            return Failure(str(cause.args[1]), mysql_blames_user(cause.args[0]))
        if sqlstate := getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None):
            return Failure(str(cause), blames_user(sqlstate))
        refused = re.search(r"(?i)authentication failed|login failed|error 40[13]|syntax error|no such", str(cause))
        lasting = exc.ProgrammingError | exc.DataError | exc.NotSupportedError | exc.ArgumentError
        return Failure(str(cause), bool(refused) or isinstance(error, lasting))

    def _close(self) -> None:
        self._connection.close()
        self._engine.dispose()


def _mysql_type(field: Any) -> str:
    name, unsigned = _MYSQL_TYPES.get(field.type_code), bool(field.flags & 32)
    if name is None:
        return "blob" if field.charsetnr == 63 and field.type_code != 6 else "text"
    if name == "decimal":  # The length counts the point and the sign.
        return f"decimal({field.length - (field.scale > 0) - (not unsigned)},{field.scale})"
    if name in ("tinyint", "bit"):
        return f"{name}({field.length})"
    return f"{name} unsigned" if unsigned and name == "bigint" else name


def _sampled_type(values: Sequence[Any], precision: int | None = None, scale: int | None = None) -> pa.DataType:
    kind = cursors.inferred(values)
    if kind == pa.float64() and not any(isinstance(value, float) for value in values):
        return columns.decimal(precision, scale)
    return pa.string() if kind is None else kind
