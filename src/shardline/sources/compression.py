"""Compressed streams: told by their first bytes, and read within the limit on their size."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa

from shardline.errors import InputError
from shardline.sources import limits
from shardline.sources.tfrecord.framing import is_tfrecord

# Arrow's gzip codec also reads the bare zlib streams that TensorFlow can write.
CODECS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda stream: gzip.GzipFile(fileobj=stream)),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.BZ2File),
    "xz": (rb"\xfd7zXZ\0", lzma.LZMAFile),
    "zstd": (rb"\x28\xb5\x2f\xfd", lambda stream: pa.CompressedInputStream(stream, "zstd")),
    "lz4": (rb"\x04\x22\x4d\x18", lambda stream: pa.CompressedInputStream(stream, "lz4")),
    "zlib": (rb"x[\x01\x9c\xda]", lambda stream: pa.CompressedInputStream(stream, "gzip")),
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, pa.ArrowException)


def codec_of(head: bytes) -> str | None:
    if is_tfrecord(head):  # It starts with a length, which may look like any mark.
        return None
    return next((name for name, (mark, _) in CODECS.items() if re.match(mark, head)), None)


def is_damage(error: BaseException) -> bool:
    """Whether the content is to blame, not the store. C libraries report bad content as an OSError with no number."""
    return isinstance(error, _DAMAGE) or (type(error) is OSError and not error.errno)


class Unpacked(io.BufferedIOBase):
    """What a decompressor gives, from start to end."""

    def __init__(self, stream: IO[bytes], name: str, packed: int) -> None:
        self._stream, self._name, self._packed, self._given = stream, name, packed, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._given

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(2**24), b""))
        try:
            data = self._stream.read(size)
        except Exception as error:
            if is_damage(error):
                raise InputError(f"{self._name} is damaged or cut short: {error}") from None
            raise
        self._given += len(data)
        limits.check_unpacked(self._name, self._packed, self._given)
        return data

    read1 = read
