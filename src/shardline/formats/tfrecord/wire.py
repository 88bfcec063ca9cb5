"""Protobuf's wire format, for a whole batch of messages at once. Its own library makes an object of every value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Offsets = NDArray[np.int64]
Bytes = NDArray[np.uint8]

MALFORMED = "a record is not a tf.Example or tf.SequenceExample"
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = np.array([0, 8, 0, -1, -1, 4, -1, -1])


@dataclass(frozen=True)
class Spans:
    """Ranges of the bytes, each of which belongs to an earlier one: its `owner`, in rising order."""

    data: Bytes
    owner: Offsets
    start: Offsets
    end: Offsets

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Any) -> "Spans":
        return Spans(self.data, self.owner[which], self.start[which], self.end[which])

    def fields(self) -> tuple["Spans", Offsets]:
        """Taking each range for a message: the content of all their fields, and each field's number."""
        found: list[tuple[Offsets, ...]] = [(np.empty(0, np.int64),) * 4]
        owner = np.flatnonzero(self.start < self.end)
        at, limit = self.start[owner], self.end[owner]
        while len(owner):
            tag, start = _varint(self.data, at)
            kind = tag & 7
            if (delimited := kind == _LENGTH_DELIMITED).all():
                length, start = _varint(self.data, start)
                end = start + length
            else:
                end, sized = start + _FIXED_SIZES[kind], delimited | (kind == _VARINT)
                length, end[sized] = _varint(self.data, start[sized])
                start = np.where(delimited, end, start)
                end[delimited] += length[delimited[sized]]
            if ((end < start) | (end > limit)).any():
                raise ValueError(MALFORMED)
            found.append((owner, start, end, tag >> 3))
            more = end < limit
            owner, at, limit = owner[more], end[more], limit[more]
        parts = [np.concatenate(part) for part in zip(*found, strict=True)]
        if len(found) > 2:
            order = np.argsort(parts[0], kind="stable")
            parts = [part[order] for part in parts]
        return Spans(self.data, *parts[:3]), parts[3]

    def field(self, number: int) -> "Spans":
        spans, numbers = self.fields()
        return spans[numbers == number]

    def binary(self) -> pa.Array:
        """The ranges must be in the order of the bytes."""
        edges = np.append(np.column_stack([self.start, self.end]).ravel(), len(self.data))
        with_gaps = pa.Array.from_buffers(
            pa.large_binary(), 2 * len(self), [None, *map(pa.py_buffer, (edges, self.data))]
        )
        return with_gaps.take(np.arange(0, 2 * len(self), 2))

    def joined(self) -> Bytes:
        content = self.binary().buffers()[2]
        return np.frombuffer(content or b"", np.uint8, int((self.end - self.start).sum()))

    def floats(self) -> tuple[NDArray[np.float32], Offsets]:
        """The values in all ranges, and how many are in each."""
        if ((self.end - self.start) % 4).any():
            raise ValueError(MALFORMED)
        return self.joined().view("<f4"), (self.end - self.start) // 4

    def integers(self) -> tuple[Offsets, Offsets]:
        data, edges = self.joined(), np.append(0, (self.end - self.start).cumsum())
        last = np.flatnonzero(data < 0x80)
        if (self.data[self.end[self.start < self.end] - 1] >= 0x80).any():
            raise ValueError(MALFORMED)
        return _varint(data, np.append(0, last + 1)[:-1])[0], np.diff(np.searchsorted(last, edges))


def _varint(data: Bytes, at: Offsets) -> tuple[Offsets, Offsets]:
    """The value at each offset, and the offset after it."""
    byte = data.take(at, mode="clip")
    value, end, going = (byte & 0x7F).astype(np.int64), at + 1, np.flatnonzero(byte >= 0x80)
    for shift in range(7, 70, 7):
        if not len(going):
            break
        byte = data.take(end[going], mode="clip")
        value[going] |= (byte & 0x7F).astype(np.int64) << shift
        end[going] += 1
        going = going[byte >= 0x80]
    if len(going):
        raise ValueError(MALFORMED)
    return value, end


def pieces(data: NDArray[Any], edges: Offsets) -> pa.Array:
    """The bytes between each edge and the next."""
    buffers = [None, pa.py_buffer(edges.astype(np.int64)), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def varints(values: NDArray[Any]) -> tuple[Bytes, Offsets]:
    """The encoded values end to end, and the edges between them."""
    values = values.astype(np.int64).view(np.uint64)
    width = max(1, -(-int(values.max(initial=0)).bit_length() // 7))
    rest = values[:, None] >> np.arange(0, 7 * width, 7, dtype=np.uint64)
    used = rest > 0
    used[:, 0] = True
    groups = (rest & 0x7F).astype(np.uint8) | ((rest > 0x7F).astype(np.uint8) << 7)
    return groups[used], np.append(0, used.sum(axis=1).cumsum())


def concatenated(*parts: pa.Array | bytes) -> pa.Array:
    """Row by row. A null in any part gives a null."""
    given = [pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in (*parts, b"")]
    return pc.binary_join_element_wise(*given)


def delimited(number: int, contents: pa.Array) -> pa.Array:
    """Each of the contents as the field of that number."""
    lengths = pieces(*varints(pc.binary_length(contents).fill_null(0).to_numpy()))
    return concatenated(bytes([number << 3 | _LENGTH_DELIMITED]), lengths, contents)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def nested(number: int, content: bytes) -> bytes:
    """`delimited`, for one content."""
    return bytes([number << 3 | _LENGTH_DELIMITED]) + varint(len(content)) + content
