"""What differs between databases rather than between their drivers: quoting, transactions, checksums, odd types."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import ClassVar

from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.databases.sql.statements import Statement, Value
from shardline.spec import sql


class Dialect:
    """Standard SQL, and no promise of a transaction. A subclass says where its database differs."""

    syntax: str = "postgres"
    """The sqlglot dialect that reads its strings and comments, and quotes its names."""
    folds_to_upper: bool = False
    """Whether a name without quotes stands for one in capitals."""

    begin: ClassVar[tuple[str, ...]] = ()
    """The statements that a session starts with."""
    repeatable: ClassVar[bool] = False
    """Whether all statements of a session then see the same data."""
    export_snapshot: ClassVar[str | None] = None
    """A query for the name under which other sessions can see that data too."""
    list_tables: ClassVar[str | None] = None
    """A query for the names of the tables, where there are few enough to suggest."""
    count: ClassVar[str] = "COUNT(*)"
    """The aggregate that counts rows, in 64 bits."""
    indexed: ClassVar[bool] = True
    """Whether a query for one range can be expected to cost only that range."""
    reads_files: ClassVar[bool] = False
    """Whether a query can read files, which no snapshot covers."""
    stores_results: ClassVar[bool] = False
    """Whether the server keeps each result, so that it can be counted and selected from."""

    def begin_at(self, snapshot: str) -> tuple[str, ...]:
        """`begin`, for a session that joins the snapshot that `export_snapshot` named."""
        return self.begin

    def column(self, name: str, sql_type: str) -> Column | None:
        """The column for a type's name, or None if the name says nothing."""
        arrow_type = types.from_sql(sql_type)
        return None if arrow_type is None else Column(name, arrow_type, sql_type)

    def checksum(self, columns: Sequence[Column]) -> str | None:
        """An aggregate that changes with any value, whatever the order of the rows. With None, they are read to tell.

        A hash of a row must not be linear in the hashes of its cells, or two rows could swap a value unnoticed.
        """
        return None

    def keeping_order(self, query: str) -> str:
        """The query, such that a select around it keeps its ORDER BY."""
        return query

    def comparable(self, column: Column, parameter: str) -> str:
        """The parameter, such that it compares with the column."""
        return parameter

    def literal(self, value: Value) -> str:
        """The value in SQL, for drivers that cannot bind it."""
        if isinstance(value, datetime):
            return f"TIMESTAMP '{value.isoformat(' ')}'"
        if isinstance(value, date):
            return f"DATE '{value}'"
        if isinstance(value, str):
            return sql.text_literal(value, self.syntax)
        return f" {value}".upper()  # Without the space, a negative number after a minus would start a comment.

    def quote(self, name: str) -> str:
        return sql.quoted(name, self.syntax)

    def selected(self, column: Column) -> str:
        """The expression that selects the column."""
        return column.with_cast(self.quote(column.name))

    def positional(self, statement: Statement, placeholder: Callable[[int, str], str]) -> tuple[str, list[Value]]:
        """The SQL with a placeholder at each mention of a value, and the values in that order.

        `placeholder` is given the mention's number, from 1, and the value's name.
        """
        values: list[Value] = []

        def rewrite(name: str) -> str:
            values.append(statement.values[name])
            return placeholder(len(values), name)

        text = sql.replace_params(statement.sql, rewrite, self.syntax)
        return text, values
