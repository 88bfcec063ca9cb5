"""Giving one column of a batch the type and the missing values that it had in training."""

from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.export.description import RawColumn
from shardline.scoring.categories import Categories
from shardline.tables import cells, epochs
from shardline.tables.expressions import connect, query
from shardline.tables.typed import python_value, without_nan
from shardline.tensors import inputs

_SQL_TYPES = {
    "string": "VARCHAR",
    "int": "BIGINT",
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
}


@dataclass(frozen=True)
class Meaning:
    """`own` is always the type that the batch's reader gives the column."""

    column: RawColumn
    in_sql: bool = False
    """Whether `derive` or `where` reads it. A model takes any number, but SQL may tell 3 from 3.0."""
    is_number: bool = False
    """Whether the model takes it as a number, which then need not be whole any more."""
    compared_with: tuple[str, ...] = ()
    """The texts in the SQL that reads it, to which values like `true` and `7` are respelled."""

    def declared(self, own: pa.DataType) -> str | None:
        """The type to ask of the reader: it alone has a cell's exact text, and knows how the file spells values."""
        kind = self.column.kind
        if kind is None or pa.types.is_nested(own) or isinstance(own, pa.BaseExtensionType):
            return None
        if self.column.depth:
            return "string" if arrays.is_text(own) else None
        if kind == "string":
            return kind
        if not arrays.is_text(own):
            return None
        return "float" if kind == "int" and self.is_number and not self.in_sql else kind

    def type(self, own: pa.DataType) -> pa.DataType:
        kind = self.column.kind
        if kind is None:
            return pa.float64() if self._reads_clock(own) else own
        target = cells.ARROW_TYPES[kind]
        if self.column.depth:
            if pa.types.is_nested(own) or isinstance(own, pa.BaseExtensionType):
                return own
            for _ in range(self.column.depth):
                target = pa.list_(target)
            return target
        if self.column.float32:
            return pa.float32()
        if kind in ("int", "float") and self._takes_as_it_is(own):
            return own
        return target

    def convert(self, values: pa.Array, own: pa.DataType) -> cells.Typed:
        target = self.type(own)
        if values.null_count == len(values):
            return cells.Typed(without_nan(pa.nulls(len(values), target)))
        if self.column.kind == "string" and not self.column.depth and arrays.is_text(own):
            return cells.Typed(self._texts(arrays.encoded(values)))
        if own == target:
            return cells.Typed(values)
        if self._reads_clock(own):
            converted = _computed("epoch(text::INTERVAL)", values, target)
        elif self.column.depth:
            converted = self._lists(values, target)
        else:
            converted = self._scalars(values, target)
        return cells.Typed(converted, arrays.mask(converted.is_null()) & arrays.mask(values.is_valid()))

    def complaint(self, value: pa.Scalar) -> tuple[str, str]:
        """Why a value is bad, and what to do about it."""
        column = self.column
        wanted = "a length of time like 08:30:00" if column.duration else cells.DESCRIPTIONS[str(column.kind)]
        if column.depth:
            wanted = f"a list in which each item is {wanted}"
        reason = f"column {column.name!r} has {str(python_value(value))[:80]!r}, and in training it was {wanted}"
        if self.reads_epochs(value.type):
            return reason, epochs.remedy(column.name)
        return reason, "convert the column with `source.derive`"

    def reads_epochs(self, own: pa.DataType) -> bool:
        return self.column.kind in cells.TIMES and not self.column.depth and epochs.is_number(own)

    def respells(self) -> bool:
        return self.column.kind == "string" and bool(self.compared_with)

    def _reads_clock(self, own: pa.DataType) -> bool:
        return self.column.duration and not self.in_sql and arrays.is_text(own)

    def _takes_as_it_is(self, own: pa.DataType) -> bool:
        if pa.types.is_decimal(own) or pa.types.is_duration(own) or pa.types.is_time(own):
            return True
        if pa.types.is_integer(own):
            return self.column.kind == "int" or not self.in_sql
        return pa.types.is_floating(own) and (self.column.kind == "float" or not self.in_sql)

    def _texts(self, values: pa.DictionaryArray) -> pa.Array:
        """A word like NA is a value if it was one in training, whatever the batch's format makes of it."""
        if self.column.words is not None:
            missing = {"", *cells.MISSING_TEXT} - set(self.column.words)
            values = arrays.keep_entries(values, ~arrays.is_among(values.dictionary, tuple(missing)))
        if not self.respells():
            return values
        entries = Categories(pa.array(self.compared_with)).respelled(values.dictionary)
        return entries.take(values.indices)

    def _scalars(self, values: pa.Array, target: pa.DataType) -> pa.Array:
        own = values.type
        kind = str(self.column.kind)
        if self.reads_epochs(own):
            return epochs.as_times(values, target, epochs.UNITS)
        if arrays.is_text(own) or (kind == "bool" and epochs.is_number(own)):
            text = inputs.as_text(values)
            texts = text.dictionary.take(text.codes)
            return cells.convert(texts, cells.Column(self.column.name, kind, "declared")).values.cast(target)
        if kind in cells.TIMES and (pa.types.is_timestamp(own) or pa.types.is_date(own)):
            return values.cast(target, safe=False)
        if kind in ("int", "float") and (epochs.is_number(own) or pa.types.is_boolean(own)):
            return arrays.try_cast(values, target) if kind == "int" else values.cast(target, safe=False)
        return pa.nulls(len(values), target)

    def _lists(self, values: pa.Array, target: pa.DataType) -> pa.Array:
        """Text is a list as JSON or Python writes it. Any other value is a list of one, as TFRecord and XML have it."""
        kind = _SQL_TYPES[str(self.column.kind)] + "[]" * self.column.depth
        sql = f"""
            CASE
                WHEN NOT starts_with(text, '[') THEN [text]::{kind}
                WHEN json_valid(text) THEN text::JSON::{kind}
                ELSE text::{kind}
            END
        """
        return _computed(sql, values, target)


def _computed(sql: str, values: pa.Array, target: pa.DataType) -> pa.Array:
    """An expression of `text`, which is each value as text. It is null where it fails."""
    with connect() as connection:
        connection.register("rows", pa.table({"value": arrays.decoded(values)}))
        result = query(connection, f"SELECT try({sql}) FROM (SELECT value::VARCHAR AS text FROM rows)")
    return without_nan(arrays.whole(result.column(0)).cast(target))
