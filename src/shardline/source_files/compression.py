"""Compressed streams: told by their first bytes, and read within the limit on their size.

These hold one file each. Zip archives are opened in `listing.py` and `file.py`.

Arrow's streams decompress zstd, LZ4 and zlib. They have no xz, and refuse gzip and bzip2 files that are padded with
zeros, for at most 17% less time. fsspec only maps extensions to Python's classes, and these are told by content.
"""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, cast

from shardline.errors import InputError
from shardline.lazy import pa
from shardline.source_files.damage import is_damage
from shardline.tables import limits


@dataclass(frozen=True)
class Codec:
    signature: bytes
    """A pattern for a stream's first bytes."""
    open: Callable[[IO[bytes]], Any]


CODECS = {
    "gzip": Codec(rb"\x1f\x8b", lambda stream: gzip.GzipFile(fileobj=stream)),
    "bzip2": Codec(rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.BZ2File),
    "xz": Codec(rb"\xfd7zXZ\0", lzma.LZMAFile),
    "zstd": Codec(rb"\x28\xb5\x2f\xfd", lambda stream: pa.CompressedInputStream(stream, "zstd")),
    "lz4": Codec(rb"\x04\x22\x4d\x18", lambda stream: pa.CompressedInputStream(stream, "lz4")),
    # Arrow's gzip codec also reads the bare zlib streams that TensorFlow can write.
    "zlib": Codec(rb"x[\x01\x9c\xda]", lambda stream: pa.CompressedInputStream(stream, "gzip")),
}
_READ_ALL_BLOCK = 2**24
# How many unpacked bytes pass between two looks at the rate of expansion.
_STRETCH = 2**21
# While a file is measured, its decompressor gets it in this many steps, or in steps of `_SMALLEST_STEP` bytes.
_STEPS = 4096
_SMALLEST_STEP = 16


def codec_of(head: bytes) -> str | None:
    """The name of the codec whose signature a stream starts with."""
    for name, codec in CODECS.items():
        if re.match(codec.signature, head):
            return name
    return None


class Unpacked(io.BufferedIOBase):
    """What a decompressor gives, from start to end. Damage and too large a size are errors that name the file."""

    def __init__(self, stream: IO[bytes], name: str, packed_size: int) -> None:
        self._stream = stream
        self._name = name
        self._packed_size = packed_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_READ_ALL_BLOCK), b""))
        try:
            data = self._stream.read(size)
        except Exception as error:
            if is_damage(error):
                raise InputError(f"{self._name} is damaged or cut short: {error}") from None
            raise
        self._position += len(data)
        limits.check_unpacked(self._name, self._packed_size, self._position)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)


class Watched(Unpacked):
    """Calls `on_dense` when a stretch of the packed `source` unpacks to many times its size.

    Parsing is far slower than unpacking, so that is the time to `measure` the whole file.
    """

    def __init__(
        self, stream: IO[bytes], name: str, packed_size: int, source: IO[bytes], on_dense: Callable[[], object]
    ) -> None:
        super().__init__(stream, name, packed_size)
        self._source = source
        self._on_dense = on_dense
        self._stretch_start = 0
        self._packed_stretch_start = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        unpacked = self.tell() - self._stretch_start
        if unpacked >= _STRETCH:
            packed = self._source.tell() - self._packed_stretch_start
            self._stretch_start += unpacked
            self._packed_stretch_start += packed
            if unpacked > packed * limits.EXPANSION / 2:
                self._on_dense()
        return data


def measure(source: IO[bytes], codec: str, name: str, packed_size: int) -> int:
    """The size that a file unpacks to. It is refused as soon as its rate shows that it passes the limit."""
    metered = _Metered(source, step=max(_SMALLEST_STEP, packed_size // _STEPS))
    with CODECS[codec].open(cast(IO[bytes], metered)) as stream:
        content = Unpacked(stream, name, packed_size)
        while content.read(_STRETCH):
            if content.tell() >= limits.UNPACKED_SAMPLE:
                where = f"{name}, at the rate of its first {limits.size(content.tell())},"
                projected_size = content.tell() * packed_size // metered.taken
                limits.check_unpacked(where, packed_size, projected_size)
    return content.tell()


class _Metered(io.RawIOBase):
    """Hands a decompressor a little at a time, so that `taken` tells how far into the file it is."""

    def __init__(self, source: IO[bytes], step: int) -> None:
        self._source = source
        self._step = step
        self.taken = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._source.read(min(size, self._step))
        self.taken += len(data)
        return data
