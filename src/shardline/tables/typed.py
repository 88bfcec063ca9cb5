"""Applying `types` and `null_values` to sources that come with types of their own."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.formats.file_source import check_named_columns
from shardline.spec.source import SourceSettings
from shardline.tables import cells, epochs
from shardline.tables.source import Batch, ReadLog, Rejection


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
    if isinstance(kind, pa.FixedShapeTensorType):
        shape = [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]
        return pa.fixed_shape_tensor(plain_type(kind.value_type), shape)
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if _lacks_parquet_type(kind):
        return pa.string()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return pa.string() if pa.types.is_null(kind) else kind


def _lacks_parquet_type(kind: pa.DataType) -> bool:
    """Such values are kept as JSON text."""
    if pa.types.is_union(kind) or pa.types.is_interval(kind) or kind == pa.struct([]):
        return True
    return any(_lacks_parquet_type(kind.field(index).type) for index in range(kind.num_fields))


def without_nan(values: pa.Array) -> pa.Array:
    """A missing value is a null, never NaN. A missing tensor is one of nulls, since Parquet cannot give back a null."""
    kind = values.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.ExtensionArray.from_storage(kind, without_nan(values.storage))
    if pa.types.is_fixed_size_list(kind) and (size := kind.list_size):
        items = values.values.slice(values.offset * size, len(values) * size)
        if values.null_count:
            items = items.take(pa.array(np.arange(len(items)), mask=np.repeat(arrays.mask(values.is_null()), size)))
        return pa.FixedSizeListArray.from_arrays(without_nan(items), type=kind)
    if pa.types.is_list(kind) and pa.types.is_floating(kind.value_type) and pc.is_nan(values.flatten()).true_count:
        ends = np.append(0, values.value_lengths().fill_null(0).to_numpy().cumsum())
        items = without_nan(values.flatten())
        return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), items, kind, mask=values.is_null())
    if not pa.types.is_floating(kind) or not (nan := pc.is_nan(values)).true_count:
        return values
    return pc.if_else(nan, pa.scalar(None, kind), values)


def _as_tensor(values: pa.Array, kind: pa.FixedShapeTensorType) -> pa.Array:
    """With its elements in the order of its own dimensions, and of the type that all files share."""
    stored, size = values.type, kind.storage_type.list_size
    storage = without_nan(values.storage.cast(kind.storage_type))
    if stored.permutation and stored.permutation != sorted(stored.permutation):
        order = np.arange(size).reshape(stored.shape).transpose(stored.permutation).ravel()
        places = (size * np.arange(len(values))[:, None] + order).ravel()
        storage = pa.FixedSizeListArray.from_arrays(storage.flatten().take(places), size)
    return pa.ExtensionArray.from_storage(kind, storage)


def _are_epochs(own: pa.DataType, wanted: pa.DataType) -> bool:
    return epochs.is_number(own) and (pa.types.is_timestamp(wanted) or pa.types.is_date(wanted))


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """With a null for each value that cannot have the type."""
    if values.type == kind:
        return values
    if _are_epochs(values.type, kind):
        return epochs.as_times(values, kind, [epochs.MICROSECONDS])
    if values.null_count == len(values):  # Writers make up a type for a column with no value.
        return without_nan(pa.nulls(len(values), kind))
    return arrays.try_cast(values, kind)


def as_json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def row_text(table: pa.Table, index: int | np.integer[Any]) -> str:
    row = table.slice(index, 1)
    return as_json({name: python_value(column[0]) for name, column in zip(row.column_names, row.columns, strict=True)})


def python_value(value: pa.Scalar) -> Any:
    """Python has no year past 9999, so such a time is given as the number that stores it."""
    try:
        return value.as_py()
    except OverflowError:
        return getattr(value, "value", None)


def schema_text(schema: pa.Schema) -> str:
    """A schema as plain data, to be evidence."""
    return base64.b64encode(schema.serialize()).decode()


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


@dataclass(frozen=True)
class Conformer:
    """Turns a source's own tables into tables of `schema`."""

    schema: pa.Schema
    settings: SourceSettings
    unseen: tuple[str, ...]

    @classmethod
    def of(cls, native: pa.Schema, settings: SourceSettings) -> "Conformer":
        check_named_columns(settings, native.names)
        return cls.within(native, settings)

    @classmethod
    def within(cls, native: pa.Schema, settings: SourceSettings) -> "Conformer":
        """For some of a source's columns. The settings may name others."""
        declared = {name: cells.ARROW_TYPES[kind] for name, kind in settings.types.items()}
        fields = [(field.name, declared.get(field.name, plain_type(field.type))) for field in native]
        unseen = [field.name for field in native if pa.types.is_null(field.type) and field.name not in declared]
        return cls(pa.schema(fields), settings, tuple(unseen))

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
                reason = (
                    f"column {field.name!r} has {str(python_value(native[index]))[:80]!r}, which is not a valid {kind}"
                )
                remedy = "change its type in `source.types`"
                if _are_epochs(native.type, field.type):
                    remedy = f"take it out of `source.types`, and {epochs.remedy(field.name)}"
                log.reject(Rejection(int(batch.positions()[index]), reason, row_text(batch.table, index), remedy))
        return Batch(pa.table(columns, self.schema.names), batch.positions).filter(good)

    def _convert(self, native: pa.Array, field: pa.Field) -> cells.Typed:
        null_values = self.settings.null_values
        if _lacks_parquet_type(native.type):
            native = pa.array([None if value is None else as_json(value) for value in native.to_pylist()], pa.string())
        if pa.types.is_null(native.type):
            return cells.Typed(without_nan(pa.nulls(len(native), field.type)))
        if arrays.is_text(native.type):
            text = arrays.encoded(native if pa.types.is_dictionary(native.type) else native.cast(pa.string()))
            text = text.cast(pa.dictionary(pa.int32(), pa.string()))
            if field.type != pa.string():
                kind, spelled = self.settings.types[field.name], (self.settings.decimal or ".", self.settings.day_first)
                return cells.convert(text, cells.Column(field.name, kind, "declared", null_values, False, *spelled))
            missing = pc.is_in(text.dictionary, pa.array([*null_values, None], pa.string()))
            return cells.Typed(arrays.keep_entries(text, ~arrays.mask(missing)))
        if isinstance(native.type, pa.FixedShapeTensorType) and isinstance(field.type, pa.FixedShapeTensorType):
            return cells.Typed(without_nan(_as_tensor(native, field.type)))
        native = without_nan(arrays.decoded(native))
        if null_values and (pa.types.is_integer(native.type) or pa.types.is_floating(native.type)):
            numbers = cells.parse(pa.array(null_values), "float", lenient=True).drop_null()
            missing = pc.is_in(native.cast(pa.float64(), safe=False), numbers)
            native = pc.if_else(missing, pa.scalar(None, native.type), native)
        try:
            values = _cast(native, field.type)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            problem = f"the column is {native.type}, which cannot become {field.type}"
            raise SettingError(("source", "types", field.name), problem) from None
        if values.null_count == native.null_count:
            return cells.Typed(values)
        return cells.Typed(values, arrays.mask(values.is_null()) & arrays.mask(native.is_valid()))
