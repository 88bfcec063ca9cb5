"""Compressed streams: told by their first bytes, and read within the limit on their size."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any, cast

import pyarrow as pa

from shardline.errors import InputError
from shardline.formats.tfrecord.framing import is_tfrecord
from shardline.tables import limits

# Arrow's gzip codec also reads the bare zlib streams that TensorFlow can write.
CODECS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda stream: gzip.GzipFile(fileobj=stream)),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.BZ2File),
    "xz": (rb"\xfd7zXZ\0", lzma.LZMAFile),
    "zstd": (rb"\x28\xb5\x2f\xfd", lambda stream: pa.CompressedInputStream(stream, "zstd")),
    "lz4": (rb"\x04\x22\x4d\x18", lambda stream: pa.CompressedInputStream(stream, "lz4")),
    "zlib": (rb"x[\x01\x9c\xda]", lambda stream: pa.CompressedInputStream(stream, "gzip")),
}
_STRETCH = 2**21
_STEPS = 4096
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
        self._stream = stream
        self._name = name
        self._packed = packed
        self._given = 0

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

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)


class Watched(Unpacked):
    """Calls `on_dense` when a stretch of the file unpacks to many times its size.

    Parsing is far slower than unpacking, so that is the time to `measure` the whole file.
    """

    def __init__(self, stream: IO[bytes], name: str, packed: int, source: IO[bytes], on_dense: Callable[[], object]):
        super().__init__(stream, name, packed)
        self._source = source
        self._on_dense = on_dense
        self._given_before = 0
        self._taken_before = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        given = self.tell() - self._given_before
        if given >= _STRETCH:
            taken = self._source.tell() - self._taken_before
            self._given_before += given
            self._taken_before += taken
            if given > taken * limits.EXPANSION / 2:
                self._on_dense()
        return data


def measure(source: IO[bytes], codec: str, name: str, packed: int) -> int:
    """The size that a file unpacks to. It is refused as soon as its rate shows that it passes the limit."""
    metered = _Metered(source, step=max(16, packed // _STEPS))
    with CODECS[codec][1](cast(IO[bytes], metered)) as stream:
        content = Unpacked(stream, name, packed)
        while content.read(_STRETCH):
            if content.tell() >= limits.UNPACKED_SAMPLE:
                where = f"{name}, at the rate of its first {limits.size(content.tell())},"
                limits.check_unpacked(where, packed, content.tell() * packed // metered.taken)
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
