"""Cutting a range of a file's bytes into blocks of whole lines."""

import io
from collections.abc import Iterator
from typing import IO, Any

from shardline.formats.file_source import Span
from shardline.tables import limits
from shardline.tables.source import ReadLog, Rejection

_BUFFER = 2**16


def line_blocks(source: IO[bytes], span: Span, size: int, log: ReadLog) -> Iterator[bytes]:
    """The whole lines that start within the span. One that is too long stops the reading."""
    offset = span.start
    stream = io.BufferedReader(_Raw(source), _BUFFER)
    if offset:
        source.seek(offset - 1)
        offset += _skip_line(stream, span) - 1  # From one byte back, so that a line which starts here is kept.
    while True:
        least = size if span.end is None else min(size, span.end - offset)
        data = stream.read(least) if least > 0 else b""
        if not data:
            return
        if not data.endswith(b"\n"):
            unfinished = len(data) - data.rfind(b"\n") - 1
            rest = stream.readline(max(0, limits.TEXT_ROW + 1 - unfinished))
            if unfinished + len(rest) > limits.TEXT_ROW:
                reason = f"the line is longer than {limits.size(limits.TEXT_ROW)}, which is the limit"
                log.reject(Rejection(log.extent + data.count(b"\n"), reason, "", "check its line ends", fatal=True))
            data += rest
        offset += len(data)
        yield data


def _skip_line(stream: IO[bytes], span: Span) -> int:
    """Read to the end of a line or past that of the span, and return the number of bytes."""
    skipped = 0
    while span.end is None or skipped <= span.end - span.start:
        piece = stream.readline(_BUFFER)
        skipped += len(piece)
        if not piece or piece.endswith(b"\n"):
            break
    return skipped


class _Raw(io.RawIOBase):
    """Any stream, made fit for a buffer. That gives a `readline` with a limit, which fsspec's files lack."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
