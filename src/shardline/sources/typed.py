"""Applying `types` and `null_values` to sources that come with types of their own."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.sources import cells
from shardline.sources.base import Batch, ReadLog, Rejection
from shardline.sources.file_source import check_named_columns
from shardline.spec.source import SourceSettings


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One spelling for types that differ only in how they are stored."""
    if arrays.is_text(kind):
        return pa.string()
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_date64(kind):
        return pa.date32()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ms" if kind.unit == "s" else kind.unit, kind.tz and "UTC")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return pa.string() if pa.types.is_null(kind) else kind


def without_nan(values: pa.Array) -> pa.Array:
    """A missing value is a null, never NaN."""
    if not pa.types.is_floating(values.type) or not (nan := pc.is_nan(values)).true_count:
        return values
    return pc.if_else(nan, pa.scalar(None, values.type), values)


def row_text(table: pa.Table, index: int | np.integer[Any]) -> str:
    return json.dumps(table.slice(index, 1).to_pylist()[0], default=str, ensure_ascii=False)


@dataclass(frozen=True)
class Conformer:
    """Turns a source's own tables into tables of `schema`."""

    schema: pa.Schema
    settings: SourceSettings

    @classmethod
    def of(cls, native: pa.Schema, settings: SourceSettings) -> "Conformer":
        check_named_columns(settings, native.names)
        declared = {name: cells.ARROW_TYPES[kind] for name, kind in settings.types.items()}
        fields = [(field.name, declared.get(field.name, plain_type(field.type))) for field in native]
        return cls(pa.schema(fields), settings)

    def conform(self, batch: Batch, log: ReadLog) -> Batch:
        """Rows that cannot take a declared type are rejected."""
        columns, good = [], np.ones(len(batch.table), bool)
        for field in self.schema:
            native = arrays.whole(batch.table[field.name])
            typed = self._convert(native, field)
            columns.append(typed.values)
            for index in np.flatnonzero(typed.bad & good) if typed.bad is not None else ():
                good[index] = False
                kind = self.settings.types.get(field.name, field.type)
                reason = f"column {field.name!r} has {str(native[index])[:80]!r}, which is not a valid {kind}"
                position, remedy = int(batch.positions()[index]), "change its type in `source.types`"
                log.reject(Rejection(position, reason, row_text(batch.table, index), remedy))
        return Batch(pa.table(columns, self.schema.names), batch.positions).filter(good)

    def _convert(self, native: pa.Array, field: pa.Field) -> cells.Typed:
        null_values = self.settings.null_values
        if arrays.is_text(native.type):
            text = arrays.encoded(native if pa.types.is_dictionary(native.type) else native.cast(pa.string()))
            text = text.cast(pa.dictionary(pa.int32(), pa.string()))
            if field.type != pa.string():
                kind = self.settings.types[field.name]
                return cells.convert(text, cells.Column(field.name, kind, "declared", null_values))
            missing = pc.is_in(text.dictionary, pa.array([*null_values, None], pa.string()))
            return cells.Typed(arrays.keep_entries(text, ~arrays.mask(missing)))
        native = without_nan(arrays.decoded(native))
        if null_values and (pa.types.is_integer(native.type) or pa.types.is_floating(native.type)):
            numbers = cells.parse(pa.array(null_values), "float", lenient=True).drop_null()
            missing = pc.is_in(native.cast(pa.float64(), safe=False), numbers)
            native = pc.if_else(missing, pa.scalar(None, native.type), native)
        try:
            values = arrays.try_cast(native, field.type)
        except pa.ArrowNotImplementedError:
            problem = f"the column is {native.type}, which cannot become {field.type}"
            raise SettingError(("source", "types", field.name), problem) from None
        if values.null_count == native.null_count:
            return cells.Typed(values)
        return cells.Typed(values, arrays.mask(values.is_null()) & arrays.mask(native.is_valid()))
