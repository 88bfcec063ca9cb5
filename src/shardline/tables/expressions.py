"""`derive` and `where`: row-wise SQL, run by DuckDB on Arrow batches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import Key, SettingError, unknown
from shardline.spec.params import Param, Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import bind, replace_params
from shardline.tables.source import Batch, ReadLog, Rejection
from shardline.tables.sql import tree as sql_tree
from shardline.tables.sql.connection import connect, query
from shardline.tables.sql.tree import TABLE, ColumnNames, Node, Tree
from shardline.tables.typed import plain_type, row_text, without_nan

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


@dataclass(frozen=True)
class Expression:
    key: Key
    column: str | None
    """The column that it makes, or None for `where`."""
    sql: str
    values: dict[str, Param]
    reads: tuple[str, ...]
    type: pa.DataType
    aliases: tuple[str, ...]
    """What `sql` calls each column in `reads`: its name, unless SQL could not tell it from another of them."""


@dataclass(frozen=True)
class Expressions:
    items: tuple[Expression, ...]
    schema: pa.Schema
    """The columns of the raw row: the source's, then the derived ones."""

    @classmethod
    def check(cls, settings: SourceSettings, params: Params, schema: pa.Schema) -> "Expressions":
        written: list[tuple[Key, str | None, str]] = [
            (("source", "derive", name), name, sql) for name, sql in settings.derive.items()
        ]
        if settings.where is not None:
            written.append((("source", "where"), None, settings.where))
        if not written:
            return cls((), schema)
        items = []
        with connect() as connection:
            for key, column, sql in written:
                item = _checked(connection, key, column, sql, params, schema)
                items.append(item)
                if column is not None:
                    field = pa.field(column, item.type)
                    place = schema.get_field_index(column)
                    schema = schema.append(field) if place < 0 else schema.set(place, field)
        return cls(tuple(items), schema)

    def reads(self, column: str) -> set[str]:
        """The columns from which a derived one is computed, at any remove."""
        columns = {column}
        for item in reversed(self.items):
            if item.column in columns:
                columns.update(item.reads)
        return columns - {column}

    def apply(self, batch: Batch, log: ReadLog) -> tuple[Batch, NDArray[np.int64], int]:
        """The raw rows, their places in `batch`, and how many rows `where` left out."""
        places, filtered = np.arange(len(batch.table)), 0
        if not self.items:
            return batch, places, filtered
        with connect() as connection:
            for item in self.items:
                keep = np.ones(len(batch.table), bool)
                values = _evaluate(connection, item, batch, 0, keep, log)
                if item.column is None:
                    filtered = int((keep & ~arrays.mask(values)).sum())
                    keep = arrays.mask(values)
                else:
                    batch = Batch(_with_column(batch.table, item.column, values), batch.positions)
                batch, places = batch.filter(keep), places[keep]
        return batch, places, filtered


def _checked(
    connection: "Connection", key: Key, column: str | None, sql: str, params: Params, schema: pa.Schema
) -> Expression:
    import duckdb

    sql_tree.check_length(sql, key)
    sql, values = bind(sql, params, key, "${}".format)
    try:
        tree = Tree.of(connection, f"({sql}\n)", key)
        duckdb.SQLExpression(sql)  # Refuses anything but one expression.
        names = ColumnNames(schema.names)
        reads = tuple(sorted(names.read_by(tree.root, key), key=schema.get_field_index))
        _check_row_wise(tree.root, key, reads)
        _check_fields(sql, key, [schema.field(name) for name in reads])
        aliases = _aliases(reads)
        if tree.root and aliases != reads:
            names.rename(tree.root, dict(zip(reads, aliases, strict=True)), key)
            sql = tree.sql(connection, tree.root)
        sql = f"({sql}\n)"
        no_rows = pa.schema(map(schema.field, reads)).empty_table()
        connection.register(TABLE, _given(no_rows, reads, aliases))
        # A WHERE clause refuses aggregates, windows and unnest, none of which is row-wise.
        result = query(connection, f"SELECT {sql} FROM {TABLE} WHERE {sql} IS NULL", values)
    except duckdb.Error as error:
        problem = _first_line(error)
        if "WHERE clause cannot" in problem or "UNNEST not supported" in problem:
            problem = "must be row-wise: no aggregate, window or unnest"
        elif "Referenced column" in problem and problem.count('"') >= 2:
            problem = unknown("column", problem.split('"')[1], schema.names)
        raise SettingError(key, problem) from None
    kind = plain_type(result.schema[0].type)
    if column is None and kind != pa.bool_():
        raise SettingError(key, f"must be true or false for each row, but is {kind}")
    return Expression(key, column, sql, values, reads, kind, aliases)


def names_in(sql: str) -> set[str]:
    """The names that an expression takes for columns, in lower case, since SQL ignores case."""
    sql_tree.check_length(sql, ("source",))
    with connect() as connection:
        tree = Tree.of(connection, replace_params(sql, lambda name: "NULL"), ("source",))
    return {word.lower() for word in sql_tree.words(tree.root)}


def _check_row_wise(root: Node | None, key: Key, reads: Sequence[str]) -> None:
    """Refuse what would make a row's value depend on more than the columns that the expression names."""
    nodes = list(sql_tree.walk(root))
    classes = {node["class"] for node in nodes}
    if classes & {"SUBQUERY", "STAR"}:
        raise SettingError(key, "must be row-wise: no subquery and no *")
    if "POSITIONAL_REFERENCE" in classes:
        raise SettingError(key, "must name its columns, not number them with #")
    words = {word.lower() for word in sql_tree.words(root)}
    changing = (words & _CLOCKS) - {name.lower() for name in reads}
    called = {
        node["function_name"].lower() for node in nodes if "function_name" in node and not node.get("is_operator")
    }
    if called:
        changing |= called & sql_tree.changing_functions()
    if changing:
        raise SettingError(key, f"{min(changing)} differs from run to run; pass a parameter instead, as :name")


def _check_fields(sql: str, key: Key, columns: Sequence[pa.Field]) -> None:
    """Of a struct's fields that differ only in case, DuckDB takes the first for either name."""
    kinds = [column.type for column in columns]
    for kind in kinds:
        fields = [kind.field(index) for index in range(kind.num_fields)]
        kinds += [field.type for field in fields]
        firsts: dict[str, str] = {}
        for field in fields:
            first = firsts.setdefault(field.name.lower(), field.name)
            if first != field.name and re.search(rf"\b{re.escape(field.name)}\b", sql):
                raise SettingError(key, f"SQL cannot tell the field {field.name!r} from {first!r}; rename one of them")


def _aliases(reads: Sequence[str]) -> tuple[str, ...]:
    names = ColumnNames(reads)
    return tuple(f"{name} (column {place})" if names.has_twin(name) else name for place, name in enumerate(reads))


def _given(rows: pa.Table, reads: Sequence[str], aliases: Sequence[str]) -> pa.Table:
    """The columns that an expression reads, under its names for them. DuckDB needs at least one."""
    if not reads:
        return pa.table({"no column": pa.nulls(len(rows))})
    return rows.select(list(reads)).rename_columns(list(aliases))


def _evaluate(
    connection: "Connection", item: Expression, batch: Batch, start: int, keep: NDArray[np.bool_], log: ReadLog
) -> pa.Array:
    """The values for the rows that `keep` spans. Where SQL fails, halving finds the rows to reject."""
    import duckdb

    rows = batch.table.slice(start, len(keep))
    try:
        connection.register(TABLE, _given(rows, item.reads, item.aliases))
        result = query(connection, f"SELECT {item.sql} FROM {TABLE}", item.values)
        return without_nan(arrays.whole(result.column(0)).cast(item.type))
    except (duckdb.DataError, duckdb.InvalidInputException) as error:
        if len(keep) > 1:
            half = len(keep) // 2
            first = _evaluate(connection, item, batch, start, keep[:half], log)
            return pa.concat_arrays([first, _evaluate(connection, item, batch, start + half, keep[half:], log)])
        keep[:] = False
        reason = str(SettingError(item.key, _first_line(error)))
        remedy = "wrap the expression in try(...) to get a null instead"
        log.reject(Rejection(int(batch.positions()[start]), reason, row_text(rows, 0), remedy))
        return pa.nulls(1, item.type)


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    place = table.schema.get_field_index(name)
    return table.append_column(name, values) if place < 0 else table.set_column(place, name, values)


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0].partition("Error: ")[2] or str(error)
