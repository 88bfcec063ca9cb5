"""A TFRecord is a length, that length's checksum, the content, and the content's checksum."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from shardline.tables import limits

HEADER, FOOTER = 12, 4
_LENGTH = struct.Struct("<Q")


def masked(crc: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return ((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8)


def checksums(contents: Sequence[bytes]) -> NDArray[Any]:
    return masked(np.fromiter(map(google_crc32c.value, contents), np.uint32, len(contents))).astype("<u4")


def header(length: int) -> bytes:
    size = _LENGTH.pack(length)
    return size + checksums([size]).tobytes()


def is_tfrecord(head: bytes) -> bool:
    return len(head) >= HEADER and head[:HEADER] == header(_LENGTH.unpack_from(head)[0])


def framed(contents: Sequence[bytes]) -> bytes:
    headers = {length: header(length) for length in set(map(len, contents))}
    footers = checksums(contents).view("V4").tolist()
    return b"".join(part for one, end in zip(contents, footers, strict=True) for part in (headers[len(one)], one, end))


@dataclass
class RecordReader:
    stream: IO[bytes]
    count: int = 0
    """The records given so far."""
    _ahead: bytes = b""

    def take(self, size: int) -> list[bytes]:
        """Whole records, checked, of about `size` bytes in all. None at the end. Damage is a ValueError."""
        data = self._ahead + self.stream.read(size)
        contents, footers, at = list[bytes](), list[bytes](), 0
        while at + HEADER <= len(data):
            (length,) = _LENGTH.unpack_from(data, at)
            if (end := at + HEADER + length + FOOTER) > len(data):
                if contents:
                    break
                if not is_tfrecord(data):
                    raise ValueError(f"the length of record {self.count + 1:,} fails its checksum")
                if length > limits.RECORD:
                    raise ValueError(f"record {self.count + 1:,} has more than {limits.size(limits.RECORD)}, the limit")
                if end > len(data := data + self.stream.read(end - len(data))):
                    break
            contents.append(data[at + HEADER : end - FOOTER])
            footers.append(data[end - FOOTER : end])
            at = end
        if data and not contents:
            raise ValueError(f"it ends in the middle of record {self.count + 1:,}")
        if (wrong := checksums(contents) != np.frombuffer(b"".join(footers), "<u4")).any():
            raise ValueError(f"record {self.count + int(wrong.argmax()) + 1:,} fails its checksum")
        self._ahead, self.count = data[at:], self.count + len(contents)
        return contents
