"""Arrow batches from drivers that give Python rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from shardline.databases.connections.connection import BATCH_BYTES, RawBatch
from shardline.databases.sql import types
from shardline.databases.sql.columns import Column
from shardline.lazy import pa, pc

_FIRST_BATCH_ROWS = 100
# As Python objects, rows take many times the memory that they take in Arrow.
_MOST_CELLS = 200_000
_MOST_BYTES = BATCH_BYTES // 4


def batches_from_rows(
    fetchmany: Callable[[int], Sequence[Sequence[Any]]], columns: Sequence[Column] | None
) -> Iterator[RawBatch]:
    """The rows of a DB-API cursor. The first batch is small, and each shows how many rows the next may have."""
    column_types = [column.type for column in columns or ()]
    rows = fetchmany(_FIRST_BATCH_ROWS)
    while rows:
        arrays = []
        for index, values in enumerate(zip(*rows, strict=True)):
            arrow_type = column_types[index] if index < len(column_types) else pa.string()
            arrays.append(_array(values, arrow_type))
        yield RawBatch(arrays)

        size = sum(array.nbytes for array in arrays) + 1
        next_rows = min(_MOST_CELLS // len(arrays), len(rows) * _MOST_BYTES // size)
        rows = fetchmany(max(1, next_rows))


def inferred_type(values: Sequence[Any]) -> pa.DataType | None:
    """The type that Python values suggest, or None if all are NULL."""
    present = [value for value in values if value is not None]
    if not present:
        return None
    classes = set(map(type, present))
    if classes <= {list, tuple}:
        item_type = inferred_type([item for value in present for item in value])
        return pa.list_(pa.string() if item_type is None else item_type)
    if classes == {datetime} and present[0].tzinfo:
        return types.timestamptz()
    if classes == {time} and present[0].tzinfo:
        return pa.string()
    if classes <= {int, float, Decimal} and classes != {int}:
        return pa.float64()
    if len(classes) > 1:
        return pa.string()
    return _types_by_class().get(classes.pop(), pa.string())


@cache
def _types_by_class() -> dict[type, pa.DataType]:
    return {
        bool: pa.bool_(),
        int: pa.int64(),
        float: pa.float64(),
        str: pa.string(),
        bytes: pa.binary(),
        bytearray: pa.binary(),
        memoryview: pa.binary(),
        date: pa.date32(),
        time: types.time(),
        timedelta: types.duration(),
        datetime: types.timestamp(),
    }


def _array(values: Sequence[Any], arrow_type: pa.DataType) -> pa.Array:
    """The values as that type if all are plainly of it, and otherwise as text, for `decoding` to judge one by one.

    Left to itself, pyarrow would take an integer for a date, and 1.5 for 1.
    """
    classes = set(map(type, values)) - {type(None)}
    if pa.types.is_list(arrow_type) and classes <= {list, tuple}:
        return _list_array(values, arrow_type.value_type)
    natural_types = {_types_by_class().get(python_class) for python_class in classes}
    if natural_types <= {_as_in_python(arrow_type)}:
        try:
            return pa.array(values, arrow_type)
        except (OverflowError, pa.ArrowInvalid):
            pass
    if arrow_type == pa.binary():
        return pa.array([None if value is None else _bytes(value) for value in values], arrow_type)
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _as_in_python(arrow_type: pa.DataType) -> pa.DataType:
    """Python has one class for floats of any width, and one for timestamps with and without a zone."""
    if pa.types.is_floating(arrow_type):
        return pa.float64()
    if arrow_type == types.timestamptz():
        return types.timestamp()
    return arrow_type


def _list_array(values: Sequence[Any], item_type: pa.DataType) -> pa.Array:
    lists = [value or () for value in values]
    items = _array([item for value in lists for item in value], item_type)
    offsets = pc.cumulative_sum(pa.array([0, *map(len, lists)], pa.int32()))
    is_missing = pa.array([value is None for value in values], pa.bool_())
    return pa.ListArray.from_arrays(offsets, items, mask=is_missing)


def _bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    return _text(value).encode()


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        from shardline.tables.row_text import as_json

        return as_json(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, timedelta):
        return _clock_text(value)
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return str(value)


def _clock_text(length: timedelta) -> str:
    """A length of time like -25:30:00.000000, as MySQL writes a TIME."""
    sign = "-" if length < timedelta(0) else ""
    seconds, microseconds = divmod(abs(length) // timedelta(microseconds=1), 10**6)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{sign}{hours:02}:{minutes:02}:{seconds:02}.{microseconds:06}"
