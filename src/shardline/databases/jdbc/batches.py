"""A JDBC result as Arrow arrays. Batches.java does all work that is per cell.

A kind is how that class reads a column: one of its `Kind`s, and for a list also the kind of the items.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.databases.connections.connection import BATCH_BYTES, RawBatch
from shardline.databases.jdbc import jvm
from shardline.databases.sql import types
from shardline.databases.sql.columns import NANOSECONDS, Column
from shardline.tables.times import MICROSECONDS_PER_DAY

_TYPES = {
    "LONG": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIMESTAMP": types.timestamp(),
    "INSTANT": types.timestamptz(),
    "DURATION": types.duration(),
    "BINARY": pa.binary(),
}
_KINDS = {arrow_type: kind for kind, arrow_type in _TYPES.items()}
_EXACT_NUMBERS = ("numeric", "decimal", "decfloat")
# Java grows its arrays anew for each result, and its collector copies them. The decoder joins small batches.
_JAVA_BATCH_BYTES = BATCH_BYTES // 4


def raw_batches(result: Any, columns: Sequence[Column]) -> Iterator[RawBatch]:
    """The rows of a java.sql.ResultSet."""
    kinds = []
    for column in columns:
        # A number that will become a float is still read in full, so that what is lost can be counted.
        is_exact = column.fetch_as is None and column.sql_type.startswith(_EXACT_NUMBERS)
        kinds.append(_kind(column.fetched_type, is_exact))

    reader = jvm.batches_class()(result, kinds)
    while reader.next(_JAVA_BATCH_BYTES):
        arrays = []
        lost = {}
        for column, kind, cells in zip(columns, kinds, reader.columns, strict=True):
            arrays.append(_array(cells, kind))
            lost[column.name, NANOSECONDS] = _count_truncated(cells)
        yield RawBatch(arrays, lost)


def _kind(arrow_type: pa.DataType, is_exact: bool) -> str:
    if pa.types.is_list(arrow_type):
        return f"LIST {_kind(arrow_type.value_type, is_exact)}"
    if is_exact or pa.types.is_decimal(arrow_type):
        return "DECIMAL"
    return _KINDS.get(arrow_type, "TEXT")


def _count_truncated(cells: Any) -> int:
    return int(cells.truncated) if cells.items is None else _count_truncated(cells.items)


def _array(cells: Any, full_kind: str) -> pa.Array:
    """From a `Batches.Column`."""
    kind, _, item_kind = full_kind.partition(" ")
    size = int(cells.size)
    words = np.array(cells.words[:size], np.int64)
    is_missing = np.array(cells.missing[:size], bool)

    if kind == "LIST":
        return pa.ListArray.from_arrays(_offsets(words), _array(cells.items, item_kind), mask=pa.array(is_missing))
    if kind in ("DECIMAL", "TEXT", "BINARY"):
        validity = np.packbits(~is_missing, bitorder="little")
        data = np.array(cells.data[: cells.used], np.int8)
        buffers = [pa.py_buffer(buffer) for buffer in (validity, _offsets(words), data)]
        return pa.Array.from_buffers(pa.binary() if kind == "BINARY" else pa.string(), size, buffers)
    if kind in ("FLOAT", "DOUBLE"):
        return pa.array(words.view(np.float64), mask=is_missing)
    if kind == "DATE":
        days = (words // MICROSECONDS_PER_DAY).astype(np.int32)
        return pa.array(days, pa.date32(), mask=is_missing)
    if kind == "BOOLEAN":
        return pa.array(words != 0, mask=is_missing)
    return pa.array(words, _TYPES[kind], mask=is_missing)


def _offsets(ends: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], ends]).astype(np.int32)
