"""TFRecord files of tf.Example, encoded and decoded with NumPy.

Every row has the same shapes, and protobuf allows a varint to be padded. So all records of a schema are one
template of bytes with the values at fixed offsets, and a batch is written column by column.

A tf.Example has no float64. Such a field is written as the nearest float32, and what that leaves over goes into two
more under `NAME/remainder`. The three add up to the value exactly.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.features.schema import Field
from shardline.formats.tfrecord.framing import FOOTER, HEADER, checksums, header
from shardline.formats.tfrecord.wire import nested
from shardline.shards.rows import Rows, count
from shardline.store.files import Writer

EXTENSION = "tfrecord"

_REMAINDER = "/remainder"
_BYTES_AT_ONCE = 2**21  # Filling columns is strided, so the records should stay in the processor's cache.


def row_size(fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
    return len(_Layout.of(_on_wire(fields)).template)


def write(sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
    batches = (_split_doubles(rows, fields) for rows in batches)
    _write(sink, _on_wire(fields), batches)


def read(data: bytes, fields: Sequence[Field]) -> Rows:
    """Decode a file that `write` made for the same fields."""
    rows = _read(data, _on_wire(fields))
    for field in fields:
        if field.dtype == "float64":
            rows[field.name] = rows[field.name] + rows.pop(field.name + _REMAINDER).sum(axis=1, dtype=np.float64)
    return rows


def _on_wire(fields: Sequence[Field]) -> list[Field]:
    on_wire = []
    for field in fields:
        if field.dtype == "float64":
            on_wire.append(Field(name=field.name, dtype="float32"))
            on_wire.append(Field(name=field.name + _REMAINDER, dtype="float32", shape=(2,)))
        else:
            on_wire.append(field)
    return on_wire


def _split_doubles(rows: Rows, fields: Sequence[Field]) -> Rows:
    split = dict(rows)
    for field in fields:
        if field.dtype == "float64":
            nearest = rows[field.name].astype(np.float32)
            rest = rows[field.name] - nearest
            middle = rest.astype(np.float32)
            split[field.name] = nearest
            split[field.name + _REMAINDER] = np.stack([middle, rest - middle], axis=1, dtype=np.float32)
    return split


def _write(sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
    layout = _Layout.of(fields)
    size = len(layout.template)
    buffer = np.tile(np.frombuffer(layout.template, np.uint8), (max(256, _BYTES_AT_ONCE // size), 1))
    for rows in batches:
        wire = [_to_wire(rows[field.name].reshape(-1, field.width), field) for field in fields]
        for start in range(0, count(rows), len(buffer)):
            records = buffer[: count(rows) - start]
            for field, values in zip(fields, wire, strict=True):
                layout.slot(records, field)[:] = values[start : start + len(records)]
            payloads = records[:, HEADER:-FOOTER].view(f"V{size - HEADER - FOOTER}")[:, 0].tolist()
            records[:, -FOOTER:].view("<u4")[:, 0] = checksums(payloads)
            sink.write(records.reshape(-1))


def _read(data: bytes, fields: Sequence[Field]) -> Rows:
    layout = _Layout.of(fields)
    records = np.frombuffer(data, np.uint8).reshape(-1, len(layout.template))
    return {field.name: _from_wire(layout.slot(records, field), field).reshape(-1, *field.shape) for field in fields}


@dataclass(frozen=True)
class _Layout:
    template: bytes
    """One framed record, with zeros for values."""
    offsets: dict[str, int]

    @classmethod
    def of(cls, fields: Sequence[Field]) -> "_Layout":
        entries, ends, length = [], {}, 0
        for field in fields:
            values = nested(1, bytes(field.width * _wire_type(field).itemsize))
            feature = nested(2 if field.dtype == "float32" else 3, values)
            entries.append(nested(1, nested(1, field.name.encode()) + nested(2, feature)))
            ends[field.name] = length = length + len(entries[-1])  # The values end their entry.
        example = nested(1, b"".join(entries))
        first = HEADER + len(example) - length
        offsets = {f.name: first + ends[f.name] - f.width * _wire_type(f).itemsize for f in fields}
        return cls(header(len(example)) + example + bytes(FOOTER), offsets)

    def slot(self, records: NDArray[np.uint8], field: Field) -> NDArray[Any]:
        kind, start = _wire_type(field), self.offsets[field.name]
        return records[:, start : start + field.width * kind.itemsize].view(kind)


def _wire_type(field: Field) -> np.dtype[Any]:
    if field.dtype == "float32":
        return np.dtype("<f4")
    if field.size is None or field.lowest < 0:
        return np.dtype("V10")
    return np.dtype(next((f"<u{width}" for width in (1, 2, 4) if field.size <= 2 ** (7 * width)), "V10"))


def _to_wire(values: NDArray[Any], field: Field) -> NDArray[Any]:
    """Varints of one width: seven bits to a byte, and the top bit set in all but the last."""
    kind = _wire_type(field)
    if kind.kind == "f":
        return values
    if kind.kind == "V":
        groups = (values.astype(np.uint64)[..., None] >> np.arange(0, 70, 7, dtype=np.uint64)).astype(np.uint8)
        groups[..., :-1] |= 0x80
        return groups.view(kind)[..., 0]
    values = values.astype(kind, copy=False)
    wire = values & 0x7F
    for byte in range(1, kind.itemsize):
        wire |= ((values >> (7 * byte) & 0x7F) << (8 * byte)) | (0x80 << (8 * byte - 8))
    return wire


def _from_wire(wire: NDArray[Any], field: Field) -> NDArray[Any]:
    wire = np.ascontiguousarray(wire)
    if wire.dtype.kind == "f":
        return wire
    if wire.dtype.kind == "V":
        groups = (wire[..., None].view(np.uint8) & 0x7F).astype(np.uint64) << np.arange(0, 70, 7, dtype=np.uint64)
        return np.bitwise_or.reduce(groups, axis=-1).view(np.int64)
    values = wire & 0x7F
    for byte in range(1, wire.dtype.itemsize):
        values |= (wire >> (8 * byte) & 0x7F) << (7 * byte)
    return values
