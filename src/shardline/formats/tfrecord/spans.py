"""Reading protobuf's wire format, for a whole batch of messages at once.

Protobuf's own library makes an object of every value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute.tfrecord.wire import LENGTH_DELIMITED, VARINT, Bytes, Offsets

MALFORMED = "a record is not a tf.Example or tf.SequenceExample"
# The bytes of a field's content by wire type. A negative size, for a type that is not in use, fails the range check.
_FIXED_SIZES = np.array([0, 8, 0, -1, -1, 4, -1, -1])


@dataclass(frozen=True)
class Spans:
    """Ranges of the bytes, each of which lies within a range of other Spans: its `owner`, in rising order."""

    data: Bytes
    owner: Offsets
    start: Offsets
    end: Offsets

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: Any) -> "Spans":
        return Spans(self.data, self.owner[chosen], self.start[chosen], self.end[chosen])

    def fields(self) -> tuple["Spans", Offsets]:
        """Taking each range for a message: the content of all their fields, and each field's number."""
        owner = np.flatnonzero(self.start < self.end)
        offset = self.start[owner]
        limit = self.end[owner]
        # Each round reads the next field of every message that has one.
        rounds = []
        while len(owner):
            number, start, end = _field_at(self.data, offset)
            if ((end < start) | (end > limit)).any():
                raise ValueError(MALFORMED)
            rounds.append((owner, start, end, number))
            has_more = end < limit
            owner = owner[has_more]
            offset = end[has_more]
            limit = limit[has_more]
        if not rounds:
            return self[:0], np.empty(0, np.int64)

        owners, starts, ends, numbers = map(np.concatenate, zip(*rounds, strict=True))
        spans = Spans(self.data, owners, starts, ends)
        if len(rounds) == 1:
            return spans, numbers
        order = np.argsort(owners, kind="stable")
        return spans[order], numbers[order]

    def field(self, number: int) -> "Spans":
        """The content of the fields of one number."""
        spans, numbers = self.fields()
        return spans[numbers == number]

    def binary(self) -> pa.Array:
        """The bytes of each range. The ranges must be in the order of the bytes."""
        edges = np.append(np.column_stack([self.start, self.end]).ravel(), len(self.data))
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(self.data)]
        with_gaps = pa.Array.from_buffers(pa.large_binary(), 2 * len(self), buffers)
        return with_gaps.take(np.arange(0, 2 * len(self), 2))

    def floats(self) -> tuple[NDArray[np.float32], Offsets]:
        """The floats in all ranges, and how many are in each."""
        sizes = self.end - self.start
        if (sizes % 4).any():
            raise ValueError(MALFORMED)
        return self._joined().view("<f4"), sizes // 4

    def integers(self) -> tuple[Offsets, Offsets]:
        """The varints in all ranges, and how many are in each."""
        closing_bytes = self.data[self.end[self.start < self.end] - 1]
        if (closing_bytes >= 0x80).any():
            raise ValueError(MALFORMED)
        data = self._joined()
        last_bytes = np.flatnonzero(data < 0x80)
        first_bytes = np.append(0, last_bytes + 1)[:-1]
        values, _ = _varint(data, first_bytes)
        edges = np.append(0, (self.end - self.start).cumsum())
        return values, np.diff(np.searchsorted(last_bytes, edges))

    def _joined(self) -> Bytes:
        content = self.binary().buffers()[2]
        return np.frombuffer(content or b"", np.uint8, int((self.end - self.start).sum()))


def _field_at(data: Bytes, offsets: Offsets) -> tuple[Offsets, Offsets, Offsets]:
    """The number of the field at each offset, and the start and the end of its content."""
    tags, start = _varint(data, offsets)
    numbers = tags >> 3
    wire_types = tags & 7
    is_delimited = wire_types == LENGTH_DELIMITED
    if is_delimited.all():
        lengths, start = _varint(data, start)
        return numbers, start, start + lengths

    end = start + _FIXED_SIZES[wire_types]
    has_varint = is_delimited | (wire_types == VARINT)
    lengths, end[has_varint] = _varint(data, start[has_varint])
    start = np.where(is_delimited, end, start)
    end[is_delimited] += lengths[is_delimited[has_varint]]
    return numbers, start, end


def _varint(data: Bytes, offsets: Offsets) -> tuple[Offsets, Offsets]:
    """The value at each offset, and the offset after it."""
    byte = data.take(offsets, mode="clip")
    values = (byte & 0x7F).astype(np.int64)
    ends = offsets + 1
    unfinished = np.flatnonzero(byte >= 0x80)
    for shift in range(7, 70, 7):
        if not len(unfinished):
            break
        byte = data.take(ends[unfinished], mode="clip")
        values[unfinished] |= (byte & 0x7F).astype(np.int64) << shift
        ends[unfinished] += 1
        unfinished = unfinished[byte >= 0x80]
    if len(unfinished):
        raise ValueError(MALFORMED)
    return values, ends
