"""A JDBC result as Arrow arrays. Batches.java does all work that is per cell."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.databases import columns, jvm
from shardline.databases.columns import NANOSECONDS, Column
from shardline.databases.session import BATCH_BYTES, Wire

_KINDS = {
    pa.int64(): "LONG",
    pa.bool_(): "BOOLEAN",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.date32(): "DATE",
    columns.TIMESTAMP: "TIMESTAMP",
    columns.TIMESTAMPTZ: "INSTANT",
    columns.DURATION: "DURATION",
    pa.binary(): "BINARY",
}
_EXACT = re.compile(r"numeric|decimal|decfloat")


def wires(result: Any, described: Sequence[Column]) -> Iterator[Wire]:
    kinds = [_kind(column.delivered, column.sql_type if column.wire is None else "") for column in described]
    batches = jvm.batches_class()(result, kinds)
    while batches.next(BATCH_BYTES):
        filled = list(zip(described, kinds, batches.columns, strict=True))
        lost = {(column.name, NANOSECONDS): _truncated(cells) for column, _, cells in filled}
        yield Wire([_array(cells, kind) for _, kind, cells in filled], lost)


def _kind(kind: pa.DataType, sql_type: str) -> str:
    if pa.types.is_list(kind):
        return f"LIST {_kind(kind.value_type, sql_type)}"
    # A number that will become a float is still read in full, so that what is lost can be counted.
    return "DECIMAL" if pa.types.is_decimal(kind) or _EXACT.match(sql_type) else _KINDS.get(kind, "TEXT")


def _truncated(cells: Any) -> int:
    return int(cells.truncated) if cells.items is None else _truncated(cells.items)


def _array(cells: Any, kinds: str) -> pa.Array:
    kind, _, inner = kinds.partition(" ")
    size = int(cells.size)
    words, missing = np.array(cells.words[:size], np.int64), np.array(cells.missing[:size], bool)
    if kind in ("DECIMAL", "TEXT", "BINARY", "LIST"):
        offsets = np.concatenate([[0], words]).astype(np.int32)
        if kind == "LIST":
            return pa.ListArray.from_arrays(offsets, _array(cells.items, inner), mask=pa.array(missing))
        valid = np.packbits(~missing, bitorder="little")
        buffers = map(pa.py_buffer, (valid, offsets, np.array(cells.data[: cells.used], np.int8)))
        return pa.Array.from_buffers(pa.binary() if kind == "BINARY" else pa.string(), size, list(buffers))
    if kind in ("FLOAT", "DOUBLE"):
        return pa.array(words.view(np.float64), mask=missing)
    if kind == "DATE":
        return pa.array((words // 86_400_000_000).astype(np.int32), pa.date32(), mask=missing)
    if kind == "BOOLEAN":
        return pa.array(words != 0, mask=missing)
    return pa.array(words, next(type for type, name in _KINDS.items() if name == kind), mask=missing)
