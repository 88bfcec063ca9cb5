"""`derive` and `where`: row-wise SQL, run by DuckDB on Arrow batches."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import Key, SettingError, unknown
from shardline.sources.base import Batch, ReadLog, Rejection
from shardline.sources.typed import plain_type, row_text, without_nan
from shardline.spec.params import Param, Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import bind, replace_params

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
                items.append(item := _checked(connection, key, column, sql, params, schema))
                if column is not None:
                    schema = _with_column(schema.empty_table(), column, pa.array([], item.type)).schema
        return cls(tuple(items), schema)

    def reads(self, column: str) -> set[str]:
        """The columns from which a derived one is computed, at any remove."""
        found = {column}
        for item in reversed(self.items):
            if item.column in found:
                found.update(item.reads)
        return found - {column}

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


@contextmanager
def connect() -> Iterator["Connection"]:
    """A DuckDB that reaches no file and no network, and whose results do not depend on the machine."""
    import duckdb

    config: dict[str, Any] = {"threads": 1, "enable_external_access": False, "autoinstall_known_extensions": False}
    with duckdb.connect(config=config) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


def query(connection: "Connection", sql: str, values: Params = {}) -> pa.Table:
    return connection.sql(sql, params=dict(values)).to_arrow_table()


def _checked(
    connection: "Connection", key: Key, column: str | None, sql: str, params: Params, schema: pa.Schema
) -> Expression:
    import duckdb

    sql, values = bind(sql, params, key, "${}".format)
    try:
        duckdb.SQLExpression(sql)  # Refuses anything but one expression.
        sql = f"({sql}\n)"
        reads = _columns_read(connection, key, sql, schema.names)
        connection.register("rows", schema.empty_table())
        # A WHERE clause refuses aggregates, windows and unnest, none of which is row-wise.
        result = query(connection, f"SELECT {sql} FROM rows WHERE {sql} IS NULL", values)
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
    return Expression(key, column, sql, values, reads, kind)


def names_in(sql: str) -> set[str]:
    """The names that an expression takes for columns, in lower case, since SQL ignores case."""
    with connect() as connection:
        return _names(_syntax(connection, replace_params(sql, lambda name: "NULL")))


def _syntax(connection: "Connection", sql: str) -> list[dict[str, Any]]:
    """The nodes of an expression's syntax tree, at every depth."""
    ((tree,),) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {sql}"]).fetchall()
    nodes: list[dict[str, Any]] = []
    json.loads(tree, object_hook=nodes.append)
    return nodes


def _names(nodes: list[dict[str, Any]]) -> set[str]:
    return {word.lower() for node in nodes for word in node.get("column_names", ())}


def _columns_read(connection: "Connection", key: Key, sql: str, names: list[str]) -> tuple[str, ...]:
    parts = _syntax(connection, sql)
    if any(node.get("class") in ("SUBQUERY", "STAR") for node in parts):
        raise SettingError(key, "must be row-wise: no subquery and no *")
    words = _names(parts)
    called = {node["function_name"].lower() for node in parts if "function_name" in node}
    changing = (words & _CLOCKS) - {name.lower() for name in names}
    if called:
        listing = "SELECT function_name FROM duckdb_functions() GROUP BY 1 HAVING bool_and(stability <> 'CONSISTENT')"
        changing |= (called & {name for (name,) in connection.execute(listing).fetchall()}) - {"error"}
    if changing:
        raise SettingError(key, f"{min(changing)} differs from run to run; pass a parameter instead, as :name")
    return tuple(name for name in names if name.lower() in words)


def _evaluate(
    connection: "Connection", item: Expression, batch: Batch, start: int, keep: NDArray[np.bool_], log: ReadLog
) -> pa.Array:
    """The values for the rows that `keep` spans. Where SQL fails, halving finds the rows to reject."""
    import duckdb

    rows = batch.table.slice(start, len(keep))
    try:
        connection.register("rows", rows.select(item.reads or [0]))
        result = query(connection, f"SELECT {item.sql} FROM rows", item.values)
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
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0].partition("Error: ")[2] or str(error)
