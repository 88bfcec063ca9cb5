"""Applying `types` and `null_values` to sources that come with types of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.spec.source import SourceSettings
from shardline.tables import cells, epochs, utf8
from shardline.tables.arrow_types import is_kept_as_json, plain_type, without_nan, without_views
from shardline.tables.column_names import check_named_columns
from shardline.tables.row_text import as_json, python_value, row_text
from shardline.tables.source import Batch, ReadLog, Rejection

_LONGEST_VALUE_SHOWN = 80


@dataclass(frozen=True)
class Conformer:
    """Turns tables of a source's native types into tables of `schema`."""

    schema: pa.Schema
    settings: SourceSettings
    unseen: tuple[str, ...]
    """Columns that are text only because the source gives them no type."""

    @classmethod
    def of(cls, native: pa.Schema, settings: SourceSettings) -> "Conformer":
        """For all of a source's columns. The settings may name no other."""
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
        """The batch with the types of `schema`. Rows with invalid text, or not of a declared type, are rejected."""
        columns = []
        is_good = np.ones(len(batch.table), bool)
        for field in self.schema:
            native = arrays.whole(batch.table[field.name])
            valid, is_invalid = utf8.invalid_as_null(_with_usual_text(native))
            typed = self._convert(valid, field)
            columns.append(typed.values)
            faults = [mask for mask in (is_invalid, typed.bad) if mask is not None]
            if not faults:
                continue
            for row in np.flatnonzero(np.any(faults, axis=0) & is_good):
                is_good[row] = False
                log.reject(self._rejection(batch, int(row), native, field))
        return Batch(pa.table(columns, self.schema.names), batch.positions).filter(is_good)

    def _rejection(self, batch: Batch, row: int, native: pa.Array, field: pa.Field) -> Rejection:
        position = int(batch.positions()[row])
        content = row_text(batch.table, row)
        invalid_text = utf8.complaint(native[row])
        if invalid_text:
            return Rejection(position, f"column {field.name!r} has {invalid_text}", content, utf8.REMEDY)

        value = str(python_value(native[row]))[:_LONGEST_VALUE_SHOWN]
        kind = self.settings.types.get(field.name, field.type)
        reason = f"column {field.name!r} has {value!r}, which is not a valid {kind}"
        if _are_epochs(native.type, field.type):
            remedy = f"take it out of `source.types`, and {epochs.remedy(field.name)}"
        else:
            remedy = "change its type in `source.types`"
        return Rejection(position, reason, content, remedy, column=field.name)

    def _convert(self, native: pa.Array, field: pa.Field) -> cells.Typed:
        if is_kept_as_json(native.type):
            texts = [None if value is None else as_json(value) for value in native.to_pylist()]
            native = pa.array(texts, pa.string()).dictionary_encode()
        if pa.types.is_null(native.type):
            return cells.Typed(without_nan(pa.nulls(len(native), field.type)))
        if arrays.is_text(native.type):
            return self._convert_text(native, field)
        if isinstance(native.type, pa.FixedShapeTensorType) and isinstance(field.type, pa.FixedShapeTensorType):
            return cells.Typed(without_nan(_as_tensor(native, field.type)))

        native = self._without_null_values(without_nan(arrays.decoded(native)))
        try:
            values = _cast(native, field.type)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            problem = f"the column is {native.type}, which cannot become {field.type}"
            raise SettingError(("source", "types", field.name), problem) from None
        if values.null_count == native.null_count:
            return cells.Typed(values)
        return cells.Typed(values, bad=arrays.mask(values.is_null()) & arrays.is_valid(native))

    def _convert_text(self, text: pa.DictionaryArray, field: pa.Field) -> cells.Typed:
        settings = self.settings
        if field.type == pa.string():
            is_missing = pc.is_in(text.dictionary, pa.array([*settings.null_values, None], pa.string()))
            return cells.Typed(arrays.keep_entries(text, ~arrays.mask(is_missing)))
        column = cells.Column(
            field.name,
            settings.types[field.name],
            "declared",
            settings.null_values,
            decimal=settings.decimal or ".",
            day_first=settings.day_first,
        )
        return cells.convert(text, column)

    def _without_null_values(self, values: pa.Array) -> pa.Array:
        if not self.settings.null_values:
            return values
        return without_numbers(values, null_numbers(self.settings.null_values))


def null_numbers(null_values: Sequence[str]) -> pa.Array:
    """The numbers that `null_values` lists, such as -999."""
    return cells.parse(pa.array(null_values, pa.string()), "float", lenient=True).drop_null()


def without_numbers(values: pa.Array, numbers: pa.Array) -> pa.Array:
    """The values with a null for each that is one of the numbers."""
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not len(numbers) or not is_numeric:
        return values
    is_missing = pc.is_in(values.cast(pa.float64(), safe=False), numbers)
    return pc.if_else(is_missing, pa.scalar(None, values.type), values)


def _with_usual_text(values: pa.Array) -> pa.Array:
    """Text in a dictionary, so that each distinct value is checked and typed once. Nested text stops being views."""
    if pa.types.is_nested(values.type):
        kind = without_views(values.type)
        return values if kind == values.type else values.cast(kind)
    if not arrays.is_text(values.type):
        return values
    if not pa.types.is_dictionary(values.type):
        values = values.cast(pa.string())
    return arrays.encoded(values).cast(pa.dictionary(pa.int32(), pa.string()))


def _as_tensor(values: pa.Array, kind: pa.FixedShapeTensorType) -> pa.Array:
    """The tensors with their elements in row-major order, and of the type that all files share."""
    stored = values.type
    size = kind.storage_type.list_size
    storage = without_nan(values.storage.cast(kind.storage_type))
    if stored.permutation and stored.permutation != sorted(stored.permutation):
        order = np.arange(size).reshape(stored.shape).transpose(stored.permutation).ravel()
        row_starts = size * np.arange(len(values))
        places = (row_starts[:, None] + order).ravel()
        storage = pa.FixedSizeListArray.from_arrays(storage.flatten().take(places), size)
    return pa.ExtensionArray.from_storage(kind, storage)


def _are_epochs(native: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether numbers are to be read as times."""
    return epochs.is_number(native) and (pa.types.is_timestamp(wanted) or pa.types.is_date(wanted))


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values as `kind`, with a null for each that cannot have that type."""
    if values.type == kind:
        return values
    if _are_epochs(values.type, kind):
        return epochs.as_times(values, kind, [epochs.MICROSECONDS])
    if values.null_count == len(values):  # Writers make up a type for a column with no value.
        return without_nan(pa.nulls(len(values), kind))
    return arrays.try_cast(values, kind)
