"""The blocks of an Avro file, measured before fastavro unpacks each one whole."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple, cast

import fastavro
import pyarrow as pa

from shardline.source_files.file import SourceFile
from shardline.tables import limits

_SYNC_MARKER_SIZE = 16
_PIECE = 2**20
_DEFLATED_PIECE = 2**12
# The other codecs cannot pack tightly enough to pass the limit.
_OPENERS: dict[str, Callable[[IO[bytes]], IO[bytes]]] = {
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstandard": partial(pa.input_stream, compression="zstd"),
}


class Block(NamedTuple):
    records: int
    packed: bytes


def blocks(stream: IO[bytes]) -> Iterator[Block]:
    """The blocks of a stream that is just past its header."""
    while True:
        try:
            records = fastavro.schemaless_reader(stream, "long", None)
        except EOFError:
            return
        packed = fastavro.schemaless_reader(stream, "bytes", None)
        stream.read(_SYNC_MARKER_SIZE)
        yield Block(cast(int, records), cast(bytes, packed))


def check_size(file: SourceFile, measured: Iterable[Block], codec: str) -> None:
    """Refuse the file if these of its blocks are past a limit."""
    rows = 0
    unpacked = 0
    for records, packed in measured:
        rows += records
        limits.check_rows(file, file.size, rows)
        for piece in _unpacked(packed, codec):
            unpacked += len(piece)
            limits.check_unpacked(file, file.size, unpacked)


def _unpacked(packed: bytes, codec: str) -> Iterator[bytes]:
    """A block's content in small pieces, or none of it if its codec needs no measuring."""
    if codec == "deflate":
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        for start in range(0, len(packed), _DEFLATED_PIECE):
            yield inflater.decompress(packed[start : start + _DEFLATED_PIECE])
    elif codec in _OPENERS:
        with _OPENERS[codec](io.BytesIO(packed)) as stream:
            yield from iter(partial(stream.read, _PIECE), b"")
