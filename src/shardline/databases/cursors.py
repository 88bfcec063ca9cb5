"""Arrow batches from drivers that give Python rows."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardline.databases import columns
from shardline.databases.columns import Column
from shardline.databases.session import BATCH_BYTES, Wire
from shardline.tables.typed import as_json

_MOST_CELLS = 200_000
_TYPES: dict[type, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    memoryview: pa.binary(),
    date: pa.date32(),
    time: columns.TIME,
    timedelta: columns.DURATION,
    datetime: columns.TIMESTAMP,
}


def wires(fetch: Callable[[int], Sequence[Sequence[Any]]], result: Sequence[Column] | None) -> Iterator[Wire]:
    """The first batch is small, and shows how many rows the next may have."""
    count = 100
    while rows := fetch(count):
        by_column = list(zip(*rows, strict=True))
        kinds = [column.type for column in result] if result else []
        kinds += [pa.string()] * (len(by_column) - len(kinds))
        arrays = [_array(values, kind) for values, kind in zip(by_column, kinds, strict=False)]
        size = sum(array.nbytes for array in arrays) + 1
        count = max(1, min(_MOST_CELLS // len(arrays), len(rows) * BATCH_BYTES // 4 // size))
        yield Wire(arrays)


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """The values as `kind` if all are plainly of it, and otherwise as text, for `decoding` to judge one by one.

    Left to itself, pyarrow would take an integer for a date, and 1.5 for 1.
    """
    found = set(map(type, values)) - {type(None)}
    if pa.types.is_list(kind) and found <= {list, tuple}:
        items = _array([item for value in values for item in value or ()], kind.value_type)
        offsets = pa.array([0, *(len(value or ()) for value in values)], pa.int32())
        missing = pa.array([value is None for value in values], pa.bool_())
        return pa.ListArray.from_arrays(pc.cumulative_sum(offsets), items, mask=missing)
    natural = {_TYPES.get(each) for each in found}
    wanted = pa.float64() if pa.types.is_floating(kind) else columns.TIMESTAMP if kind == columns.TIMESTAMPTZ else kind
    if natural <= {wanted}:
        try:
            return pa.array(values, kind)
        except (OverflowError, pa.ArrowInvalid):
            pass
    if kind == pa.binary():
        return pa.array([v if v is None or isinstance(v, bytes) else _text(v).encode() for v in values], kind)
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return as_json(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, timedelta):  # As MySQL writes a TIME.
        seconds, micros = divmod(abs(value) // timedelta(microseconds=1), 10**6)
        return f"{'-' * (value.days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micros:06}"
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


def inferred(values: Sequence[Any]) -> pa.DataType | None:
    """The type that Python values suggest, or None if all are NULL."""
    if not (present := [value for value in values if value is not None]):
        return None
    found = set(map(type, present))
    if found <= {list, tuple}:
        element = inferred([item for value in present for item in value])
        return pa.list_(pa.string() if element is None else element)
    if found == {datetime} and present[0].tzinfo:
        return columns.TIMESTAMPTZ
    if found == {time} and present[0].tzinfo:
        return pa.string()
    if found <= {int, float, Decimal} and found != {int}:
        return pa.float64()
    return _TYPES.get(found.pop(), pa.string()) if len(found) == 1 else pa.string()
