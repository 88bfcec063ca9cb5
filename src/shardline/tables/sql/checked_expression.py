"""One `derive` or `where` expression, checked against the columns before any row is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from shardline.errors import Key, SettingError, unknown
from shardline.spec.params import Param, Params
from shardline.spec.sql import bind
from shardline.tables.arrow_types import plain_type
from shardline.tables.sql.columns import TABLE, ColumnNames, words
from shardline.tables.sql.connection import query
from shardline.tables.sql.functions import changing_functions
from shardline.tables.sql.tree import Node, Tree, called_function, check_length, enclosed, walk

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# These are written without brackets, so the tree has them as columns.
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


@dataclass(frozen=True)
class Expression:
    key: Key
    """Its setting."""
    column: str | None
    """The column that it makes, or None for `where`."""
    sql: str
    values: dict[str, Param]
    """Those of its parameters."""
    reads: tuple[str, ...]
    type: pa.DataType
    aliases: tuple[str, ...]
    """What `sql` calls each column in `reads`: its name, unless SQL could not tell it from another of them."""

    @classmethod
    def check(
        cls, connection: "Connection", key: Key, column: str | None, sql: str, params: Params, schema: pa.Schema
    ) -> "Expression":
        """The expression, if it is valid for rows of the schema, and its value depends on nothing but the row."""
        import duckdb

        check_length(sql, key)
        sql, values = bind(sql, params, key, "${}".format)
        try:
            tree = Tree.of(connection, enclosed(sql), key)
            duckdb.SQLExpression(sql)  # Refuses anything but one expression.
            names = ColumnNames(schema.names)
            reads = tuple(sorted(names.read_by(tree.root, key), key=schema.get_field_index))
            fields = [schema.field(name) for name in reads]
            _check_row_wise(tree.root, key)
            _check_repeatable(tree.root, key, reads)
            _check_struct_fields(sql, key, fields)

            aliases = _aliases(reads)
            if tree.root and aliases != reads:
                names.rename(tree.root, dict(zip(reads, aliases, strict=True)), key)
                sql = tree.sql(connection, tree.root)
            sql = enclosed(sql)
            _register(connection, pa.schema(fields).empty_table(), reads, aliases)
            # A WHERE clause refuses aggregates, windows and unnest, none of which is row-wise.
            result = query(connection, f"SELECT {sql} FROM {TABLE} WHERE {sql} IS NULL", values)
        except duckdb.Error as error:
            raise SettingError(key, _explained(error, schema)) from None

        kind = plain_type(result.schema[0].type)
        if column is None and kind != pa.bool_():
            raise SettingError(key, f"must be true or false for each row, but is {kind}")
        return cls(key, column, sql, values, reads, kind, aliases)

    def evaluate(self, connection: "Connection", rows: pa.Table) -> pa.ChunkedArray:
        """Its value for each row. If it fails for any, DuckDB's error is raised."""
        _register(connection, rows, self.reads, self.aliases)
        return query(connection, f"SELECT {self.sql} FROM {TABLE}", self.values).column(0)

    def select(self, connection: "Connection", rows: pa.Table, items: str) -> pa.Table:
        """The result of selecting other SQL, which has no parameter, from the columns that this reads."""
        _register(connection, rows, self.reads, self.aliases)
        return query(connection, f"SELECT {items} FROM {TABLE}")


def first_line(error: Exception) -> str:
    """DuckDB's message, without its kind and its picture of the query."""
    return str(error).splitlines()[0].partition("Error: ")[2] or str(error)


def _explained(error: Exception, schema: pa.Schema) -> str:
    """DuckDB's message in the pipeline file's terms. It has one class for all of these, so only its words tell."""
    problem = first_line(error)
    if "WHERE clause cannot" in problem or "UNNEST not supported" in problem:
        return "must be row-wise: no aggregate, window or unnest"
    if "Referenced column" in problem and problem.count('"') >= 2:
        return unknown("column", problem.split('"')[1], schema.names)
    return problem


def _check_row_wise(root: Node | None, key: Key) -> None:
    """Refuse what would make a row's value depend on more than the columns that the expression names."""
    classes = {node["class"] for node in walk(root)}
    if classes & {"SUBQUERY", "STAR"}:
        raise SettingError(key, "must be row-wise: no subquery and no *")
    if "POSITIONAL_REFERENCE" in classes:
        raise SettingError(key, "must name its columns, not number them with #")


def _check_repeatable(root: Node | None, key: Key, reads: Sequence[str]) -> None:
    """Refuse clocks and random numbers."""
    changing = (words(root) & _CLOCKS) - {name.lower() for name in reads}
    for node in walk(root):
        function = called_function(node)
        if function and function in changing_functions():
            changing.add(function)
    if changing:
        raise SettingError(key, f"{min(changing)} differs from run to run; pass a parameter instead, as :name")


def _check_struct_fields(sql: str, key: Key, columns: Sequence[pa.Field]) -> None:
    """Refuse a struct's field that differs from an earlier one only in case. DuckDB would take the earlier."""
    waiting = [column.type for column in columns]
    while waiting:
        kind = waiting.pop()
        first_spellings: dict[str, str] = {}
        for field in map(kind.field, range(kind.num_fields)):
            waiting.append(field.type)
            first = first_spellings.setdefault(field.name.lower(), field.name)
            if first != field.name and re.search(rf"\b{re.escape(field.name)}\b", sql):
                raise SettingError(key, f"SQL cannot tell the field {field.name!r} from {first!r}; rename one of them")


def _aliases(reads: Sequence[str]) -> tuple[str, ...]:
    names = ColumnNames(reads)
    return tuple(f"{name} (column {place})" if names.is_ambiguous(name) else name for place, name in enumerate(reads))


def _register(connection: "Connection", rows: pa.Table, reads: Sequence[str], aliases: Sequence[str]) -> None:
    """Give DuckDB the columns that an expression reads, under its names for them. It needs at least one."""
    if reads:
        connection.register(TABLE, rows.select(list(reads)).rename_columns(list(aliases)))
    else:
        connection.register(TABLE, pa.table({"no column": pa.nulls(len(rows))}))
