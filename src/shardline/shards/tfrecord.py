"""Shards as TFRecord files of tf.Example, written and read with NumPy.

Every row has the same shapes, and protobuf allows a varint to be padded. So all records of a schema are one
template of bytes with the values at fixed offsets, and a batch is written column by column.

A tf.Example has no float64. Such a field is written as the nearest float32, and what that leaves over goes into two
more under `NAME/remainder`. The three add up to the value exactly.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute.tfrecord import example
from shardline.compute.tfrecord.framing import FOOTER, HEADER, checksums, header
from shardline.shards.rows import Rows, count
from shardline.store.files import Writer
from shardline.tasks.label import Field

EXTENSION = "tfrecord"

_REMAINDER = "/remainder"
_BYTES_AT_ONCE = 2**21  # Filling columns is strided, so the records should stay in the processor's cache.
_FEWEST_RECORDS_AT_ONCE = 256

# A varint has seven bits of its value in each byte, and the top bit set in all bytes but the last.
_VALUE_BITS = 7
_VALUE_MASK = 0x7F
_MORE_FOLLOWS = 0x80
_LONGEST_VARINT = np.dtype("V10")
_LONGEST_VARINT_SHIFTS = np.arange(_LONGEST_VARINT.itemsize, dtype=np.uint64) * np.uint64(_VALUE_BITS)


def row_size(fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
    return len(_Layout.of(_stored_fields(fields)).template)


def write(sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
    stored_fields = _stored_fields(fields)
    layout = _Layout.of(stored_fields)
    capacity = max(_FEWEST_RECORDS_AT_ONCE, _BYTES_AT_ONCE // len(layout.template))
    buffer = np.tile(np.frombuffer(layout.template, np.uint8), (capacity, 1))
    for batch in batches:
        rows = _split_doubles(batch, fields)
        columns = [_encode(rows[field.name].reshape(-1, field.width), field) for field in stored_fields]
        for start in range(0, count(rows), capacity):
            records = buffer[: count(rows) - start]
            for field, column in zip(stored_fields, columns, strict=True):
                layout.slot(records, field)[:] = column[start : start + len(records)]
            _fill_in_checksums(records)
            sink.write(records.reshape(-1))


def read(data: pa.Buffer, fields: Sequence[Field]) -> Rows:
    """Decode a file that `write` made for the same fields."""
    stored_fields = _stored_fields(fields)
    layout = _Layout.of(stored_fields)
    records = np.frombuffer(data, np.uint8).reshape(-1, len(layout.template))
    rows = {field.name: _decode(layout.slot(records, field)).reshape(-1, *field.shape) for field in stored_fields}
    for field in fields:
        if field.dtype == "float64":
            remainder = rows.pop(field.name + _REMAINDER).sum(axis=1, dtype=np.float64)
            rows[field.name] = rows[field.name] + remainder
    return rows


@dataclass(frozen=True)
class _Layout:
    template: bytes
    """One framed record, with zeros for values."""
    value_ends: dict[str, int]
    """Where each field's values end in it."""

    @classmethod
    def of(cls, fields: Sequence[Field]) -> "_Layout":
        entries = []
        for field in fields:
            kind = example.FLOATS if field.dtype == "float32" else example.INTEGERS
            entries.append(example.entry(field.name, kind, bytes(field.width * _wire_type(field).itemsize)))
        message = example.example(entries)

        # The entries are the message's last bytes, and the values those of their entry.
        position = HEADER + len(message) - sum(len(entry) for entry in entries)
        value_ends = {}
        for field, entry in zip(fields, entries, strict=True):
            position += len(entry)
            value_ends[field.name] = position
        return cls(header(len(message)) + message + bytes(FOOTER), value_ends)

    def slot(self, records: NDArray[np.uint8], field: Field) -> NDArray[Any]:
        """A view of a field's values in records that are one to a row."""
        wire_type = _wire_type(field)
        end = self.value_ends[field.name]
        start = end - field.width * wire_type.itemsize
        return records[:, start:end].view(wire_type)


def _fill_in_checksums(records: NDArray[np.uint8]) -> None:
    messages = records[:, HEADER:-FOOTER]
    as_bytes = messages.view(f"V{messages.shape[1]}")[:, 0].tolist()
    records[:, -FOOTER:].view("<u4")[:, 0] = checksums(as_bytes)


def _stored_fields(fields: Sequence[Field]) -> list[Field]:
    """The fields, with two in place of each that is float64."""
    stored = []
    for field in fields:
        if field.dtype == "float64":
            stored.append(Field(name=field.name, dtype="float32"))
            stored.append(Field(name=field.name + _REMAINDER, dtype="float32", shape=(2,)))
        else:
            stored.append(field)
    return stored


def _split_doubles(rows: Rows, fields: Sequence[Field]) -> Rows:
    """The values of `_stored_fields`."""
    split = dict(rows)
    for field in fields:
        if field.dtype == "float64":
            nearest = rows[field.name].astype(np.float32)
            rest = rows[field.name] - nearest
            middle = rest.astype(np.float32)
            split[field.name] = nearest
            split[field.name + _REMAINDER] = np.stack([middle, rest - middle], axis=1, dtype=np.float32)
    return split


def _wire_type(field: Field) -> np.dtype[Any]:
    """The type of one stored value: a float32, or a varint that is wide enough for any value of the field."""
    if field.dtype == "float32":
        return np.dtype("<f4")
    if field.size is not None and field.lowest >= 0:
        for width in (1, 2, 4):
            if field.size <= 2 ** (_VALUE_BITS * width):
                return np.dtype(f"<u{width}")
    return _LONGEST_VARINT


def _encode(values: NDArray[Any], field: Field) -> NDArray[Any]:
    """Values as their `_wire_type`."""
    wire_type = _wire_type(field)
    if wire_type.kind == "f":
        return values
    if wire_type == _LONGEST_VARINT:
        groups = (values.astype(np.uint64)[..., None] >> _LONGEST_VARINT_SHIFTS).astype(np.uint8)
        groups[..., :-1] |= _MORE_FOLLOWS
        return groups.view(wire_type)[..., 0]
    values = values.astype(wire_type, copy=False)
    varints = values & _VALUE_MASK
    for byte in range(1, wire_type.itemsize):
        group = (values >> (_VALUE_BITS * byte)) & _VALUE_MASK
        flag_of_byte_before = _MORE_FOLLOWS << (8 * (byte - 1))
        varints |= (group << (8 * byte)) | flag_of_byte_before
    return varints


def _decode(stored: NDArray[Any]) -> NDArray[Any]:
    """The reverse of `_encode`."""
    stored = np.ascontiguousarray(stored)
    if stored.dtype.kind == "f":
        return stored
    if stored.dtype == _LONGEST_VARINT:
        groups = (stored[..., None].view(np.uint8) & _VALUE_MASK).astype(np.uint64)
        return np.bitwise_or.reduce(groups << _LONGEST_VARINT_SHIFTS, axis=-1).view(np.int64)
    values = stored & _VALUE_MASK
    for byte in range(1, stored.dtype.itemsize):
        values |= ((stored >> (8 * byte)) & _VALUE_MASK) << (_VALUE_BITS * byte)
    return values
