"""What a dialect tells JDBC and SQLAlchemy about its database, and the registry of those that are installed."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from sqlglot.dialects import DIALECT_MODULE_NAMES

from shardline.databases.connections.failures import Failure
from shardline.databases.server_dialects import pymysql_cursors
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect
from shardline.lazy import pa
from shardline.registry import Plugin, Registry


@dataclass(frozen=True)
class JdbcDriver:
    """How one JDBC driver is set up."""

    properties: Mapping[str, str] = field(default_factory=dict)
    """What a URL sets itself is left alone."""
    fetch_size: int = 5000
    tune: Callable[[Any, str], None] | None = None
    """Called with each new java.sql.Connection and its URL, for settings that depend on what has answered."""


@dataclass(frozen=True)
class JdbcType:
    """What a JDBC driver tells of a column's type."""

    name: str
    """The database's own, in lower case."""
    standard_name: str
    """That of its code in java.sql.Types."""
    precision: int | None
    scale: int | None
    """Both are None unless the driver gives both."""


@dataclass(frozen=True)
class JdbcError:
    """A java.sql.SQLException."""

    message: str
    sqlstate: str
    code: int
    """The database's own number for it."""
    lasting: bool
    """Whether a retry would fail in the same way, to judge by what all drivers share."""


class ServerDialect(Dialect, Plugin):
    """A dialect that is chosen by the name that a JDBC driver or SQLAlchemy gives the database."""

    products: ClassVar[tuple[str, ...]] = ()
    """Those names, in lower case, and the names in its URLs: `mysql` for jdbc:mysql: and for mysql+pymysql:."""

    jdbc_drivers: ClassVar[Mapping[str, JdbcDriver]] = {}
    """By the first two parts of a driver's Java package."""
    jdbc_binds_values: ClassVar[bool] = True
    """If not, values are written into the SQL by `literal`."""
    jdbc_names_types: ClassVar[bool] = True
    """Whether `column` understands the database's own names of types. If not, it is given the standard ones."""
    jdbc_types_array_items: ClassVar[bool] = False
    """Whether the driver has typed getters for the items of an array. Many give them only as objects."""
    jdbc_describe: ClassVar[str | None] = None
    """Words before a query that give a row with each column's name and type, where a result does not tell enough."""

    sqlalchemy_driver: ClassVar[str | None] = None
    """The DB-API driver for a URL that names none."""
    sqlalchemy_arguments: ClassVar[Mapping[str, Any]] = {}
    """Arguments for that driver's `connect`."""

    def jdbc_type_name(self, jdbc_type: JdbcType) -> str:
        """The name of a type as `column` takes it."""
        name = jdbc_type.name if self.jdbc_names_types else _standard_name(jdbc_type)
        if jdbc_type.precision is None:
            return name
        return re.sub(r"^(numeric|decimal)\b(?!\()", rf"\1({jdbc_type.precision},{jdbc_type.scale})", name)

    def jdbc_column(self, column: Column) -> Column:
        """The column as it must be fetched through JDBC."""
        if pa.types.is_list(column.type) and not self.jdbc_types_array_items:
            return replace(column, fetch_as=pa.list_(pa.string()))
        return column

    def diagnose_jdbc(self, error: JdbcError) -> Failure:
        return Failure(error.message, error.lasting)

    def for_sqlalchemy(self) -> ServerDialect:
        """The dialect to use when SQLAlchemy reports one of `products`."""
        return self

    def dbapi_type_names(self, cursor: Any) -> list[str]:
        """The name of each column's type in a DB-API cursor's result, or an empty text where it is not told."""
        declared = pymysql_cursors.type_names(cursor)
        if declared:
            return declared
        type_codes = [entry[1] for entry in cursor.description]
        return [code.lower() if isinstance(code, str) else "" for code in type_codes]

    def dbapi_fetching(self, cursor: Any) -> AbstractContextManager[None]:
        """The context in which a DB-API cursor's rows are fetched."""
        return pymysql_cursors.fetching(cursor)

    def diagnose_dbapi(self, error: BaseException) -> Failure | None:
        """What an error of a DB-API driver means, or None to judge it by what all drivers share."""
        return None


class UnknownDialect(ServerDialect):
    """That of a database which no installed dialect knows."""

    jdbc_names_types = False

    def __init__(self, syntax: str = "postgres") -> None:
        self.syntax = syntax


DIALECTS = Registry("shardline.sql_dialects", "SQL dialect", ServerDialect)


def dialect_of(product: str, quote_mark: str = '"', folds_to_upper: bool = False) -> ServerDialect:
    """The dialect for a database's name. What its driver puts around a name settles the syntax of an unknown one."""
    product = product.lower()
    known = [dialect for dialect in DIALECTS.values() if product in dialect.products]
    if known:
        dialect = known[0]()
    elif product in DIALECT_MODULE_NAMES:
        dialect = UnknownDialect(product)
    else:
        dialect = UnknownDialect("hive" if quote_mark == "`" else "postgres")
    dialect.folds_to_upper = folds_to_upper
    return dialect


def _standard_name(jdbc_type: JdbcType) -> str:
    """A name of an unknown database may mean anything: Oracle's DATE has a time. But codes tell no zone or sign."""
    name = jdbc_type.name
    if types.from_sql(name) == types.timestamptz() or "[]" in name:
        return name
    if name.endswith("unsigned") or name.startswith("uint"):
        return "decimal"
    return jdbc_type.standard_name
