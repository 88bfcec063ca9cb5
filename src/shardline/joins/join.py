"""One join that has been checked against both tables, and the form in which it takes the rows of each.

Both sides become tables with the columns named here, so that no later code meets a user's name, a zone or a unit, nor
a row that can match nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.joins import keys
from shardline.joins.timeline import Integers
from shardline.spec.joins import JoinSettings, microseconds
from shardline.tables import times
from shardline.tables.sql.checked_expression import Expression, first_line
from shardline.tables.sql.connection import connect

TIME = "time"
"""Their `time` or our `at`, in microseconds. In a lookup it is only the row's number."""
ROW = "row"
"""The number of our row, by which its results find their way back."""
AGE = "age"
"""In results: the microseconds from their latest row that counts to `at`, or 0 in a lookup. Null if none does."""

MICROSECONDS_PER_DAY = 86_400 * 10**6
FURTHEST = 2**60
"""The microseconds from 1970 at which times are cut off, some 36,000 years, so that no difference overflows."""
NO_LIMIT = 2 * FURTHEST
"""A length of time that reaches back from any time to any other."""


def value_column(name: str) -> str:
    return f"value {name}"


def condition_column(sql: str) -> str:
    return f"where {sql}"


def as_times(column: arrays.Column) -> Integers:
    return times.saturated(times.microseconds(column), FURTHEST)


@dataclass(frozen=True)
class Join:
    """`checking.check_join` makes one. It travels to the workers."""

    name: str
    settings: JoinSettings
    """Without their source, which may hold a secret."""
    key_types: Sequence[pa.DataType]
    their_columns: pa.Schema
    """Those that are read from their table."""
    values: pa.Schema
    """Their columns that are added, or that an aggregate reads, in types that may be missing."""
    conditions: Mapping[str, Expression]
    """By the text of an aggregate's `where`."""
    added: pa.Schema
    """The columns that our rows get."""

    @cached_property
    def delay(self) -> int:
        return microseconds(self.settings.delay)

    @cached_property
    def reach(self) -> int:
        """By how many microseconds a row that counts may be older than `at`."""
        return self.settings.reach or NO_LIMIT

    @cached_property
    def window_lengths(self) -> dict[str, int]:
        """In microseconds, by the aggregate's name."""
        overs = {name: aggregate.over for name, aggregate in self.settings.aggregate.items()}
        return {name: NO_LIMIT if over is None else microseconds(over) for name, over in overs.items()}

    @property
    def their_key_columns(self) -> pa.Schema:
        """Those of `their_columns` that hold the key and the time."""
        names = {*self.settings.key.values(), self.settings.time}
        return pa.schema(field for field in self.their_columns if field.name in names)

    @property
    def identity(self) -> Any:
        """All that decides the added columns, apart from the rows of both tables."""
        return [
            self.name,
            self.settings.model_dump_json(exclude={"source"}),
            [condition.values for condition in self.conditions.values()],
            [(field.name, str(field.type)) for field in self.added],
        ]

    def keys_of(self, rows: pa.Table) -> list[pa.Array]:
        """The key's columns in prepared rows."""
        return [arrays.whole(column) for column in rows.columns[: len(self.key_types)]]

    def prepare_ours(self, table: pa.Table, first_row: int = 0) -> pa.Table:
        """Those of our rows that have a key and an `at`, numbered from `first_row` among all."""
        numbers = {ROW: pa.array(np.arange(first_row, first_row + len(table)))}
        return self._complete_rows(table, list(self.settings.key), self.settings.at, numbers)

    def prepare_theirs(self, table: pa.Table) -> pa.Table:
        """Those of their rows that have a key and a `time`, with their values, and whether they meet each condition."""
        columns = {
            value_column(field.name): arrays.decoded(table[field.name]).cast(field.type) for field in self.values
        }
        for sql, condition in self.conditions.items():
            columns[condition_column(sql)] = _evaluate(condition, table)
        return self._complete_rows(table, list(self.settings.key.values()), self.settings.time, columns)

    def prepare_their_keys(self, table: pa.Table) -> pa.Table:
        """Like `prepare_theirs`, from and with nothing but the key and the time."""
        return self._complete_rows(table, list(self.settings.key.values()), self.settings.time, {})

    def _complete_rows(
        self, table: pa.Table, key: Sequence[str], time: str | None, others: Mapping[str, pa.Array]
    ) -> pa.Table:
        columns = {}
        for place, (name, kind) in enumerate(zip(key, self.key_types, strict=True)):
            columns[f"key {place}"] = keys.as_key(table[name], kind)
        required = list(columns.values())
        if time is None or table[time].null_count == len(table):  # A column with no value may have any type.
            columns[TIME] = pa.array(np.arange(len(table)))
        else:
            columns[TIME] = pa.array(as_times(table[time]))
        if time is not None:
            required.append(table[time])

        rows = pa.Table.from_pydict({**columns, **others})
        if not any(column.null_count for column in required):
            return rows
        is_complete = np.ones(len(table), bool)
        for column in required:
            is_complete &= arrays.is_valid(column)
        return rows.filter(is_complete)


def _evaluate(condition: Expression, table: pa.Table) -> pa.Array:
    import duckdb

    with connect() as connection:
        try:
            return arrays.whole(condition.evaluate(connection, table))
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            remedy = "wrap the condition in try(...) to pass over such rows"
            raise SettingError(condition.key, f"{first_line(error)}; {remedy}") from None
