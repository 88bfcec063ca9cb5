"""Giving one column of a batch the type and the missing values that it had in training."""

from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.export.description import RawColumn
from shardline.scoring.categories import Categories
from shardline.tables import cells, epochs
from shardline.tables.arrow_types import without_nan
from shardline.tables.row_text import python_value
from shardline.tables.sql.connection import connect, query
from shardline.tensors import inputs

_LONGEST_VALUE_SHOWN = 80
_SQL_TYPES = {"string": "VARCHAR", "int": "BIGINT", "float": "DOUBLE"}
"""Where SQL has another name than `source.types`."""


@dataclass(frozen=True)
class Meaning:
    """What a column must become. `read_type` is always the type that the batch's reader gives it."""

    column: RawColumn
    in_sql: bool = False
    """Whether `derive` or `where` reads it. A model takes any number, but SQL may tell 3 from 3.0."""
    is_number: bool = False
    """Whether the model takes it as a number, which then need not be whole any more."""
    compared_with: tuple[str, ...] = ()
    """The texts in the SQL that reads it, to which values like `true` and `7` are respelled."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def missing_texts(self) -> frozenset[str]:
        """A word like NA is a value if it was one in training, whatever the batch's format makes of it."""
        if self.column.words is None:
            return frozenset()
        return frozenset({"", *cells.MISSING_TEXT} - set(self.column.words))

    @property
    def expected(self) -> str:
        """What a value must be, in words."""
        column = self.column
        wanted = "a length of time like 08:30:00" if column.duration else cells.DESCRIPTIONS[column.kind or "date"]
        return f"a list in which each item is {wanted}" if column.depth else wanted

    def declared(self, read_type: pa.DataType) -> str | None:
        """The type to ask of the reader: it alone has a cell's exact text, and knows how the file spells values."""
        kind = self.column.kind
        if kind is None or arrays.is_compound(read_type):
            return None
        if self.column.depth:
            return "string" if arrays.is_text(read_type) else None
        if kind == "string":
            return kind
        if not arrays.is_text(read_type):
            return None
        if kind == "int" and self.is_number and not self.in_sql:
            return "float"
        return kind

    def type(self, read_type: pa.DataType) -> pa.DataType:
        """The type of what `convert` gives."""
        kind = self.column.kind
        if kind is None:
            return pa.float64() if self._reads_clock(read_type) else read_type
        target = cells.ARROW_TYPES[kind]
        if self.column.depth:
            if arrays.is_compound(read_type):
                return read_type
            for _ in range(self.column.depth):
                target = pa.list_(target)
            return target
        if self.column.float32:
            return pa.float32()
        if kind in ("int", "float") and self._takes_as_it_is(read_type):
            return read_type
        return target

    def convert(self, values: pa.Array, read_type: pa.DataType) -> cells.Typed:
        """The values as training had them, and which of them could not be converted."""
        target = self.type(read_type)
        if values.null_count == len(values):
            return cells.Typed(without_nan(pa.nulls(len(values), target)))
        if self.column.kind == "string" and not self.column.depth and arrays.is_text(read_type):
            return cells.Typed(self._texts(arrays.encoded(values)))
        if read_type == target:
            return cells.Typed(values)
        if self._reads_clock(read_type):
            converted = _computed("epoch(text::INTERVAL)", values, target)
        elif self.column.depth:
            converted = self._lists(values, target)
        else:
            converted = self._scalars(values, target)
        return cells.Typed(converted, arrays.mask(converted.is_null()) & arrays.is_valid(values))

    def complaint(self, value: pa.Scalar) -> tuple[str, str]:
        """Why a value is bad, and what to do about it."""
        column = self.column
        shown = str(python_value(value))[:_LONGEST_VALUE_SHOWN]
        reason = f"column {column.name!r} has {shown!r}, and in training it was {self.expected}"
        if self.reads_epochs(value.type):
            return reason, epochs.remedy(column.name)
        return reason, "convert the column with `source.derive`"

    def reads_epochs(self, read_type: pa.DataType) -> bool:
        """Whether numbers stand for times, as counts since 1970."""
        return self.column.kind in cells.TIMES and not self.column.depth and epochs.is_number(read_type)

    def respells(self) -> bool:
        """Whether values may be changed to match the texts in the SQL."""
        return self.column.kind == "string" and bool(self.compared_with)

    def _reads_clock(self, read_type: pa.DataType) -> bool:
        """Whether text like 08:30:00 stands for a length of time."""
        return self.column.duration and not self.in_sql and arrays.is_text(read_type)

    def _takes_as_it_is(self, read_type: pa.DataType) -> bool:
        if pa.types.is_decimal(read_type) or pa.types.is_duration(read_type) or pa.types.is_time(read_type):
            return True
        if pa.types.is_integer(read_type):
            return self.column.kind == "int" or not self.in_sql
        return pa.types.is_floating(read_type) and (self.column.kind == "float" or not self.in_sql)

    def _texts(self, values: pa.DictionaryArray) -> pa.Array:
        missing = self.missing_texts
        if missing:
            values = arrays.keep_entries(values, ~arrays.is_among(values.dictionary, tuple(missing)))
        if not self.respells():
            return values
        entries = Categories(pa.array(self.compared_with)).respelled(values.dictionary)
        return entries.take(values.indices)

    def _scalars(self, values: pa.Array, target: pa.DataType) -> pa.Array:
        read_type = values.type
        kind = str(self.column.kind)
        if self.reads_epochs(read_type):
            return epochs.as_times(values, target, epochs.UNITS)
        if arrays.is_text(read_type) or (kind == "bool" and epochs.is_number(read_type)):
            text = inputs.as_text(values)
            texts = text.dictionary.take(text.codes)
            return cells.convert(texts, cells.Column(self.column.name, kind, "declared")).values.cast(target)
        if kind in cells.TIMES and (pa.types.is_timestamp(read_type) or pa.types.is_date(read_type)):
            return values.cast(target, safe=False)
        if kind in ("int", "float") and (epochs.is_number(read_type) or pa.types.is_boolean(read_type)):
            return arrays.try_cast(values, target) if kind == "int" else values.cast(target, safe=False)
        return pa.nulls(len(values), target)

    def _lists(self, values: pa.Array, target: pa.DataType) -> pa.Array:
        """Text is a list as JSON or Python writes it. Any other value is a list of one, as TFRecord and XML have it."""
        kind = sql_type(self.column)
        sql = f"""
            CASE
                WHEN NOT starts_with(text, '[') THEN [text]::{kind}
                WHEN json_valid(text) THEN text::JSON::{kind}
                ELSE text::{kind}
            END
        """
        return _computed(sql, values, target)


def sql_type(column: RawColumn) -> str:
    """DuckDB's name for the column's type. One of no recorded kind is taken for numbers."""
    kind = column.kind or "float"
    return _SQL_TYPES.get(kind, kind) + "[]" * column.depth


def _computed(sql: str, values: pa.Array, target: pa.DataType) -> pa.Array:
    """An expression of `text`, which is each value as text. It is null where it fails."""
    with connect() as connection:
        connection.register("rows", pa.table({"value": arrays.decoded(values)}))
        result = query(connection, f"SELECT try({sql}) FROM (SELECT value::VARCHAR AS text FROM rows)")
    return without_nan(arrays.whole(result.column(0)).cast(target))
