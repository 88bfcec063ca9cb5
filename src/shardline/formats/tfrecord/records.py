"""Cutting a stream into TFRecords, and checking them."""

from typing import IO

import numpy as np

from shardline.compute.tfrecord.framing import FOOTER, HEADER, LENGTH, checksums, is_tfrecord
from shardline.tables import limits


class RecordReader:
    """Gives the contents of a stream's records. Damage is a ValueError."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._ahead = b""
        self._given = 0

    def take(self, size: int) -> list[bytes]:
        """Whole records of about `size` bytes in all, and none at the end."""
        data = self._with_whole_record(self._ahead + self._stream.read(size))
        contents = []
        footers = []
        start = 0
        while start + HEADER <= len(data):
            (length,) = LENGTH.unpack_from(data, start)
            end = start + HEADER + length + FOOTER
            if end > len(data):
                break
            contents.append(data[start + HEADER : end - FOOTER])
            footers.append(data[end - FOOTER : end])
            start = end
        if data and not contents:
            raise ValueError(f"it ends in the middle of record {self._given + 1:,}")

        is_damaged = checksums(contents) != np.frombuffer(b"".join(footers), "<u4")
        if is_damaged.any():
            raise ValueError(f"record {self._given + int(is_damaged.argmax()) + 1:,} fails its checksum")
        self._ahead = data[start:]
        self._given += len(contents)
        return contents

    def _with_whole_record(self, data: bytes) -> bytes:
        """The data, read on to the end of its first record. That record's length is checked before it is trusted."""
        if len(data) < HEADER:
            return data
        (length,) = LENGTH.unpack_from(data)
        missing = HEADER + length + FOOTER - len(data)
        if missing <= 0:
            return data
        if not is_tfrecord(data):
            raise ValueError(f"the length of record {self._given + 1:,} fails its checksum")
        if length > limits.RECORD:
            raise ValueError(f"record {self._given + 1:,} has more than {limits.size(limits.RECORD)}, the limit")
        return data + self._stream.read(missing)
