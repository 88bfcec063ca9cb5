"""`derive` and `where`: row-wise SQL, run by DuckDB on Arrow batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import replace_params
from shardline.tables.arrow_types import without_nan
from shardline.tables.row_text import row_text
from shardline.tables.source import Batch, ReadLog, Rejection
from shardline.tables.sql.checked_expression import Expression, first_line
from shardline.tables.sql.columns import words
from shardline.tables.sql.connection import connect
from shardline.tables.sql.tree import Tree, check_length

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection


@dataclass(frozen=True)
class Expressions:
    """A source's derived columns in order, and then its `where`."""

    items: tuple[Expression, ...]
    schema: pa.Schema
    """The columns of the raw row: the source's, then the derived ones."""

    @classmethod
    def check(cls, settings: SourceSettings, params: Params, schema: pa.Schema) -> "Expressions":
        """The settings' expressions, if they are valid for a source with this schema."""
        if not settings.derive and settings.where is None:
            return cls((), schema)
        items = []
        with connect() as connection:
            for name, sql in settings.derive.items():
                item = Expression.check(connection, ("source", "derive", name), name, sql, params, schema)
                items.append(item)
                schema = _with_field(schema, pa.field(name, item.type))
            if settings.where is not None:
                items.append(Expression.check(connection, ("source", "where"), None, settings.where, params, schema))
        return cls(tuple(items), schema)

    @property
    def where(self) -> Expression | None:
        return next((item for item in self.items if item.column is None), None)

    def reads(self, column: str) -> set[str]:
        """The columns from which a derived one is computed, at any remove."""
        columns = {column}
        for item in reversed(self.items):
            if item.column in columns:
                columns.update(item.reads)
        return columns - {column}

    def apply(
        self, batch: Batch, log: ReadLog, before_where: Callable[[pa.Table], None] | None = None
    ) -> tuple[Batch, NDArray[np.int64], int]:
        """The raw rows, their places in `batch`, and how many rows `where` left out.

        `before_where` is shown the rows once they have their derived columns.
        """
        places = np.arange(len(batch.table))
        for item in self.items:
            if item.column is not None:
                values, is_good = _evaluate(item, batch, log)
                batch = Batch(_with_column(batch.table, item.column, values), batch.positions).filter(is_good)
                places = places[is_good]
        if before_where:
            before_where(batch.table)
        if self.where is None:
            return batch, places, 0
        values, is_good = _evaluate(self.where, batch, log)
        keep = arrays.mask(values)
        return batch.filter(keep), places[keep], int((is_good & ~keep).sum())


def names_in(sql: str) -> set[str]:
    """The names that an expression takes for columns, in lower case, since SQL ignores case."""
    check_length(sql, ("source",))
    with connect() as connection:
        tree = Tree.of(connection, replace_params(sql, lambda name: "NULL"), ("source",))
    return words(tree.root)


def _evaluate(expression: Expression, batch: Batch, log: ReadLog) -> tuple[pa.Array, NDArray[np.bool_]]:
    """The expression's values, and the rows that it did not reject."""
    with connect() as connection:
        evaluation = _Evaluation(connection, expression, batch, log)
        return evaluation.values(0, len(batch.table)), evaluation.is_good


class _Evaluation:
    """Evaluates an expression on a batch, and rejects the rows for which it fails."""

    def __init__(self, connection: "Connection", expression: Expression, batch: Batch, log: ReadLog) -> None:
        self._connection = connection
        self._expression = expression
        self._batch = batch
        self._log = log
        self.is_good = np.ones(len(batch.table), bool)

    def values(self, start: int, count: int) -> pa.Array:
        """The values of some rows, with a null for each bad one. DuckDB does not name it, so halving finds it."""
        import duckdb

        rows = self._batch.table.slice(start, count)
        try:
            values = self._expression.evaluate(self._connection, rows)
            return without_nan(arrays.whole(values).cast(self._expression.type))
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            if count > 1:
                half = count // 2
                return pa.concat_arrays([self.values(start, half), self.values(start + half, count - half)])
            self._reject(start, error)
            return pa.nulls(1, self._expression.type)

    def _reject(self, row: int, error: Exception) -> None:
        self.is_good[row] = False
        reason = str(SettingError(self._expression.key, first_line(error)))
        remedy = "wrap the expression in try(...) to get a null instead"
        position = int(self._batch.positions()[row])
        self._log.reject(Rejection(position, reason, row_text(self._batch.table, row), remedy))


def _with_field(schema: pa.Schema, field: pa.Field) -> pa.Schema:
    place = schema.get_field_index(field.name)
    return schema.append(field) if place < 0 else schema.set(place, field)


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    place = table.schema.get_field_index(name)
    return table.append_column(name, values) if place < 0 else table.set_column(place, name, values)
