"""The lines below the table of a text file: those that `source.skip_footer` counts, a total, or a code fence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from shardline.formats.csv import notices, parsing, totals
from shardline.formats.csv.delimiter import WHITESPACE, first_rows
from shardline.formats.csv.dialect import Dialect
from shardline.formats.csv.encoding import as_utf8, open_text
from shardline.formats.csv.records import BlockReader
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings

_FENCE = "```"
_TAIL = 2**16
_BLOCK = 2**23


@dataclass(frozen=True)
class Footer:
    start: int
    """Its offset in the file's last block. That is the block's length if there is no footer."""
    rows: int
    remarks: list[str]


def find_footer(file: SourceFile, dialect: Dialect, settings: SourceSettings, data: bytes, offset: int) -> Footer:
    """`data` is the file's last block of records, and starts at `offset`."""
    start = _last_lines(data, dialect, _most_lines(settings))
    lines = as_utf8(data[start:], dialect.encoding).splitlines()
    texts = [line.decode(errors="replace").strip("\r\n") for line in lines if line.strip(_filler(dialect))]
    if not texts:
        return Footer(len(data), 0, [])
    if settings.skip_footer is None and texts[0].strip() != _FENCE:
        verdict = _judge(file, dialect, texts[0], offset + start)
        if not verdict.is_total:
            return Footer(len(data), 0, [verdict.remark] if verdict.remark else [])
    return Footer(start, len(texts), notices.skipped_below(texts, "line"))


def earliest_start(file: SourceFile, dialect: Dialect, settings: SourceSettings) -> int:
    """The offset before which no footer starts. The last partition must start there or before, to hold all of it."""
    size = _TAIL
    with file.open() as stream:
        while True:
            offset = max(dialect.start, file.size - size)
            stream.seek(offset)
            start = _last_lines(stream.read(), dialect, _most_lines(settings))
            if start > 0 or offset == dialect.start:
                return offset + start
            if size > _BLOCK:  # A line so long is no footer, and may be too long to hold.
                return offset
            size *= 16


def _most_lines(settings: SourceSettings) -> int:
    return 1 if settings.skip_footer is None else settings.skip_footer


def _filler(dialect: Dialect) -> bytes:
    return b" \t\r\n" + dialect.delimiter.encode()


def _last_lines(data: bytes, dialect: Dialect, count: int) -> int:
    """The offset of the last `count` lines that hold anything."""
    start = len(data)
    for _ in range(count):
        end = len(data[:start].rstrip(_filler(dialect)))
        start = data.rfind(b"\n", 0, end) + 1
        start = data.rfind(b"\r", start, end) + 1 or start
    return start


def _judge(file: SourceFile, dialect: Dialect, line: str, offset: int) -> totals.Verdict:
    # After an odd quote, the line is only the end of a row.
    if len(line) > _BLOCK or line.count('"') % 2:
        return totals.Verdict()
    rows = first_rows([line], 0, WHITESPACE if dialect.aligned else dialect.delimiter)
    if not rows or not totals.resembles_total(rows[0]):
        return totals.Verdict()
    if len(rows[0].cells) != len(dialect.names):  # It cannot be a row of the table.
        return totals.Verdict(is_total=len(rows[0].cells) > 1)
    return totals.judge(rows[0], partial(_rows_before, file, dialect, offset))


def _rows_before(file: SourceFile, dialect: Dialect, end: int) -> Iterator[pa.Table]:
    """The text cells of the file's rows up to an offset."""
    with open_text(file, dialect.encoding) as stream:
        stream.read(dialect.start)
        reader = BlockReader(stream, dialect.delimiter, dialect.start)
        while reader.offset < end:
            data = reader.take(min(_BLOCK, end - reader.offset))
            if not data:
                return
            yield parsing.parse(dialect.block(data), dialect.names).cells
