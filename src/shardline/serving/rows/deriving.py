"""A model's `derive`, on the rows of a request.

DuckDB takes far longer to set up a query than to run it on a few rows. So the expressions run as one query, on a
connection that is kept. They run one by one, as in `predict`, to name a row that fails, and where one query might give
other values.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import duckdb
import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.serving.rows.errors import RowError, shown
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import quoted
from shardline.tables.arrow_types import without_nan
from shardline.tables.expressions import Expressions
from shardline.tables.row_text import python_value
from shardline.tables.source import Batch, ReadLog, ReadStopped
from shardline.tables.sql.checked_expression import Expression
from shardline.tables.sql.columns import TABLE
from shardline.tables.sql.connection import open_connection

_MOST_SCHEMAS = 32
_SAME_THROUGH_ARROW = {
    "BOOLEAN",
    "INTEGER",
    "BIGINT",
    "DOUBLE",
    "VARCHAR",
    "DATE",
    "TIMESTAMP",
    "TIMESTAMP WITH TIME ZONE",
}
"""In `predict`, each expression's values reach the next one as an Arrow column. That changes none of these types."""


class Deriver:
    """Adds the derived columns to tables of any types. Any number of threads may use it at once."""

    def __init__(self, derive: Mapping[str, str], params: Params) -> None:
        self._settings = SourceSettings(uri="request", derive=derive)
        self._params = params
        self._for_schema = lru_cache(_MOST_SCHEMAS)(self._check)

    def apply(self, table: pa.Table) -> pa.Table:
        if not self._settings.derive:
            return table
        return self._for_schema(tuple(table.column_names), tuple(table.schema.types)).apply(table)

    def _check(self, names: tuple[str, ...], types: tuple[pa.DataType, ...]) -> "_Checked":
        schema = pa.schema(zip(names, types, strict=True))
        try:
            return _Checked(Expressions.check(self._settings, self._params, schema), schema)
        except SettingError as error:
            problem = f"its expression does not suit the types of the row's values: {error.problem}"
            raise RowError(0, str(error.key[-1]), problem) from None


class _Checked:
    """The expressions, for tables of one schema."""

    def __init__(self, expressions: Expressions, given: pa.Schema) -> None:
        self._expressions = expressions
        self._given = given
        self._idle: list[_Query] = []
        self._runs_as_one = len(given) > 0 and _may_be_nested(expressions) and self._passes_on_the_same_types()

    def _passes_on_the_same_types(self) -> bool:
        query = _Query(self._expressions, self._given)
        self._idle.append(query)
        passed_on: set[str] = set()
        made: set[str] = set()
        for item in self._expressions.items:
            passed_on |= made.intersection(item.reads)
            made.add(str(item.column))
        return all(query.types[name] in _SAME_THROUGH_ARROW for name in passed_on)

    def apply(self, table: pa.Table) -> pa.Table:
        if self._runs_as_one:
            with suppress(duckdb.DataError, duckdb.InvalidInputException):
                return self._as_one_query(table)
        for item in self._expressions.items:
            table = self._with_column_of(item, table)
        return table

    def _as_one_query(self, table: pa.Table) -> pa.Table:
        try:
            query = self._idle.pop()
        except IndexError:
            query = _Query(self._expressions, self._given)
        result = query.run(table)
        self._idle.append(query)

        columns = dict(zip(table.column_names, table.columns, strict=True))
        for item, column in zip(self._expressions.items, result.columns, strict=True):
            values = arrays.whole(column)
            columns[item.column] = without_nan(values if values.type == item.type else values.cast(item.type))
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _with_column_of(self, item: Expression, table: pa.Table) -> pa.Table:
        log = ReadLog(limit=0)
        try:
            batch, _, _ = Expressions((item,), self._expressions.schema).apply(Batch.counted(table, 0), log)
        except ReadStopped:
            (rejection,) = log.rejections
            row = rejection.position
            operands = shown({name: python_value(table[name][row]) for name in item.reads})
            raise RowError(row, item.column, f"it cannot be computed from {operands}: {rejection.reason}") from None
        return batch.table


def _may_be_nested(expressions: Expressions) -> bool:
    """SQL cannot tell names apart by their case, and would carry a collation over to the next expression."""
    names = expressions.schema.names
    has_collation = any("collate" in item.sql.lower() for item in expressions.items)
    return len({name.lower() for name in names}) == len(names) and not has_collation


class _Rows:
    """What a query reads. DuckDB asks it for a stream on each run, so it need not be registered anew."""

    def __init__(self, schema: pa.Schema) -> None:
        self.table = schema.empty_table()

    def __arrow_c_schema__(self) -> Any:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__()


class _Query:
    """All expressions as one query, on a connection of its own. One thread at a time may run it."""

    def __init__(self, expressions: Expressions, given: pa.Schema) -> None:
        self._rows = _Rows(given)
        self._connection = open_connection()
        self._connection.register(TABLE, self._rows)
        values = {name: value for item in expressions.items for name, value in item.values.items()}
        self._relation = self._connection.sql(_nested_sql(expressions, given.names), params=values)
        self.types = dict(zip(self._relation.columns, map(str, self._relation.types), strict=True))
        """DuckDB's name for the type of each derived column."""

    def run(self, table: pa.Table) -> pa.Table:
        self._rows.table = table
        return self._relation.to_arrow_table()


def _nested_sql(expressions: Expressions, given: list[str]) -> str:
    """Selects the derived columns, each from a subquery that has those before it."""
    names = [quoted(name, "duckdb") for name in given]
    derived = []
    source = TABLE
    for item in expressions.items:
        name = quoted(str(item.column), "duckdb")
        value = f"nullif({item.sql}, 'NaN')" if item.type == pa.float64() else item.sql
        others = [other for other in names if other != name]
        source = f"(SELECT {', '.join([*others, f'{value} AS {name}'])} FROM {source}) AS {TABLE}"
        names = [*others, name]
        derived.append(name)
    return f"SELECT {', '.join(derived)} FROM {source}"
