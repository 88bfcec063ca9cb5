"""The parts of a text file that detection asks to see."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from shardline.detection.text_sampler import TextSampler
from shardline.errors import InputError
from shardline.formats.csv import endings, parsing
from shardline.formats.csv.blocks import BlockReader, EndlessRow
from shardline.source_files.decoding import is_bytewise, open_text
from shardline.source_files.file import SourceFile
from shardline.tables.layouts import Dialect

_FIRST_TAIL = 2**16
_LONGEST_FOOTER = 2**23
_BLOCK = 2**23
_SHORT_FILE = 32 * 2**20
_SHORT_STREAM = 2 * 2**20
"""For a file whose end can only be reached by decoding all before it. It must exceed detection's sample."""


class CsvSampler(TextSampler):
    def first_cells(self, file: SourceFile, dialect: Dialect, footer_lines: int, size: int) -> tuple[pa.Table, int]:
        with _blocks_from_top(file, dialect) as blocks:
            try:
                data = blocks.take_with_short_rest(size)
            except EndlessRow as row:
                line = dialect.first_row + row.lines + 1
                raise InputError(f"{file}, line {line}: {row.reason}; {row.remedy}") from None
            if blocks.exhausted:
                data = data[: endings.start_of_last_lines(data, dialect, footer_lines)]
        return _cells(data, dialect), len(data)

    def cells_before(self, file: SourceFile, dialect: Dialect, end: int) -> Iterator[pa.Table]:
        # The reader reports a row that does not end.
        with _blocks_from_top(file, dialect) as blocks, suppress(EndlessRow):
            for data in blocks.until(end, _BLOCK):
                yield _cells(data, dialect)

    def ends_soon(self, file: SourceFile, dialect: Dialect) -> bool:
        if _can_seek(file, dialect):
            return file.size <= _SHORT_FILE
        with open_text(file, dialect.encoding) as stream:
            return len(stream.read(_SHORT_STREAM)) < _SHORT_STREAM

    def last_line(self, file: SourceFile, dialect: Dialect) -> tuple[str, int] | None:
        if _can_seek(file, dialect):
            tail, offset = _tail_by_seeking(file, dialect, lines=1)
        else:
            tail, offset = _tail_by_reading(file, dialect)
        start = endings.start_of_last_lines(tail, dialect, 1)
        lines = endings.filled_lines(tail[start:], dialect)
        if not lines or len(lines[0]) >= _LONGEST_FOOTER:
            return None
        return lines[0], offset + start

    def last_start(self, file: SourceFile, dialect: Dialect, footer_lines: int) -> int | None:
        if not _can_seek(file, dialect):
            return None
        tail, offset = _tail_by_seeking(file, dialect, footer_lines)
        return offset + endings.start_of_last_lines(tail, dialect, footer_lines)


def _can_seek(file: SourceFile, dialect: Dialect) -> bool:
    return is_bytewise(dialect.encoding) and not file.compression


@contextmanager
def _blocks_from_top(file: SourceFile, dialect: Dialect) -> Iterator[BlockReader]:
    with open_text(file, dialect.encoding) as stream:
        stream.read(dialect.start)
        yield BlockReader(stream, dialect.delimiter, dialect.start)


def _cells(data: bytes, dialect: Dialect) -> pa.Table:
    return parsing.parse(parsing.tidy_block(data, dialect), dialect.names).cells


def _tail_by_seeking(file: SourceFile, dialect: Dialect, lines: int) -> tuple[bytes, int]:
    """The file's last bytes and their offset: enough to hold so many lines, unless those are too long for a footer."""
    size = _FIRST_TAIL
    with file.open() as stream:
        while True:
            offset = max(dialect.start, file.size - size)
            stream.seek(offset)
            tail = stream.read()
            has_whole_lines = offset == dialect.start or endings.start_of_last_lines(tail, dialect, lines) > 0
            if has_whole_lines or size > _LONGEST_FOOTER:
                return tail, offset
            size *= 16


def _tail_by_reading(file: SourceFile, dialect: Dialect) -> tuple[bytes, int]:
    offset = dialect.start
    tail = b""
    with open_text(file, dialect.encoding) as stream:
        stream.read(dialect.start)
        for chunk in iter(lambda: stream.read(_BLOCK), b""):
            dropped = max(0, len(tail) - _LONGEST_FOOTER)
            tail = tail[dropped:] + chunk
            offset += dropped
    return tail, offset
