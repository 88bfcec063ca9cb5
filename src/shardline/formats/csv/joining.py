"""Which small files of delimited text can be read as one, and how."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from shardline.formats.csv.reader import ByteRange
from shardline.formats.joining import MOST_BYTES, Piece
from shardline.source_files.decoding import is_bytewise, misread_character
from shardline.source_files.file import JoinedFile


def piece_of(partition: ByteRange) -> Piece | None:
    """The rows of a whole file. None if reading them has anything to say of the file itself, such as its footer."""
    dialect = partition.dialect
    is_whole = partition.start == dialect.start and partition.end is None
    is_plain = partition.footer_is_known and not partition.footer_lines and not dialect.first_row_hint
    if not is_whole or not is_plain or not is_bytewise(dialect.encoding):
        return None
    content = partition.file.content_within(MOST_BYTES)
    if content is None:
        return None

    data = content[dialect.start :]
    if data.endswith((b" ", b"\t")):  # A line end after these could make a blank line.
        return None
    if data and not data.endswith(b"\n"):
        data += b"\n"
    if misread_character(data, dialect.encoding) or _leaves_quote_open(data, dialect.delimiter):
        return None
    line_count = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
    return Piece.of_lines(data, line_count, (dialect.names, dialect.encoding, dialect.delimiter, dialect.aligned))


def range_over(members: Sequence[ByteRange], file: JoinedFile) -> ByteRange:
    """The partition that reads the members' lines from the file that holds them all."""
    skipped_rows = sum(member.dialect.skipped_rows for member in members)
    dialect = replace(members[0].dialect, start=0, skipped_rows=skipped_rows)
    return replace(members[0], file=file, dialect=dialect, start=0)


def _leaves_quote_open(data: bytes, delimiter: str) -> bool:
    """Whether a quoted cell may run on into the next file. A quote within a bare cell, like an inch mark, counts."""
    return b'"' in data and _closed_quotes_pattern(delimiter).fullmatch(data) is None


@cache
def _closed_quotes_pattern(delimiter: str) -> re.Pattern[bytes]:
    at_cell_start = rf"(?<![^{re.escape(delimiter)}\r\n])"
    return re.compile(rf'(?:[^"]*+{at_cell_start}"(?:[^"]++|"")*+")*+[^"]*+'.encode())
