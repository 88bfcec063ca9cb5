"""A TFRecord is a length, that length's checksum, the content, and the content's checksum."""

import struct
from collections.abc import Sequence
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

HEADER = 12
FOOTER = 4
LENGTH = struct.Struct("<Q")

_CHECKSUM_MASK = np.uint32(0xA282EAD8)


def checksums(contents: Sequence[bytes]) -> NDArray[Any]:
    """The CRC-32C of each content, rotated and offset as the format prescribes."""
    crcs = np.fromiter(map(google_crc32c.value, contents), np.uint32, len(contents))
    masked = ((crcs >> 15) | (crcs << 17)) + _CHECKSUM_MASK
    return masked.astype("<u4")


def header(length: int) -> bytes:
    """What precedes a content of this length."""
    size = LENGTH.pack(length)
    return size + checksums([size]).tobytes()


def is_tfrecord(head: bytes) -> bool:
    """Whether the bytes start with a length and its checksum."""
    if len(head) < HEADER:
        return False
    (length,) = LENGTH.unpack_from(head)
    return head[:HEADER] == header(length)


def framed(contents: Sequence[bytes]) -> bytes:
    """The contents as records, end to end."""
    headers = {length: header(length) for length in set(map(len, contents))}
    footers = checksums(contents).view("V4").tolist()
    parts: list[bytes] = []
    for content, footer in zip(contents, footers, strict=True):
        parts += (headers[len(content)], content, footer)
    return b"".join(parts)
