"""Writing protobuf's wire format, for one message or for a whole column of messages at once.

Protobuf's own library makes an object of every value.
"""

from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Offsets = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Contents = TypeVar("Contents", bytes, pa.Array)
"""One message's bytes, or a binary array with those of each row."""

VARINT = 0
LENGTH_DELIMITED = 2


def varint(value: int) -> bytes:
    """Seven bits to a byte, lowest first, with the top bit set in all but the last."""
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def varints(values: NDArray[Any]) -> tuple[Bytes, Offsets]:
    """The values as varints end to end, and the edges between them."""
    values = values.astype(np.int64).view(np.uint64)
    most_bits = int(values.max(initial=0)).bit_length()
    shifted = values[:, None] >> np.arange(0, max(1, most_bits), 7, dtype=np.uint64)
    is_used = shifted > 0
    is_used[:, 0] = True
    has_more = shifted > 0x7F
    groups = (shifted & 0x7F).astype(np.uint8) | (has_more.astype(np.uint8) << 7)
    return groups[is_used], np.append(0, is_used.sum(axis=1).cumsum())


def pieces(data: NDArray[Any], edges: Offsets) -> pa.Array:
    """The bytes between each edge and the next."""
    buffers = [None, pa.py_buffer(edges.astype(np.int64)), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def concatenated(*parts: Any) -> Any:
    """Bytes joined, or arrays joined row by row, with any bytes among them in every row. A null gives a null."""
    if all(isinstance(part, bytes) for part in parts):
        return b"".join(parts)
    separator = pa.scalar(b"", pa.large_binary())
    operands = [pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in parts]
    return pc.binary_join_element_wise(*operands, separator)


def nested(number: int, contents: Contents) -> Contents:
    """The contents as the length-delimited field of that number."""
    tag = bytes([number << 3 | LENGTH_DELIMITED])
    if isinstance(contents, bytes):
        return tag + varint(len(contents)) + contents
    lengths = pc.binary_length(contents).fill_null(0).to_numpy()
    return concatenated(tag, pieces(*varints(lengths)), contents)
