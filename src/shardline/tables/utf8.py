"""Text that is not UTF-8, in a column whose type says that it is.

Arrow's readers of Parquet and ORC do not check. Such text would pass for good until some later step looked at it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.tables.arrow_types import with_replaced

REMEDY = "write it again as UTF-8, or list the other columns in `source.select`"
_MOST_BYTES_SHOWN = 80
_BYTES_TYPES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}
_WRAPPERS = (pa.DictionaryScalar, pa.ExtensionScalar, pa.UnionScalar, pa.RunEndEncodedScalar)


def invalid_as_null(values: pa.Array) -> tuple[pa.Array, NDArray[np.bool_] | None]:
    """The values with a null for each that has invalid text at any depth, and which those are, or None for none.

    Of encoded text only the dictionary is looked at, and it loses its invalid entries even if no row uses them.
    """
    if pa.types.is_dictionary(values.type):
        _, by_entry = invalid_as_null(values.dictionary)
        if by_entry is None:
            return values, None
        return arrays.keep_entries(values, ~by_entry), arrays.by_code(by_entry, values)
    if _is_sound(values):
        return values, None
    is_invalid = np.array([complaint(value) is not None for value in values], bool)
    if not is_invalid.any():
        return values, None
    return values.take(pa.array(np.arange(len(values)), mask=is_invalid)), is_invalid


def complaint(value: pa.Scalar) -> str | None:
    """What is wrong with the first invalid text in a value, to follow "column 'a' has". None if there is none."""
    for text in _texts_in(value):
        try:
            text.decode()
        except UnicodeDecodeError as error:
            start = max(0, error.start - _MOST_BYTES_SHOWN // 2)
            return f"{text[start : start + _MOST_BYTES_SHOWN]!r}, which is not valid UTF-8"
    return None


def escaped(value: pa.Scalar) -> Any:
    """A value as Python has it, but with an escape like \\xe9 for each invalid byte of its text."""
    if not value.is_valid:
        return None
    if isinstance(value, pa.StringScalar):
        return value.as_buffer().to_pybytes().decode(errors="backslashreplace")
    if isinstance(value, pa.StructScalar):
        return {field.name: escaped(value[index]) for index, field in enumerate(value.type)}
    if isinstance(value, pa.ListScalar):
        return [escaped(item) for item in value.values]
    if isinstance(value, _WRAPPERS):
        return escaped(value.value)
    return value.as_py()


def as_bytes(kind: pa.DataType) -> pa.DataType:
    """The type that lies alike in memory and has bytes for text. Text in a union or an extension stays text."""
    return with_replaced(kind, _BYTES_TYPES)


def check_cells(file: object, table: pa.Table) -> None:
    """Refuse a table with any invalid text."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        _, is_invalid = invalid_as_null(arrays.whole(column))
        if is_invalid is not None and is_invalid.any():
            raise InputError(f"{file}: column {name!r} has {complaint(column[is_invalid.argmax()])}; {REMEDY}")


def check_names(file: object, schema: pa.Schema) -> None:
    """Refuse a schema in which the name of a column, or of a field within one, is invalid."""
    waiting = list(schema)
    while waiting:
        field = waiting.pop()
        try:
            _ = field.name
        except UnicodeDecodeError as error:
            raise invalid_name(file, error) from None
        waiting += map(field.type.field, range(field.type.num_fields))


def invalid_name(file: object, error: UnicodeDecodeError) -> InputError:
    name = error.object[:_MOST_BYTES_SHOWN]
    return InputError(f"{file} has a column or a field named {name!r}, which is not valid UTF-8; rename it")


def _is_sound(values: pa.Array) -> bool:
    """Whether Arrow finds nothing wrong with the text. It is fast, but does not tell the rows."""
    if not _holds_text(values.type):
        return True
    try:
        for leaf in arrays.leaves(values):
            if _holds_text(leaf.type):
                leaf.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _holds_text(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _holds_text(kind.storage_type)
    return arrays.is_text(kind) or any(_holds_text(kind.field(index).type) for index in range(kind.num_fields))


def _texts_in(value: pa.Scalar) -> Iterator[bytes]:
    if not value.is_valid:
        return
    if isinstance(value, pa.StringScalar):
        yield value.as_buffer().to_pybytes()
    elif isinstance(value, pa.StructScalar):
        for index in range(len(value)):
            yield from _texts_in(value[index])
    elif isinstance(value, pa.ListScalar):
        for item in value.values:
            yield from _texts_in(item)
    elif isinstance(value, _WRAPPERS):
        yield from _texts_in(value.value)
